//! Builds one commit from the finished calls and everything that follows immediately. One call's result and
//! the next call's intent thus share a sync.

use gatefold_core::{
    AttemptId, Committed, Ending, Failure, Hash, Limit, Observation, Tree, Want, read_reply,
};

use super::Driver;
use super::calls::{Calls, Finished};
use super::child_runs::is_run_message;
use crate::ports::workspace::CachedWorkspace;
use crate::{CallResult, Commit, Result, Workspace};

/// A mode can take many steps without a call. They are committed in pieces of about this size.
const EVENTS_PER_COMMIT: usize = 256;
/// The most files that are recorded as changed during one command.
const MOST_CHANGES: usize = 10_000;

impl Driver {
    /// Returns whether there is more to stage after this commit. `function` is the one whose code the driver has.
    pub(super) async fn stage_step(
        &mut self,
        finished: &mut [Finished],
        workspace: &dyn Workspace,
        calls: &mut Calls,
        function: &str,
    ) -> Result<bool> {
        let interrupted = calls.is_winding_down();
        // The driver starts no call while staging, so one view of the workspace serves the whole step.
        let workspace = &mut CachedWorkspace::new(workspace);
        for finished in finished {
            finished.return_share(&mut calls.pool, self.writer.run.state.budget_left());
            self.stage_result(finished, workspace).await?;
        }
        let wants = |driver: &Self, is_meant: fn(&Want) -> bool| {
            !interrupted && driver.writer.run.state.work().iter().any(is_meant)
        };
        if self.writer.staged() == 0 && wants(self, is_run_message) {
            self.stage_run_messages().await?;
        }
        if let Some(inbox) = &mut self.inbox {
            inbox.stage(&mut self.writer, &self.workflow)?;
        }
        // The results and letters do not count, or a flood of them would keep the function from running.
        let most = self.writer.staged() + EVENTS_PER_COMMIT;
        while !interrupted && self.writer.staged() < most {
            let before = self.writer.staged();
            let knows_steps = match &mut self.code {
                Some(_) if self.writer.run.state.queue != function => break,
                Some(code) => code.advance(&mut self.writer, &self.workflow).await?,
                None => true,
            };
            let mut wants = self.writer.run.state.work();
            wants.retain(|want| knows_steps || !matches!(want, Want::Prepare(_)));
            for want in wants {
                if let Want::Prepare(attempt) = &want
                    && !calls.pool.admit(&self.workflow, &self.writer.run.state, attempt)
                {
                    continue;
                }
                if let Some(observation) = self.observe_now(want, workspace).await? {
                    self.writer
                        .inspect_before(&self.workflow, &observation, workspace.workspace)
                        .await?;
                    self.writer.stage(&self.workflow, &observation)?;
                }
            }
            if self.writer.staged() == before {
                break;
            }
        }
        let has_side_effect = |want: &Want| matches!(want, Want::Commit(..)) || is_run_message(want);
        Ok(self.writer.staged() >= most || wants(self, has_side_effect))
    }

    /// Produces the observation for a want that can be met without waiting.
    async fn observe_now(
        &mut self,
        want: Want,
        workspace: &mut CachedWorkspace<'_>,
    ) -> Result<Option<Observation>> {
        Ok(match want {
            Want::Prepare(attempt) => {
                let view = workspace.view().await?;
                Some(
                    self.writer
                        .prepared(&self.workflow, attempt, view, workspace.workspace)
                        .await?,
                )
            }
            // A git commit is a side effect, so its request must be durable first.
            Want::Commit(attempt, message, tree) if self.writer.staged() == 0 => Some(
                self.committed(attempt, message, tree, workspace.invalidate())
                    .await?,
            ),
            Want::End => Some(Observation::EndRequested { tree: None }),
            want => want.due_timer(self.writer.engine.now()),
        })
    }

