//! Running a run's checks again on what a commit would have, since they passed among files that it would lack.

use std::collections::BTreeMap;

use gatefold::internal::{BranchRequest, Run};
use gatefold::{Call, CallResult, CancellationToken, Executor};
use gatefold_adapters::RunWorkspace;
use gatefold_core::{Cause, Decision, Fact, Hash, RunId, Tree};

use super::drive::executor;
use super::worktree::{self, Claim};
use crate::config::RunConfig;
use crate::context::Project;
use crate::views::record::{Record, Source};
use crate::{Error, Result};

const LAST_LINES: usize = 20;

/// A call, and the status with which it passed.
type Check = (Call, i32);

pub(super) struct Recheck<'r> {
    pub(super) project: &'r Project,
    pub(super) config: &'r RunConfig,
    /// It has the run's snapshots and artifacts.
    pub(super) own: &'r RunWorkspace,
    pub(super) interrupt: &'r CancellationToken,
    /// The hint for a check that fails.
    pub(super) way_on: String,
}

impl Recheck<'_> {
    /// Refuses unless each check of the run `id` ends as it did.
    pub(super) async fn run(&self, id: &RunId, request: &BranchRequest) -> Result<()> {
        let Self { project, config, .. } = *self;
        let record = Record::of(project, id).await?;
        let checks = checks_of(project, &record, &request.tree).await?;
        if checks.is_empty() {
            return Ok(());
        }
        config.check_environment(project, id)?;
        let there = project.at(config.checkout(project)?);
        let name = format!("check-{:.12}", Hash::of(id.as_str().as_bytes()))
            .parse::<RunId>()
            .map_err(std::io::Error::other)?;
        let beside = there.workspace(there.checkout.clone(), &name);
        // A killed `apply` may have left a check running.
        let (leftovers, stopped) = (
            executor(project, config, id, beside.clone()),
            CancellationToken::new(),
        );
        stopped.cancel();
        for (call, _) in &checks {
            _ = leftovers.recover(call, stopped.clone()).await;
        }
        let _claim = Claim::take(&there, &name, true).await?;
        let in_worktree = RunConfig {
            worktree: true,
            ..config.clone()
        };
        let workflow = &record.workflows[&record.state().definition];
        let mut sandbox = in_worktree.sandbox(&there.unopened(), &there.checkout, workflow)?;
        let commit = self.own.trial_commit(request)?;
        let result = async {
            let worktree = worktree::make_at(&there, &name, &commit, sandbox.clone(), |_| Ok(()))?;
            let scratch = there.workspace(worktree, &name);
            scratch.inherit_credentials(self.own)?;
            self.own.copy_artifacts_to(&scratch)?;
            if let Some(sandbox) = &mut sandbox {
                sandbox.kept_of_checkout = beside.installed_files()?;
            }
            let executor = executor(project, config, id, scratch.clone()).with_sandbox(sandbox);
            for (mut call, status) in checks {
                call.tree = Tree::Git(scratch.tree()?);
                self.run_one(&executor, (call, status)).await?;
            }
            Ok(())
        }
        .await;
        beside.discard_worktree()?;
        beside.clear_spool();
        beside.remove_snapshots()?;
        result
    }

    async fn run_one(&self, executor: &impl Executor, (call, status): Check) -> Result<()> {
        let name = call.attempt.at.label();
        self.project.remark(&format!(
            "Running {name} again, on what a fresh clone would have."
        ));
        let report = executor.execute(&call, self.interrupt.clone()).await;
        executor.forget(&call).await;
        let printed = match report.map_err(gatefold::Error::Executor)?.result {
            _ if self.interrupt.is_cancelled() => {
                return Err(Error::refused(
                    format!("{name} was interrupted, so nothing was committed"),
                    "repeat the command",
                ));
            }
            CallResult::Exit(again, _) if again == status => return Ok(()),
            CallResult::Exit(_, text) | CallResult::Failed(_, text) => text,
            _ => String::new(),
        };
        let lines = Vec::from_iter(printed.lines());
        let last = lines[lines.len().saturating_sub(LAST_LINES)..]
            .iter()
            .map(|line| format!("\n  | {line}"));
        Err(Error::refused(
            format!(
                "{name} does not pass on what a fresh clone of the commit would have{}",
                String::from_iter(last)
            ),
            format!(
                "if it needs ignored files, bring them in with `worktree_setup`; otherwise {}",
                self.way_on
            ),
        ))
    }
}

/// The commands that have passed on `tree`. One that follows a person's approval is what they approved, and no check.
async fn checks_of(project: &Project, record: &Record, tree: &str) -> Result<Vec<Check>> {
    let evidence = record.evidence_for(tree, None).into_iter();
    let passes = BTreeMap::from_iter(
        evidence
            .take_while(|result| !matches!(result.source, Source::Person { .. }))
            .filter_map(|result| match (&result.source, &result.outcome.cause) {
                (Source::Check { .. }, Cause::Exit { status }) => Some((&result.at, (result.seq, *status))),
                _ => None,
            }),
    );
    let (mut then, mut checks) = (Run::unread(record.run.id.clone()), BTreeMap::new());
    for entry in &record.history {
        then.state.evolve(&entry.event);
        if let Fact::Decided(Decision::CallStarted {
            attempt,
            writes: false,
            ..
        }) = &entry.event.fact
            && let Some((seq, status)) = passes.get(&attempt.at).filter(|(seq, _)| *seq > entry.head.seq)
        {
            let workflow = &record.workflows[&then.state.definition];
            let mut call = project.engine.call_of(then.clone(), workflow, attempt).await?;
            // The new worktree has nothing that must be moved aside for the call.
            (call.baseline, call.branch) = (None, None);
            checks.insert(seq, (call, *status));
        }
    }
    Ok(checks.into_values().filter(|(call, _)| !call.as_user).collect())
}
