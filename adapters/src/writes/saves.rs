//! Which files somebody else may have put in the checkout during a call. `mv` and `cp -p` keep a file's modification time, and
//! moving a folder keeps all times of its files.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gatefold_core::Time;

use super::log::{WRITING, is_modified_after, is_put_after};
use crate::walk::{changed_at, is_compiled, is_same_file, is_untouched};

/// A database that the call keeps open looks saved again and again, and must not fill the disk.
const MOST_COPIES_OF_ONE: usize = 5;

pub(super) struct Saves {
    root: PathBuf,
    began: Time,
    /// The folders with the copies from before the call.
    kept: Vec<PathBuf>,
    /// Whether each folder, by its inode, had changed before the call first came to write in it.
    is_changed: HashMap<u64, bool>,
    /// The files with several names that the call has changed. Removing one name changes the time of the others.
    pub(super) linked: HashSet<u64>,
    /// The copies of each file, oldest first, with the time at which it had last changed.
    copies: HashMap<PathBuf, Vec<(Option<Time>, PathBuf)>>,
}

impl Saves {
    pub(super) fn new(root: PathBuf, began: Time, kept: Vec<PathBuf>) -> Self {
        Self {
            root,
            began,
            kept,
            is_changed: HashMap::new(),
            linked: HashSet::new(),
            copies: HashMap::new(),
        }
    }

    /// Whether the file needs a copy before the call changes it. The call last began to do so at `written`.
    pub(super) fn include(&mut self, path: &Path, written: Option<Time>) -> bool {
        let around = path.ancestors().filter(|folder| folder.file_name().is_some());
        let changed_folders = around.filter(|folder| self.has_changed(folder)).count();
        let file = self.root.join(path);
        let Some(about) = file.symlink_metadata().ok().filter(Metadata::is_file) else {
            return false;
        };
        let is_newer = changed_at(&file) > Some(self.began);
        let is_saved = match written.map(|time| time.after(WRITING)) {
            None => is_newer || changed_folders > 0,
            Some(ended) if self.linked.contains(&about.ino()) => is_modified_after(&file, ended),
            Some(ended) => is_put_after(&file, ended) || !is_newer,
        };
        let mut kept = self.kept.iter().map(|kept| kept.join(path));
        is_saved
            && !is_compiled(path)
            && !kept.any(|kept| is_untouched(&kept, &file) || is_same_file(&kept, &file))
    }

    /// Returns whether it has made `copy`. The user may have no other, so the file's size does not matter.
    pub(super) fn copy(&mut self, path: &Path, copy: PathBuf) -> bool {
        let file = self.root.join(path);
        let (changed, copies) = (changed_at(&file), self.copies.entry(path.to_owned()).or_default());
        if !file.is_file()
            || copies.last().is_some_and(|(last, _)| *last == changed)
            || fs::copy(&file, &copy).is_err()
        {
            return false;
        }
        copies.push((changed, copy));
        if copies.len() > MOST_COPIES_OF_ONE {
            _ = fs::remove_file(copies.remove(1).1);
        }
        true
    }

    fn has_changed(&mut self, folder: &Path) -> bool {
        let folder = self.root.join(folder);
        let about = folder.symlink_metadata().ok().filter(Metadata::is_dir);
        about.is_some_and(|about| {
            let known = self.is_changed.entry(about.ino());
            *known.or_insert_with(|| changed_at(&folder) > Some(self.began))
        })
    }
}
