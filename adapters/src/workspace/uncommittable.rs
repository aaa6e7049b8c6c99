//! Undoes what agents have done to a worktree that no commit would show, so that a check cannot pass because of it.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use gatefold_core::Baseline;

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::Result;
use crate::git::{has_credential_name, is_credential_file, is_editors};
use crate::walk::{changed_at, is_compiled};

const MOST_NAMED: usize = 10;
const REMOVED: &str = "were removed before this command. An agent made them, but no commit would have them, since git ignores \
    them, they look like credentials or they are empty folders. If they are needed, stop ignoring them, rename them, or have this \
    command make them.";
const RESET: &str = "came from `worktree_setup`, and were made anew before this command. No commit will have an agent's \
    versions, so the work must pass on what the set-up makes.";

impl RunWorkspace {
    /// The files that agents have written and that no commit would have, apart from installed packages.
    fn uncommittable(&self, baseline: &Baseline, tree: &str) -> Result<Vec<PathBuf>> {
        let (snapshots, root, in_tree) = (self.snapshots()?, self.checkout.root(), self.paths_of(tree)?);
        let (set_up, set_up_at) = (snapshots.made_by_set_up(), snapshots.set_up_at());
        let is_set_up = |path: &Path| set_up.contains(&*path.to_string_lossy());
        let is_written = |path: &Path| self.is_by_agent(baseline, path);
        // A file that is as old as the worktree has come here with a folder that was moved.
        let is_moved = |path: &Path| {
            let mut folders = path
                .ancestors()
                .skip(1)
                .take_while(|folder| !in_tree.has_folder(folder));
            changed_at(&root.join(path)) <= set_up_at && !is_set_up(path) && folders.any(is_written)
        };
        let is_credential = |path: &PathBuf| {
            let mut start = String::new();
            if root
                .join(path)
                .symlink_metadata()
                .is_ok_and(|about| about.is_file())
            {
                _ = fs::File::open(root.join(path))
                    .and_then(|file| file.take(100).read_to_string(&mut start));
            }
            is_credential_file(path, &start)
        };
        let credentials = snapshots
            .added_files(&baseline.tree, tree)?
            .into_iter()
            .filter(is_credential);
        let of_set_up = set_up
            .iter()
            .map(PathBuf::from)
            .filter(|path| in_tree.has(path) && !in_tree.has_folder(path));
        let left_out = BTreeSet::from_iter(
            snapshots
                .files_outside(&in_tree)
                .chain(credentials)
                .chain(of_set_up),
        );
        let is_of_agent =
            |path: &PathBuf| (is_written(path) || is_moved(path)) && !path.iter().any(|part| part == ".git");
        Ok(left_out.into_iter().filter(is_of_agent).collect())
    }

    fn is_by_agent(&self, baseline: &Baseline, path: &Path) -> bool {
        changed_at(&self.checkout.root().join(path)).is_some_and(|time| baseline.had_agent_at(time))
    }

    /// For a run without a branch, whose checks ran beside whatever agents had left: the files that a pass may rest on, although
    /// no commit would have them.
    pub fn left_beside_check(&self, baseline: &Baseline, tree: &str) -> Result<Vec<PathBuf>> {
        let is_of_tool = |path: &PathBuf| {
            let is_hidden = path.iter().any(|part| part.as_encoded_bytes().starts_with(b"."));
            (is_hidden && !has_credential_name(path))
                || is_editors(path)
                || is_compiled(path)
                || path.extension().is_some_and(|extension| extension == "log")
                || path
                    .iter()
                    .any(|part| part.as_encoded_bytes().ends_with(b".egg-info"))
        };
        let mut paths = self.uncommittable(baseline, tree)?;
        paths.retain(|path| !is_of_tool(path));
        Ok(paths)
    }

    /// Moves agents' [uncommittable](Self::uncommittable) files to the trash, and removes their empty folders. Those of
    /// `worktree_setup` are left for [`set_up_again`](Self::set_up_again). Returns what to tell whoever reads the next
    /// command's output.
    pub(crate) fn remove_uncommittable(&self, baseline: &Baseline, tree: &str) -> Result<String> {
        let (snapshots, root) = (self.snapshots()?, self.checkout.root());
        let set_up = snapshots.made_by_set_up();
        let is_set_up = |path: &Path| set_up.contains(&*path.to_string_lossy());
        let (edited, mut paths): (Vec<_>, Vec<_>) = self
            .uncommittable(baseline, tree)?
            .into_iter()
            .partition(|path| is_set_up(path));
        let mut folders = snapshots.untracked_folders()?;
        folders.retain(|folder| self.is_by_agent(baseline, folder));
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
        let remove = |folder: &Path| !is_set_up(folder) && fs::remove_dir(root.join(folder)).is_ok();
        for path in &paths {
            _ = path.ancestors().skip(1).all(remove);
        }
        folders.retain(|folder| remove(folder));
        paths.sort_by_key(|path| !sources.contains(path));
        paths.extend(folders);
        Ok(notice(&paths, REMOVED) + &notice(&edited, RESET))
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
