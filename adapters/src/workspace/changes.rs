//! What a run has changed: showing it, applying it and committing it.

use std::path::PathBuf;

use gatefold::Workspace;
use gatefold::internal::{Commit, CommitRequest};
use gatefold_core::{Baseline, Time};

use super::{DIFF, RunWorkspace};
use crate::TrashFolder;
use crate::error::{AdapterError, Result};
use crate::git::{Change, Committer, Merge, Replacement, StaleCopy};

/// The most paths to list for an agent under one heading.
const MOST_NAMED: usize = 50;
const NO_DIFF: &str =
    "There is no diff, since the run began on another machine. Read the files that the work concerns.\n";

impl RunWorkspace {
    /// The difference between two of the run's trees. `format` is options of `git diff-tree`, such as `--patch`.
    pub fn diff(&self, from: &str, to: &str, format: &[&str]) -> Result<Vec<u8>> {
        if from == to {
            Ok(Vec::new())
        } else {
            self.snapshots()?.diff(from, to, format)
        }
    }

    /// What the run itself has changed, if it has left the files as the tree `now`.
    pub fn own_change(&self, baseline: &Baseline, now: &str) -> Result<Change> {
        self.snapshots()?.own_change(baseline, now)
    }

    /// As [`own_change`](Self::own_change), without what the run had changed when it had the tree `earlier`.
    pub fn own_change_since(&self, baseline: &Baseline, earlier: Option<&str>, now: &str) -> Result<Change> {
        self.snapshots()?.own_change_since(baseline, earlier, now)
    }

    /// In a run's own worktree every edit counts as the run's, so outside edits are dropped.
    pub(super) fn baseline(&self, baseline: &Baseline) -> Baseline {
        if self.is_shared() {
            baseline.clone()
        } else {
            baseline.without_outside_edits()
        }
    }

    /// The source files that have been written since then, and that no tree has because git ignores them.
    pub(super) fn ignored_sources(&self, tree: &str, since: Time) -> Result<Vec<PathBuf>> {
        self.snapshots()?.ignored_sources(tree, since.into())
    }

