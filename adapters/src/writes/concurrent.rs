//! Follows the logs of the run's other calls, so that their writes are not kept as somebody's saves.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::fingerprints::Stamp;
use super::log::Record;
use crate::walk::paths_in;

pub(super) struct ConcurrentCalls {
    folder: PathBuf,
    logs: HashMap<PathBuf, Log>,
}

#[derive(Default)]
struct Log {
    bytes_read: u64,
    written: HashSet<PathBuf>,
    /// See [`Record::Own`]. The key is the inode.
    own: HashMap<u64, Stamp>,
}

impl ConcurrentCalls {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            logs: HashMap::new(),
        }
    }

    pub(super) fn have_written(&mut self, path: &Path) -> bool {
        self.logs().any(|log| log.written.contains(path))
    }

    /// Whether `file` is just as one of them has left it, with no save in it that is not kept.
    pub(super) fn have_left(&mut self, file: &Path) -> bool {
        let mut logs = self.logs();
        Stamp::of(file).is_some_and(|stamp| logs.any(|log| log.own.get(&stamp.inode) == Some(&stamp)))
    }

    fn logs(&mut self) -> impl Iterator<Item = &Log> {
        for log in paths_in(&self.folder) {
            _ = self.logs.entry(log.clone()).or_default().read_on(&log);
        }
        self.logs.values()
    }
}

impl Log {
    fn read_on(&mut self, log: &Path) -> io::Result<()> {
        let mut file = File::open(log)?;
        let start = file.seek(SeekFrom::Start(self.bytes_read))?;
        let mut records = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        // The last one may be half written.
        while let Some(Ok(record)) = records.next() {
            self.bytes_read = start + records.byte_offset() as u64;
            match record {
                Record::Writing(path) | Record::Built(path, _) => _ = self.written.insert(path.into()),
                Record::Own(stamp) => _ = self.own.insert(stamp.inode, stamp),
                Record::NotOwn(inode) => _ = self.own.remove(&inode),
                _ => {}
            }
        }
        Ok(())
    }
}
