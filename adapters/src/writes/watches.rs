//! The inotify watches on the folders in which a call writes.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

pub(super) const ENDS_OF_EDITS: ReadFlags = ReadFlags::CLOSE_WRITE
    .union(ReadFlags::DELETE)
    .union(ReadFlags::MOVED_FROM)
    .union(ReadFlags::MOVED_TO);
pub(super) const ENDS_OF_WRITES: WatchFlags = WatchFlags::from_bits_retain(ENDS_OF_EDITS.bits())
    .union(WatchFlags::CREATE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::EXCL_UNLINK);

/// None if the user has no inotify instance left.
pub(super) fn new_inotify() -> Option<Arc<OwnedFd>> {
    inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
        .ok()
        .map(Arc::new)
}

/// Folders are relative to the checkout.
pub(super) struct Watches {
    events: Option<Arc<OwnedFd>>,
    watched: WatchFlags,
    folders: HashMap<i32, PathBuf>,
    by_folder: BTreeMap<PathBuf, i32>,
}

impl Watches {
    pub(super) fn new(events: Option<Arc<OwnedFd>>, watched: WatchFlags) -> Self {
        Self {
            events,
            watched,
            folders: HashMap::new(),
            by_folder: BTreeMap::new(),
        }
    }

    /// False if the user has no watch left.
    pub(super) fn add(&mut self, root: &Path, folder: &Path) -> bool {
        let Some(events) = &self.events else {
            return false;
        };
        let added = inotify::add_watch(events, root.join(folder), self.watched);
        added.map(|watch| self.name(watch, folder.to_owned())) != Err(Errno::NOSPC)
    }

    pub(super) fn len(&self) -> usize {
        self.by_folder.len()
    }

    /// A watch stays with its folder.
    pub(super) fn rename(&mut self, from: &Path, to: &Path) {
        for (folder, watch) in renamed(self.by_folder.range(from.to_owned()..), from, to) {
            self.name(watch, folder);
        }
    }

    fn name(&mut self, watch: i32, folder: PathBuf) {
        if let Some(earlier) = self.folders.insert(watch, folder.clone()) {
            self.by_folder.remove(&earlier);
        }
        self.by_folder.insert(folder, watch);
    }

    /// What has happened to which file since the last time. An overflow has an empty path.
    pub(super) fn read(&self) -> rustix::io::Result<Vec<(PathBuf, ReadFlags)>> {
        let (mut read, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 8 << 10]);
        let Some(events) = &self.events else {
            return Ok(read);
        };
        let mut reader = inotify::Reader::new(events, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    read.push((PathBuf::new(), event.events()));
                }
                Ok(event) => {
                    if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                        read.push((folder.join(OsStr::from_bytes(name.to_bytes())), event.events()));
                    }
                }
                Err(Errno::AGAIN) => return Ok(read),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// The entries at or below `from`, under the names that they have once it is renamed. `sorted` begins at `from`.
pub(super) fn renamed<'e, V: Copy + 'e>(
    sorted: impl Iterator<Item = (&'e PathBuf, &'e V)>,
    from: &Path,
    to: &Path,
) -> Vec<(PathBuf, V)> {
    let below = sorted.map_while(|(path, value)| Some((path.strip_prefix(from).ok()?, *value)));
    below
        .map(|(inner, value)| (to.iter().chain(inner).collect(), value))
        .collect()
}
