//! Agents and commands as they are under the supervisor: they outlive a killed engine, but not a power cut.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gatefold::internal::{BranchRequest, Checked, Commit, CommitRequest, Merging, WorktreeRequest};
use gatefold::*;
use gatefold_core::{
    Address, AgentReport, AttemptId, Baseline, BranchCommit, CommitCheck, Confinement, Failure, Hash,
    Inspection, MergedFiles, Revision, RunId, Texts, Time, Tools, UntrackedChanges, WorkspaceView,
};

use crate::process::Process;
use crate::world::{Place, World};

#[derive(Default)]
pub(crate) struct Agents {
    attempts: BTreeMap<(RunId, AttemptId), Attempt>,
}

struct Attempt {
    ends: Time,
    /// None once a power cut has taken it.
    report: Option<Report>,
    is_recorded: bool,
    /// A person has asked for its call to be made again.
    is_disowned: bool,
    /// It was made on a machine that the run has left, so no driver can learn that it began.
    is_elsewhere: bool,
}

impl Agents {
    pub(crate) fn cut_power(&mut self, now: Time, chance: &mut fastrand::Rng) {
        for attempt in self.attempts.values_mut().filter(|attempt| !attempt.is_recorded) {
            attempt.report.take_if(|_| attempt.ends > now || chance.bool());
        }
    }

    /// The run goes on where nothing is known of its calls under way.
    pub(crate) fn leave_machine(&mut self, has_left: impl Fn(&RunId) -> bool) {
        for (_, attempt) in self
            .attempts
            .iter_mut()
            .filter(|((run, _), attempt)| has_left(run) && !attempt.is_recorded)
        {
            (attempt.report, attempt.is_elsewhere) = (None, true);
        }
    }

    pub(crate) fn disown(&mut self, run: &RunId, at: &Address) {
        let of_visit = self
            .attempts
            .iter_mut()
            .filter(|((of, id), _)| of == run && id.at == *at);
        of_visit.for_each(|(_, attempt)| attempt.is_disowned = true);
    }

    /// Why the call must not be made, if it must not.
    fn objection(&self, call: &Call) -> Option<&'static str> {
        let with_attempt = |attempt| {
            let mut id = call.attempt.clone();
            id.attempt = attempt;
            (call.run.clone(), id)
        };
        self.attempts
            .range(with_attempt(0)..with_attempt(u32::MAX))
            .find_map(
                |((_, id), earlier)| match earlier.report.as_ref().map(|report| &report.result) {
                    _ if id.attempt >= call.attempt.attempt => {
                        Some("an attempt was started twice, so its intent was lost")
                    }
                    _ if earlier.is_disowned => None,
                    _ if call.once => Some("a `once` call was repeated"),
                    Some(CallResult::Reply(_) | CallResult::Exit(..)) => Some("a finished call was repeated"),
                    _ => None,
                },
            )
    }
}

fn key(call: &Call) -> (RunId, AttemptId) {
    (call.run.clone(), call.attempt.clone())
}

