//! A lock that dies with its process.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An exclusive file lock. The file holds a note that tells other processes who has the lock. Child processes
/// do not inherit the lock.
#[derive(Debug)]
pub struct ProcessLock(File);

impl ProcessLock {
    /// Takes the lock, or returns its holder's note.
    pub fn take(path: &Path, note: &str) -> io::Result<Result<Self, String>> {
        // Retry: `holder` takes the lock shared for an instant, which must not be mistaken for a real holder.
        for _ in 0..1000 {
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?;
            // If a shared lock succeeds, any note is from a dead process. Clear it so that it is not mistaken
            // for ours.
            if acquired(file.try_lock_shared())? {
                file.set_len(0).and_then(|()| file.unlock())?;
            }
            if acquired(file.try_lock())? {
                // Its last holder may have removed the file since it was opened.
                if !is_at(&file, path) {
                    continue;
                }
                // The note is best effort: the lock must also work on a full disk.
                let _ = file.write_all_at(note.as_bytes(), 0);
                return Ok(Ok(Self(file)));
            }
            if let Some(note) = Self::holder(path)? {
                return Ok(Err(note));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Err(String::new()))
    }

    /// The holder's note, if the lock is held.
    pub fn holder(path: &Path) -> io::Result<Option<String>> {
        let mut file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut note = Vec::new();
        // A holder writes its note just after it gets the lock.
        for _ in 0..100 {
            if acquired(file.try_lock_shared())? {
                file.unlock()?;
                return Ok(None);
            }
            if file.read_to_end(&mut note)? > 0 {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Some(String::from_utf8_lossy(&note).into_owned()))
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that was just forked still shares the descriptor.
        let _ = self.0.set_len(0);
        let _ = self.0.unlock();
    }
}

/// A lock whose file is removed with it.
pub(super) struct TemporaryLock(pub(super) ProcessLock, pub(super) PathBuf);

impl Drop for TemporaryLock {
    fn drop(&mut self) {
        let Self(ProcessLock(file), path) = self;
        if is_at(file, path) {
            let _ = std::fs::remove_file(path);
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let both = file.metadata().ok().zip(path.metadata().ok());
    both.is_some_and(|(own, found)| (own.dev(), own.ino()) == (found.dev(), found.ino()))
}

fn acquired(attempt: std::result::Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
