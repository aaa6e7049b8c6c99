//! Files that a person has edited or added among installed packages, or in a cache.
//!
//! An installer writes a folder's files together, and its own record last. So a later file is taken for a person's. Keeping all would
//! fill the trash at each `npm ci`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gatefold_core::Time;

use crate::files_in_caches::FilesInCaches;
use crate::install_records::{files_recorded_in, install_records};
use crate::walk::{change_time, is_compiled, is_hidden, is_package_cache, paths_in};

/// A file that is written within this time of the first in its folder, or of an installer's record, came with that.
const INSTALLING: Duration = Duration::from_secs(2);
/// Nobody edits a file sooner than this after a call has begun to write it.
const WRITING: Duration = Duration::from_millis(500);
const MOST_BYTES: u64 = 16 << 20;
/// After `cp -r` or `chown -R` of a project, all of its files have been put there since the install.
const MOST_PUT_LATER: usize = 1000;

pub(super) struct HandEdits {
    root: PathBuf,
    began: Time,
    /// When the oldest file of each folder was made, as the call first found it.
    oldest: HashMap<PathBuf, Option<SystemTime>>,
    /// By outermost folder of packages.
    installs: HashMap<PathBuf, Installs>,
    /// The files that the call has written, each with the time of its latest write.
    written: HashMap<PathBuf, SystemTime>,
    put_later: usize,
    in_caches: FilesInCaches,
}

/// What the installers' records say.
struct Installs {
    ended: Vec<SystemTime>,
    /// Python's records list each file. Its name and size outlast the renaming of a folder, with which pip begins an upgrade.
    files: HashSet<(OsString, Option<u64>)>,
    /// When the Python environment was made.
    made: Option<SystemTime>,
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
            in_caches: FilesInCaches::default(),
        }
    }

    /// Call before each change of `path`, which is in the folder `packages`. Returns whether the file may have such an edit that is not kept yet.
    pub(super) fn is_endangered(&mut self, packages: &Path, path: &Path) -> bool {
        // Tools rewrite these all the time.
        if is_compiled(path)
            || path
                .ancestors()
                .any(|folder| is_package_cache(folder) || folder.ends_with("__pycache__"))
        {
            return false;
        }
        let written = self.note_write(path);
        // This may be the removal of a record.
        let installs = self
            .installs
            .entry(packages.to_owned())
            .or_insert_with(|| Installs::of(&self.root.join(packages)));
        // A file with several names comes from a package store, and stays there.
        let is_alone = |about: &Metadata| about.is_file() && about.nlink() == 1 && about.len() <= MOST_BYTES;
        let file = self.root.join(path);
        let (Some(name), Ok(about)) = (
            path.file_name().filter(|name| !is_hidden(name.as_ref())),
            file.symlink_metadata(),
        ) else {
            return false;
        };
        let (true, Ok(modified), Some(changed)) = (is_alone(&about), about.modified(), change_time(&about))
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
        if modified > oldest + INSTALLING && !installs.has_one_at(modified) {
            return true;
        }
        // It may have been moved in, or be as new as all that is beside it.
        let put = SystemTime::UNIX_EPOCH + Duration::from_millis(changed.0);
        let is_listed = [Some(about.len()), None]
            .into_iter()
            .any(|bytes| installs.files.contains(&(name.to_owned(), bytes)));
        let is_later = match installs
            .made
            .filter(|_| !is_listed && path.iter().any(|folder| folder == "site-packages"))
        {
            Some(made) => put > made + INSTALLING,
            None => {
                let since = installs
                    .ended
                    .iter()
                    .max()
                    .map_or(oldest, |last| oldest.min(*last));
                put > since + INSTALLING && !installs.has_one_at(put)
            }
        } && changed < self.began;
        self.put_later += usize::from(is_later);
        is_later && self.put_later <= MOST_PUT_LATER
    }

    /// As [`is_endangered`](Self::is_endangered), for a path in the folder `cache`.
    pub(super) fn is_endangered_in_cache(&mut self, cache: &Path, path: &Path) -> bool {
        // Each tool that hides its cache has its own names for what is in it, and people seldom go in there.
        if cache.file_name().is_some_and(|name| is_hidden(name.as_ref())) {
            return path.parent() == Some(cache) && self.is_endangered(cache, path);
        }
        let file = self.root.join(path);
        if cache.ends_with("__pycache__")
            || !self
                .in_caches
                .may_be_by_hand(&file, path.strip_prefix(cache).unwrap_or(path))
        {
            return false;
        }
        let written = self.note_write(path);
        let about = file
            .symlink_metadata()
            .ok()
            .filter(|about| about.is_file() && about.len() > 0);
        let modified = about.and_then(|about| about.modified().ok());
        modified.is_some_and(|modified| written.is_none_or(|written| modified > written + WRITING))
    }

    /// Returns the time of the call's last write of the file.
    pub(super) fn note_write(&mut self, path: &Path) -> Option<SystemTime> {
        self.written.insert(path.to_owned(), SystemTime::now())
    }

    /// Call if the change was refused.
    pub(super) fn forget_write(&mut self, path: &Path) {
        self.written.remove(path);
    }
}

impl Installs {
    fn of(packages: &Path) -> Self {
        Self {
            ended: Vec::from_iter(
                install_records(packages).filter_map(|record| record.metadata().ok()?.modified().ok()),
            ),
            files: files_recorded_in(packages),
            made: packages
                .join("pyvenv.cfg")
                .metadata()
                .and_then(|about| about.created())
                .ok(),
        }
    }

    fn has_one_at(&self, time: SystemTime) -> bool {
        self.ended.iter().any(|ended| {
            ended
                .duration_since(time)
                .unwrap_or_else(|later| later.duration())
                < INSTALLING
        })
    }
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
