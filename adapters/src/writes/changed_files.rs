//! Finds the files that anybody changes in the checkout during a call. A call's reads are not seen, so any of their versions may
//! be what it has copied.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::fingerprints::{Fingerprint, Stamp};
use super::inotify::Inotify;
use super::log::Record;
use super::pending_write::SETTLING;
use super::versions::now_for_files;
use super::watches::Watches;
use crate::walk::{change_time, changed_at, entries_below, is_compiled, may_have_users_files, was_moved};

const WATCHED: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::DONT_FOLLOW)
    .union(WatchFlags::EXCL_UNLINK);
/// The user's other programs need watches too. With more folders, all are listed again and again.
const MOST_WATCHES: usize = 5000;
/// After listing all folders or hashing a large file, wait this many times as long.
const WAIT_FACTOR: u32 = 5;
/// A larger file is hashed only while that takes little of the time.
const SMALL_BYTES: u64 = 1 << 20;
const MOST_HASHED_BYTES: u64 = 256 << 20;
/// Up to this much of an earlier pause counts as a wait, so that several large files saved at once are all hashed.
const EARLIER_PAUSE: Duration = Duration::from_secs(1);
/// The longest that one look holds up the call's writes.
const LOOKING: Duration = Duration::from_millis(20);

pub(super) struct ChangedFiles {
    root: PathBuf,
    /// They are not the recorder's, whose events must not be crowded out. A brief call that writes nothing needs none.
    watches: Option<Watches>,
    /// Each with the time after which a change in it counts.
    folders: VecDeque<(PathBuf, Time)>,
    files: VecDeque<(PathBuf, Time)>,
    /// When the call renamed each of these folders, by inode.
    renamed: HashMap<u64, Time>,
    /// A change after this time may have made no event.
    listed_at: Time,
    must_list: bool,
    /// When the listing that is under way began.
    listing: Option<Instant>,
    next_listing: Instant,
    next_look: Instant,
    next_large_file: Option<Instant>,
}

impl ChangedFiles {
    pub(super) fn new(root: PathBuf, since: Time) -> Self {
        Self {
            root,
            watches: None,
            folders: VecDeque::new(),
            files: VecDeque::new(),
            renamed: HashMap::new(),
            listed_at: since,
            must_list: true,
            listing: None,
            next_listing: Instant::now(),
            next_look: Instant::now(),
            next_large_file: None,
        }
    }

    /// Some of the versions that are new since the last look, as records for the log. Looking takes at most half of the time.
    pub(super) fn look(&mut self, is_own: impl Fn(&Path, Stamp) -> bool) -> Vec<Record> {
        let (start, mut found) = (Instant::now(), Vec::new());
        if start < self.next_look {
            return found;
        }
        self.read_events();
        if self.must_list && self.listing.is_none() && start >= self.next_listing {
            self.folders.push_back((PathBuf::new(), self.listed_at));
            self.listed_at = now_for_files();
            (self.must_list, self.listing) = (false, Some(start));
        }
        while start.elapsed() < LOOKING {
            if let Some((path, since)) = self.files.pop_front() {
                let file = self.root.join(&path);
                if let Some(about) = file.symlink_metadata().ok().filter(Metadata::is_file)
                    && change_time(&about) > Some(since)
                    && let stamp = Stamp::from(&about)
                    && !is_own(&path, stamp)
                    && let Some(content) = self.fingerprint(&file, stamp.bytes)
                {
                    found.push(Record::Saved(path.into(), content, stamp));
                }
            } else if let Some((folder, since)) = self.folders.pop_front() {
                self.list(folder, since);
            } else {
                if let Some(began) = self.listing.take() {
                    self.next_listing = Instant::now() + (began.elapsed() * WAIT_FACTOR).max(SETTLING);
                }
                break;
            }
        }
        self.next_look = Instant::now() + start.elapsed();
        found
    }

    fn fingerprint(&mut self, file: &Path, bytes: u64) -> Option<Fingerprint> {
        let start = Instant::now();
        if bytes > MOST_HASHED_BYTES || (bytes > SMALL_BYTES && Some(start) < self.next_large_file) {
            return Some(Fingerprint { bytes, hash: None });
        }
        let content = Fingerprint::of(file);
        if bytes > SMALL_BYTES {
            let waiting_since = self.next_large_file.max(start.checked_sub(EARLIER_PAUSE));
            self.next_large_file = waiting_since.map(|since| since + start.elapsed() * WAIT_FACTOR);
        }
        content
    }

    /// Returns whether a last look is due. It then need not wait.
    pub(super) fn prepare_last_look(&mut self) -> bool {
        (self.next_look, self.next_listing) = (Instant::now(), Instant::now());
        self.watches.is_some()
    }

    /// Call before the call renames a folder. That brings no file of anybody else's.
    pub(super) fn note_own_rename(&mut self, folder: &Metadata) {
        self.renamed.insert(folder.ino(), SystemClock.now());
    }

    fn watches(&mut self) -> &mut Watches {
        self.watches
            .get_or_insert_with(|| Watches::new(Inotify::ignoring(ReadFlags::empty()), WATCHED))
    }

    fn read_events(&mut self) {
        let events = self.watches().read();
        self.must_list |= events.is_err();
        let mut files = BTreeSet::new();
        for (path, event) in events.unwrap_or_default() {
            if event.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.must_list = true;
            } else if event.contains(ReadFlags::ISDIR) {
                self.folders.push_front((path, Time(0)));
            } else {
                files.insert(path);
            }
        }
        // These go before the rest of a long listing.
        files
            .into_iter()
            .for_each(|path| self.files.push_front((path, Time(0))));
    }

    fn list(&mut self, folder: PathBuf, since: Time) {
        let (root, whole) = (self.root.clone(), self.root.join(&folder));
        if folder.file_name().is_some() && !may_have_users_files(&whole) {
            return;
        }
        self.must_list |= self.watches().len() >= MOST_WATCHES || !self.watches().add(&root, &folder);
        let about = whole.symlink_metadata().ok();
        let since = match about.and_then(|about| self.renamed.get(&about.ino())) {
            Some(renamed) => since.max(*renamed),
            // Moving a folder keeps the times of its files.
            None if changed_at(&whole) > Some(since) && was_moved(&whole) => Time(0),
            None => since,
        };
        for (path, is_folder) in entries_below(&root, folder, |_| false) {
            if is_folder {
                self.folders.push_back((path, since));
            } else if !is_compiled(&path) {
                self.files.push_back((path, since));
            }
        }
    }
}
