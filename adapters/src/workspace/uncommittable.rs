//! The files that no commit would have, and that a check must not pass on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gatefold_core::{Baseline, Time};

use super::RunWorkspace;
use crate::TrashFolder;
use crate::error::{At, Result, listed_briefly};
use crate::files_in_caches::{files_by_hand_in_cache, is_log};
use crate::git::has_credential_name;
use crate::trash::{make_folders_writable, remove_all};
use crate::walk::{
    changed_at, entries_below, has_packages, is_build_output, is_by_product, is_cache, is_compiled,
    written_at,
};

const LEFT_OUT: &str = "are not here for this command as an agent left them. No commit would have them, since git ignores \
    them, `worktree_setup` makes them or they look like credentials. If they are needed, stop ignoring them, rename them, or have \
    this command or `worktree_setup` make them.";

impl RunWorkspace {
    fn is_by_agent(&self, baseline: &Baseline, path: &Path) -> bool {
        changed_at(&self.checkout.root().join(path)).is_some_and(|time| baseline.had_agent_at(time))
    }

    fn uncommittable_trash(&self) -> Result<TrashFolder> {
        Ok(TrashFolder::new(
            &self.users_checkout()?,
            &self.run,
            "uncommittable",
        ))
    }

    /// The files that `tree` lacks and that were last written during an agent's call, with their times. Installed packages,
    /// what tools write in caches, and their other by-products are left out.
    pub(crate) fn ignored_files_of_agents(
        &self,
        baseline: &Baseline,
        tree: &str,
    ) -> Result<Vec<(PathBuf, Time)>> {
        if baseline.agent_calls.is_empty() {
            return Ok(Vec::new());
        }
        let (snapshots, root, in_tree) = (self.snapshots()?, self.checkout.root(), self.paths_of(tree)?);
        let files = snapshots
            .files_outside(&in_tree)
            .filter(|path| has_credential_name(path) || !is_by_product(root, path));
        // A later `chmod` does not make a file a command's.
        let of_agents = files.filter(|path| {
            self.is_by_agent(baseline, path)
                || written_at(&root.join(path)).is_some_and(|time| baseline.had_agent_at(time))
        });
        let folders = entries_below(root, PathBuf::new(), |folder| !has_packages(&root.join(folder)));
        let in_caches = folders
            .filter(|(path, is_folder)| *is_folder && !in_tree.has(path))
            .flat_map(|(folder, _)| files_by_hand_in_cache(root, &folder));
        Ok(of_agents
            .chain(in_caches.filter(|file| !is_log(file) && self.is_by_agent(baseline, file)))
            .filter_map(|path| changed_at(&root.join(&path)).map(|time| (path, time)))
            .collect())
    }

    /// See [`Snapshots::note_files_of_agents`](crate::git::Snapshots::note_files_of_agents).
    pub(crate) fn note_files_of_agents(&self, baseline: &Baseline, tree: &str) -> Result<()> {
        self.snapshots()?.note_files_of_agents(baseline, || {
            let files = self.ignored_files_of_agents(baseline, tree)?;
            Ok(files.into_iter().map(|(path, _)| path).collect())
        })
    }

    /// Removes the files that `tree` lacks, apart from installed packages and caches. All but commands' build output go to the
    /// trash. Returns those that agents wrote, after those of `left_out`, which `tree` has.
    pub(super) fn remove_ignored(
        &self,
        baseline: &Baseline,
        tree: &str,
        mut left_out: Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let (snapshots, root, in_tree) = (self.snapshots()?, self.checkout.root(), self.paths_of(tree)?);
        let (set_up, set_up_at) = (snapshots.made_by_set_up(), snapshots.set_up_at());
        let is_of_submodule = |path: &PathBuf| {
            path.ancestors()
                .any(|git| git.ends_with(".git") && in_tree.has(&git.with_file_name("")))
        };
        let paths = Vec::from_iter(
            snapshots
                .files_outside(&in_tree)
                .filter(|path| !is_of_submodule(path)),
        );
        left_out.retain(|path| self.is_by_agent(baseline, path));
        let of_agents = BTreeSet::from_iter(paths.iter().filter(|path| self.is_by_agent(baseline, path)));
        let mut sources = Vec::new();
        if !of_agents.is_empty() {
            sources = self.ignored_sources(tree, baseline.since)?;
            sources.retain(|path| of_agents.contains(path) && !set_up.contains(&*path.to_string_lossy()));
            snapshots.note_removed_sources(sources.iter())?;
        }
        let trash = self.uncommittable_trash()?;
        make_folders_writable(root, &paths);
        for path in &paths {
            let file = root.join(path);
            let is_of_set_up = set_up.contains(&*path.to_string_lossy()) && changed_at(&file) <= set_up_at;
            // A file that is as old as the set-up has come here with a folder that was moved.
            let is_built = changed_at(&file) > set_up_at
                && path
                    .ancestors()
                    .any(|folder| is_build_output(&root.join(folder)) && !in_tree.has(folder));
            if !of_agents.contains(path) && (is_of_set_up || is_built || is_compiled(path)) {
                fs::remove_file(&file).at(&file)?;
            } else {
                trash.take(&file, path)?;
            }
        }
        let others = of_agents
            .into_iter()
            .filter(|path| !sources.contains(path))
            .cloned();
        Ok(left_out
            .into_iter()
            .chain(sources.iter().cloned())
            .chain(others)
            .collect())
    }

