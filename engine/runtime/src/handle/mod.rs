//! A handle for waiting on a run or responding to it. Needs neither a worker nor the run's code.

mod status;
mod stream;
mod typed;

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use gatefold_core::{Budget, Hash, Observation, Response, RunId, Stage, Texts, Time, outcome};
use serde::Serialize;
pub use status::{Awaited, Status};
pub use stream::StreamItem;
pub use typed::TypedRun;

use crate::json::canonical_json;
use crate::log::requests::{PersonsResponse, WaitSelector};
use crate::{Audit, Engine, Entry, Head, Result};

/// A handle to a run. Dropping the handle does not affect the run.
#[derive(Clone)]
pub struct RunHandle {
    engine: Engine,
    id: RunId,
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
                    signatures: Vec::new(),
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

    /// Like [`signal`](Self::signal), but does nothing if the run already received a signal with this name and id, so
    /// it is safe to retry.
    pub async fn signal_with_id(&self, name: &str, id: &str, value: &impl Serialize) -> Result<()> {
        self.send(name, Some(id.to_owned()), canonical_json(value)?).await
    }

    /// The signals that no task has taken, oldest first, each with its name. They stay readable after the run has ended.
    pub async fn unread_signals(&self) -> Result<Vec<(String, serde_json::Value)>> {
        let state = self.engine.load(&self.id).await?.state;
        let mut signals = Vec::new();
        for (name, value) in state.unread_signals() {
            signals.push((name.to_owned(), serde_json::from_str(&self.text(value).await?)?));
        }
        Ok(signals)
    }

    /// Reopens a function's run that has failed or was cancelled, at the tasks that have no value. The other values stand,
    /// and each step keeps its idempotency key and gets its attempts anew.
    ///
    /// If the function has answered a task's error with further tasks, as in undoing its work, that error stands too.
    pub async fn retry(&self, by: &str) -> Result<()> {
        self.engine.retry(&self.id, by).await
    }

    /// Like [`cancel`](Self::cancel), but the function does not get to clean up. It needs no worker that has its code.
    pub async fn kill(&self, by: &str) -> Result<()> {
        self.submit(Observation::KillRequested { by: by.to_owned() }, Texts::default())
            .await
    }

    /// Requests cancellation. The run's steps are dropped and its children cancelled, and a function that is in
    /// [`unless_cancelled`](crate::Context::unless_cancelled) cleans up.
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
        let _lease = self.engine.begin_deletion(&self.id, Time(u64::MAX)).await?;
        self.engine.delete_log(&self.id).await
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
        self.engine.deliver(&self.id, observation, texts).await
    }

    /// The text with this hash, which one of the run's events refers to.
    pub async fn text(&self, hash: Hash) -> Result<String> {
        Ok(self.engine.text(&self.id, hash).await?.as_str().to_owned())
    }
}
