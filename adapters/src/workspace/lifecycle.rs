//! Making and removing what a run has on disk. These are for the workspace of the checkout, not of a worktree.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use gatefold_core::Baseline;

use super::RunWorkspace;
use crate::error::{AdapterError, At, Result};
use crate::git::Snapshots;
use crate::layout::{WORKTREES, unfinished_mark};
use crate::trash::remove_all;
use crate::{Checkout, TrashFolder};

impl RunWorkspace {
    fn worktree(&self) -> PathBuf {
        Checkout::worktree_in(self.checkout.root(), &self.run)
    }

    /// Makes the run a checkout of its own, with the files of `tree` or else only those that are committed. It
    /// cannot be used until it is [finished](Self::finish_worktree).
    pub fn add_worktree(&self, tree: Option<&str>) -> Result<PathBuf> {
        let (snapshots, path) = (self.snapshots()?, self.worktree());
        tree.map_or(Ok(()), |tree| snapshots.check_tree(tree))?;
        if path.exists() {
            return Err(AdapterError::WorktreeExists(path));
        }
        self.checkout.make_own_folder(WORKTREES)?;
        fs::write(unfinished_mark(&path), "").at(&path)?;
        // Git gives every file the usual permissions, also one that was private.
        DirBuilder::new().mode(0o700).create(&path).at(&path)?;
        snapshots
            .add_worktree(&path, tree)
            .inspect_err(|_| drop(self.discard_worktree()))?;
        Ok(path)
    }

    pub fn finish_worktree(&self) -> Result<Checkout> {
        fs::remove_file(unfinished_mark(&self.worktree())).at(&self.worktree())?;
        self.checkout.worktree_of(&self.run)
    }

    /// The latest snapshot of the run's worktree on this machine.
    pub fn last_worktree_tree(&self) -> Option<String> {
        self.snapshots().ok()?.last_worktree_tree()
    }

    /// For a worktree in which nobody has worked yet.
    pub fn discard_worktree(&self) -> Result<()> {
        remove_all(&self.worktree()).and_then(|()| self.forget_worktree())
    }

    pub fn trash_worktree(&self, trash: &TrashFolder) -> Result<()> {
        trash
            .take(&self.worktree(), "worktree")
            .and_then(|()| self.forget_worktree())
    }

    fn forget_worktree(&self) -> Result<()> {
        let _ = fs::remove_file(unfinished_mark(&self.worktree()));
        self.checkout
            .repository()
            .map_or(Ok(()), |repository| repository.forget_worktree(&self.worktree()))
    }

    /// Puts into `trash` the uncommitted work that only the snapshots of a run in these files still have.
    pub fn trash_replaced_work(&self, baseline: &Baseline, trash: &TrashFolder) -> Result<()> {
        let snapshots = self.snapshots()?;
        // After an import there are none.
        if snapshots.check_tree(&baseline.tree).is_err() {
            return Ok(());
        }
        snapshots.write_replaced_work(baseline, &self.tree()?, &trash.open()?.join("uncommitted"))
    }

    /// A person may have edited one, or have put a file of their own among them.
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
