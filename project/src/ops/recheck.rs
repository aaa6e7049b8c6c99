//! Running a run's checks again on what a commit would have, since they passed among files that it would lack.

use std::collections::{BTreeMap, BTreeSet};

use gatefold::internal::{Checked, Run};
use gatefold::{BoxError, Call, CallResult, CancellationToken, Entry, Executor, Workspace};
use gatefold_adapters::sandbox::Sandbox;
use gatefold_adapters::{Candidate, CommitChecker, RunWorkspace, TrashFolder};
use gatefold_core::{
    Activity, Address, Baseline, Cause, CommitCheck, Committed, Decision, Fact, Hash, Observation, RunId,
    Tree,
};

use super::drive::executor;
use super::worktree::{self, Claim};
use crate::config::RunConfig;
use crate::context::Project;
use crate::text::list_paths;
use crate::views::record::{Reached, Record, Source};
use crate::{Error, Result};

const LAST_LINES: usize = 20;

struct Check {
    call: Call,
    /// The status with which it passed.
    status: i32,
    /// The snapshot that it began on, unless that is the one that is committed, and the run's baseline at that time.
    began_on: Option<(String, Baseline)>,
    may_change_files: bool,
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
        for checks in checks.chunk_by(|one, next| !one.may_change_files && one.began_on == next.began_on) {
            let failure = async {
                let (scratch, sandbox) = self.make_worktree(&there, &name, checks[0].began_on.as_ref())?;
                let executor = executor(project, config, id, scratch.clone()).with_sandbox(sandbox);
                let (first, mut ended) = (scratch.tree()?, Result::Ok(None));
                for check in checks {
                    result.repeated.push(check.call.attempt.at.clone());
                    ended = self.run_one(&executor, &scratch, check).await;
                    if !matches!(ended, Ok(None)) {
                        break;
                    }
                }
                // The user may have saved a file in the worktree.
                scratch.trash_changed_files(&first, &TrashFolder::new(&there.checkout, id, "check"))?;
                ended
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
        as_of: Option<&(String, Baseline)>,
    ) -> Result<(RunWorkspace, Option<Sandbox>)> {
        let in_worktree = RunConfig {
            worktree: true,
            ..self.config.clone()
        };
        let workflow = &self.record.workflows[&self.record.state().definition];
        let mut sandbox = in_worktree.sandbox(&there.unopened(), &there.checkout, workflow)?;
        let commit = self.own.trial_commit(self.candidate, as_of)?;
        let worktree = worktree::make_at(there, name, &commit, sandbox.clone(), |_| Ok(()))?;
        let kept = if self.has_ignored_files {
            self.own.bring_ignored_files(self.candidate, worktree.root())?
        } else {
            let mut installed = there.workspace(there.checkout.clone(), name).installed_files()?;
            installed.retain(|folder| self.config.worktree || !self.candidate.of_agents.contains(folder));
            installed
        };
        if let Some(sandbox) = &mut sandbox {
            sandbox.kept_of_checkout = kept;
        }
        let scratch = there.workspace(worktree, name);
        scratch.inherit_private_data(self.own)?;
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
                let is_unchanged = check.may_change_files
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

/// The passes that a commit of `tree` rests on, by the visit, each with its event and its exit status: those on that tree, and
/// those since the last commit that a later write has left behind.
fn passes_of<'r>(record: &'r Record, tree: &str) -> BTreeMap<&'r Address, (&'r Reached, i32)> {
    let is_commit = |entry: &&Entry| {
        matches!(
            entry.event.fact,
            Fact::Observed(Observation::CommitEnded {
                result: Committed::As(_),
                ..
            })
        )
    };
    let last_commit = record
        .history
        .iter()
        .rfind(is_commit)
        .map_or(0, |entry| entry.head.seq);
    let results = record.results.iter().filter(|result| {
        result.is_evidence()
            && result.worktree.is_none()
            && (result.seq > last_commit || result.outcome.git_tree() == Some(tree))
    });
    let (mut latest, mut approved) = (BTreeMap::new(), BTreeSet::new());
    for result in results {
        let visit = record.state().visits.get(&result.at);
        let commits = visit.is_some_and(|visit| matches!(visit.activity, Activity::Committing { .. }));
        let pass = match (&result.source, result.outcome.cause) {
            // A command that follows a person's approval is what they approved, and no check.
            (Source::Check { .. }, Cause::Exit { status })
                if result.outcome.passed && (commits || !approved.contains(&result.outcome.git_tree())) =>
            {
                Some((result, status))
            }
            _ => None,
        };
        approved.extend(matches!(result.source, Source::Person { .. }).then(|| result.outcome.git_tree()));
        latest.insert(result.at.label(), pass);
    }
    latest
        .into_values()
        .flatten()
        .map(|pass| (&pass.0.at, pass))
        .collect()
}

/// The calls of those passes, in order.
async fn checks_of(project: &Project, record: &Record, tree: &str) -> Result<Vec<Check>> {
    let passes = passes_of(record, tree);
    let (mut then, mut calls) = (Run::unread(record.run.id.clone()), BTreeMap::new());
    for entry in &record.history {
        then.state.evolve(&entry.event);
        match &entry.event.fact {
            Fact::Decided(Decision::CallStarted { attempt, .. })
                if let Some(&(result, status)) = passes
                    .get(&attempt.at)
                    .filter(|(result, _)| result.seq > entry.head.seq) =>
            {
                let workflow = &record.workflows[&then.state.definition];
                calls.insert(
                    result.seq,
                    (
                        project.engine.call_of(then.clone(), workflow, attempt).await?,
                        result,
                        status,
                    ),
                );
            }
            Fact::Decided(Decision::EvidenceCarried { from, to, .. }) => {
                let trees = calls.values_mut().map(|(call, ..)| &mut call.tree);
                trees
                    .filter(|tree| *tree == from)
                    .for_each(|tree| *tree = to.clone());
            }
            _ => {}
        }
    }
    let check = |(mut call, result, status): (Call, &Reached, i32)| {
        // The new worktree has nothing that must be moved aside for the call.
        let (Tree::Git(before), Some(baseline), _) =
            (call.tree.clone(), call.baseline.take(), call.branch.take())
        else {
            return None;
        };
        let may_change_files = result.outcome.git_tree() != Some(&before);
        // One that has changed the files on the way is part of the work.
        let is_check = !call.as_user && (!may_change_files || result.outcome.git_tree() == Some(tree));
        is_check.then(|| Check {
            call,
            status,
            began_on: (before != tree).then_some((before, baseline)),
            may_change_files,
        })
    };
    Ok(calls.into_values().filter_map(check).collect())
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
        let state = project.engine.load(id).await?.state;
        let Some(baseline) = state.baseline() else {
            return Ok(Checked::NotNeeded);
        };
        let candidate = &own.candidate(&baseline, None, tree, state.delivery.question_key())?;
        let missing = candidate.missing();
        if missing.is_empty() || candidate.is_empty() {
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
                "{failure}\nThe commit would lack {}. The check also had no build output and no empty folders. Commit what it needs, \
                 have git ignore that, or make it in `worktree_setup`. Install again any package that an agent has edited. Then `retry`.",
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
                // The wait says itself how to go on.
                .map_err(|error| {
                    if error.hint.is_some() {
                        error.describe()
                    } else {
                        error.cause
                    }
                })
        });
        Ok(checking.await??)
    }
}
