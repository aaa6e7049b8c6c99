//! Has concurrent calls write a file one after the other. If their writes overlap, neither can tell the other's from a save.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};

use super::pending_write::SETTLING;

/// A call may keep a file open for hours. So waits longer than a moment may add up only to this.
const MOST_WAITING: Duration = Duration::from_secs(2);

/// Each path has two bytes of one file. A supervisor locks the first while it waits for the second, so that it is served next.
pub(super) struct FileLocks {
    file: File,
    held: HashSet<libc::off_t>,
    waiting_since: Option<Instant>,
    waited: Duration,
}

impl FileLocks {
    pub(super) fn open(file: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::options().create(true).append(true).open(file)?,
            held: HashSet::new(),
            waiting_since: None,
            waited: Duration::ZERO,
        })
    }

    /// Returns whether the write may go on, with the lock or without. If not, call again soon.
    pub(super) fn acquire(&mut self, path: &Path, is_still_written: impl FnOnce() -> bool) -> bool {
        let first = first_byte(path);
        let is_locked = self.set(first, libc::F_WRLCK) && self.set(first + 1, libc::F_WRLCK);
        let waiting = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
        if (!is_locked || is_still_written()) && self.waited + waiting < MOST_WAITING {
            return false;
        }
        self.set(first, libc::F_UNLCK);
        self.held.extend(is_locked.then_some(first));
        self.waiting_since = None;
        if waiting >= SETTLING {
            self.waited += waiting;
        }
        true
    }

    pub(super) fn release(&mut self, path: &Path) {
        if let Some(first) = self.held.take(&first_byte(path)) {
            self.set(first + 1, libc::F_UNLCK);
        }
    }

    /// Whether another call waits to write the file.
    pub(super) fn is_wanted(&self, path: &Path) -> bool {
        let mut lock = lock_of(first_byte(path), libc::F_WRLCK);
        fcntl(&self.file, FcntlArg::F_GETLK(&mut lock)).is_ok() && i32::from(lock.l_type) != libc::F_UNLCK
    }

    /// False if another supervisor has the byte. A file system without locks leaves the writes to overlap.
    fn set(&self, byte: libc::off_t, kind: i32) -> bool {
        fcntl(&self.file, FcntlArg::F_SETLK(&lock_of(byte, kind))) != Err(nix::Error::EAGAIN)
    }
}

fn first_byte(path: &Path) -> libc::off_t {
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    hasher.finish() as libc::off_t & libc::off_t::MAX & !3
}

fn lock_of(byte: libc::off_t, kind: i32) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: byte,
        l_len: 1,
        l_pid: 0,
    }
}
