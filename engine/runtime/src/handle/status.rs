//! Where a run stands, and waiting for it to get somewhere.

use std::time::Duration;

use gatefold_core::{RunEnd, RunId, RunStatus, Stage, Time, WaitKind, Work, outcome};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::RunHandle;
use crate::log::requests::key_of;
use crate::worker::Lender;
use crate::{Ended, Error, Result, Run, Stall};

/// The pause between reloads of a run that is driven elsewhere, per event. Longer runs are reloaded less
/// often, to bound the time spent loading.
const PAUSE_PER_EVENT: Duration = Duration::from_micros(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// How long a run may have work and no worker before whoever waits for it traces a warning.
const UNCLAIMED_PATIENCE: Duration = Duration::from_secs(30);

/// Where a run stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The run has a driver and work to do.
    Running,
    /// The run has work to do but no driver. It needs a worker that has registered this `name@version`. An
    /// imported run first needs [`RunHandle::resume`].
    Unclaimed(String),
    /// The run waits for room in this named queue.
    Queued(String),
    /// The run is blocked until one of these waits ends. The list is empty if the run only waits to retry a
    /// call.
    Waiting(Vec<Awaited>),
    /// The run's code cannot continue, and must be corrected.
    Stalled(Stall),
    /// The run has ended with a result.
    Completed,
    /// A mode's run has ended with this outcome, which is not `done`. It may be a refusal.
    EndedAs(String),
    /// The run has ended with this error.
    Failed(String),
    /// The run was cancelled, and all its steps and children have stopped.
    Cancelled,
}

/// One thing that a run waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Awaited {
    /// The wait's id, such as `w1`. Accepted wherever a key is, and never reused for a later wait.
    pub id: String,
    /// A task's key, or a phase's path with its items.
    pub key: String,
    /// What would end the wait.
    pub kind: WaitKind,
    /// The question, or the output that led to the pause.
    pub text: Option<String>,
    /// When the wait ends by itself.
    pub deadline: Option<Time>,
    /// The child run, if the wait is for one.
    pub child: Option<RunId>,
}

impl RunHandle {
    /// The run's current status.
    pub async fn status(&self) -> Result<Status> {
        // Read the driver first, so that a run that ends between the two reads is not reported as unclaimed.
        let driver = self.engine.store().driver(&self.id).await?;
        let run = self.engine.load(&self.id).await?;
        Ok(match self.status_at_rest(&run).await? {
            Some(status) => status,
            None if driver.is_some() => Status::Running,
            None => Status::Unclaimed(run.state.queue),
        })
    }

    /// Waits until the run has ended, has stalled or is waiting, and returns that status. A child run may
    /// still be working.
    pub async fn at_rest(&self) -> Result<Status> {
        let run = self.until(|run| self.is_at_rest(run)).await?;
        // A deadline may have come since.
        Ok(self.status_at_rest(&run).await?.unwrap_or(Status::Running))
    }

