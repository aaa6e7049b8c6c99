//! A hard link keeps a file that is removed, but not one that is written over. So it becomes a copy just before such a write.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::ReadFlags;

use super::system_calls::Intent;
use crate::walk::{copy_file, linked_files};

/// A device, and an inode on it.
type Inode = (u64, u64);

pub(super) struct KeptLinks<'f> {
    folders: &'f [PathBuf],
    /// The call may have renamed a file, so its path does not lead to its link.
    by_inode: OnceCell<HashMap<Inode, Vec<PathBuf>>>,
}

impl<'f> KeptLinks<'f> {
    pub(super) fn new(folders: &'f [PathBuf]) -> Self {
        Self {
            folders,
            by_inode: OnceCell::new(),
        }
    }

    /// Copies the file that `intent` will write in `checkout`, if only a hard link keeps it.
    pub(super) fn copy_before(&self, intent: &Intent, checkout: &Path) -> io::Result<()> {
        let inode = match intent {
            // It opens the file, or truncates it, which makes no event.
            Intent::Change { path, done, .. } if ReadFlags::CLOSE_WRITE.contains(*done) => {
                shared_inode(&checkout.join(path))
            }
            _ => None,
        };
        let Some(links) = inode.and_then(|inode| self.by_inode.get_or_init(|| self.list()).get(&inode))
        else {
            return Ok(());
        };
        // Another call may be about to write the same file.
        let lock = File::open(links[0].with_file_name(""))?;
        lock.lock()?;
        let mut links = links.iter().filter(|link| shared_inode(link) == inode);
        links.try_for_each(|link| copy_file(link, link))
    }

    fn list(&self) -> HashMap<Inode, Vec<PathBuf>> {
        let mut links = HashMap::<_, Vec<_>>::new();
        for folder in self.folders {
            for (path, about) in linked_files(folder, |_| true) {
                links
                    .entry((about.dev(), about.ino()))
                    .or_default()
                    .push(folder.join(path));
            }
        }
        links
    }
}

/// None unless it is a file with several names.
fn shared_inode(file: &Path) -> Option<Inode> {
    let about = file.symlink_metadata().ok()?;
    (about.is_file() && about.nlink() > 1).then(|| (about.dev(), about.ino()))
}
