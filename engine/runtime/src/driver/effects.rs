//! Carrying out a commit or a merge whose request is durable.

use gatefold_core::{AttemptId, Committed, Hash, MergeRequest, MergedFiles, Observation, Tree};

use super::Driver;
use super::workspaces::Workspaces;
use crate::{Commit, Error, Merging, Result};

impl Driver {
    pub(super) async fn committed(
        &mut self,
        attempt: AttemptId,
        message: Hash,
        tree: Option<Tree>,
        workspaces: &mut Workspaces<'_>,
    ) -> Result<Observation> {
        workspaces.forget_views();
        let files = workspaces
            .at(&self.writer, &attempt.at)
            .await
            .map_err(Error::Workspace)?;
        let (engine, run) = (&self.writer.engine, &self.writer.run);
        let made = match tree.map(|tree| (tree, run.state.baseline())) {
            Some((Tree::Git(tree), _)) if let Some(branch) = run.state.branch_at(&attempt.at) => {
                let request = match run.state.worktree_of(&attempt.at) {
                    Some(_) => {
                        engine
                            .branch_request_of_part(run, &attempt.at, branch, &tree, message)
                            .await?
                    }
                    None => engine.branch_request(run, branch, &tree, message).await?,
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
                let message = engine.text(&run.id, message).await?;
                files.commit_change(&baseline, &tree, message.as_str()).await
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
        let (id, state) = (&self.writer.run.id, &self.writer.run.state);
        let target = state.merge_target(&attempt.at);
        let merging = Merging {
            key: format!(
                "{} {}",
                attempt.idempotency_key(id, state.started),
                attempt.attempt
            ),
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
