//! On a branch, a command runs on what a fresh clone of the commit would have.

use std::sync::{Arc, PoisonError};

use gatefold::{Action, BoxError, Call, CallResult, CancellationToken, Report};
use gatefold_core::{Confinement, Failure, Tools, Tree};

use super::ProcessExecutor;
use super::tree::ProcessTree;
use crate::RunWorkspace;
use crate::error::{AdapterError, Result};
use crate::layout::TRASH;
use crate::spool::Spool;
use crate::workspace::Freshened;

/// Each call that may be using what the set-up has made holds a clone of its worktree's.
pub(super) type Usage = Arc<()>;

fn is_command(call: &Call) -> bool {
    matches!(call.action, Action::Command(_))
}

async fn stop_set_up(spool: &Spool) -> std::result::Result<(), BoxError> {
    let mut processes = ProcessTree::of(&spool.0, None);
    Ok(tokio::task::spawn_blocking(move || _ = processes.stop(|| true)).await?)
}

impl ProcessExecutor {
    /// The call's worktree, if its files go on a branch.
    fn on_branch(&self, call: &Call) -> Result<Option<RunWorkspace>> {
        if call.branch.is_none() {
            return Ok(None);
        }
        let workspace = self.workspace.of_part(call.worktree.as_deref())?;
        let snapshots = workspace.snapshots()?;
        if !snapshots.is_intact() {
            return Err(AdapterError::WorkspaceGone(snapshots.root));
        }
        Ok(snapshots.began_at_commit().then_some(workspace))
    }

    pub(super) async fn freshen(
        &self,
        call: &Call,
        spool: &Spool,
        stop: &CancellationToken,
    ) -> std::result::Result<(Freshened, Option<Usage>), BoxError> {
        let Some(workspace) = self.on_branch(call)?.filter(|_| !stop.is_cancelled()) else {
            return Ok(Default::default());
        };
        if call.as_user || !is_command(call) {
            if call.tools == Some(Tools::Write) {
                workspace.snapshots()?.mark_stale()?;
            }
            // A check that runs beside this call may be using the index.
            if !call.is_concurrent {
                workspace.snapshots()?.unstage()?;
            }
            if call.tools != Some(Tools::Write) {
                return Ok(Default::default());
            }
        }
        let usages = self
            .usages
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(call.worktree.clone())
            .or_default()
            .clone();
        let usage = usages.lock().await;
        let is_alone = Arc::strong_count(&usage) == 1;
        let mut freshened = Freshened::default();
        if let (true, Some(baseline), Some(branch), Tree::Git(tree)) = (
            is_alone && is_command(call) && !call.as_user,
            call.baseline.clone(),
            call.branch.clone(),
            call.tree.clone(),
        ) {
            let (own_spool, is_concurrent) = (spool.clone(), call.is_concurrent);
            let mut work = tokio::task::spawn_blocking(move || {
                let name = own_spool.name();
                let mut freshened =
                    workspace.freshen(&baseline, &branch.commit, &tree, (&name, &own_spool.0))?;
                // The other calls must find the run's own files.
                if is_concurrent {
                    workspace.swap_back(&name)?;
                    workspace.snapshots()?.forget_swap(&name);
                    freshened.obstacle = workspace.snapshots()?.unlike_fresh_clone(&baseline)?.map(|path| {
                        format!(
                            "A fresh clone would not have {path:?} as it is here, and calls that run at once share their files. \
                             Have git ignore it, or give the phase `concurrency = 1`."
                        )
                    });
                }
                Result::Ok(freshened)
            });
            freshened = loop {
                tokio::select! {
                    ended = &mut work => break ended??,
                    () = stop.cancelled() => {}
                }
                stop_set_up(spool).await?;
                // The set-up may not have begun yet.
                tokio::time::sleep(super::executor::LOOK_AGAIN).await;
            };
        }
        Ok((freshened, Some(usage.clone())))
    }

    /// Gives the run its own files again, and the report their tree.
    pub(super) async fn swap_back(
        &self,
        call: &Call,
        spool: &Spool,
        mut report: Report,
    ) -> std::result::Result<Report, BoxError> {
        // If the worktree is gone, the call has failed and says so.
        let Some(workspace) = self.on_branch(call).ok().flatten().filter(|_| is_command(call)) else {
            return Ok(report);
        };
        let snapshots = workspace.snapshots()?;
        // A killed driver may have left the set-up running.
        if snapshots.is_swapped(&spool.name()) && !spool.has_started() {
            stop_set_up(spool).await?;
            let why = format!(
                "`worktree_setup` was cut short. Any later change to the worktree is undone, and is in {TRASH}."
            );
            report.result = CallResult::Failed(Failure::Interrupted, why);
            report.confinement = self.sandbox.as_ref().map(|sandbox| Confinement {
                mechanism: sandbox.mechanism.to_string(),
                ..Confinement::default()
            });
        }
        if let Some(tree) = workspace.swap_back(&spool.name())? {
            (report.tree, report.tree_seen) = (Some(tree), None);
        }
        if let (Tree::Git(before), Some(after)) = (&call.tree, &report.tree) {
            snapshots.note_command([before, after], call.tools.is_none())?;
        }
        Ok(report)
    }

    pub(super) fn forget_swap(&self, call: &Call, spool: &Spool) {
        if let Ok(Some(Ok(snapshots))) = self.on_branch(call).map(|own| own.map(|own| own.snapshots())) {
            snapshots.forget_swap(&spool.name());
        }
    }
}
