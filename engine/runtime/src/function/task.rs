//! The future of one thing that a function waits for.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use gatefold_core::{Address, Cause, EndedTask, Policy, Text, Work, check_key, millis, outcome};
use serde::de::DeserializeOwned;

use super::TaskError;
use super::bridge::{Bridge, Request, TaskResult};
use super::numbering::Ticket;
use super::steps::Closure;
use crate::Stall;

const NOT_OF_ITS_TYPE: &str = "its value is not of the type that is needed";

/// Marks the [`Task`] of a step.
#[derive(Debug)]
pub enum Stepping {}

/// Marks the [`Task`] of an approval or a signal.
#[derive(Debug)]
pub enum Waiting {}

/// Marks the [`Task`] of a mode.
#[derive(Debug)]
pub enum Nesting {}

/// Something durable that a function awaits. It begins when it is first polled.
///
/// Await several with any `join` or `select`. Dropping a task cancels it: a step is stopped, a wait is
/// withdrawn and a child run is cancelled.
#[must_use = "it does nothing until it is awaited"]
pub struct Task<T, Kind = ()> {
    bridge: Arc<Bridge>,
    key: String,
    plan: Option<Result<Plan, String>>,
    ticket: Ticket,
    /// Set from the task's first poll until it returns its value.
    is_awaited: bool,
    read: Read<T>,
    kind: PhantomData<fn() -> Kind>,
}

pub(super) struct Plan {
    pub(super) work: Work,
    pub(super) input: Option<Text>,
    pub(super) closure: Option<(Closure, Duration)>,
    pub(super) crashes: Option<u32>,
}

impl Plan {
    pub(super) fn of(work: Work, input: Option<Text>) -> Self {
        Self {
            work,
            input,
            closure: None,
            crashes: None,
        }
    }
}

/// Decodes the value of a successful task from its text.
pub(super) type Read<T> = fn(&EndedTask, &str) -> serde_json::Result<Result<T, TaskError>>;

pub(super) fn from_json<T: DeserializeOwned>(
    _: &EndedTask,
    json: &str,
) -> serde_json::Result<Result<T, TaskError>> {
    serde_json::from_str(json).map(Ok)
}

impl<T, Kind> Task<T, Kind> {
    /// `plan` is an error if the task cannot be recorded.
    pub(super) fn new(bridge: &Arc<Bridge>, key: &str, plan: Result<Plan, String>, read: Read<T>) -> Self {
        let plan = Some(check_key(key).map_err(|refusal| refusal.to_string()).and(plan));
        Self {
            bridge: bridge.clone(),
            key: key.to_owned(),
            plan,
            ticket: bridge.state().numbering.new_ticket(),
            is_awaited: false,
            read,
            kind: PhantomData,
        }
    }

    pub(super) fn planned(mut self, change: impl FnOnce(&mut Plan)) -> Self {
        if let Some(Ok(plan)) = &mut self.plan {
            change(plan);
        }
        self
    }

    fn invalid(&self, cause: impl ToString) -> TaskError {
        TaskError::Invalid {
            key: self.key.clone(),
            cause: cause.to_string(),
        }
    }

    fn value(
        &self,
        at: Address,
        TaskResult { ended, text, is_new }: TaskResult,
    ) -> Result<Result<T, TaskError>, Stall> {
        let key = self.key.clone();
        let text = text.as_ref().map_or("", Text::as_str);
        Ok(Err(match ended.outcome.as_str() {
            outcome::DONE | outcome::APPROVED => match (self.read)(&ended, text) {
                _ if ended.is_refused => self.invalid(NOT_OF_ITS_TYPE),
                Ok(value) => return Ok(value),
                // A new value from outside may be malformed, so refuse it. If an earlier execution accepted
                // the value, the code has changed and the run stalls.
                Err(error) if is_new && matches!(ended.cause, Cause::Signal | Cause::Override) => {
                    tracing::warn!(key, %error, "a value is refused");
                    self.bridge.state().requests.push(Request::Refuse(at));
                    self.invalid(NOT_OF_ITS_TYPE)
                }
                Err(error) => {
                    return Err(Stall::of_type::<T>(
                        &format!("the value of the {} `{key}`", ended.kind),
                        text,
                        &error,
                    ));
                }
            },
            outcome::REJECTED => TaskError::Rejected {
                key,
                by: ended.by.unwrap_or_default(),
                reason: text.to_owned(),
            },
            outcome::TIMEOUT => TaskError::Deadline { key },
            outcome::CANCELLED => TaskError::Cancelled { key },
            _ => TaskError::Failed {
                key,
                message: text.to_owned(),
            },
        }))
    }
}

impl<T> Task<T, Stepping> {
    fn with_policy(self, change: impl FnOnce(&mut Policy)) -> Self {
        self.planned(|plan| {
            if let Work::Step { policy, .. } = &mut plan.work {
                change(policy);
            }
        })
    }

    /// How many attempts may fail before the step fails. The default is 3. An attempt interrupted by a crash
    /// does not count.
    pub fn attempts(self, attempts: u32) -> Self {
        self.with_policy(|policy| policy.attempts = attempts)
    }

    /// The delay after the first failure, by default a second. The delay is durable, and doubles up to 15
    /// minutes.
    pub fn back_off(self, first: Duration) -> Self {
        self.with_policy(|policy| policy.back_off_millis = millis(first))
    }

    /// Fails an attempt that takes longer than this. By default there is no timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.planned(|plan| {
            if let Some((_, limit)) = &mut plan.closure {
                *limit = timeout;
            }
        })
    }

    /// How many attempts may die with their process before the step waits for a person. The default is 10. A
    /// [`shutdown`](crate::Worker::shutdown) is no crash.
    pub fn crashes(self, crashes: u32) -> Self {
        self.planned(|plan| plan.crashes = Some(crashes))
    }

    /// Disables automatic retries. After a crash, a panic or a timeout the step waits for a person to check
    /// whether it took effect.
    pub fn once(self) -> Self {
        self.with_policy(|policy| policy.once = true)
    }
}

impl<T> Task<T, Waiting> {
    /// Gives [`TaskError::Deadline`] if nothing has come in this time. By default it waits for ever.
    pub fn within(self, time: Duration) -> Self {
        self.planned(|plan| {
            if let Work::Approval { within_millis, .. } | Work::Signal { within_millis } = &mut plan.work {
                *within_millis = Some(millis(time));
            }
        })
    }
}

impl<T, Kind> Future for Task<T, Kind> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        match self.plan.take() {
            Some(Err(cause)) => return Poll::Ready(Err(self.invalid(cause))),
            Some(Ok(_)) if self.bridge.state().poller != Some(std::thread::current().id()) => {
                return Poll::Ready(Err(
                    self.invalid("only the function itself can await it, and no step or spawned task")
                ));
            }
            Some(Ok(plan)) => {
                self.bridge.ask(self.ticket, &self.key, plan, context.waker());
                self.is_awaited = true;
                return Poll::Pending;
            }
            None => {}
        }
        let Some((at, result)) = self.bridge.take(self.ticket, context.waker()) else {
            return Poll::Pending;
        };
        self.is_awaited = false;
        match self.value(at, result) {
            Ok(value) => Poll::Ready(value),
            Err(stall) => {
                self.bridge.state().stall = Some(stall);
                Poll::Pending
            }
        }
    }
}

impl<T, Kind> Drop for Task<T, Kind> {
    fn drop(&mut self) {
        if self.is_awaited {
            self.bridge.cancel(self.ticket);
        }
    }
}
