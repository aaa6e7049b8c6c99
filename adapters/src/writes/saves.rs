//! Which files somebody else may have put in the checkout during a call. `mv` and `cp -p` keep a file's modification time, and
//! moving a folder keeps all times of its files.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;

use super::log::{WRITING, is_modified_after, is_put_after};
use crate::spool::Tracing;
use crate::walk::{changed_at, is_compiled, is_same_file, is_untouched};

pub(super) struct Saves {
    root: PathBuf,
    pub(super) began: Time,
    /// The folders with the copies from before the call.
    kept: Vec<PathBuf>,
    uncopied: HashSet<PathBuf>,
    /// Whether each folder, by its inode, had changed before the call first came to write in it.
    is_changed: HashMap<u64, bool>,
    /// The files with several names that the call has changed. Removing one name changes the time of the others.
    linked: HashSet<u64>,
}

impl Saves {
    pub(super) fn new(root: PathBuf, tracing: &Tracing) -> Self {
        Self {
            root,
            began: tracing
                .since
                .map_or(SystemClock.now(), |Time(since)| Time(since + 1)),
            kept: [&tracing.kept, &tracing.kept_output].map(PathBuf::from).into(),
            uncopied: tracing.uncopied.iter().map(PathBuf::from).collect(),
            is_changed: HashMap::new(),
            linked: HashSet::new(),
        }
    }

    /// Call before each change of the file.
    pub(super) fn note_links(&mut self, path: &Path) {
        let about = self.root.join(path).symlink_metadata().ok();
        self.linked.extend(
            about
                .filter(|about| about.is_file() && about.nlink() > 1)
                .map(|about| about.ino()),
        );
    }

    /// Whether somebody else may have put the file there, or it has no copy. The call last changed it at `written`.
    pub(super) fn include(&mut self, path: &Path, written: Option<Time>) -> bool {
        // Each folder is looked at, since the call is about to change it.
        let may_be_old = written.is_none() && {
            let around = path.ancestors().filter(|folder| folder.file_name().is_some());
            around
                .filter(|folder| self.has_changed(folder) || self.uncopied.contains(*folder))
                .count()
                > 0
        };
        let file = self.root.join(path);
        let Some(about) = file.symlink_metadata().ok().filter(Metadata::is_file) else {
            return false;
        };
        let is_newer = changed_at(&file) > Some(self.began);
        match written.map(|time| time.after(WRITING)) {
            None => is_newer || may_be_old,
            Some(ended) if self.linked.contains(&about.ino()) => is_modified_after(&file, ended),
            Some(ended) => is_put_after(&file, ended) || !is_newer,
        }
    }

    /// Whether the file's content is worth keeping, and was not kept before the call.
    pub(super) fn is_only_version(&self, path: &Path) -> bool {
        let file = self.root.join(path);
        let mut kept = self.kept.iter().map(|kept| kept.join(path));
        !is_compiled(path) && !kept.any(|kept| is_untouched(&kept, &file) || is_same_file(&kept, &file))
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
