//! A run's own change, as `diff`, `apply` and the page show it.

use gatefold::Run;
use gatefold_adapters::{Change, RunWorkspace};
use gatefold_core::Baseline;

use crate::failure::Failure;
use crate::output;
use crate::session::{Session, command};
use crate::setup::Setup;

/// Where a run began, and how it has left its files.
pub(crate) struct Work {
    /// The checkout where the run was started.
    pub(crate) checkout: RunWorkspace,
    /// Its worktree, if it has one and that is still there.
    pub(crate) worktree: Option<RunWorkspace>,
    pub(crate) baseline: Baseline,
    /// A worktree is taken as it is now.
    pub(crate) tree: String,
}

impl Work {
    pub(crate) fn of(session: &Session, setup: &Setup, run: &Run) -> Result<Self, Failure> {
        let Some((baseline, recorded)) = run.state.baseline().zip(run.state.final_tree()) else {
            return Err(Failure::refused(
                format!("run {} has recorded no files", run.id),
                "wait until it has begun",
            ));
        };
        let checkout = setup.checkout_workspace(session, &run.id)?;
        if !setup.worktree {
            return Ok(Self { checkout, worktree: None, baseline, tree: recorded.to_owned() });
        }
        let worktree = setup.workspace(session, &run.id).ok();
        let tree = match &worktree {
            Some(worktree) => worktree.tree()?,
            None => checkout.last_worktree_tree().unwrap_or_else(|| recorded.to_owned()),
        };
        Ok(Self { checkout, worktree, baseline: baseline.without_outside_edits(), tree })
    }

    pub(crate) fn change(&self) -> Result<Change, Failure> {
        Ok(self.checkout.own_change(&self.baseline, &self.tree)?)
    }
}

/// Tells of uncommitted work that a run has removed from the user's own files, until it has been put back.
pub(crate) async fn remark_on_reverted(session: &Session, run: &Run) {
    let Ok(setup) = Setup::of(session, run).await else { return };
    let is_put_back =
        run.state.last_apply().is_some_and(|apply| Some(apply.of.as_str()) == run.state.final_tree());
    if setup.worktree
        || is_put_back
        || run.state.final_tree() == run.state.base_tree.as_deref()
        || session.file.is_some()
    {
        return;
    }
    let change = Work::of(session, &setup, run).and_then(|work| work.change());
    if let Some(change) = change.ok().filter(|change| !change.reverted.is_empty()) {
        output::remark(&format!(
            "The run has removed uncommitted work of yours from {}. `{}` puts it back.",
            output::paths(&change.reverted),
            command(&format!("apply {}", run.id))
        ));
    }
}
