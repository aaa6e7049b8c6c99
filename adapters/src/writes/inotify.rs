//! An inotify instance whose events can be taken from the kernel before anybody has time to act on them.

use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags};
use rustix::io::{Errno, Result};

pub(super) struct Event {
    pub(super) watch: i32,
    pub(super) name: Option<OsString>,
    pub(super) flags: ReadFlags,
}

pub(super) struct Inotify {
    pub(super) descriptor: OwnedFd,
    ignored: ReadFlags,
    queue: Mutex<Vec<Event>>,
}

impl Inotify {
    /// None if the user has no inotify instance left.
    pub(super) fn ignoring(ignored: ReadFlags) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            descriptor: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
            ignored,
            queue: Mutex::default(),
        }))
    }

    /// Empties the kernel's queue, which has a limit. Returns whether any event waits to be taken.
    pub(super) fn receive(&self) -> Result<bool> {
        Ok(!self.filled_queue()?.is_empty())
    }

    pub(super) fn take(&self) -> Result<Vec<Event>> {
        Ok(std::mem::take(&mut *self.filled_queue()?))
    }

    fn filled_queue(&self) -> Result<MutexGuard<'_, Vec<Event>>> {
        let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffer = [MaybeUninit::uninit(); 8 << 10];
        let mut reader = inotify::Reader::new(&self.descriptor, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) if event.events().intersects(self.ignored) => {}
                Ok(event) => queue.push(Event {
                    watch: event.wd(),
                    name: event
                        .file_name()
                        .map(|name| OsStr::from_bytes(name.to_bytes()).into()),
                    flags: event.events(),
                }),
                Err(Errno::AGAIN) => return Ok(queue),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
