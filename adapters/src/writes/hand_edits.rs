//! Files that a person has edited or added among installed packages, or directly in a cache.
//!
//! An installer writes a folder's files together, and its own record last. So a later file is taken for a person's. Keeping all would
//! fill the trash at each `npm ci`.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gatefold_core::Time;

use crate::walk::{
    change_time, is_compiled, is_hidden, is_package_cache, paths_in, python_packages, records_in,
};

/// A file that is written within this time of the first in its folder, or of an installer's record, came with that.
const INSTALLING: Duration = Duration::from_secs(2);
const MOST_BYTES: u64 = 16 << 20;
/// After `cp -r` or `chown -R` of a project, all of its files have been put there since the install.
const MOST_PUT_LATER: usize = 1000;

pub(super) struct HandEdits {
    root: PathBuf,
    began: Time,
    /// When the oldest file of each folder was made, as the call first found it.
    oldest: HashMap<PathBuf, Option<SystemTime>>,
    /// When the installs in each outermost folder of packages ended.
    installs: HashMap<PathBuf, Vec<SystemTime>>,
    /// The files that the call has written, each with the time of its latest write.
    written: HashMap<PathBuf, SystemTime>,
    put_later: usize,
}

impl HandEdits {
    pub(super) fn new(root: PathBuf, began: Time) -> Self {
        Self {
            root,
            began,
            oldest: HashMap::new(),
            installs: HashMap::new(),
            written: HashMap::new(),
            put_later: 0,
        }
    }

    /// Call before each change of `path`, which is in the folder `packages`. Returns whether the file may have such an edit that is not kept yet.
    pub(super) fn is_endangered(&mut self, packages: &Path, path: &Path) -> bool {
        self.note_installs(packages);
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
        let Some((modified, Time(changed))) = file
            .symlink_metadata()
            .ok()
            .filter(is_alone)
            .and_then(|about| about.modified().ok().zip(change_time(&about)))
        else {
            return false;
        };
        if let Some(written) = written {
            return modified > written + INSTALLING;
        }
        let oldest = self
            .oldest
            .entry(file.with_file_name(""))
            .or_insert_with_key(|folder| oldest_in(folder));
        // Where the file system does not know when a file was made, any may have been edited.
        let Some(oldest) = *oldest else { return true };
        let installs = &self.installs[packages];
        let is_installed_at = |time| {
            installs
                .iter()
                .any(|ended| (*ended - INSTALLING..*ended + INSTALLING).contains(&time))
        };
        if modified > oldest + INSTALLING {
            return !is_installed_at(modified);
        }
        // It has been moved in, or it is as new as all that is beside it.
        let put = SystemTime::UNIX_EPOCH + Duration::from_millis(changed);
        let since = installs.iter().max().map_or(oldest, |last| oldest.min(*last));
        let is_later = put > since + INSTALLING && Time(changed) < self.began && !is_installed_at(put);
        self.put_later += usize::from(is_later);
        is_later && self.put_later <= MOST_PUT_LATER
    }

    /// Call if the change was refused.
    pub(super) fn forget_write(&mut self, path: &Path) {
        self.written.remove(path);
    }

    /// Call before something in the folder of packages `from` moves to the folder `to`.
    pub(super) fn rename_folder(&mut self, from: &Path, to: &Path) {
        self.note_installs(from);
        self.installs.insert(to.to_owned(), self.installs[from].clone());
    }

    fn note_installs(&mut self, packages: &Path) {
        if !self.installs.contains_key(packages) {
            self.installs
                .insert(packages.to_owned(), installs_in(&self.root.join(packages)));
        }
    }
}

/// npm, pnpm and Yarn end with a hidden file, and Python's installers with each package's `RECORD`.
fn installs_in(packages: &Path) -> Vec<SystemTime> {
    let for_node = [
        ".package-lock.json",
        ".modules.yaml",
        ".yarn-integrity",
        ".yarn-state.yml",
    ]
    .map(|name| packages.join(name));
    let for_python = python_packages(packages).flat_map(|folder| records_in(&folder));
    Vec::from_iter(
        for_python
            .chain(for_node)
            .filter_map(|record| record.metadata().ok()?.modified().ok()),
    )
}

/// A file that is alone may have been replaced whole, as editors save, so then its folder tells.
fn oldest_in(folder: &Path) -> Option<SystemTime> {
    let files = paths_in(folder)
        .filter_map(|path| path.symlink_metadata().ok())
        .filter(Metadata::is_file);
    let made = Vec::from_iter(files.map(|about| about.created().ok()));
    match made.len() {
        0 | 1 => folder.metadata().ok()?.created().ok(),
        _ => made.into_iter().min()?,
    }
}
