//! Undoes what agents have done to a worktree that no commit would show, so that a check cannot pass because of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gatefold::Workspace;
use gatefold_core::Baseline;

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::walk::{changed_at, copy_file, is_same_file};

const MOST_NAMED: usize = 10;

impl RunWorkspace {
    /// Moves agents' ignored files to the trash, removes their empty folders, and restores the files of `worktree_setup`.
    /// Installed packages stay. Returns what to tell whoever reads the next command's output.
    pub(crate) fn remove_uncommittable(&self, baseline: &Baseline, tree: &str) -> Result<String> {
        if baseline.agent_calls.is_empty() || self.is_shared() {
            return Ok(String::new());
        }
        let (snapshots, root, in_tree) = (self.snapshots()?, self.checkout.root(), self.paths_of(tree)?);
        let (set_up, set_up_at) = (snapshots.made_by_set_up(), snapshots.set_up_at());
        let is_set_up = |path: &Path| set_up.contains(&*path.to_string_lossy());
        let is_written =
            |path: &Path| changed_at(&root.join(path)).is_some_and(|time| baseline.had_agent_at(time));
        // A file that is as old as the worktree has come here with a folder that was moved.
        let is_moved = |path: &Path| {
            let mut folders = path
                .ancestors()
                .skip(1)
                .take_while(|folder| !in_tree.has_folder(folder));
            changed_at(&root.join(path)) <= set_up_at && !is_set_up(path) && folders.any(is_written)
        };
        let original = |path: &Path| Some(snapshots.set_up_copies().join(path)).filter(|copy| copy.is_file());
        let mut paths = Vec::from_iter(snapshots.files_outside(&in_tree, |_| false).filter(|path| {
            (is_written(path) || is_moved(path))
                && !path.iter().any(|part| part == ".git")
                && (!is_set_up(path)
                    || original(path).is_some_and(|copy| !is_same_file(&copy, &root.join(path))))
        }));
        let mut folders = snapshots.untracked_folders()?;
        folders.retain(|folder| is_written(folder));
        let sources = if paths.is_empty() {
            BTreeSet::new()
        } else {
            BTreeSet::from_iter(self.ignored_sources(tree, baseline.since)?)
        };
        snapshots.note_removed_sources(
            paths
                .iter()
                .filter(|path| sources.contains(*path) && !is_set_up(path)),
        )?;

        let trash = TrashFolder::new(&self.users_checkout()?, &self.run, "uncommittable");
        for path in &paths {
            trash.take(&root.join(path), path)?;
            if let Some(copy) = original(path) {
                copy_file(&copy, &root.join(path)).at(&copy)?;
            }
        }
        // This fails for a folder that is not empty.
        let remove = |folder: &Path| {
            !in_tree.has_folder(folder) && !is_set_up(folder) && fs::remove_dir(root.join(folder)).is_ok()
        };
        for path in &paths {
            _ = path.ancestors().skip(1).all(remove);
        }
        paths.sort_by_key(|path| !sources.contains(path));
        paths.extend(folders.into_iter().filter(|folder| remove(folder)));
        Ok(notice(&paths))
    }
}

fn notice(paths: &[PathBuf]) -> String {
    if paths.is_empty() {
        return String::new();
    }
    let named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| format!("{path:?}")));
    let more = if paths.len() > MOST_NAMED { " and more" } else { "" };
    format!(
        "gatefold: an agent's versions of these were removed before this command: {}{more}. No commit would have them, since \
         git ignores them or they are empty folders. If they are needed, stop ignoring them, or have this command or \
         `worktree_setup` make them.\n",
        named.join(", ")
    )
}
