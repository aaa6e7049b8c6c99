//! Creates and removes a run's files. Call these on the main checkout's workspace, not a worktree's.

use std::fs::{self, DirBuilder};
use std::ops::RangeInclusive;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use gatefold_core::{Baseline, Time};

use super::RunWorkspace;
use crate::error::{AdapterError, At, Result};
use crate::git::Snapshots;
use crate::layout::{WORKTREES, refuse_links, unfinished_mark};
use crate::trash::remove_all;
use crate::walk::changed_at;
use crate::{Checkout, TrashFolder};

impl RunWorkspace {
    fn worktree(&self) -> PathBuf {
        Checkout::worktree_in(self.checkout.root(), &self.run)
    }

    /// Makes the run a checkout of its own, with the files of `tree` or else only those that are committed. It
    /// cannot be used until it is [finished](Self::finish_worktree).
    pub fn add_worktree(&self, tree: Option<&str>) -> Result<PathBuf> {
        let snapshots = self.snapshots()?;
        let path = self.worktree();
        tree.map_or(Ok(()), |tree| snapshots.check_tree(tree))?;
        if path.exists() {
            return Err(AdapterError::WorktreeExists(path));
        }
        self.checkout.make_own_folder(WORKTREES)?;
        fs::write(unfinished_mark(&path), "").at(&path)?;
        // Make the folder private, since git gives default permissions even to files that were private.
        DirBuilder::new().mode(0o700).create(&path).at(&path)?;
        snapshots
            .add_worktree(&path, tree)
            .inspect_err(|_| drop(self.discard_worktree()))?;
        Ok(path)
    }

    /// `recorded` is the snapshot that its files are to be, whatever the set-up has done to them.
    pub fn finish_worktree(&self, recorded: Option<&str>) -> Result<Checkout> {
        let trash = TrashFolder::new(&self.checkout, &self.run, "set-up");
        self.snapshots()?
            .at(&self.worktree())?
            .finish_worktree(recorded, &trash)?;
        fs::remove_file(unfinished_mark(&self.worktree())).at(&self.worktree())?;
        self.checkout.worktree_of(&self.run)
    }

    /// The latest snapshot of the run's worktree on this machine.
    pub fn last_worktree_tree(&self) -> Option<String> {
        self.snapshots().ok()?.last_worktree_tree()
    }

    /// Deletes the worktree without using the trash. Only for a worktree in which nobody has worked.
    pub fn discard_worktree(&self) -> Result<()> {
        remove_all(&self.worktree()).and_then(|()| self.forget(&self.worktree()))
    }

    pub fn trash_worktree(&self, trash: &TrashFolder) -> Result<()> {
        trash
            .take(&self.worktree(), "worktree")
            .and_then(|()| self.forget(&self.worktree()))
    }

    /// Has git forget a worktree whose folder is gone.
    pub(super) fn forget(&self, worktree: &std::path::Path) -> Result<()> {
        let _ = fs::remove_file(unfinished_mark(worktree));
        self.checkout
            .repository()
            .map_or(Ok(()), |repository| repository.forget_worktree(worktree))
    }

    /// Saves to `trash` the user's uncommitted work that now exists only in the run's snapshots.
    pub fn trash_replaced_work(&self, baseline: &Baseline, trash: &TrashFolder) -> Result<()> {
        let snapshots = self.snapshots()?;
        // An imported run has no snapshots.
        if snapshots.check_tree(&baseline.tree).is_err() {
            return Ok(());
        }
        snapshots.write_replaced_work(baseline, &self.tree()?, &trash.open()?.join("uncommitted"))
    }

    /// Copies to `trash` the files that have been added or changed since the snapshot `tree`.
    pub fn trash_changed_files(&self, tree: &str, trash: &TrashFolder) -> Result<()> {
        self.snapshots()?
            .write_changed_files(tree, &|| Ok(trash.open()?.join("changed")))
    }

    /// Moves the artifacts to the trash, since a person may have edited them or added files.
    pub fn trash_artifacts(&self, trash: &TrashFolder) -> Result<()> {
        trash.take(
            &Checkout::artifacts_in(self.checkout.root(), &self.run),
            "artifacts",
        )
    }

    /// Gives a fork those of `trees` that its parent has.
    pub fn inherit_snapshots(&self, parent: &Self, trees: &[String]) -> Result<()> {
        self.snapshots()?.inherit(&parent.snapshots, trees)
    }

    /// Has a fork or a follow-up mask what the earlier run has had to, and keep the same files private.
    pub fn inherit_private_data(&self, earlier: &Self) -> Result<()> {
        self.snapshots()?.inherit_private_files(&earlier.snapshots)?;
        self.seen_credentials()
            .inherit(&earlier.seen_credentials())
            .at(&self.snapshots)
    }

    /// Keeps what the earlier run's `commands` have left out of a follow-up's commits too.
    pub fn inherit_outputs(&self, earlier: &Self, commands: &[(String, String)]) -> Result<()> {
        self.snapshots()?.inherit_outputs(&earlier.snapshots()?, commands)
    }

    /// Gives a follow-up's worktree the ignored files that agents wrote in the worktree `earlier`, which has `tree`.
    /// Returns when the copies were made.
    pub fn copy_ignored_work(
        &self,
        earlier: &Self,
        baseline: &Baseline,
        tree: &str,
    ) -> Result<Option<RangeInclusive<Time>>> {
        let (source, target, mut times) = (earlier.checkout.root(), self.worktree(), Vec::new());
        for path in earlier.snapshots()?.ignored_work_of_agents(baseline, tree)? {
            let (from, to) = (source.join(&path), target.join(&path));
            let is_file = from.symlink_metadata().is_ok_and(|about| !about.is_dir());
            if !is_file || refuse_links(source, &path.with_file_name("")).is_err() {
                continue;
            }
            // The agent has replaced a link of the set-up's, which may lead to the user's own file.
            let mut paths = Vec::from_iter(to.ancestors().take_while(|above| *above != target));
            paths.reverse();
            if let Some(link) = paths.into_iter().find(|path| path.is_symlink()) {
                fs::remove_file(link).at(link)?;
            }
            match to.symlink_metadata() {
                Ok(about) if about.is_dir() => remove_all(&to)?,
                Ok(_) => fs::remove_file(&to).at(&to)?,
                Err(_) => {}
            }
            fs::create_dir_all(to.with_file_name(""))
                .and_then(|()| match fs::read_link(&from) {
                    Ok(leads_to) => std::os::unix::fs::symlink(leads_to, &to),
                    Err(_) => fs::copy(&from, &to).map(drop),
                })
                .at(&to)?;
            times.extend(changed_at(&to));
        }
        Ok(times
            .first()
            .zip(times.last())
            .map(|(first, last)| *first..=*last))
    }

    /// Removes what crashes left in the spool. Only for a run that has no call under way.
    pub fn clear_spool(&self) {
        let _ = fs::remove_dir_all(&self.spool);
        Snapshots::clear_caches(&self.snapshots);
    }

    /// Removes the run's spool and its snapshots.
    pub fn remove_snapshots(&self) -> Result<()> {
        self.clear_spool();
        remove_all(&self.snapshots)
    }

    /// Lets git prune the trees that a run of format 1 kept in the repository.
    pub fn remove_refs(&self) -> Result<()> {
        self.checkout
            .repository()
            .map_or(Ok(()), |repository| repository.delete_refs(&self.refs))
    }
}
