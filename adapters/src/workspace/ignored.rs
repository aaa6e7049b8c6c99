//! Keeps a person's ignored files, which no snapshot has, while a run writes in their checkout.
//!
//! Each file gets a hard link beside the run's snapshots. That costs no space, and outlasts `rm` and `git clean -x`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::trash::remove_all;

impl RunWorkspace {
    fn links(&self) -> PathBuf {
        self.snapshots.join("ignored")
    }

    pub fn link_ignored_files(&self) -> Result<()> {
        let inode = |path: &Path| path.symlink_metadata().map(|about| about.ino()).ok();
        for path in self.snapshots()?.persons_ignored_files()? {
            let (file, link) = (self.checkout.root().join(&path), self.links().join(&path));
            // A killed driver leaves its links, and the file may have been replaced since.
            if inode(&link) != inode(&file) {
                _ = fs::remove_file(&link);
                // Another user's file cannot be linked, nor can one on another file system.
                _ = fs::create_dir_all(link.with_file_name("")).and_then(|()| fs::hard_link(&file, &link));
            }
        }
        Ok(())
    }

    /// Moves the linked files that the checkout has lost to `trash`, and returns their paths. Drops the other links.
    pub fn trash_lost_ignored_files(&self, trash: &TrashFolder) -> Result<Vec<PathBuf>> {
        let (links, mut lost) = (self.links(), Vec::new());
        for link in walkdir::WalkDir::new(&links)
            .sort_by_file_name()
            .into_iter()
            .flatten()
        {
            let path = link.path().strip_prefix(&links).unwrap_or(link.path());
            if !link.file_type().is_dir() && self.checkout.root().join(path).symlink_metadata().is_err() {
                let kept = trash.open()?.join("ignored").join(path);
                fs::create_dir_all(kept.with_file_name(""))
                    .and_then(|()| fs::rename(link.path(), &kept))
                    .at(&kept)?;
                lost.push(path.to_owned());
            }
        }
        remove_all(&links).map(|()| lost)
    }
}
