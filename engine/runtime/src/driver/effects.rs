//! Carrying out a commit or a merge whose request is durable.

use gatefold_core::{AttemptId, CommitCheck, Committed, Hash, MergeRequest, MergedFiles, Observation, Tree};

use super::Driver;
use super::calls::Calls;
use super::workspaces::Workspaces;
use crate::ports::executor::Checked;
use crate::ports::workspace::CommitRequest;
use crate::{Commit, Error, Merging, Result, Run};

impl Driver {
    /// The next observation about a commit: its check, and then its result. None while the check runs.
    pub(super) async fn commit_step(
        &mut self,
        attempt: AttemptId,
        message: Hash,
        tree: Option<Tree>,
        calls: &Calls,
        workspaces: &mut Workspaces<'_>,
    ) -> Result<Option<Observation>> {
        let run = &self.writer.run;
        let refusal = match &tree {
            // On a branch, every command has run on what the commit has.
            Some(Tree::Git(tree)) if run.state.delivery.branch.is_none() => {
                match run.state.delivery.check_of(tree) {
                    Some(CommitCheck {
                        failure: Some(why), ..
                    }) => {
                        let why = self.writer.engine.text(&run.id, *why).await?;
                        Some(Committed::Failed(self.writer.texts.add(why.as_str())))
                    }
                    Some(_) => None,
                    None => match self.commit_check.answer(calls, run, &attempt, tree) {
                        None => return Ok(None),
                        Some(Ok(Checked::Done(mut check, failure))) => {
                            check.failure = failure.map(|why| self.writer.add_masked(&why));
                            return Ok(Some(Observation::CommitChecked { check: *check }));
                        }
                        Some(Ok(Checked::NotNeeded)) => None,
                        Some(Ok(Checked::FilesChanged)) => Some(Committed::TreeChanged),
                        Some(Err(why)) => Some(Committed::Failed(self.writer.add_masked(&why))),
                    },
                }
            }
            _ => None,
        };
        workspaces.forget_views();
        Ok(Some(match refusal {
            Some(result) => Observation::CommitEnded { attempt, result },
            None => self.committed(attempt, message, tree, workspaces).await?,
        }))
    }

    async fn committed(
        &mut self,
        attempt: AttemptId,
        message: Hash,
        tree: Option<Tree>,
        workspaces: &mut Workspaces<'_>,
    ) -> Result<Observation> {
        let files = workspaces
            .at(&self.writer, &attempt.at)
            .await
            .map_err(Error::Workspace)?;
        let (engine, run) = (&self.writer.engine, &self.writer.run);
        let key = run.state.delivery.question_key();
        let made = match tree.map(|tree| (tree, run.state.baseline())) {
            Some((Tree::Git(tree), _)) if let Some(branch) = run.state.branch_at(&attempt.at) => {
                let request = match run.state.worktree_of(&attempt.at) {
                    Some(_) => {
                        engine
                            .branch_request_of_part(
                                (run, &self.workflow),
                                &attempt.at,
                                key,
                                branch,
                                &tree,
                                message,
                            )
                            .await?
                    }
                    None => {
                        engine
                            .branch_request((run, &self.workflow), &attempt.at, key, branch, &tree, message)
                            .await?
                    }
                };
                let made = files.commit_on_branch(&request).await;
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
                let request = CommitRequest {
                    key,
                    baseline,
                    message: engine.text(&run.id, message).await?.as_str().to_owned(),
                    check: run.state.delivery.check_of(&tree).cloned(),
                    earlier_objections: run.state.earlier_rejected_trees(),
                    still_objecting: run.state.still_objecting_to_commit(&tree),
                    stale_passes: run.state.stale_passes(&self.workflow, &attempt.at, &tree),
                    tree,
                };
                files.commit_change(&request).await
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
            Err(error) => Committed::Failed(self.writer.add_masked(&error.to_string())),
        };
        Ok(Observation::CommitEnded { attempt, result })
    }

    pub(super) async fn merged(
        &mut self,
        attempt: AttemptId,
        request: MergeRequest,
        workspaces: &mut Workspaces<'_>,
    ) -> Observation {
        workspaces.forget_views();
        let state = &self.writer.run.state;
        let target = state.merge_target(&attempt.at);
        let merging = Merging {
            key: key_of(&attempt, &self.writer.run),
            request,
            baseline: state.baseline_at(&target),
            earlier_conflicts: state
                .worktree_of(&target)
                .map(|(_, own)| own.conflicts.clone())
                .unwrap_or_default(),
        };
        let merged = async {
            workspaces
                .at(&self.writer, &target)
                .await?
                .merge_in(&merging)
                .await
        }
        .await;
        let text = merged.as_ref().map_or_else(ToString::to_string, describe);
        let text = (!text.is_empty()).then(|| self.writer.add_masked(&text));
        Observation::MergeEnded {
            attempt,
            files: merged.ok(),
            text,
        }
    }
}

fn key_of(attempt: &AttemptId, run: &Run) -> String {
    format!(
        "{} {}",
        attempt.idempotency_key(&run.id, run.state.started),
        attempt.attempt
    )
}

fn describe(files: &MergedFiles) -> String {
    let lists = [
        ("These files have conflicts:", &files.conflicts),
        (
            "These files were removed or put back, since no commit has what git ignores, the set-up makes, or looks like a credential:",
            &files.removed,
        ),
    ];
    let list = |(heading, paths): (&str, &Vec<String>)| {
        format!(
            "{heading}\n{}",
            String::from_iter(paths.iter().map(|path| format!("  {path:?}\n")))
        )
    };
    lists
        .into_iter()
        .filter(|(_, paths)| !paths.is_empty())
        .map(list)
        .collect()
}
