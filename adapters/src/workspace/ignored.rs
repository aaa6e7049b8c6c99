//! Keeps a person's ignored files, which no snapshot has, while a run writes in their checkout.
//!
//! Each file gets a hard link beside the run's snapshots. That costs no space, and outlasts `rm` and `git clean -x`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::layout::TRASH;
use crate::trash::remove_all;

const IGNORED: &str = "ignored";
const DELETED: &str = "deleted";

/// The files below `folder`, relative to it.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files
        .filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_owned()))
        .collect()
}

impl RunWorkspace {
    pub fn link_ignored_files(&self) -> Result<()> {
        for path in self.snapshots()?.persons_ignored_files()? {
            let link = self.snapshots.join(IGNORED).join(&path);
            // This fails for another user's file, across file systems, and where a killed driver has left its link.
            _ = fs::create_dir_all(link.with_file_name(""))
                .and_then(|()| fs::hard_link(self.checkout.root().join(&path), &link));
        }
        Ok(())
    }

    /// Moves the linked files that have been deleted or replaced to the trash, and drops the other links.
    pub fn unlink_ignored_files(&self) -> Result<()> {
        let (links, trash) = (
            self.snapshots.join(IGNORED),
            TrashFolder::new(&self.checkout, &self.run, IGNORED),
        );
        let inode = |path: PathBuf| {
            path.symlink_metadata()
                .ok()
                .filter(|about| !about.is_dir())
                .map(|about| about.ino())
        };
        for path in files_in(&links) {
            let fate = match inode(self.checkout.root().join(&path)) {
                None => DELETED,
                present if present != inode(links.join(&path)) => "replaced",
                Some(_) => continue,
            };
            let kept = trash.open()?.join(fate).join(&path);
            fs::create_dir_all(kept.with_file_name(""))
                .and_then(|()| fs::rename(links.join(&path), &kept))
                .at(&kept)?;
        }
        remove_all(&links)
    }

    /// Each folder of the trash that has ignored files which the checkout has lost during the run, with those files.
    pub fn deleted_ignored_files(&self) -> Vec<(PathBuf, Vec<PathBuf>)> {
        let (root, prefix) = (self.checkout.root(), format!("{}-{IGNORED}-", self.run));
        let folders = fs::read_dir(root.join(TRASH)).into_iter().flatten().flatten();
        let own = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(&prefix));
        let with_files = own.map(|folder| {
            let folder = folder.path().join(DELETED);
            let mut files = files_in(&folder);
            files.retain(|file| !root.join(file).is_file());
            (folder, files)
        });
        with_files.filter(|(_, files)| !files.is_empty()).collect()
    }
}
