//! Files that a person has edited or added among installed packages, or directly in a cache.
//!
//! An installer writes a folder's files together, so a later one is taken for a person's. Keeping all would fill the trash at each `npm ci`.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::walk::{is_compiled, is_hidden, is_package_cache};

/// A file that is written within this time of the first in its folder came with that.
const INSTALLING: Duration = Duration::from_secs(2);
const MOST_BYTES: u64 = 16 << 20;

pub(super) struct HandEdits {
    root: PathBuf,
    /// When the oldest file of each folder was made, as the call first found it.
    installed: HashMap<PathBuf, Option<SystemTime>>,
    /// The files that the call has written, each with the time of its latest write.
    written: HashMap<PathBuf, SystemTime>,
}

impl HandEdits {
    pub(super) fn new(root: PathBuf) -> Self {
        Self {
            root,
            installed: HashMap::new(),
            written: HashMap::new(),
        }
    }

    /// Call before each change of `path`. Returns whether the file may have such an edit that is not kept yet.
    pub(super) fn is_endangered(&mut self, path: &Path) -> bool {
        // Tools rewrite these all the time.
        if is_compiled(path)
            || path.file_name().is_some_and(|name| is_hidden(name.as_ref()))
            || path.ancestors().any(is_package_cache)
        {
            return false;
        }
        let (file, written) = (
            self.root.join(path),
            self.written.insert(path.to_owned(), SystemTime::now()),
        );
        // A file with several names comes from a package store, and stays there.
        let is_alone = |about: &Metadata| about.is_file() && about.nlink() == 1 && about.len() <= MOST_BYTES;
        let Some(modified) = file
            .symlink_metadata()
            .ok()
            .filter(is_alone)
            .and_then(|about| about.modified().ok())
        else {
            return false;
        };
        let folder = file.with_file_name("");
        let since = written.or_else(|| {
            *self
                .installed
                .entry(folder)
                .or_insert_with_key(|folder| installed_at(folder))
        });
        // Where the file system does not know when a file was made, any may have been edited.
        since.is_none_or(|since| modified > since + INSTALLING)
    }

    /// Call if the change was refused.
    pub(super) fn forget_write(&mut self, path: &Path) {
        self.written.remove(path);
    }
}

/// A file that is alone may have been replaced whole, as editors save, so then its folder tells.
fn installed_at(folder: &Path) -> Option<SystemTime> {
    let entries = fs::read_dir(folder)
        .ok()?
        .flatten()
        .filter_map(|entry| entry.metadata().ok());
    let made = Vec::from_iter(
        entries
            .filter(Metadata::is_file)
            .map(|about| about.created().ok()),
    );
    match made.len() {
        0 | 1 => folder.metadata().ok()?.created().ok(),
        _ => made.into_iter().min()?,
    }
}
