//! Builds one commit from the finished calls and everything that follows immediately. One call's result and
//! the next call's intent thus share a sync.
//!
//! The futures of rare steps are boxed, or every driver's future would have room for them.

use std::time::Duration;

use gatefold_core::{
    Address, AttemptId, Ending, Failure, Limit, Observation, Time, Tree, UntrackedChanges, Want, read_reply,
};

use super::Driver;
use super::calls::{Calls, Finished};
use super::child_runs::is_run_message;
use super::workspaces::Workspaces;
use crate::log::writer::MOST_CHANGES;
use crate::{CallResult, Error, Result};

/// A mode can take many steps without a call. They are committed in pieces of about this size.
const EVENTS_PER_COMMIT: usize = 256;
/// A call's own snapshot serves the next step if it is no older than this. A new one may be as old before that step acts.
const FRESH_FOR: Duration = Duration::from_millis(30);

impl Driver {
    /// Returns whether there is more to stage after this commit. `function` is the one whose code the driver has.
    pub(super) async fn stage_step(
        &mut self,
        finished: &mut [Finished],
        workspaces: &mut Workspaces<'_>,
        calls: &mut Calls,
        function: &str,
    ) -> Result<bool> {
        let interrupted = calls.is_winding_down();
        let is_fresh = |seen: Time| (seen..=seen.after(FRESH_FOR)).contains(&self.writer.engine.now());
        workspaces.begin_step(match finished {
            [only]
                if calls.is_empty()
                    && only.call.worktree.is_none()
                    && only.report.tree_seen.is_some_and(is_fresh) =>
            {
                only.report.tree.as_ref()
            }
            _ => None,
        });
        for finished in finished {
            finished.return_share(&mut calls.pool, self.writer.run.state.budget_left());
            self.stage_result(finished, workspaces).await?;
        }
        let wants = |driver: &Self, is_meant: fn(&Want) -> bool| {
            !interrupted && driver.writer.run.state.work().iter().any(is_meant)
        };
        if self.writer.staged() == 0 && wants(self, is_run_message) {
            Box::pin(self.stage_run_messages()).await?;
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
            wants.retain(|want| !self.awaits_worktree(want));
            // What follows may count on the change, as a phase that invokes the agent does.
            if wants.contains(&Want::UpdateRegistry) {
                if self.writer.staged() > 0 {
                    break;
                }
                Box::pin(self.writer.update_registry(&self.workflow)).await?;
                continue;
            }
            for want in wants {
                if let Want::Prepare(attempt) = &want
                    && !calls.pool.admit(&self.workflow, &self.writer.run.state, attempt)
                {
                    continue;
                }
                let Some(observation) = self.observe_now(want, calls, workspaces).await? else {
                    continue;
                };
                // The signal that interrupts the driver also kills the programs that it has started.
                if calls.is_winding_down()
                    && matches!(
                        observation,
                        Observation::WorktreeFailed { .. } | Observation::MergeEnded { files: None, .. }
                    )
                {
                    return Ok(false);
                }
                self.stage_inspected(&observation, workspaces).await?;
            }
            if self.writer.staged() == before {
                break;
            }
        }
        let has_side_effect =
            |want: &Want| matches!(want, Want::Merge(..) | Want::UpdateRegistry) || is_run_message(want);
        let commits = !self.commit_check.is_running() && wants(self, |want| matches!(want, Want::Commit(..)));
        let opens_worktree = !interrupted && self.writer.staged_worktrees().next().is_some();
        Ok(self.writer.staged() >= most || opens_worktree || commits || wants(self, has_side_effect))
    }

    /// A worktree is made only once the log has its name. Otherwise a crash could leave a folder that nothing removes.
    fn awaits_worktree(&self, want: &Want) -> bool {
        let Want::Prepare(attempt) = want else {
            return false;
        };
        let mut around = self.writer.run.state.worktrees_around(&attempt.at);
        around.any(|(_, worktree)| self.writer.staged_worktrees().any(|name| name == worktree.name))
    }

    async fn stage_inspected(
        &mut self,
        observation: &Observation,
        workspaces: &mut Workspaces<'_>,
    ) -> Result<()> {
        if let Some(change) = self.writer.change_to_inspect(observation) {
            let files = workspaces
                .at(&self.writer, &change.2.clone().unwrap_or_default())
                .await
                .map_err(Error::Workspace)?;
            self.writer.inspect(&self.workflow, change, &*files).await?;
        }
        self.writer.stage(&self.workflow, observation)
    }