    /// Those source files, and whatever else an agent has written that git ignores.
    pub fn ignored_work(&self, baseline: &Baseline, tree: &str, since: Time) -> Result<Vec<PathBuf>> {
        let mut paths = self.ignored_sources(tree, since)?;
        paths.extend(self.snapshots()?.ignored_work_of_agents(baseline, tree)?);
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// The installed copies of the project's code that lack the run's change.
    pub(crate) fn stale_copies(
        &self,
        baseline: &Baseline,
        tree: &str,
        command: &str,
    ) -> Result<Vec<StaleCopy>> {
        let snapshots = self.snapshots()?;
        // A run that comes from another machine may lack its first tree.
        if baseline.tree == tree || snapshots.check_tree(&baseline.tree).is_err() {
            return Ok(Vec::new());
        }
        snapshots.stale_copies(&baseline.tree, &*self.paths_of(tree)?, command, &self.folders)
    }

    /// Writes the run's diff to a file, since an agent without write tools may be unable to run git. Other
    /// people's changes are included too, because a verdict covers all the files.
    pub fn write_diff(&self, baseline: &Baseline, now: &str) -> Result<()> {
        let change = if baseline.tree == now {
            Ok(Change::default())
        } else {
            // A run that comes from another machine may lack some of its earlier trees.
            self.own_change(&self.baseline(baseline), now)
                .or_else(|_| self.own_change(&baseline.without_outside_edits(), now))
        };
        let change = match change {
            Err(AdapterError::UnknownTree(_)) => return self.replace(DIFF, NO_DIFF.as_bytes()),
            change => change?,
        };
        let patch = |from: &str, to: &str| {
            Ok(String::from_utf8_lossy(&self.diff(from, to, &["--patch-with-stat"])?).into_owned())
        };
        let mut text = String::new();
        for (heading, paths) in [
            (
                "Git ignores these new source files, so they are not in this diff and would not be handed on",
                &self.ignored_sources(now, baseline.since)?,
            ),
            (
                "Git ignores these new source files, so they were removed before the check",
                &self.snapshots()?.missing_sources(),
            ),
            (
                "The run has removed uncommitted work of the user's from these files",
                &change.reverted,
            ),
            (
                "The run has checked out these submodules, whose files are not in this diff",
                &change.submodules,
            ),
        ] {
            let named = Vec::from_iter(paths.iter().take(MOST_NAMED).map(|path| format!("  {path:?}\n")));
            if !named.is_empty() {
                text += &format!("{heading}:\n{}\n", named.concat());
            }
        }
        text += &patch(&change.from, &change.to)?;
        if baseline.tree != now && baseline.tree != change.without_run {
            text += "\nThese changes were made meanwhile, when no agent with write tools was at work:\n\n";
            text += &patch(&baseline.tree, &change.without_run)?;
        }
        self.replace(DIFF, self.secrets().mask(&text).as_bytes())
    }

    /// Writes what a part has changed to the file that prompts name.
    pub(crate) fn write_part_change(&self, change: &gatefold_core::PartChange) -> Result<()> {
        let patch = self.diff(&change.from, &change.to, &["--patch-with-stat"])?;
        self.refresh(
            &change.file,
            self.secrets().mask(&String::from_utf8_lossy(&patch)).as_bytes(),
        )
    }

    /// The tree `ours` with the change from `base` to `theirs`.
    pub fn merged(&self, trees: [&str; 3]) -> Result<String> {
        Ok(self.snapshots()?.merge(trees)?.after)
    }

    /// The submodules that are at another commit here than in `checkout`, or that it lacks.
    pub fn submodules_unlike(&self, checkout: &Self) -> Result<Vec<PathBuf>> {
        match (self.checkout.repository(), checkout.checkout.repository()) {
            (Some(own), Some(other)) => own.submodules_unlike(other),
            _ => Ok(Vec::new()),
        }
    }

    /// Works out what the change from the tree `base` to the tree `changed` would make of these files.
    pub fn merge(&self, base: &str, changed: &str) -> Result<Merge> {
        self.snapshots()?.merge([base, &self.tree()?, changed])
    }

    /// Works out what these files would be if the run had not removed any of the user's uncommitted work.
    pub fn merge_reverted(&self, change: &Change, left_as: &str) -> Result<Merge> {
        let whole = self
            .snapshots()?
            .merge([&change.from, &change.without_run, &change.to])?;
        let mut merge = self.merge(left_as, &whole.after)?;
        merge.conflicts.extend(whole.conflicts);
        Ok(merge)
    }

    /// Works out the rest of a [`Merge`] that was cut short.
    pub fn merge_rest(&self, before: &str, after: &str) -> Result<Merge> {
        self.snapshots()?.merge_rest([before, &self.tree()?, after])
    }

    /// Whether a [`Merge`] has been fully reverted in these files.
    pub fn is_undone(&self, before: &str, after: &str) -> Result<bool> {
        self.snapshots()?.is_undone([before, &self.tree()?, after])
    }

    /// Stages the merge's files in `trash`. Carrying out the replacement swaps them with the old files.
    pub fn prepare(&self, merge: &Merge, trash: &TrashFolder) -> Result<Replacement> {
        self.snapshots()?
            .prepare_replacement(&merge.before, &merge.after, trash.open()?)
    }

    pub(super) fn commit_own_change(&self, request: &CommitRequest) -> Result<Option<Commit>> {
        self.with_committer(|committer| {
            if request.check.is_some() || self.tree()? == request.tree {
                return committer
                    .commit(request, &self.baseline(&request.baseline))
                    .map(Some);
            }
            Ok(committer.earlier_commit(&request.tree))
        })
    }

    pub(super) fn with_committer<T>(&self, work: impl FnOnce(&Committer) -> Result<T>) -> Result<T> {
        let not_under_git = || AdapterError::CannotCommit("the folder is not under git".into());
        let trash = TrashFolder::new(&self.checkout, &self.run, "commit");
        work(&Committer {
            snapshots: &self.snapshots()?,
            repository: self.checkout.repository().ok_or_else(not_under_git)?,
            run: &self.run,
            secrets: &self.users_secrets(),
            mask: &|text| self.secrets().mask(text).into_owned(),
            trash: &|| trash.open(),
        })
    }
}
