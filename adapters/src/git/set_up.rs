//! Notes on the files of a worktree that no commit has: those of `worktree_setup`, and agents' source files that were removed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gatefold_core::Time;

use super::Snapshots;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::walk::{changed_at, entries_below, has_packages};

const SET_UP: &str = "set-up";
/// An empty file, as old as the latest set-up that has worked.
const SET_UP_AT: &str = "set-up-at";
const BEFORE_SET_UP: &str = "before-set-up";
const REMOVED_SOURCES: &str = "removed-sources";

impl Snapshots {
    /// Call before a worktree is set up. It may have files of the run's already.
    pub(crate) fn note_before_set_up(&self) -> Result<()> {
        self.set_paths(BEFORE_SET_UP, self.uncommitted_paths()?)
    }

    /// Call once a worktree's set-up has ended.
    pub(crate) fn note_set_up(&self, has_worked: bool) -> Result<()> {
        let (before, earlier) = (self.paths_in(BEFORE_SET_UP), self.made_by_set_up());
        let mut made = self.uncommitted_paths()?;
        made.retain(|path| !before.contains(path) || earlier.contains(path));
        if !has_worked {
            return self.set_paths(SET_UP, made.iter().chain(&earlier));
        }
        self.set_paths(SET_UP, made)?;
        let mark = self.notes().join(SET_UP_AT);
        std::fs::File::create(&mark)
            .and_then(|mark| mark.set_modified(SystemTime::now()))
            .at(&mark)
    }

    /// A folder of installed packages is one path, and so is another repository's `.git`.
    fn uncommitted_paths(&self) -> Result<Vec<String>> {
        let committed = self.paths_of(&self.start()?.tree)?;
        let enters = |folder: &Path| {
            committed.has_folder(folder)
                || !(folder.ends_with(".git") || has_packages(&self.root.join(folder)))
        };
        let paths =
            entries_below(&self.root, PathBuf::new(), enters).filter(|(path, _)| !committed.has(path));
        Ok(paths
            .map(|(path, _)| path.to_string_lossy().into_owned())
            .collect())
    }

    /// What the set-up has made, unless a merge has since brought a committed file of that name. The innermost come first.
    pub(crate) fn replaceable_by_set_up(&self) -> Result<Vec<PathBuf>> {
        let committed = self.paths_of(&self.start()?.tree)?;
        let made = self.made_by_set_up().into_iter().rev().map(PathBuf::from);
        Ok(made.filter(|path| !committed.has(path)).collect())
    }

    /// Call after a set-up that began on `tree`. Undoes its edits of the run's files, and returns the files that differ from
    /// the commit's.
    pub(crate) fn undo_edits_of_set_up(&self, tree: &str, trash: &TrashFolder) -> Result<Vec<PathBuf>> {
        let (now, made) = (self.take()?, self.made_by_set_up());
        let is_runs = |path: &PathBuf| !made.contains(&*path.to_string_lossy());
        let edits = self
            .changes(tree, &now, &[])?
            .into_iter()
            .filter(|(path, change)| change.old.is_some() && is_runs(path));
        let edits = Vec::from_iter(edits.map(|(path, change)| (path, change.old)));
        if !edits.is_empty() {
            self.prepare_replacement(&now, &self.edit(&now, &edits)?, trash.open()?)?
                .carry_out()?;
        }
        Ok(self
            .changes(&self.start()?.tree, tree, &[])?
            .into_keys()
            .filter(is_runs)
            .collect())
    }

    /// The files that `to` has and `from` lacks.
    pub(crate) fn added_files(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let changes = self.changes(from, to, &[])?.into_iter();
        Ok(changes
            .filter_map(|(path, change)| change.old.is_none().then_some(path))
            .collect())
    }

    /// The files and the folders.
    pub(crate) fn made_by_set_up(&self) -> BTreeSet<String> {
        self.paths_in(SET_UP)
    }

    pub(crate) fn set_up_at(&self) -> Option<Time> {
        changed_at(&self.notes().join(SET_UP_AT))
    }

    pub(crate) fn note_removed_sources<'p>(&self, more: impl Iterator<Item = &'p PathBuf>) -> Result<()> {
        let mut paths = BTreeSet::from_iter(more.cloned());
        if paths.is_empty() {
            return Ok(());
        }
        paths.extend(self.paths_in(REMOVED_SOURCES).into_iter().map(PathBuf::from));
        self.set_paths(REMOVED_SOURCES, &paths)
    }

    /// Those that no command has made again, and no agent has written again.
    pub(crate) fn missing_sources(&self) -> Vec<PathBuf> {
        let removed = self.paths_in(REMOVED_SOURCES).into_iter().map(PathBuf::from);
        removed.filter(|path| !self.root.join(path).exists()).collect()
    }

    pub(super) fn forget_removed_sources(&self) -> Result<()> {
        self.set_note(REMOVED_SOURCES, "")
    }

    fn set_paths(&self, note: &str, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let names = paths
            .into_iter()
            .map(|path| path.as_ref().to_string_lossy().into_owned());
        self.set_note(note, &Vec::from_iter(names).join("\0"))
    }

    fn paths_in(&self, note: &str) -> BTreeSet<String> {
        self.note(note)
            .unwrap_or_default()
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }
}
