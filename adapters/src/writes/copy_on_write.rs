//! A hard link keeps a file that is removed, but not one that is written over. So it becomes a copy just before such a write.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::inotify::ReadFlags;

use super::system_calls::Intent;
use crate::walk::copy_file;

/// Copies the file that `intent` will write in `checkout`, if the folder `kept` has only a hard link to it.
pub(super) fn copy_if_linked(intent: &Intent, checkout: &Path, kept: &Path) -> io::Result<()> {
    let path = match intent {
        // It opens the file, or truncates it, which makes no event.
        Intent::Change(path, done) if ReadFlags::CLOSE_WRITE.contains(*done) => path,
        _ => return Ok(()),
    };
    let (file, link) = (checkout.join(path), kept.join(path));
    let is_linked = || inode_of(&link).is_some_and(|inode| Some(inode) == inode_of(&file));
    if !is_linked() {
        return Ok(());
    }
    // Another call may be about to write the same file.
    let lock = File::open(kept)?;
    lock.lock()?;
    if is_linked() {
        copy_file(&file, &link)?;
    }
    Ok(())
}

fn inode_of(file: &Path) -> Option<(u64, u64)> {
    let about = file.symlink_metadata().ok()?;
    about.is_file().then(|| (about.dev(), about.ino()))
}
