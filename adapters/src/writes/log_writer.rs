//! Adding to a call's [`WriteLog`].

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::io::Errno;

use super::WriteLog;
use super::log::{Record, append};
use crate::walk::free_space;

pub(super) struct LogWriter {
    pub(super) log: WriteLog,
    /// None once the log has been given up.
    appending: Option<File>,
    is_synced: bool,
    copies: u64,
    /// The free space that large copies must leave, so that the store can still be written.
    reserve: u64,
}

impl LogWriter {
    pub(super) fn new(log: WriteLog) -> io::Result<Self> {
        Ok(Self {
            appending: Some(log.open()?),
            is_synced: false,
            copies: 0,
            reserve: free_space(&log.copy(0)) / 2,
            log,
        })
    }

    pub(super) fn append(&mut self, record: Record) {
        self.is_synced = false;
        self.give_up_unless(|file| append(file, &record));
    }

    pub(super) fn sync(&mut self) {
        if !std::mem::replace(&mut self.is_synced, true) {
            self.give_up_unless(|file| file.sync_data());
        }
    }

    fn give_up_unless(&mut self, step: impl FnOnce(&mut File) -> io::Result<()>) {
        if self.appending.as_mut().is_some_and(|file| step(file).is_err()) {
            self.give_up();
        }
    }

    /// Saves are still kept afterwards.
    pub(super) fn give_up(&mut self) {
        self.appending = None;
        self.log.give_up();
    }

    /// Returns the copy's number. None if no file or link is there.
    pub(super) fn copy(&mut self, file: &Path) -> io::Result<Option<u64>> {
        const NEEDS_NO_RESERVE: u64 = 1 << 20;
        let about = file.symlink_metadata().ok();
        let Some(about) = about.filter(|about| about.is_file() || about.is_symlink()) else {
            return Ok(None);
        };
        self.copies += 1;
        let copy = self.log.copy(self.copies);
        if about.len() > NEEDS_NO_RESERVE && free_space(&copy) < self.reserve.saturating_add(about.len()) {
            return Err(Errno::NOSPC.into());
        }
        let copied = match fs::read_link(file) {
            Ok(target) => symlink(target, &copy),
            Err(_) => fs::copy(file, &copy).map(drop),
        };
        match copied {
            Ok(()) => Ok(Some(self.copies)),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !file.exists() => Ok(None),
            Err(error) => {
                _ = fs::remove_file(copy);
                Err(error)
            }
        }
    }

    /// As [`copy`](Self::copy), for the trash. `path` is the file's name in the checkout.
    pub(super) fn keep_save(&mut self, path: &Path, file: &Path) -> io::Result<Option<u64>> {
        let copy = self.copy(file)?;
        if let Some(number) = copy.filter(|_| !file.is_symlink()) {
            self.log.note_save(path, number)?;
        }
        Ok(copy)
    }
}
