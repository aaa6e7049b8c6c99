//! The executor whose calls are a function's own closures.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use gatefold_core::{Address, AttemptId, Failure, RunId, Time};

use super::StepError;
use crate::{BoxError, Call, CallResult, CancellationToken, Executor, Report};

/// One try at a step.
#[derive(Clone, Debug)]
pub struct Attempt {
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
}

/// Makes the future of one attempt, whose value is JSON.
pub(super) type Closure = Box<dyn Fn(Attempt) -> BoxFuture<'static, Result<String, StepError>> + Send>;

/// The steps that have not ended, each with its timeout.
#[derive(Default)]
pub(super) struct Steps {
    open: Mutex<BTreeMap<Address, (Closure, Duration)>>,
}

impl Steps {
    pub(super) fn open(&self) -> MutexGuard<'_, BTreeMap<Address, (Closure, Duration)>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Executor for Steps {
    async fn execute(&self, call: &Call, stop: CancellationToken) -> Result<Report, BoxError> {
        let attempt = Attempt {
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
