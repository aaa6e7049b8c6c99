//! The inotify watches on the folders in which a call writes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::inotify::{Event, Inotify};

pub(super) const ENDS_OF_EDITS: ReadFlags = ReadFlags::CLOSE_WRITE
    .union(ReadFlags::DELETE)
    .union(ReadFlags::MOVED_FROM)
    .union(ReadFlags::MOVED_TO);
/// The kernel joins two equal events in a row. `MODIFY` keeps the call's closing of a file apart from that of a save just after it.
pub(super) const ENDS_OF_WRITES: WatchFlags = WatchFlags::from_bits_retain(ENDS_OF_EDITS.bits())
    .union(WatchFlags::CREATE)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::EXCL_UNLINK);

/// Folders are relative to the checkout.
pub(super) struct Watches {
    events: Option<Arc<Inotify>>,
    watched: WatchFlags,
    folders: HashMap<i32, PathBuf>,
    by_folder: BTreeMap<PathBuf, i32>,
}

impl Watches {
    pub(super) fn new(events: Option<Arc<Inotify>>, watched: WatchFlags) -> Self {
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
        let added = inotify::add_watch(&events.descriptor, root.join(folder), self.watched);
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
        let events = self
            .events
            .as_ref()
            .map_or(Ok(Vec::new()), |events| events.take())?;
        let with_path = |Event { watch, name, flags }| {
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                return Some((PathBuf::new(), flags));
            }
            Some((self.folders.get(&watch)?.join(name?), flags))
        };
        Ok(events.into_iter().filter_map(with_path).collect())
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
