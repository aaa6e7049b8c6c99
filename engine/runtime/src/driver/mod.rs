//! Driving a run: commit first, act second.

mod cache;
mod calls;
mod child_runs;
mod commit_check;
mod effects;
mod meter;
mod revisions;
mod staging;
mod start;
mod workspaces;

use std::sync::Arc;
use std::time::Duration;

use calls::{Calls, Finished};
use commit_check::CommitCheckTask;
use futures_util::future::OptionFuture;
use gatefold_core::{Due, Limits, Observation, Stage, Time, Want, Workflow};
use gatefold_store::{ExpectedKey, Lease, StoreError};
use tracing::Instrument;
use workspaces::Workspaces;

use crate::function::{Code, Function};
use crate::log::inbox::Inbox;
use crate::log::writer::{Writer, forget_unneeded};
use crate::worker::{Assignment, Lender};
use crate::{CancellationToken, Error, Executor, NoWorkspace, Result, Run, Secrets, Workspace};

/// How long a driver with calls in flight waits before watching the log. A busy driver need not watch: its
/// next commit conflicts if another writer appended.
const IDLE_BEFORE_WATCHING: Duration = Duration::from_millis(20);

/// An idle function with a long history stays in memory for this long per event, because replaying it is
/// expensive. This bounds the share of time spent on replay.
const LINGER_PER_EVENT: Duration = Duration::from_micros(100);
const MIN_EVENTS_TO_LINGER: u64 = 200;
const LONGEST_LINGER: Duration = Duration::from_secs(10);

/// The one driver of a run. Dropping it, at any moment, is as safe as a crash.
pub struct Driver {
    /// Boxed, since each async function that takes the driver has room for two copies of it.
    writer: Box<Writer>,
    workflow: Arc<Workflow>,
    lease: Lease,
    code: Option<Code>,
    /// Only a function's driver has one.
    inbox: Option<Inbox>,
    commit_check: CommitCheckTask,
    /// Set by a worker. The driver then exits instead of sleeping through long waits, and starts nothing once
    /// the worker shuts down.
    pub(crate) worker: Option<Assignment>,
}

impl Driver {
    pub(crate) fn new(writer: Writer, workflow: Arc<Workflow>, lease: Lease) -> Self {
        Self {
            writer: writer.into(),
            workflow,
            lease,
            code: None,
            inbox: None,
            commit_check: CommitCheckTask::default(),
            worker: None,
        }
    }