    /// Produces the observation for a want that can be met without waiting.
    async fn observe_now(
        &mut self,
        want: Want,
        calls: &Calls,
        workspaces: &mut Workspaces<'_>,
    ) -> Result<Option<Observation>> {
        // A commit or a merge is a side effect, so its request must be durable first.
        let may_act = self.writer.staged() == 0;
        Ok(match want {
            Want::Prepare(attempt) => Some(self.prepared(attempt, workspaces).await?),
            Want::Commit(attempt, message, tree) if may_act => {
                Box::pin(self.commit_step(attempt, message, tree, calls, workspaces)).await?
            }
            Want::Merge(attempt, request) if may_act => {
                Some(Box::pin(self.merged(attempt, *request, workspaces)).await)
            }
            Want::End => Some(self.ended(workspaces).await?),
            want => want.due_timer(self.writer.engine.now()),
        })
    }

    /// A run that is taken from its host must not complete on files that nothing has judged.
    async fn ended(&mut self, workspaces: &mut Workspaces<'_>) -> Result<Observation> {
        let hosting = &self.writer.run.state.hosting;
        if !hosting.was_ready_in_host {
            return Ok(Observation::EndRequested { tree: None });
        }
        let view = workspaces.view(&self.writer, &Address::default()).await;
        let tree = view.map_err(Error::Workspace)?.tree;
        Ok(match hosting.outdated_by(tree.as_deref()) {
            Some(_) => Observation::ReopenRequested {
                by: "a change to the files".into(),
            },
            None => Observation::EndRequested { tree },
        })
    }

    async fn prepared(&mut self, attempt: AttemptId, workspaces: &mut Workspaces<'_>) -> Result<Observation> {
        let view = match workspaces.view(&self.writer, &attempt.at).await {
            Ok(view) => view,
            // The other parts can go on.
            Err(error) if self.writer.run.state.worktree_of(&attempt.at).is_some() => {
                let error = self.writer.add_masked(&error.to_string());
                return Ok(Observation::WorktreeFailed { attempt, error });
            }
            Err(error) => return Err(Error::Workspace(error)),
        };
        let files = workspaces
            .at(&self.writer, &attempt.at)
            .await
            .map_err(Error::Workspace)?;
        self.stage_revision(&attempt, &view, &*files).await?;
        self.writer.prepared(&self.workflow, attempt, view, &*files).await
    }

    async fn stage_result(&mut self, finished: &Finished, workspaces: &mut Workspaces<'_>) -> Result<()> {
        let attempt = &finished.call.attempt;
        let report = &finished.report;
        let writer = &mut self.writer;
        let files = workspaces
            .at(writer, &attempt.at)
            .await
            .map_err(Error::Workspace)?;
        writer.fetch_for(&self.workflow, &attempt.at).await?;
        let collected = match report.result {
            CallResult::Failed(..) => Ok(()),
            _ => writer.collect(&self.workflow, attempt, &*files).await,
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
            (None, Ending::Replied { .. } | Ending::Exited { .. }) => {
                workspaces
                    .view(writer, &attempt.at)
                    .await
                    .map_err(Error::Workspace)?
                    .tree
            }
            (tree, _) => tree.clone(),
        };
        if let (Tree::Git(before), Some(after)) = (&finished.call.tree, &tree) {
            let changes = match ending {
                Ending::Failed { .. } => None,
                _ if before == after => Some(UntrackedChanges::default()),
                // An error is safe to ignore: without the list, the command's pass counts as evidence for less.
                Ending::Exited { .. } if finished.call.tools.is_none() => {
                    files.untracked_changes(before, after).await.ok().flatten()
                }
                _ => None,
            };
            if let Some(mut changes) = changes {
                let temporary = report.undone.iter().flat_map(|undone| &undone.temporary);
                changes.modified.extend(temporary.cloned());
                let count = changes.added.len() + changes.modified.len();
                if (count > 0 || before != after) && count <= MOST_CHANGES {
                    let attempt = attempt.clone();
                    writer.stage(
                        &self.workflow,
                        &Observation::UntrackedFilesChanged { attempt, changes },
                    )?;
                }
            }
        }
        if !report.outside.paths.is_empty() {
            let edited = Observation::EditedFromOutside {
                attempt: attempt.clone(),
                paths: report.outside.paths.iter().take(MOST_CHANGES).cloned().collect(),
                trees: report.outside.trees.clone(),
            };
            writer.stage(&self.workflow, &edited)?;
        }
        let undone = report.undone.as_ref().map(|undone| undone.paths.clone());
        writer
            .note_edits(&self.workflow, attempt, (tree.as_deref(), undone), &*files)
            .await?;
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
        writer.inspect_before(&self.workflow, &ended, &*files).await?;
        writer.stage_reusable(&self.workflow, &ended, key)
    }
}
