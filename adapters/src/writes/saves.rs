//! Which files somebody else has put in the checkout since a call began. `mv` and `cp -p` keep a file's modification time.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::Time;

use super::log::is_put_after;
use crate::walk::changed_at;

pub(super) struct Saves {
    root: PathBuf,
    began: Time,
    /// The folders with the copies from before the call.
    kept: Vec<PathBuf>,
    /// Whether each folder, by its inode, had been moved when the call first came to change something in it.
    is_moved: HashMap<u64, bool>,
}

impl Saves {
    pub(super) fn new(root: PathBuf, began: Time, kept: Vec<PathBuf>) -> Self {
        Self {
            root,
            began,
            kept,
            is_moved: HashMap::new(),
        }
    }

    /// Call before the call first changes `path`.
    pub(super) fn include(&mut self, path: &Path) -> bool {
        let file = self.root.join(path);
        let around = path.ancestors().filter(|folder| folder.file_name().is_some());
        let moved = around.filter(|folder| self.has_been_moved(folder)).count();
        let stamp = |file: &Path| {
            let about = file.symlink_metadata().ok().filter(Metadata::is_file)?;
            Some((about.len(), about.modified().ok()?))
        };
        (moved > 0 || is_put_after(&file, self.began))
            && stamp(&file)
                .is_some_and(|own| self.kept.iter().all(|kept| stamp(&kept.join(path)) != Some(own)))
    }

    fn has_been_moved(&mut self, folder: &Path) -> bool {
        let folder = self.root.join(folder);
        folder
            .symlink_metadata()
            .ok()
            .filter(Metadata::is_dir)
            .is_some_and(|about| {
                *self.is_moved.entry(about.ino()).or_insert_with(|| {
                    about.modified().ok() <= Some(SystemTime::from(self.began))
                        && changed_at(&folder) > Some(self.began)
                })
            })
    }
}
