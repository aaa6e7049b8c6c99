//! Driving a run: commit first, act second.

mod cache;
mod calls;
mod staging;

use std::sync::Arc;
use std::time::Duration;

use gatefold_core::{Observation, Time, Want, Workflow};
use gatefold_store::{Lease, StoreError};
use tracing::Instrument;

use crate::log::{Writer, forget_unneeded};
use crate::{CancellationToken, Executor, Result, Run, Workspace};
use calls::{Calls, Finished};

/// A driver that is busy learns of other writers when its next commit conflicts, and need not watch for them.
const IDLE_BEFORE_WATCHING: Duration = Duration::from_millis(20);

/// The one driver of a run. Dropping it, at any moment, is as safe as a crash.
pub struct Driver {
    writer: Writer,
    workflow: Arc<Workflow>,
    lease: Lease,
}

impl Driver {
    pub(crate) fn new(writer: Writer, workflow: Arc<Workflow>, lease: Lease) -> Self {
        Self { writer, workflow, lease }
    }

    /// The run as the driver found it.
    pub fn run(&self) -> &Run {
        &self.writer.run
    }

    /// The workflow that the run pinned.
    pub fn workflow(&self) -> &Workflow {
        &self.workflow
    }

    /// Records that the run was resumed, and with what [`setup`](crate::NewRun::setup). That takes it from its host.
    pub async fn note_resumed(&mut self, setup: &str) -> Result<()> {
        let resumed = Observation::RunResumed { setup: self.writer.texts.add(setup) };
        loop {
            self.writer.abandon_delegation(&self.workflow)?;
            self.writer.stage(&self.workflow, &resumed)?;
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
        let span = tracing::info_span!("drive", run = %self.run().id);
        self.drive_calls(Calls::new(executor, interrupt), workspace).instrument(span).await
    }

    async fn drive_calls(mut self, mut calls: Calls, workspace: &dyn Workspace) -> Result<Run> {
        self.writer.restore_artifacts(workspace).await?;
        let mut finished = Vec::new();
        loop {
            // A result is committed even if preparing the step after it fails.
            let staged = self.stage_step(&finished, workspace, calls.is_interrupted()).await;
            let Some(events) = self.writer.commit(Some(self.lease.token())).await? else {
                self.writer.restore_artifacts(workspace).await?;
                continue;
            };
            let more_to_stage = staged?;
            calls.forget(finished.drain(..)).await;
            self.writer.write_artifacts(&events, workspace).await?;
            calls.reconcile(&mut self.writer, &self.workflow, &events).await?;
            forget_unneeded(&mut self.writer.texts, &self.workflow, &self.writer.run.state);
            if more_to_stage {
                tokio::task::yield_now().await;
                continue;
            }
            let state = &self.writer.run.state;
            let at_rest = !state.needs_driver(self.writer.engine.now());
            if calls.is_empty() && (at_rest || calls.is_interrupted()) {
                // A call may have removed them, as `git clean` does.
                self.writer.restore_artifacts(workspace).await?;
                return Ok(self.writer.run);
            }
            finished = self.wait(&mut calls, workspace).await?;
        }
    }

    /// Waits for a call to end, a timer to come due, another writer, or the interrupt.
    async fn wait(&mut self, calls: &mut Calls, workspace: &dyn Workspace) -> Result<Vec<Finished>> {
        let (engine, run) = (self.writer.engine.clone(), &self.writer.run);
        let due = self.next_timer().filter(|_| !calls.is_interrupted());
        let appended = async {
            tokio::time::sleep(IDLE_BEFORE_WATCHING).await;
            loop {
                // A suspended owner of the store is no reason to abandon a call that may take an hour yet.
                match engine.store().watch(&run.id, run.head.seq).await {
                    Err(StoreError::Unresponsive { holder }) => {
                        tracing::warn!(%holder, "the store does not answer")
                    }
                    other => return other,
                }
            }
        };
        let timer = async { engine.clock.sleep_until(due.unwrap_or_default()).await };
        tokio::select! {
            biased;
            finished = calls.next() => return finished,
            () = timer, if due.is_some() => return Ok(Vec::new()),
            head = appended => head?,
        };
        loop {
            let entries = engine.advance(&mut self.writer.run).await?;
            if entries.is_empty() {
                return Ok(Vec::new());
            }
            self.writer
                .write_artifacts(&entries.into_iter().map(|entry| entry.event).collect::<Vec<_>>(), workspace)
                .await?;
        }
    }

    fn next_timer(&self) -> Option<Time> {
        let timers = self.writer.run.state.work().into_iter().filter_map(|want| match want {
            Want::Wake(_, due) | Want::Person(_, Some((_, due))) => Some(due),
            _ => None,
        });
        timers.min()
    }
}
