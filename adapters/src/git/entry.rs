//! What trees hold, and how two of them differ.

use std::path::PathBuf;

pub(super) const SUBMODULE: &str = "160000";
const FOLDER: &str = "040000";

/// A git tree entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) mode: String,
    pub(super) id: String,
}

impl Entry {
    pub(super) fn file(id: String, is_executable: bool) -> Self {
        let mode = if is_executable { "100755" } else { "100644" }.into();
        Self { mode, id }
    }

    pub(super) fn link(id: String) -> Self {
        Self {
            mode: "120000".into(),
            id,
        }
    }

    pub(super) fn folder(id: String) -> Self {
        Self {
            mode: FOLDER.into(),
            id,
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.mode == FOLDER
    }

    pub(super) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

/// The entries of two trees at a path where they differ.
#[derive(Clone, Debug)]
pub(super) struct Difference {
    pub(super) old: Option<Entry>,
    pub(super) new: Option<Entry>,
}

impl Difference {
    pub(super) fn is_of_submodule(&self) -> bool {
        self.old
            .iter()
            .chain(&self.new)
            .any(|entry| entry.mode == SUBMODULE)
    }
}

/// A path and its new entry. `None` deletes the path.
pub(super) type Edit = (PathBuf, Option<Entry>);