impl World {
    fn begin(&mut self, call: &Call) {
        if let Some(why) = self.agents.objection(call) {
            self.violate(format!("{why}: {:?}", key(call)));
        }
        let place = (call.run.clone(), call.worktree.clone().unwrap_or_default());
        if call.tools == Some(Tools::Write) && !self.one_in(4) {
            self.edit(&place);
        } else if self.one_in(6) {
            self.edit(&place);
            self.tally.edits_during_calls += 1;
        }
        // Long enough to span sectors.
        let words = "word ".repeat(self.chance.usize(..300));
        let result = match (self.chance.u8(..20), &call.action) {
            (0, _) => CallResult::Failed(Failure::Error, words),
            (1, _) => CallResult::Failed(Failure::Timeout, words),
            (2, Action::Agent { .. }) => CallResult::Failed(Failure::RateLimited { until: None }, words),
            (3, Action::Agent { .. }) if self.one_in(2) => CallResult::Failed(Failure::Outage, words),
            (3, Action::Agent { .. }) => CallResult::Reply(words + "hm"),
            (2, Action::Command(_)) if self.one_in(2) => CallResult::Failed(Failure::Held, words),
            (roll, Action::Command(_)) => CallResult::Exit((roll < 7).into(), words),
            (roll, _) => CallResult::Reply(format!(
                "{words}\nS: {}",
                if roll < 9 { "blocking" } else { "clean" }
            )),
        };
        // Some end at the same moment, and share a commit.
        let took = Duration::from_millis([0, 10, 10, 500, 90_000][self.chance.usize(..5)]);
        if matches!(result, CallResult::Exit(0, _)) {
            let tree = self.tree(&place);
            self.repository(&call.run).passed.insert(tree);
        }
        let mut report = Report::new(result);
        (report.took, report.tree) = (Some(took), Some(self.tree(&place)));
        if call.is_voided_by_undone_edit && self.one_in(2) {
            let mut rarely = |name: &str| Vec::from_iter(self.one_in(8).then(|| name.to_owned()));
            report.undone = Some(gatefold::internal::UndoneEdits {
                paths: rarely("source"),
                temporary: rarely("*.tmp"),
            });
        }
        if call.worktree.is_none() && self.one_in(12) {
            report.outside.paths = vec!["notes".into()];
            report.outside.trees = vec![("unedited".into(), "edited".into())];
        }
        report.confinement = self.one_in(4).then(Confinement::default);
        if matches!(call.action, Action::Agent { .. }) && self.one_in(2) {
            report.agent = Some(AgentReport {
                agent: "first".into(),
                alternatives: vec!["second".into()],
                denied_tools: Vec::new(),
            });
        }
        let attempt = Attempt {
            ends: self.clock.now().after(took),
            report: Some(report),
            is_recorded: false,
            is_disowned: false,
            is_elsewhere: false,
        };
        self.agents.attempts.insert(key(call), attempt);
        self.tally.calls += 1;
    }
}

impl Process {
    async fn wait_for(&self, call: &Call, stop: CancellationToken) -> Report {
        let (clock, ends) = {
            let world = self.world.lock();
            let attempt = world
                .agents
                .attempts
                .get(&key(call))
                .filter(|attempt| !attempt.is_elsewhere);
            (world.clock, attempt.map(|attempt| attempt.ends))
        };
        let failed = |failure| {
            let mut report = Report::failed(failure, "it has no result");
            report.took = Some(Duration::ZERO);
            report
        };
        let Some(ends) = ends else {
            return failed(Failure::NeverStarted);
        };
        let is_stopped = stop.run_until_cancelled(clock.sleep_until(ends)).await.is_none();
        self.step().await;
        let mut world = self.world.lock();
        let report = &mut world.agents.attempts.get_mut(&key(call)).unwrap().report;
        report.take_if(|_| is_stopped);
        report.clone().unwrap_or(failed(Failure::Interrupted))
    }
}

#[async_trait]
impl Executor for Process {
    async fn check_commit(
        &self,
        _: &RunId,
        tree: &str,
        _: CancellationToken,
    ) -> std::result::Result<Checked, BoxError> {
        self.step().await;
        let mut world = self.world.lock();
        let check = CommitCheck {
            passed: tree.into(),
            tree: format!("a part of {tree}"),
            ..CommitCheck::default()
        };
        Ok(if world.one_in(3) {
            Checked::NotNeeded
        } else if world.one_in(8) {
            Checked::FilesChanged
        } else {
            Checked::Done(
                check.into(),
                world.one_in(3).then(|| "it needs a file of yours".into()),
            )
        })
    }

    async fn execute(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        self.step().await;
        self.world.lock().begin(call);
        self.step().await;
        Ok(self.wait_for(call, stop).await)
    }

    async fn recover(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        let is_forgotten = self
            .world
            .lock()
            .agents
            .attempts
            .get(&key(call))
            .is_some_and(|attempt| attempt.is_recorded);
        if is_forgotten {
            self.world
                .lock()
                .violate(format!("a recorded result was lost: {:?}", key(call)));
        }
        let report = self.wait_for(call, stop).await;
        self.world.lock().tally.adopted_results +=
            u64::from(!matches!(report.result, CallResult::Failed(..)));
        Ok(report)
    }

    async fn forget(&self, call: &Call) {
        self.step().await;
        self.world
            .lock()
            .agents
            .attempts
            .entry(key(call))
            .and_modify(|attempt| attempt.is_recorded = true);
    }
}

pub(crate) struct Files(pub(crate) Process, pub(crate) Place, pub(crate) Engine);

#[async_trait]
impl Workspace for Files {
    async fn look(&self) -> std::result::Result<WorkspaceView, BoxError> {
        self.0.step().await;
        Ok(WorkspaceView::of_tree(self.0.world.lock().tree(&self.1)))
    }