    async fn committed(
        &mut self,
        attempt: AttemptId,
        message: Hash,
        tree: Option<Tree>,
        workspace: &dyn Workspace,
    ) -> Result<Observation> {
        let made = match tree.map(|tree| (tree, self.writer.run.state.baseline())) {
            Some((Tree::Git(tree), _))
                if let Some(branch) = self.writer.run.state.delivery.branch.clone() =>
            {
                let request = self
                    .writer
                    .engine
                    .branch_request(&self.writer.run, branch, &tree, message)
                    .await?;
                let made = workspace.commit_on_branch(&request).await;
                if let Ok(Some(to)) = &made {
                    self.writer
                        .stage(&self.workflow, &Observation::BranchMoved { to: to.clone() })?;
                }
                made.map(|made| {
                    made.map(|to| Commit {
                        id: to.commit,
                        left_out: Vec::new(),
                    })
                })
            }
            Some((Tree::Git(tree), Some(baseline))) => {
                let message = self.writer.engine.text(&self.writer.run.id, message).await?;
                workspace.commit_change(&baseline, &tree, message.as_str()).await
            }
            Some(_) => Err("there is no git tree to commit".into()),
            None => Err("the pass holds for no one tree, since the files changed while it was earned".into()),
        };
        let result = match made {
            Ok(Some(Commit { id, left_out: paths })) => {
                if !paths.is_empty() {
                    self.writer.stage(
                        &self.workflow,
                        &Observation::FilesLeftOut {
                            attempt: attempt.clone(),
                            paths,
                        },
                    )?;
                }
                Committed::As(id)
            }
            Ok(None) => Committed::TreeChanged,
            Err(error) => Committed::Failed(
                self.writer
                    .texts
                    .add(self.writer.secrets.mask(&error.to_string())),
            ),
        };
        Ok(Observation::CommitEnded { attempt, result })
    }

    async fn stage_result(&mut self, finished: &Finished, workspace: &mut CachedWorkspace<'_>) -> Result<()> {
        let attempt = &finished.call.attempt;
        let report = &finished.report;
        let writer = &mut self.writer;
        writer.fetch_for(&self.workflow, &attempt.at).await?;
        let collected = match report.result {
            CallResult::Failed(..) => Ok(()),
            _ => writer.collect(&self.workflow, attempt, workspace.workspace).await,
        };
        let texts = &mut writer.texts;
        let (CallResult::Reply(text) | CallResult::Exit(_, text) | CallResult::Failed(_, text)) =
            &report.result;
        let text = &*writer.secrets.mask(text);
        let fits = writer
            .engine
            .limits()
            .check(Limit::Text, text.len(), "the reply")
            .map_err(|error| error.to_string());
        let ending = match (&report.result, fits.and(collected)) {
            (_, Err(why)) => Ending::Failed {
                failure: Failure::Error,
                detail: texts.add(why),
            },
            (CallResult::Reply(_), _) => {
                read_reply(&self.workflow, &writer.run.state, &attempt.at, text, texts)
            }
            (CallResult::Exit(status, _), _) => Ending::Exited {
                status: *status,
                output: texts.add(text),
            },
            (CallResult::Failed(failure, _), _) => Ending::Failed {
                failure: *failure,
                detail: texts.add(text),
            },
        };
        let tree = match (&report.tree, &ending) {
            (None, Ending::Replied { .. } | Ending::Exited { .. }) => workspace.view().await?.tree,
            (tree, _) => tree.clone(),
        };
        if let (Ending::Exited { .. }, Tree::Git(before), Some(after)) = (&ending, &finished.call.tree, &tree)
            && before != after
            && finished.call.tools.is_none()
            // An error is safe to ignore: without the list, the command's pass counts as evidence for less.
            && let Ok(Some(changes)) = workspace.workspace.untracked_changes(before, after).await
            && changes.added.len() + changes.modified.len() <= MOST_CHANGES
        {
            writer.stage(
                &self.workflow,
                &Observation::UntrackedFilesChanged {
                    attempt: attempt.clone(),
                    changes,
                },
            )?;
        }
        if workspace.workspace.is_shared() {
            writer.note_edit(&self.workflow, attempt, tree.as_deref())?;
        }
        // Do not cache a call that changed the files: reusing its text would not reproduce the change.
        let is_unchanged = tree
            .clone()
            .is_none_or(|tree| Tree::Git(tree) == finished.call.tree);
        let key = if is_unchanged { finished.key } else { None };
        let attempt = attempt.clone();
        let conversation = report.conversation.clone();
        let ended = Observation::CallEnded {
            attempt,
            ending,
            tree,
            usage: report.usage,
            millis: finished.millis(),
            conversation,
            adopted: finished.adopted,
            reused: finished.reused.clone(),
        };
        if let Some(report) = report.agent.clone() {
            let attempt = finished.call.attempt.clone();
            writer.stage(&self.workflow, &Observation::AgentReported { attempt, report })?;
        }
        if let Some(confinement) = report.confinement.clone() {
            let attempt = finished.call.attempt.clone();
            writer.stage(
                &self.workflow,
                &Observation::CallConfined { attempt, confinement },
            )?;
        }
        writer
            .inspect_before(&self.workflow, &ended, workspace.workspace)
            .await?;
        writer.stage_reusable(&self.workflow, &ended, key)
    }
}
