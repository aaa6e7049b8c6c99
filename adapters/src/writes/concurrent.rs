//! Follows the logs of the run's other calls, so that their writes are not kept as somebody's saves.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::log::{Record, WRITING, is_put_after};

pub(super) struct ConcurrentCalls {
    folder: PathBuf,
    logs: HashMap<PathBuf, Log>,
}

#[derive(Default)]
struct Log {
    bytes_read: u64,
    last_by_file: HashMap<PathBuf, Record>,
}

impl ConcurrentCalls {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            logs: HashMap::new(),
        }
    }

    /// Whether one of them has written the file at any time.
    pub(super) fn share(&mut self, path: &Path) -> bool {
        !self.last_records(path).is_empty()
    }

    /// Whether one of them is writing `file`, or was the last to do so. `path` is its name in the checkout.
    pub(super) fn explain(&mut self, path: &Path, file: &Path) -> bool {
        let records = self.last_records(path);
        let is_theirs = records.iter().any(|record| match record {
            // A call may have taken the end of another's write for its own, so its copy can be too early.
            Record::Left(.., time) | Record::Built(_, time) => !is_put_after(file, time.after(WRITING)),
            _ => true,
        });
        // One that has begun to write meanwhile has kept what it found.
        is_theirs || records != self.last_records(path)
    }

    fn last_records(&mut self, path: &Path) -> Vec<Record> {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            _ = self.logs.entry(entry.path()).or_default().read_on(&entry.path());
        }
        self.logs
            .values()
            .filter_map(|log| log.last_by_file.get(path).cloned())
            .collect()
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
            if let Record::Writing(path) | Record::Left(path, ..) | Record::Built(path, _) = &record {
                self.last_by_file.insert(path.into(), record);
            }
        }
        Ok(())
    }
}