    /// Overrides the engine's limits for this driver.
    #[must_use]
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.writer.engine = self.writer.engine.with_limits(limits);
        self
    }

    /// The run as the driver found it.
    pub fn run(&self) -> &Run {
        &self.writer.run
    }

    fn drain(&self) -> CancellationToken {
        self.worker.as_ref().map(Assignment::drain).unwrap_or_default()
    }

    /// Records that the run's named queue lets it start. Returns false if another run was admitted since `last` was found.
    pub(crate) async fn admit(&mut self, last: ExpectedKey, period: Duration) -> Result<bool> {
        let counts_until = self.writer.engine.now().after(period);
        self.writer
            .stage(&self.workflow, &Observation::RunAdmitted { counts_until })?;
        if self.writer.staged() == 0 {
            return Ok(false);
        }
        self.writer.swap_key(last);
        Ok(self.writer.commit(Some(self.lease.token())).await?.is_some())
    }

    /// Lets a stalled run go on if `function` fits its log. Returns whether it does.
    pub(crate) async fn retry_stalled(&mut self, function: Function) -> Result<bool> {
        let Some((wait, _)) = self.writer.run.state.stall() else {
            return Ok(true);
        };
        if !Code::new(function, self.writer.engine.clone())
            .replay(&self.writer)
            .await?
        {
            return Ok(false);
        }
        let retry = Observation::retry(wait, "a worker whose code fits");
        self.writer.stage(&self.workflow, &retry)?;
        self.writer.commit(Some(self.lease.token())).await?;
        Ok(true)
    }

    /// The workflow that the run pinned.
    pub fn workflow(&self) -> &Workflow {
        &self.workflow
    }

    /// Records that the run was resumed with this [`setup`](crate::NewRun::setup). This detaches the run from
    /// its host.
    pub async fn note_resumed(&mut self, setup: &str) -> Result<()> {
        let resumed = Observation::RunResumed {
            setup: self.writer.texts.add(setup),
        };
        self.note(&resumed).await
    }

    /// As [`note_resumed`](Self::note_resumed), where a person has given the run to another [queue](crate::NewRun::queue).
    pub async fn note_moved(&mut self, by: String, queue: String, setup: &str) -> Result<()> {
        let moved = Observation::RunMoved {
            by,
            queue,
            setup: self.writer.texts.add(setup),
        };
        self.note(&moved).await
    }

    async fn note(&mut self, resumed: &Observation) -> Result<()> {
        loop {
            self.writer.abandon_delegation(&self.workflow)?;
            self.writer.stage(&self.workflow, resumed)?;
            if self.writer.commit(Some(self.lease.token())).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Drives the run until it ends, until only a person or its host can move it on, or until `interrupt` is cancelled and
    /// its calls have stopped. Returns the run as it then stands.
    pub async fn drive(
        self,
        executor: Arc<dyn Executor>,
        workspace: &dyn Workspace,
        interrupt: CancellationToken,
    ) -> Result<Run> {
        let Run { id, state, .. } = self.run();
        if self.workflow.is_function() && self.code.is_none() && state.stage == Stage::Active {
            return Err(Error::NeedsCode(id.clone(), state.mode.clone()));
        }
        let span = tracing::info_span!("drive", run = %id, mode = state.mode, otel.name = state.mode);
        self.writer.engine.link_trace(&span, state);
        let calls = Calls::new(
            executor,
            interrupt,
            self.drain(),
            self.worker.as_ref().map(Assignment::lender),
        );
        self.drive_calls(calls, workspace).instrument(span).await
    }

    /// `interrupt` stops its steps.
    pub(crate) async fn drive_function(
        mut self,
        function: Function,
        interrupt: CancellationToken,
    ) -> Result<Run> {
        self.inbox = Some(Inbox::open(&self.writer.engine, &self.writer.run.id));
        let executor = self
            .code
            .insert(Code::new(function, self.writer.engine.clone()))
            .executor();
        self.drive(executor, &NoWorkspace, interrupt).await
    }

    /// Replays a long function, and then reads what others have appended meanwhile. Otherwise a steady flow of signals
    /// from another process would make each commit conflict, and start the replay again.
    async fn replay_ahead(&mut self, workspaces: &mut Workspaces<'_>) -> Result<()> {
        let Run { head, state, .. } = &self.writer.run;
        if let Some(code) = self
            .code
            .as_mut()
            .filter(|code| head.seq >= MIN_EVENTS_TO_LINGER && code.needs_replay(state))
        {
            code.replay(&self.writer).await?;
            self.read_on(workspaces).await?;
        }
        Ok(())
    }

    async fn read_on(&mut self, workspaces: &mut Workspaces<'_>) -> Result<()> {
        while let events = self.writer.read_on().await?
            && !events.is_empty()
        {
            workspaces.follow(&self.writer, &events).await?;
        }
        if let Some(code) = &mut self.code {
            code.after_commit(&self.writer.run.state, false);
        }
        Ok(())
    }

    async fn drive_calls(mut self, mut calls: Calls, workspace: &dyn Workspace) -> Result<Run> {
        if self.writer.run.state.stage == Stage::Active {
            self.writer.secrets = Secrets::of(&self.workflow)?;
        } else if !self.workflow.is_function() {
            // Do not fail on a missing secret here: cancelling a run must always work.
            self.writer.secrets = Secrets::from_environment(self.workflow.secrets());
        }
        let workspaces = &mut Workspaces::new(workspace, &self.writer.run.state);
        workspaces.reload(&self.writer).await?;
        let mut finished = Vec::new();
        let function = self.writer.run.state.queue.clone();
        loop {
            self.replay_ahead(workspaces).await?;
            // A result is committed even if preparing the step after it fails.
            let staged = self
                .stage_step(&mut finished, workspaces, &mut calls, &function)
                .await;
            let committed = self.writer.commit(Some(self.lease.token())).await?;
            if let Some(code) = &mut self.code {
                code.after_commit(&self.writer.run.state, committed.is_none());
            }
            if let Some(inbox) = &mut self.inbox {
                inbox.after_commit(committed.is_none());
            }
            let Some(events) = committed else {
                workspaces.reload(&self.writer).await?;
                continue;
            };
            let more_to_stage = staged?;
            calls.forget(finished.drain(..)).await;
            workspaces.follow(&self.writer, &events).await?;
            calls.reconcile(&mut self.writer, &self.workflow, &events).await?;
            self.commit_check.stop_unless_wanted(&self.writer.run.state);
            forget_unneeded(&mut self.writer.texts, &self.workflow, &self.writer.run.state);
            // It has continued as another function, which may be another worker's.
            if self.code.is_some() && self.writer.run.state.queue != function {
                break;
            }
            if more_to_stage {
                tokio::task::yield_now().await;
                continue;
            }
            let linger = if !calls.is_empty() || self.commit_check.is_running() {
                None
            } else if calls.is_winding_down() {
                Some(Duration::ZERO)
            } else {
                self.linger()
            };
            match self.wait(&mut calls, linger, workspaces).await? {
                Some(ended) => finished = ended,
                None => break,
            }
        }
        // A call may have deleted the artifact files, for example with `git clean`.
        self.writer.restore_artifacts(workspace).await?;
        Ok(self.writer.run)
    }

    /// How long a driver with no call in flight waits before exiting. None if it must keep running.
    fn linger(&self) -> Option<Duration> {
        let Run { head, state, .. } = &self.writer.run;
        let now = self.writer.engine.now();
        if self.worker.is_none() {
            return (!state.needs_driver(now)).then_some(Duration::ZERO);
        }
        let is_replay_costly =
            self.code.is_some() && state.stage == Stage::Active && head.seq >= MIN_EVENTS_TO_LINGER;
        let events = if is_replay_costly {
            u32::try_from(head.seq).unwrap_or(u32::MAX)
        } else {
            0
        };
        (state.due() > Due::At(now)).then(|| LINGER_PER_EVENT.saturating_mul(events).min(LONGEST_LINGER))
    }

    /// Waits for a call to end, a timer to come due, another writer, or the interrupt. None if `linger`
    /// elapses first.
    async fn wait(
        &mut self,
        calls: &mut Calls,
        linger: Option<Duration>,
        workspaces: &mut Workspaces<'_>,
    ) -> Result<Option<Vec<Finished>>> {
        if linger == Some(Duration::ZERO) {
            return Ok(None);
        }
        let takes_work = !calls.is_winding_down();
        let is_busy = !calls.is_empty();
        let only_checks = !is_busy && self.commit_check.is_running();
        let due = if takes_work { self.next_timer() } else { None };
        let engine = self.writer.engine.clone();
        let run = &self.writer.run;
        let code = if takes_work { self.code.as_mut() } else { None };
        let woken = OptionFuture::from(code.map(Code::woken));
        let appended = async {
            if is_busy {
                tokio::time::sleep(IDLE_BEFORE_WATCHING).await;
            }
            loop {
                // Retry if the store's owner process is suspended, rather than abandon a long-running call.
                match engine.appended(&run.id, run.head.seq).await {
                    Err(Error::Store(StoreError::Unresponsive { holder, .. })) => {
                        tracing::warn!(%holder, "the store does not answer")
                    }
                    other => return other,
                }
            }
        };
        let letter = OptionFuture::from(self.inbox.as_mut().map(Inbox::wait));
        let lender = self.worker.as_ref().map(Assignment::lender);
        let lingering = OptionFuture::from(linger.map(async |linger| {
            tokio::time::sleep(linger.min(IDLE_BEFORE_WATCHING)).await;
            let _loan = lender.map(Lender::lend);
            tokio::time::sleep(linger.saturating_sub(IDLE_BEFORE_WATCHING)).await;
        }));
        let timer = async { engine.clock.sleep_until(due.unwrap_or_default()).await };
        tokio::select! {
            biased;
            Some(()) = self.commit_check.ended() => return Ok(Some(Vec::new())),
            finished = calls.next(&run.state), if !only_checks => return finished.map(Some),
            () = timer, if due.is_some() => return Ok(Some(Vec::new())),
            Some(()) = woken => return Ok(Some(Vec::new())),
            Some(()) = letter => return Ok(Some(Vec::new())),
            appended = appended => appended?,
            Some(()) = lingering => return Ok(None),
        };
        self.read_on(workspaces).await?;
        Ok(Some(Vec::new()))
    }

    fn next_timer(&self) -> Option<Time> {
        let timers = self
            .writer
            .run
            .state
            .work()
            .into_iter()
            .filter_map(|want| match want {
                Want::Wake(_, due) | Want::Person(_, Some((_, due))) => Some(due),
                _ => None,
            });
        timers.min()
    }
}
