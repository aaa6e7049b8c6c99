//! A call's writes in folders of packages and build output. Those are many, so the log has no copy of what the call leaves there.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;

use super::log::{Record, WRITING};
use super::log_writer::LogWriter;
use super::watches::renamed;
use crate::layout::OWN_FOLDER;
use crate::walk::{editable_checkouts, has_packages, is_named_like_output, may_have_users_files};

pub(super) struct Generated {
    root: PathBuf,
    source_folders: Vec<OsString>,
    /// See [`Record::Folder`].
    folders: HashSet<PathBuf>,
    /// See [`Record::Built`].
    built: BTreeMap<PathBuf, Time>,
}

impl Generated {
    pub(super) fn new(root: PathBuf, source_folders: Vec<OsString>) -> Self {
        Self {
            root,
            source_folders,
            folders: HashSet::new(),
            built: BTreeMap::new(),
        }
    }

    pub(super) fn is_folder(&self, folder: &Path) -> bool {
        let is_source = || {
            self.source_folders
                .iter()
                .any(|source| Path::new(source) == folder)
        };
        [".git", OWN_FOLDER].iter().any(|name| folder.ends_with(name))
            || (is_named_like_output(folder) && !is_source())
            || has_packages(&self.root.join(folder))
    }

    /// The outermost such folder that `path` is in.
    pub(super) fn around<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let around = path
            .ancestors()
            .skip(1)
            .filter(|folder| folder.file_name().is_some());
        Vec::from_iter(around)
            .into_iter()
            .rfind(|folder| self.folders.contains(*folder) || self.is_folder(folder))
    }

    /// People also save files in folders such as `build`, and commit in repositories inside the project.
    pub(super) fn may_have_saves(&self, folder: &Path, path: &Path) -> bool {
        let whole = self.root.join(folder);
        !folder.starts_with(OWN_FOLDER)
            && folder != Path::new(".git")
            && (may_have_users_files(&whole)
                || editable_checkouts(&self.root, folder).is_some_and(|own| path.starts_with(own)))
    }

    pub(super) fn add_folder(&mut self, folder: &Path, log: &mut LogWriter) {
        if self.folders.insert(folder.to_owned()) {
            log.append(Record::Folder(folder.into()));
        }
    }

    pub(super) fn rename_folder(&mut self, from: &Path, to: &Path, log: &mut LogWriter) {
        for (path, time) in renamed(self.built.range(from.to_owned()..), from, to) {
            self.set(&path, time, log);
        }
        self.add_folder(from, log);
        self.add_folder(to, log);
    }

    /// When the call was last seen writing the file.
    pub(super) fn built_at(&self, path: &Path) -> Option<Time> {
        self.built.get(path).copied()
    }

    pub(super) fn note_write(&mut self, path: &Path, log: &mut LogWriter) {
        let now = SystemClock.now();
        // A file that is appended to again and again needs few records.
        if self
            .built_at(path)
            .is_none_or(|last| now >= last.after(WRITING / 2))
        {
            self.set(path, now, log);
        }
    }

    /// Any change is later than this time, so the file is not taken for the call's.
    pub(super) fn disown(&mut self, path: &Path, log: &mut LogWriter) {
        if self.built.contains_key(path) {
            self.set(path, Time(0), log);
        }
    }

    fn set(&mut self, path: &Path, time: Time, log: &mut LogWriter) {
        if self.built.insert(path.to_owned(), time) != Some(time) {
            log.append(Record::Built(path.into(), time));
        }
    }
}