    /// Removes the empty folders, the installed packages, the set-up's caches and those that an agent has put files in.
    /// Returns the packages and those files of agents.
    pub(super) fn remove_leftover_folders(&self, baseline: &Baseline, tree: &str) -> Result<Vec<PathBuf>> {
        let (mut of_agents, trash) = (Vec::new(), self.uncommittable_trash()?);
        let (set_up, root, in_tree) = (
            self.snapshots()?.made_by_set_up(),
            self.checkout.root(),
            self.paths_of(tree)?,
        );
        let is_whole = |folder: &Path| !in_tree.has(folder) && has_packages(&root.join(folder));
        let is_submodules =
            |folder: &Path| folder.ends_with(".git") && in_tree.has(&folder.with_file_name(""));
        let entries = Vec::from_iter(entries_below(root, PathBuf::new(), |folder| {
            !is_whole(folder) && !is_submodules(folder)
        }));
        for (folder, _) in entries
            .iter()
            .rev()
            .filter(|(path, is_folder)| *is_folder && !in_tree.has(path))
        {
            let is_set_up = set_up.contains(&*folder.to_string_lossy());
            if !is_whole(folder) {
                _ = fs::remove_dir(root.join(folder));
            } else if is_cache(&root.join(folder)) && !is_set_up {
                of_agents.extend(self.clear_cache_of_agents_files(baseline, folder, &trash)?);
            } else {
                of_agents.extend((!is_set_up && self.is_by_agent(baseline, folder)).then(|| folder.clone()));
                remove_all(&root.join(folder))?;
            }
        }
        Ok(of_agents)
    }

    /// Returns the files that agents had put there.
    fn clear_cache_of_agents_files(
        &self,
        baseline: &Baseline,
        cache: &Path,
        trash: &TrashFolder,
    ) -> Result<Vec<PathBuf>> {
        let root = self.checkout.root();
        let by_hand = files_by_hand_in_cache(root, cache);
        let of_agents = Vec::from_iter(
            by_hand
                .iter()
                .filter(|file| self.is_by_agent(baseline, file))
                .cloned(),
        );
        // The cache's tool may have made such a file, and would not notice that only this is gone.
        // Cargo needs nothing in `tmp` and `package` again.
        let can_go_alone = |file: &PathBuf| {
            is_log(file)
                || ["tmp", "package"]
                    .iter()
                    .any(|name| file.starts_with(cache.join(name)))
        };
        let must_go_whole = !of_agents.iter().all(can_go_alone);
        let taken = if must_go_whole { &by_hand } else { &of_agents };
        make_folders_writable(root, taken);
        taken
            .iter()
            .try_for_each(|file| trash.take(&root.join(file), file))?;
        if must_go_whole {
            remove_all(&root.join(cache))?;
        }
        Ok(of_agents)
    }
}

/// What to tell whoever reads the next command's output.
pub(super) fn notice(paths: &[PathBuf]) -> String {
    if paths.is_empty() {
        return String::new();
    }
    format!("gatefold: {} {LEFT_OUT}\n", listed(paths))
}

pub(crate) fn listed(paths: &[PathBuf]) -> String {
    listed_briefly(&Vec::from_iter(paths.iter().map(|path| format!("{path:?}"))))
}
