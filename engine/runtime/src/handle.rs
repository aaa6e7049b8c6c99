//! A handle for waiting on a run or responding to it. Needs neither a worker nor the run's code.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::time::Duration;

use gatefold_core::{
    Budget, Hash, Observation, Response, RunEnd, RunId, RunStatus, Stage, Texts, Time, WaitKind, Work,
    outcome,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::function::canonical_json;
use crate::log::requests::{DeletePolicy, PersonsResponse, WaitSelector, key_of};
use crate::{Audit, Engine, Entry, Error, Head, Result, Run, Stall};

/// The pause between reloads of a run that is driven elsewhere, per event. Longer runs are reloaded less
/// often, to bound the time spent loading.
const PAUSE_PER_EVENT: Duration = Duration::from_micros(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

/// A handle to a run. Dropping the handle does not affect the run.
#[derive(Clone)]
pub struct RunHandle {
    engine: Engine,
    id: RunId,
}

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
    /// The run is blocked until one of these waits ends. The list is empty if the run only waits to retry a
    /// call.
    Waiting(Vec<Awaited>),
    /// The run's code cannot continue, and must be corrected.
    Stalled(Stall),
    /// The run has ended with a result.
    Completed,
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

impl Engine {
    /// A handle to the run with this id. The run's existence is checked only when the handle is used.
    pub fn run(&self, id: &str) -> Result<RunHandle> {
        Ok(RunHandle {
            engine: self.clone(),
            id: id.parse()?,
        })
    }
}

impl RunHandle {
    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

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
    /// Fails with [`Error::Failed`], [`Error::Cancelled`] or [`Error::Stalled`] if there is no result.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T> {
        let is_over = |run: &Run| matches!(run.state.stage, Stage::Ended(_)) || run.state.is_stalled();
        let run = self.until(is_over).await?;
        Box::pin(self.result_of(run)).await
    }

    /// Grants the approval with this [key](Awaited::key).
    pub async fn approve(&self, key: &str, by: &str) -> Result<()> {
        self.respond(
            key,
            by,
            Response::Decide {
                outcome: outcome::APPROVED.into(),
            },
            None,
        )
        .await
    }

    /// Rejects the approval with this [key](Awaited::key).
    pub async fn reject(&self, key: &str, by: &str, reason: &str) -> Result<()> {
        self.respond(
            key,
            by,
            Response::Decide {
                outcome: outcome::REJECTED.into(),
            },
            Some(reason),
        )
        .await
    }

    /// Resolves the oldest wait with this [key](Awaited::key) in any way that a person can. `text` is the answer or the
    /// reason.
    pub async fn respond(&self, key: &str, by: &str, response: Response, text: Option<&str>) -> Result<()> {
        let run = self.engine.load(&self.id).await?;
        let waits = run.select_waits(WaitSelector::Key(key), &response)?;
        self.engine
            .respond(
                &run,
                &waits,
                PersonsResponse {
                    by,
                    response,
                    text,
                    tree: None,
                },
            )
            .await?;
        Ok(())
    }

    /// Sends a value to the run's function. It is kept until a [task of this name](crate::Context::signal) takes it.
    pub async fn signal(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.send(name, None, canonical_json(value)?).await
    }

    /// Like [`signal`](Self::signal), but does nothing if the run already received a signal with this id, so
    /// it is safe to retry.
    pub async fn signal_with_id(&self, name: &str, id: &str, value: &impl Serialize) -> Result<()> {
        self.send(name, Some(id.to_owned()), canonical_json(value)?).await
    }

    /// Requests cancellation. The run's steps are dropped and its children cancelled.
    /// [`result`](Self::result) returns once all have stopped.
    pub async fn cancel(&self, by: &str) -> Result<()> {
        self.submit(
            Observation::CancelRequested { by: by.to_owned() },
            Texts::default(),
        )
        .await
    }

    /// Lets workers drive an imported run, which they ignore until then. Has no effect on other runs.
    pub async fn resume(&self) -> Result<()> {
        if !self.engine.is_inert(&self.id).await? {
            return Ok(());
        }
        let mut texts = Texts::default();
        let state = self.engine.load(&self.id).await?.state;
        if matches!(state.stage, Stage::Ended(_)) {
            return Ok(());
        }
        let setup = state.setup;
        self.engine.fetch(&self.id, [setup], &mut texts).await?;
        self.submit(Observation::RunResumed { setup }, texts).await
    }

    /// Raises the run's budget limits, so that a run waiting at one of them can continue.
    pub async fn raise_budget(&self, by: &str, more: Budget) -> Result<()> {
        self.submit(
            Observation::BudgetRaised {
                by: by.to_owned(),
                more,
            },
            Texts::default(),
        )
        .await
    }

    /// Deletes a run that has ended, which frees its id. [`Engine::compact`] reclaims the space.
    pub async fn delete(&self) -> Result<()> {
        if self
            .engine
            .load(&self.id)
            .await?
            .obstacle_to_deleting(DeletePolicy::OnlyEnded)
            .is_some()
        {
            return Err(Error::Unfinished(self.id.clone()));
        }
        self.engine.local_runs.until_not_driven(&self.id).await;
        let _lease = self.engine.store().lease(&self.id).await?;
        Ok(self.engine.store().delete(&self.id).await?)
    }

    /// The run's log. An event refers to a [text](Self::text) by its hash.
    pub async fn events(&self) -> Result<Vec<Entry>> {
        self.engine.history(&self.id).await
    }

    /// The bytes of the run's artifact with this name, if there is one.
    pub async fn artifact(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.engine
            .artifact(&self.engine.load(&self.id).await?, name)
            .await
    }

    /// Checks the run's hash chain and texts, parses every reply again, and derives every decision again.
    ///
    /// This proves that the log is consistent. To prove that it is complete, compare its head hash with a
    /// copy kept elsewhere.
    pub async fn verify(&self) -> Result<Audit> {
        self.engine.verify(&self.id).await
    }

    /// Writes the run with all its texts, as `gatefold export` does, and returns the head that was written.
    pub async fn export(&self, out: &mut (impl Write + Send)) -> Result<Head> {
        self.engine.export(&self.id, out).await
    }

    async fn send(&self, name: &str, id: Option<String>, json: String) -> Result<()> {
        let mut texts = Texts::default();
        let nonce = RandomState::new().hash_one(());
        self.submit(
            Observation::SignalSent {
                name: name.to_owned(),
                id,
                value: texts.add(json),
                nonce,
            },
            texts,
        )
        .await
    }

    async fn submit(&self, observation: Observation, texts: Texts) -> Result<()> {
        self.engine.submit(&self.id, &observation, texts).await.map(drop)
    }

    async fn until(&self, is_reached: impl Fn(&Run) -> bool) -> Result<Run> {
        let engine = &self.engine;
        let mut store_failure = self.engine.local_runs.store_failure.subscribe();
        loop {
            engine.local_runs.until_not_driven(&self.id).await;
            let run = Box::pin(engine.load(&self.id)).await?;
            if is_reached(&run) {
                return Ok(run);
            }
            // Free the state before waiting, since thousands of handles may wait for weeks. The load above is
            // boxed for the same reason.
            let seq = run.head.seq;
            let pause = PAUSE_PER_EVENT.saturating_mul(u32::try_from(seq).unwrap_or(u32::MAX));
            drop(run);
            tokio::select! {
                head = engine.store().watch(&self.id, seq) => head?,
                Some(error) = async { store_failure.wait_for(Option::is_some).await.ok()?.clone() } => return Err(error.into()),
            };
            if pause >= SHORTEST_PAUSE {
                tokio::time::sleep(pause).await;
            }
        }
    }

    async fn result_of<T: DeserializeOwned>(&self, run: Run) -> Result<T> {
        let id = self.id.clone();
        match self.status_at_rest(&run).await? {
            Some(Status::Stalled(stall)) => Err(Error::Stalled(id, stall)),
            Some(Status::Failed(error)) => Err(Error::Failed(id, error)),
            Some(Status::Cancelled) => Err(Error::Cancelled(id)),
            _ if self.engine.workflow(&run).await?.is_function() => {
                Ok(serde_json::from_str(&self.output(&run).await?)?)
            }
            _ => Ok(serde_json::from_value(self.output(&run).await?.into())?),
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
            (Stage::Ended(RunEnd::Completed), _) => Status::Completed,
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

    /// The text with this hash, which one of the run's events refers to.
    pub async fn text(&self, hash: Hash) -> Result<String> {
        Ok(self.engine.text(&self.id, hash).await?.as_str().to_owned())
    }
}
