//! Keeps a person's ignored files, which no snapshot has, while a run writes in their checkout.
//!
//! The smaller files are copied beside the run's snapshots. The others get a hard link, which costs no space and
//! outlasts `rm` and `git clean -x`, but not a write in place.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::layout::TRASH;
use crate::trash::remove_all;
use crate::walk::is_named_like_output;

const IGNORED: &str = "ignored";
const DELETED: &str = "deleted";
const CHANGED: &str = "changed";
const MOST_FILES: usize = 20_000;
const MOST_COPIED_BYTES: u64 = 1 << 30;
/// A larger file counts as changed once it has been written.
const MOST_COMPARED_BYTES: u64 = 16 << 20;

/// Ignored files that the checkout has lost during a run, and that the trash has.
pub struct LostFiles {
    /// `deleted` or `changed`.
    pub fate: &'static str,
    pub files: Vec<PathBuf>,
    pub folder: PathBuf,
}

/// The files below `folder`, relative to it.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files
        .filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_owned()))
        .collect()
}

/// The copy gets its name only when it is whole. It has the original's modification time.
fn copy(from: &Path, about: &Metadata, draft: &Path, to: &Path) -> io::Result<()> {
    _ = fs::remove_file(draft);
    fs::copy(from, draft)?;
    File::open(draft)?.set_modified(about.modified()?)?;
    fs::rename(draft, to)
}

fn is_same(one: &Path, other: &Path) -> bool {
    let (Ok(of_one), Ok(of_other)) = (one.symlink_metadata(), other.symlink_metadata()) else {
        return false;
    };
    let is_comparable = of_one.is_file() && of_other.is_file() && of_one.len() <= MOST_COMPARED_BYTES;
    of_one.len() == of_other.len()
        && (of_one.modified().ok() == of_other.modified().ok()
            || (is_comparable && fs::read(one).ok() == fs::read(other).ok()))
}

impl RunWorkspace {
    pub fn keep_ignored_files(&self) -> Result<()> {
        let (root, kept) = (self.checkout.root(), self.snapshots.join(IGNORED));
        let paths = self
            .snapshots()?
            .files_outside(&self.tree()?, is_named_like_output, MOST_FILES)?;
        // A driver that was killed has left its own, which are the earlier versions.
        let paths = paths
            .into_iter()
            .filter(|path| kept.join(path).symlink_metadata().is_err());
        let mut files =
            Vec::from_iter(paths.filter_map(|path| Some((root.join(&path).symlink_metadata().ok()?, path))));
        files.sort_by_key(|(about, _)| about.len());
        let free = rustix::fs::statvfs(&self.snapshots)
            .map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let mut room = MOST_COPIED_BYTES.min(free / 10);
        let draft = self.snapshots.join("ignored-draft");
        for (about, path) in files {
            let (from, to) = (root.join(&path), kept.join(&path));
            // This fails where a killed driver has left a file in the folder's place.
            _ = fs::create_dir_all(to.with_file_name(""));
            if about.is_file() && about.len() <= room && copy(&from, &about, &draft, &to).is_ok() {
                room -= about.len();
            } else {
                // This fails for another user's file, and across file systems.
                _ = fs::hard_link(&from, &to);
            }
        }
        _ = fs::remove_file(draft);
        Ok(())
    }

    /// Moves the kept versions of the files that have been deleted or changed to the trash, and drops the others.
    pub fn release_ignored_files(&self) -> Result<()> {
        let kept = self.snapshots.join(IGNORED);
        let trash = TrashFolder::new(&self.checkout, &self.run, IGNORED);
        for path in files_in(&kept) {
            let (earlier, present) = (kept.join(&path), self.checkout.root().join(&path));
            let fate = match present.symlink_metadata() {
                _ if is_same(&earlier, &present) => continue,
                Ok(about) if !about.is_dir() => CHANGED,
                _ => DELETED,
            };
            let to = trash.open()?.join(fate).join(&path);
            fs::create_dir_all(to.with_file_name("")).at(&to)?;
            // The store may be on another file system.
            fs::rename(&earlier, &to)
                .or_else(|_| fs::copy(&earlier, &to).map(drop))
                .at(&to)?;
        }
        remove_all(&kept)
    }

    /// It leaves out the files that have been put back.
    pub fn lost_ignored_files(&self) -> Vec<LostFiles> {
        let (root, prefix) = (self.checkout.root(), format!("{}-{IGNORED}-", self.run));
        let folders = fs::read_dir(root.join(TRASH)).into_iter().flatten().flatten();
        let own = folders.filter(|folder| folder.file_name().to_string_lossy().starts_with(&prefix));
        let lost = own.flat_map(|folder| {
            [DELETED, CHANGED].map(|fate| {
                let folder = folder.path().join(fate);
                let mut files = files_in(&folder);
                files.retain(|file| !is_same(&folder.join(file), &root.join(file)));
                LostFiles { fate, files, folder }
            })
        });
        lost.filter(|lost| !lost.files.is_empty()).collect()
    }
}