    async fn untracked_changes(
        &self,
        _: &str,
        _: &str,
    ) -> std::result::Result<Option<UntrackedChanges>, BoxError> {
        self.0.step().await;
        let cache = UntrackedChanges {
            added: Vec::new(),
            modified: vec!["cache".into()],
        };
        Ok(self.0.world.lock().one_in(2).then_some(cache))
    }

    async fn rewritten(
        &self,
        _: [&str; 2],
        _: std::ops::RangeInclusive<gatefold_core::Time>,
        _: bool,
    ) -> std::result::Result<Vec<String>, BoxError> {
        self.0.step().await;
        Ok(Vec::from_iter(
            self.0.world.lock().one_in(8).then(|| "source".to_owned()),
        ))
    }

    async fn inspect(
        &self,
        _: &Baseline,
        tree: &str,
        _: &Inspection,
    ) -> std::result::Result<Inspection, BoxError> {
        self.0.step().await;
        let mut inspection = Inspection::default();
        if self.0.world.lock().one_in(8) {
            inspection.protected.insert("check.sh".into(), tree.into());
        }
        Ok(inspection)
    }

    fn is_shared(&self) -> bool {
        self.0.world.lock().one_in(2)
    }

    async fn put_artifact(&self, name: &str, bytes: &[u8]) -> std::result::Result<(), BoxError> {
        self.0.step().await;
        self.0
            .world
            .lock()
            .artifacts
            .insert((self.1.0.clone(), name.to_owned()), Hash::of(bytes));
        Ok(())
    }

    async fn commit_change(&self, request: &CommitRequest) -> std::result::Result<Option<Commit>, BoxError> {
        let tree = request.tree.as_str();
        self.hold(
            request.key,
            &request.still_objecting,
            &request.stale_passes,
            &request.tree,
        )
        .await?;
        self.0.step().await;
        let mut world = self.0.world.lock();
        if request
            .check
            .as_ref()
            .is_some_and(|check| check.failure.is_some() || check.passed != tree)
        {
            world.violate(format!("{tree} is committed although no check has passed for it"));
        }
        let commit = Commit {
            id: format!("a commit of {tree}"),
            left_out: Vec::from_iter(world.one_in(3).then(|| ".env".to_owned())),
        };
        Ok((world.tree(&self.1) == tree).then_some(commit))
    }

    fn revision(
        &self,
        tree: &str,
        _: &str,
        _: &Limits,
        texts: &mut Texts,
    ) -> std::result::Result<Revision, BoxError> {
        Ok(crate::team::revision_in(tree, texts))
    }

    async fn commit_on_branch(
        &self,
        request: &BranchRequest,
    ) -> std::result::Result<Option<BranchCommit>, BoxError> {
        self.hold(
            request.key,
            &request.still_objecting,
            &request.stale_passes,
            &request.tree,
        )
        .await?;
        self.0.step().await;
        let commit = self.0.world.lock().land(&self.1, request);
        self.0.step().await;
        Ok(commit)
    }

    async fn worktree(&self, request: WorktreeRequest) -> std::result::Result<Arc<dyn Workspace>, BoxError> {
        self.0.step().await;
        let recorded = self.2.load(&self.1.0).await?.state.worktrees;
        let mut world = self.0.world.lock();
        if recorded.values().all(|worktree| worktree.name != request.name) {
            world.violate(format!(
                "a worktree of {} was made before the log had its name",
                self.1.0
            ));
        }
        let is_new = !world.repository(&self.1.0).worktrees.contains_key(&request.name);
        if is_new && world.one_in(15) {
            return Err("its set-up has failed".into());
        }
        world
            .repository(&self.1.0)
            .worktrees
            .entry(request.name.clone())
            .or_insert(request.base.unwrap().commit);
        Ok(Arc::new(Self(
            self.0.clone(),
            (self.1.0.clone(), request.name),
            self.2.clone(),
        )))
    }

    async fn remove_worktree(&self, request: WorktreeRequest) -> std::result::Result<(), BoxError> {
        self.0.step().await;
        self.0
            .world
            .lock()
            .repository(&self.1.0)
            .worktrees
            .remove(&request.name);
        Ok(())
    }

    async fn merge_in(&self, merging: &Merging) -> std::result::Result<MergedFiles, BoxError> {
        self.0.step().await;
        let files = self.0.world.lock().merge(&self.1, merging);
        self.0.step().await;
        Ok(files)
    }
}
