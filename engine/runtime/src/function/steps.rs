//! The executor whose calls are a function's own closures.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use gatefold_core::{Address, AttemptId, Failure, Hash, Observation, RunId, Texts, Time, Usage};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StepError;
use crate::json::canonical_json;
use crate::{BoxError, Call, CallResult, CancellationToken, Engine, Executor, Report, locked};

/// One try at a step.
#[derive(Clone)]
pub struct Attempt {
    engine: Engine,
    last_progress: Option<Hash>,
    run: RunId,
    /// Distinguishes the run from a deleted one with the same id.
    started: Time,
    id: AttemptId,
}

impl Attempt {
    /// The same for all attempts at this step, and different for every other step in the store. Give it to the
    /// service that the step calls, so that a repeated attempt has no second effect.
    pub fn idempotency_key(&self) -> String {
        self.id.idempotency_key(&self.run, self.started)
    }

    /// The attempt number, from 1. Attempts interrupted by a crash count too.
    pub fn number(&self) -> u32 {
        self.id.attempt
    }

    /// Records how far the step has got, durably. The next attempt can read it.
    pub async fn progress(&self, value: &impl Serialize) -> crate::Result<()> {
        let mut texts = Texts::default();
        let value = texts.add(canonical_json(value)?);
        self.engine
            .deliver(
                &self.run,
                Observation::ProgressReported {
                    attempt: self.id.clone(),
                    value,
                },
                texts,
            )
            .await
    }

    /// The last [`progress`](Self::progress) of the attempts before this one.
    pub async fn last_progress<T: DeserializeOwned>(&self) -> crate::Result<Option<T>> {
        let Some(hash) = self.last_progress else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_str(
            self.engine.text(&self.run, hash).await?.as_str(),
        )?))
    }

    /// Adds a value to one of the run's [streams](crate::RunHandle::stream), durably. An attempt that fails keeps its
    /// values, so each is marked with its attempt's number.
    pub async fn emit(&self, stream: &str, value: &impl Serialize) -> crate::Result<()> {
        let mut texts = Texts::default();
        let value = texts.add(canonical_json(value)?);
        let added = Observation::StreamItemAdded {
            attempt: self.id.clone(),
            stream: stream.to_owned(),
            value,
        };
        self.engine.deliver(&self.run, added, texts).await
    }

    /// Adds to the run's usage, durably. Once its [budget](crate::Start::budget) is spent, no further attempt starts.
    pub async fn used(&self, usage: Usage) -> crate::Result<()> {
        self.engine
            .deliver(
                &self.run,
                Observation::UsageReported {
                    attempt: self.id.clone(),
                    usage,
                },
                Texts::default(),
            )
            .await
    }
}

impl std::fmt::Debug for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attempt")
            .field("run", &self.run)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// Makes the future of one attempt, whose value is JSON.
pub(super) type Closure = Box<dyn Fn(Attempt) -> BoxFuture<'static, Result<String, StepError>> + Send>;

/// The steps that have not ended, each with its timeout.
pub(super) struct Steps {
    engine: Engine,
    open: Mutex<BTreeMap<Address, (Closure, Duration)>>,
}

impl Steps {
    pub(super) fn new(engine: Engine) -> Self {
        Self {
            engine,
            open: Mutex::default(),
        }
    }

    pub(super) fn open(&self) -> MutexGuard<'_, BTreeMap<Address, (Closure, Duration)>> {
        locked(&self.open)
    }
}

#[async_trait]
impl Executor for Steps {
    async fn execute(&self, call: &Call, stop: CancellationToken) -> Result<Report, BoxError> {
        let attempt = Attempt {
            engine: self.engine.clone(),
            last_progress: call.last_progress,
            run: call.run.clone(),
            started: call.started,
            id: call.attempt.clone(),
        };
        let made = self
            .open()
            .get(&call.attempt.at)
            .map(|(closure, timeout)| (closure(attempt), *timeout));
        let (future, timeout) = match made {
            Some(made) if !stop.is_cancelled() => made,
            _ => {
                return Ok(Report::failed(
                    Failure::NeverStarted,
                    "it was not wanted any more",
                ));
            }
        };
        Ok(
            match stop
                .run_until_cancelled(tokio::time::timeout(timeout, future))
                .await
            {
                None => Report::failed(Failure::Interrupted, "it was stopped"),
                Some(Err(_)) => Report::failed(Failure::Timeout, format!("it took more than {timeout:?}")),
                Some(Ok(Ok(json))) => Report::new(CallResult::Reply(json)),
                Some(Ok(Err(StepError { message, is_fatal }))) => {
                    Report::failed(if is_fatal { Failure::Fatal } else { Failure::Error }, message)
                }
            },
        )
    }
}
