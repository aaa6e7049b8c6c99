//! A write of the call's that has begun, and what its processes show of it.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::inotify::ReadFlags;

use super::fingerprints::Stamp;
use super::system_calls::Effect;
use crate::process::{ProcessTree, written_through_descriptors};

/// After this time, a write that has made no event is checked for having failed.
pub(super) const SETTLING: Duration = Duration::from_millis(50);
/// A file that is closed this soon after the call has opened it is closed by the call. Most are, and need no check.
const QUICKEST_SAVE: Duration = Duration::from_micros(500);
/// A thread that is still running after this time has left its system call.
const BUSY: Duration = Duration::from_secs(2);
/// Ends a write whose event will come under another name of the file. No watch asks for this one, so it never comes.
pub(super) const UNSEEN_CLOSE: ReadFlags = ReadFlags::OPEN;

#[derive(Clone)]
pub(super) struct Write {
    pub(super) thread: u32,
    pub(super) since: Instant,
    /// Empty if no event will end it.
    pub(super) ends_with: ReadFlags,
    /// The call was seen to have the file open, so there is no need to look again before the next event.
    pub(super) is_held: bool,
    pub(super) effect: Effect,
}

impl Write {
    pub(super) fn is_opening(&self) -> bool {
        self.ends_with.intersects(ReadFlags::CLOSE_WRITE | UNSEEN_CLOSE)
    }

    /// Searching all of the call's processes is slow, so at first only the thread that opened the file is asked.
    pub(super) fn has_open(&self, file: &Path, mark: &Path) -> bool {
        self.since.elapsed() >= QUICKEST_SAVE
            && Stamp::of(file).is_some_and(|Stamp { inode, .. }| {
                written_through_descriptors(self.thread).any(|open| open == inode)
                    || (self.is_held && processes(mark).open_for_writing().contains(&inode))
            })
    }

    /// Whether its system call is over.
    pub(super) fn has_returned(&self) -> bool {
        let age = self.since.elapsed();
        age >= SETTLING && {
            let status = fs::read(format!("/proc/{}/stat", self.thread)).unwrap_or_default();
            match status
                .rsplit(|byte| *byte == b')')
                .next()
                .and_then(|after_name| after_name.get(1))
            {
                Some(b'D') => false,
                Some(b'R') => age >= BUSY,
                _ => true,
            }
        }
    }
}

/// Those of the call with this mark.
pub(super) fn processes(mark: &Path) -> ProcessTree {
    ProcessTree::of(mark, Some(std::process::id()))
}
