//! Staging a branch's change in its worktree's index, for the time of a command.

use std::fs;

use super::Snapshots;
use crate::error::{At, Result};
use crate::walk::copy_file;

/// The worktree's index from before the run's change was staged, and the tree that was staged.
const OWN_INDEX: &str = "own-index";
const STAGED: &str = "staged";

impl Snapshots {
    /// Gives the worktree's index this tree, whose objects the repository must have. Checks often ask git for the files.
    pub(super) fn stage(&self, tree: &str) -> Result<()> {
        let Some(repository) = &self.repository else {
            return Ok(());
        };
        let own = self.notes().join(OWN_INDEX);
        if !own.exists() {
            copy_file(&repository.git_dir.join("index"), &own).at(&own)?;
        }
        repository.git(&["read-tree", "--reset", "-i", tree]).run()?;
        self.set_note(STAGED, tree)
    }

    /// An agent expects `git diff` to show the run's change.
    pub(crate) fn unstage(&self) -> Result<()> {
        let own = self.notes().join(OWN_INDEX);
        match &self.repository {
            Some(repository) if own.exists() => copy_file(&own, &repository.git_dir.join("index"))
                .and_then(|()| fs::remove_file(&own))
                .at(&own),
            _ => Ok(()),
        }
    }

    /// Stages the run's change again, after [`unstage`](Self::unstage).
    pub(crate) fn stage_again(&self) -> Result<()> {
        match self.note(STAGED).filter(|tree| !tree.is_empty()) {
            Some(tree) if !self.notes().join(OWN_INDEX).exists() => self.stage(&tree),
            _ => Ok(()),
        }
    }

    /// For a worktree that gets a new index.
    pub(super) fn forget_staged(&self) {
        for note in [OWN_INDEX, STAGED] {
            _ = fs::remove_file(self.notes().join(note));
        }
    }
}
