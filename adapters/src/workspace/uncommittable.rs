//! Undoes what agents have done to a worktree that no commit would show, so that a check cannot pass because of it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gatefold::Workspace;
use gatefold_core::Baseline;

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::Result;
use crate::walk::changed_at;

const MOST_NAMED: usize = 10;
const REMOVED: &str = "were removed before this command. An agent made them, but no commit would have them, since git ignores \
    them or they are empty folders. If they are needed, stop ignoring them, or have this command make them.";
const EDITED: &str = "came from `worktree_setup`, and an agent has written them since. No commit will have those versions, so the \
    work must pass on what the set-up would make.";

impl RunWorkspace {
    /// Moves agents' ignored files to the trash, and removes their empty folders. Installed packages stay. So do the files
    /// of `worktree_setup`, since an agent's version may be rightly built from its new sources.
    /// Returns what to tell whoever reads the next command's output.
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
        let outside = snapshots.files_outside(&in_tree, |_| false);
        let of_agents = outside
            .filter(|path| (is_written(path) || is_moved(path)) && !path.iter().any(|part| part == ".git"));
        let (edited, mut paths): (Vec<_>, Vec<_>) = of_agents.partition(|path| is_set_up(path));
        let mut folders = snapshots.untracked_folders()?;
        folders.retain(|folder| is_written(folder));
        let sources = if paths.is_empty() {
            BTreeSet::new()
        } else {
            BTreeSet::from_iter(self.ignored_sources(tree, baseline.since)?)
        };
        snapshots.note_removed_sources(paths.iter().filter(|path| sources.contains(*path)))?;

        let trash = TrashFolder::new(&self.users_checkout()?, &self.run, "uncommittable");
        for path in &paths {
            trash.take(&root.join(path), path)?;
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
        Ok(notice(&paths, REMOVED) + &notice(&edited, EDITED))
    }
}

fn notice(paths: &[PathBuf], what: &str) -> String {
    if paths.is_empty() {
        return String::new();
    }
    let named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| format!("{path:?}")));
    let more = if paths.len() > MOST_NAMED { " and more" } else { "" };
    format!("gatefold: {}{more} {what}\n", named.join(", "))
}