    /// Waits for the run to end, whichever process drives it, and returns its function's value. A mode's
    /// result is the text of its last phase, as a `String`.
    ///
    /// Fails with [`Error::Failed`], [`Error::EndedAs`], [`Error::Cancelled`] or [`Error::Stalled`] if there is no result.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T> {
        let run = self.until_over().await?;
        Box::pin(self.result_of(&run)).await
    }

    /// Waits for the run to end, and returns its outcome, text and usage, whether or not it has passed.
    ///
    /// Fails with [`Error::Cancelled`] or [`Error::Stalled`] if there is no outcome.
    pub async fn ended(&self) -> Result<Ended> {
        let run = self.until_over().await?;
        match self.status_at_rest(&run).await? {
            Some(Status::Stalled(stall)) => Err(Error::Stalled(run.id, stall)),
            Some(Status::Cancelled) => Err(Error::Cancelled(run.id)),
            _ => Ended::of(&self.engine, &run).await,
        }
    }

    pub(super) async fn until_over(&self) -> Result<Run> {
        self.until(|run| matches!(run.state.stage, Stage::Ended(_)) || run.state.is_stalled())
            .await
    }

    async fn warn_if_unclaimed(&self, code: Option<String>) -> std::convert::Infallible {
        if let Some(code) = code {
            tokio::time::sleep(UNCLAIMED_PATIENCE).await;
            if self
                .engine
                .store()
                .driver(&self.id)
                .await
                .is_ok_and(|driver| driver.is_none())
            {
                tracing::warn!(run = %self.id, code, "the run has work, but no worker with its code has taken it");
            }
        }
        std::future::pending().await
    }

    async fn until(&self, is_reached: impl Fn(&Run) -> bool) -> Result<Run> {
        let engine = &self.engine;
        // The run that is waited for may need the very capacity that the waiting step takes.
        let _loan = Lender::of_current_call().map(Lender::lend);
        let mut store_failure = self.engine.local_runs.store_failure.subscribe();
        loop {
            let run = match engine.local_runs.until_not_driven(&self.id).await {
                Some(left) if engine.store().head(&self.id).await? == left.head => *left,
                _ => Box::pin(engine.load(&self.id)).await?,
            };
            if is_reached(&run) {
                return Ok(run);
            }
            // Free the state before waiting, since thousands of handles may wait for weeks. The load above is
            // boxed for the same reason.
            let seq = run.head.seq;
            let pause = PAUSE_PER_EVENT.saturating_mul(u32::try_from(seq).unwrap_or(u32::MAX));
            let needed_code = run
                .state
                .needs_driver(engine.now())
                .then(|| run.state.queue.clone());
            drop(run);
            tokio::select! {
                biased;
                never = Box::pin(self.warn_if_unclaimed(needed_code)) => match never {},
                appended = engine.appended(&self.id, seq) => appended?,
                Some(error) = async { store_failure.wait_for(Option::is_some).await.ok()?.clone() } => return Err(error.into()),
            };
            if pause >= SHORTEST_PAUSE {
                tokio::time::sleep(pause).await;
            }
        }
    }

    pub(super) async fn result_of<T: DeserializeOwned>(&self, run: &Run) -> Result<T> {
        let id = self.id.clone();
        match self.status_at_rest(run).await? {
            Some(Status::Stalled(stall)) => Err(Error::Stalled(id, stall)),
            Some(Status::Failed(error)) => Err(Error::Failed(id, error)),
            Some(Status::EndedAs(outcome)) => Err(Error::EndedAs(id, outcome, self.output(run).await?)),
            Some(Status::Cancelled) => Err(Error::Cancelled(id)),
            _ if run.state.function.is_one => Ok(serde_json::from_str(&self.output(run).await?)?),
            _ => Ok(serde_json::from_value(self.output(run).await?.into())?),
        }
    }

    fn is_at_rest(&self, run: &Run) -> bool {
        match run.state.status(self.engine.now()) {
            RunStatus::Ended(_) | RunStatus::WaitingForPerson | RunStatus::Idle => true,
            RunStatus::Ready => run.state.is_hosted(),
            RunStatus::Interrupted | RunStatus::Runnable => run.state.is_stalled(),
        }
    }

    async fn status_at_rest(&self, run: &Run) -> Result<Option<Status>> {
        Ok(Some(match (run.state.stage, run.state.stall()) {
            _ if !self.is_at_rest(run) => return Ok(None),
            (Stage::Ended(RunEnd::Completed), _) => match run.state.outcome.as_deref() {
                None | Some(outcome::DONE) => Status::Completed,
                Some(other) => Status::EndedAs(other.to_owned()),
            },
            _ if let Some(admission) = run
                .state
                .admission
                .as_ref()
                .filter(|_| run.state.awaits_admission()) =>
            {
                Status::Queued(admission.queue.clone())
            }
            (Stage::Ended(RunEnd::Cancelled), _) => Status::Cancelled,
            (Stage::Ended(_), _) => Status::Failed(self.output(run).await?),
            (Stage::Active, Some((_, why))) => Status::Stalled(serde_json::from_str(&self.text(why).await?)?),
            _ => {
                let mut awaited = Vec::new();
                for (id, wait) in &run.state.waits {
                    let work = run
                        .state
                        .visits
                        .get(&wait.at)
                        .and_then(|visit| visit.task.as_ref())
                        .map(|task| &task.work);
                    let child = if let Some(Work::Child { run, .. }) = work {
                        Some(run.clone())
                    } else {
                        None
                    };
                    let text = if let Some(hash) = wait.text {
                        Some(self.text(hash).await?)
                    } else {
                        None
                    };
                    awaited.push(Awaited {
                        id: id.to_string(),
                        child,
                        key: key_of(wait),
                        kind: wait.kind,
                        text,
                        deadline: wait.deadline,
                    });
                }
                Status::Waiting(awaited)
            }
        }))
    }

    async fn output(&self, run: &Run) -> Result<String> {
        if let Some(hash) = run.state.output {
            self.text(hash).await
        } else {
            Ok(String::new())
        }
    }
}
