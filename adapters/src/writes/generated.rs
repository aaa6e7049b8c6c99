//! A call's writes in folders of packages and build output. Those are many, so the log has no copy of what the call leaves there.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use gatefold::{Clock, SystemClock};
use gatefold_core::Time;

use super::log::{Record, WRITING};
use super::log_writer::LogWriter;
use super::watches::renamed;
use crate::layout::OWN_FOLDER;
use crate::walk::{
    EDITABLE_CHECKOUTS, has_packages, is_among_packages, is_cache, is_named_like_output, is_only_for_tools,
};

#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// People also keep files in it, as in `build`.
    Mixed,
    Packages,
    Cache,
    /// Only a tool writes it, as a framework does `.next`.
    Output,
}

impl Content {
    fn of(folder: &Path) -> Self {
        if is_cache(folder) {
            Self::Cache
        } else if has_packages(folder) {
            Self::Packages
        } else if is_only_for_tools(folder) {
            Self::Output
        } else {
            Self::Mixed
        }
    }
}

pub(super) struct Generated {
    root: PathBuf,
    source_folders: Vec<OsString>,
    /// See [`Record::Folder`].
    folders: HashMap<PathBuf, Content>,
    /// See [`Record::Built`].
    built: BTreeMap<PathBuf, Time>,
}

impl Generated {
    pub(super) fn new(root: PathBuf, source_folders: Vec<OsString>) -> Self {
        Self {
            root,
            source_folders,
            folders: HashMap::new(),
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
            .rfind(|folder| self.folders.contains_key(*folder) || self.is_folder(folder))
    }

    /// A call that removes a folder may begin with the file that marks it, so the mark is remembered.
    fn content(&self, folder: &Path) -> Content {
        let known = self.folders.get(folder).filter(|known| **known != Content::Mixed);
        known
            .copied()
            .unwrap_or_else(|| Content::of(&self.root.join(folder)))
    }

    /// People also save files in folders such as `build`, and commit in repositories inside the project.
    pub(super) fn may_have_saves(&self, folder: &Path, path: &Path) -> bool {
        let is_editable = || {
            self.content(folder) == Content::Packages
                && path.starts_with(folder.join(EDITABLE_CHECKOUTS))
                && !is_among_packages(folder)
        };
        !folder.starts_with(OWN_FOLDER)
            && folder != Path::new(".git")
            && (self.content(folder) == Content::Mixed || is_editable())
    }

    pub(super) fn has_packages(&self, folder: &Path) -> bool {
        self.content(folder) == Content::Packages
    }

    pub(super) fn is_cache(&self, folder: &Path) -> bool {
        self.content(folder) == Content::Cache
    }

    pub(super) fn add_folder(&mut self, folder: &Path, log: &mut LogWriter) {
        if self
            .folders
            .insert(folder.to_owned(), self.content(folder))
            .is_none()
        {
            log.append(Record::Folder(folder.into()));
        }
    }

    pub(super) fn rename_folder(&mut self, from: &Path, to: &Path, log: &mut LogWriter) {
        for (path, time) in renamed(self.built.range(from.to_owned()..), from, to) {
            self.set(&path, time, log);
        }
        self.add_folder(from, log);
        self.add_folder(to, log);
        // Its new name may not tell what it is, as after `mv node_modules old`.
        if self.has_packages(self.around(from).unwrap_or(from)) {
            self.folders.insert(to.to_owned(), Content::Packages);
        }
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
