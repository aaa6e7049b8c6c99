//! Running a run's checks again on what a commit would have, since they passed among files that it would lack.

use std::collections::BTreeMap;

use gatefold::internal::{Checked, Run};
use gatefold::{BoxError, Call, CallResult, CancellationToken, Executor, Workspace};
use gatefold_adapters::sandbox::Sandbox;
use gatefold_adapters::{Candidate, CommitChecker, RunWorkspace};
use gatefold_core::{Activity, Cause, CommitCheck, Decision, Fact, Hash, RunId, Tree};

use super::drive::executor;
use super::worktree::{self, Claim};
use crate::config::RunConfig;
use crate::context::Project;
use crate::text::list_paths;
use crate::views::record::{Record, Source};
use crate::{Error, Result};

const LAST_LINES: usize = 20;

struct Check {
    call: Call,
    /// The status with which it passed.
    status: i32,
    /// The snapshot that it began on, if it has made the one that passed out of that.
    began_on: Option<String>,
}

pub(super) struct Recheck<'r> {
    pub(super) project: &'r Project,
    pub(super) config: &'r RunConfig,
    pub(super) record: &'r Record,
    /// It has the run's snapshots and artifacts.
    pub(super) own: &'r RunWorkspace,
    pub(super) candidate: &'r Candidate,
    /// Whether the checks get the ignored files of `own`. Otherwise they have only what `worktree_setup` makes.
    pub(super) has_ignored_files: bool,
    pub(super) interrupt: &'r CancellationToken,
}

impl Recheck<'_> {
    /// Returns what has run, and how the last command failed if it did not end as before.
    pub(super) async fn run(&self) -> Result<(CommitCheck, Option<String>)> {
        let Self {
            project,
            config,
            record,
            ..
        } = *self;
        let (id, mut result) = (&record.run.id, self.candidate.check.clone());
        let checks = checks_of(project, record, &result.passed).await?;
        if checks.is_empty() {
            return Ok((result, None));
        }
        config.check_environment(project, id)?;
        let there = project.at(config.checkout(project)?);
        let name = format!("check-{:.12}", Hash::of(id.as_str().as_bytes()))
            .parse::<RunId>()
            .map_err(std::io::Error::other)?;
        let beside = there.workspace(there.checkout.clone(), &name);
        // A killed process may have left a check running.
        let (leftovers, stopped) = (
            executor(project, config, id, beside.clone()),
            CancellationToken::new(),
        );
        stopped.cancel();
        for check in &checks {
            _ = leftovers.recover(&check.call, stopped.clone()).await;
        }
        let _claim = Claim::take(&there, &name, true).await?;
        for checks in checks.chunk_by(|one, next| one.began_on.is_none() && next.began_on.is_none()) {
            let failure = async {
                let (scratch, sandbox) = self.make_worktree(&there, &name, checks[0].began_on.as_deref())?;
                let executor = executor(project, config, id, scratch.clone()).with_sandbox(sandbox);
                for check in checks {
                    result.repeated.push(check.call.attempt.at.clone());
                    if let Some(failure) = self.run_one(&executor, &scratch, check).await? {
                        return Ok(Some(failure));
                    }
                }
                Result::<_>::Ok(None)
            }
            .await;
            beside.discard_worktree()?;
            beside.remove_snapshots()?;
            if let Some(failure) = failure? {
                return Ok((result, Some(failure)));
            }
        }
        Ok((result, None))
    }

    fn make_worktree(
        &self,
        there: &Project,
        name: &RunId,
        as_of: Option<&str>,
    ) -> Result<(RunWorkspace, Option<Sandbox>)> {
        let in_worktree = RunConfig {
            worktree: true,
            ..self.config.clone()
        };
        let workflow = &self.record.workflows[&self.record.state().definition];
        let mut sandbox = in_worktree.sandbox(&there.unopened(), &there.checkout, workflow)?;
        let commit = self
            .own
            .trial_commit(self.candidate, as_of.unwrap_or(&self.candidate.check.passed))?;
        let worktree = worktree::make_at(there, name, &commit, sandbox.clone(), |_| Ok(()))?;
        let kept = if self.has_ignored_files {
            self.own.bring_ignored_files(self.candidate, worktree.root())?
        } else {
            there.workspace(there.checkout.clone(), name).installed_files()?
        };
        if let Some(sandbox) = &mut sandbox {
            sandbox.kept_of_checkout = kept;
        }
        let scratch = there.workspace(worktree, name);
        scratch.inherit_credentials(self.own)?;
        self.own.copy_artifacts_to(&scratch)?;
        Ok((scratch, sandbox))
    }

    async fn run_one(
        &self,
        executor: &impl Executor,
        scratch: &RunWorkspace,
        check: &Check,
    ) -> Result<Option<String>> {
        let (mut call, before) = (check.call.clone(), scratch.tree()?);
        call.tree = Tree::Git(before.clone());
        let name = call.attempt.at.label();
        self.project
            .remark(&format!("Running {name} again, on the commit's files alone."));
        let report = executor.execute(&call, self.interrupt.clone()).await;
        executor.forget(&call).await;
        let printed = match report.map_err(gatefold::Error::Executor)?.result {
            _ if self.interrupt.is_cancelled() => {
                return Err(Error::refused(
                    format!("{name} was interrupted, so nothing was committed"),
                    "repeat the command",
                ));
            }
            CallResult::Exit(again, _) if again == check.status => {
                let after = scratch.tree()?;
                let is_unchanged = check.began_on.is_some()
                    || scratch
                        .untracked_changes(&before, &after)
                        .await
                        .map_err(gatefold::Error::Workspace)?
                        .is_some();
                return Ok((!is_unchanged)
                    .then(|| format!("{name} changes the commit's files when it has only those")));
            }
            CallResult::Exit(_, text) | CallResult::Failed(_, text) => text,
            _ => String::new(),
        };
        let lines = Vec::from_iter(printed.lines());
        let last = lines[lines.len().saturating_sub(LAST_LINES)..]
            .iter()
            .map(|line| format!("\n  | {line}"));
        Ok(Some(format!(
            "{name} does not pass on the commit's files alone{}",
            String::from_iter(last)
        )))
    }
}

/// The commands that have passed on `tree`. One that follows a person's approval is what they approved, and no check, unless
/// its own phase commits.
async fn checks_of(project: &Project, record: &Record, tree: &str) -> Result<Vec<Check>> {
    let (mut passes, mut is_approved) = (BTreeMap::new(), false);
    for result in record.evidence_for(tree, None) {
        is_approved |= matches!(result.source, Source::Person { .. });
        let visit = record.state().visits.get(&result.at);
        let commits = visit.is_some_and(|visit| matches!(visit.activity, Activity::Committing { .. }));
        if let (Source::Check { .. }, Cause::Exit { status }) = (&result.source, result.outcome.cause)
            && result.outcome.passed
            && (commits || !is_approved)
        {
            passes.insert(&result.at, (result.seq, status));
        }
    }
    let (mut then, mut checks) = (Run::unread(record.run.id.clone()), BTreeMap::new());
    for entry in &record.history {
        then.state.evolve(&entry.event);
        match &entry.event.fact {
            Fact::Decided(Decision::CallStarted {
                attempt,
                tree: Tree::Git(before),
                ..
            }) if let Some(&(seq, status)) =
                passes.get(&attempt.at).filter(|(seq, _)| *seq > entry.head.seq) =>
            {
                let workflow = &record.workflows[&then.state.definition];
                let mut call = project.engine.call_of(then.clone(), workflow, attempt).await?;
                // The new worktree has nothing that must be moved aside for the call.
                (call.baseline, call.branch) = (None, None);
                checks.insert(
                    seq,
                    Check {
                        call,
                        status,
                        began_on: Some(before.clone()),
                    },
                );
            }
            Fact::Decided(Decision::EvidenceCarried {
                from: Tree::Git(from),
                to: Tree::Git(to),
                ..
            }) => {
                let trees = checks.values_mut().flat_map(|check| &mut check.began_on);
                trees
                    .filter(|began_on| *began_on == from)
                    .for_each(|began_on| began_on.clone_from(to));
            }
            _ => {}
        }
    }
    let mut checks = Vec::from_iter(checks.into_values().filter(|check| !check.call.as_user));
    checks
        .iter_mut()
        .for_each(|check| _ = check.began_on.take_if(|began_on| began_on == tree));
    Ok(checks)
}

/// Checks the commits of a run that has no branch.
#[derive(Clone)]
pub(super) struct BeforeCommit {
    pub(super) project: Project,
    pub(super) config: RunConfig,
    pub(super) own: RunWorkspace,
}

impl BeforeCommit {
    async fn check_here(&self, id: &RunId, tree: &str, interrupt: &CancellationToken) -> Result<Checked> {
        let Self { project, config, own } = self;
        if own.tree()? != tree {
            return Ok(if own.has_committed(tree)? {
                Checked::NotNeeded
            } else {
                Checked::FilesChanged
            });
        }
        let Some(baseline) = project.engine.load(id).await?.state.baseline() else {
            return Ok(Checked::NotNeeded);
        };
        let candidate = &own.candidate(&baseline, None, tree)?;
        let missing = candidate.missing();
        if missing.is_empty() || candidate.is_empty {
            return Ok(Checked::Done(candidate.check.clone().into(), None));
        }
        let record = &Record::of(project, id).await?;
        let has_ignored_files = !config.worktree
            && project
                .at(config.checkout(project)?)
                .unopened()
                .settings()?
                .worktree_setup
                .is_none();
        let recheck = Recheck {
            project,
            config,
            record,
            own,
            candidate,
            has_ignored_files,
            interrupt,
        };
        let (check, failure) = recheck.run().await?;
        let explain = |failure| {
            format!(
                "{failure}\nThe commit would lack {}. Commit what the check needs, or all of the files, and then `retry`.",
                list_paths(&missing)
            )
        };
        Ok(Checked::Done(check.into(), failure.map(explain)))
    }
}

#[gatefold::async_trait]
impl CommitChecker for BeforeCommit {
    /// Git and `worktree_setup` block their caller, so this gets a thread of its own.
    async fn check(&self, run: &RunId, tree: &str, stop: CancellationToken) -> Result<Checked, BoxError> {
        let (this, run, tree, runtime) = (
            self.clone(),
            run.clone(),
            tree.to_owned(),
            tokio::runtime::Handle::current(),
        );
        let _on_drop = stop.clone().drop_guard();
        let checking = tokio::task::spawn_blocking(move || {
            runtime
                .block_on(this.check_here(&run, &tree, &stop))
                .map_err(|error| error.describe())
        });
        Ok(checking.await??)
    }
}
