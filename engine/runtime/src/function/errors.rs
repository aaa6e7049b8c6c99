//! What can go wrong in a step, with a task, and with a function's code.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::{Ended, Returned};
use crate::json::exact_json;
use crate::{BoxError, Error, Stall};

/// A value is cut to this many characters in a [`Stall`].
const SHOWN_CHARS: usize = 400;

/// Why an attempt at a step failed. Any error or string converts into a retryable `StepError`.
#[derive(Debug)]
pub struct StepError {
    pub(super) message: String,
    pub(super) is_fatal: bool,
}

impl StepError {
    /// The step gets another attempt, if it has one left.
    pub fn retryable(error: impl Into<BoxError>) -> Self {
        Self {
            message: with_causes(&*error.into()),
            is_fatal: false,
        }
    }

    /// The step fails at once.
    pub fn fatal(error: impl Into<BoxError>) -> Self {
        Self {
            is_fatal: true,
            ..Self::retryable(error)
        }
    }
}

impl<E: Into<BoxError>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::retryable(error)
    }
}

/// Why a [`Task`](crate::Task) has no value. A replay gives the same error again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskError {
    /// A step has no attempts left, or a child run has failed.
    #[error("`{key}` failed: {message}")]
    #[non_exhaustive]
    Failed {
        /// The task's key.
        key: String,
        /// The last error message.
        message: String,
    },
    /// A person rejected the approval.
    #[error("{by} rejected `{key}`: {reason}")]
    #[non_exhaustive]
    Rejected {
        /// The task's key.
        key: String,
        /// The name of the person who rejected it.
        by: String,
        /// The reason they gave.
        reason: String,
    },
    /// No decision or signal came in time.
    #[error("the deadline of `{key}` has passed")]
    #[non_exhaustive]
    Deadline {
        /// The task's key.
        key: String,
    },
    /// Somebody cancelled the child run.
    #[error("`{key}` was cancelled")]
    #[non_exhaustive]
    Cancelled {
        /// The task's key.
        key: String,
    },
    /// The task's key or input cannot be recorded, or a value from outside has the wrong type.
    #[error("`{key}` is invalid: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// The task's key.
        key: String,
        /// What is wrong.
        cause: String,
    },
    /// A mode has ended with another outcome than `done`, such as a reviewer's refusal.
    #[error("`{key}` ended as `{}`{}: {}", .ended.outcome, if .ended.overridden { ", but only by an override" } else { "" }, .ended.text)]
    #[non_exhaustive]
    EndedAs {
        /// The task's key.
        key: String,
        /// The mode's outcome, text and cost.
        ended: Box<Ended>,
    },
    /// The run has failed because a replay could not tell which of two tasks had won a race.
    #[error("two branches have raced tasks with the key `{key}` and the same input; give each its own key")]
    #[non_exhaustive]
    Ambiguous {
        /// The tasks' key.
        key: String,
    },
}

impl TaskError {
    /// The key of the task.
    pub fn key(&self) -> &str {
        match self {
            Self::Failed { key, .. }
            | Self::Rejected { key, .. }
            | Self::Deadline { key }
            | Self::Cancelled { key }
            | Self::Invalid { key, .. }
            | Self::EndedAs { key, .. }
            | Self::Ambiguous { key } => key,
        }
    }
}

/// Why a [typed](crate::Worker::register_typed) function has no value.
#[derive(Debug, thiserror::Error)]
pub enum Fault<E> {
    /// The function's own error, which is recorded as JSON.
    #[error("{0}")]
    Own(E),
    /// The error of a task, which the function has passed on.
    #[error(transparent)]
    Task(#[from] TaskError),
    /// The run was cancelled, has stalled, or could not be read.
    #[error(transparent)]
    Engine(#[from] Error),
}

/// A [`Fault`] in the log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RecordedFault<E> {
    Own(E),
    Task(TaskError),
}

impl<E: Serialize> RecordedFault<E> {
    /// Its JSON, and its task's key. None if JSON cannot hold it, in which case only its message is recorded.
    pub(super) fn written(&self) -> Option<(String, Option<String>)> {
        let key = match self {
            Self::Own(_) => None,
            Self::Task(error) => Some(error.key().to_owned()),
        };
        Some((exact_json(self).ok()?, key))
    }
}

impl<E: Serialize + Display> Fault<E> {
    pub(crate) fn returned(self) -> Returned {
        let message = self.to_string();
        let fault = match self {
            Self::Own(error) => RecordedFault::Own(error).written(),
            Self::Task(error) => RecordedFault::<E>::Task(error).written(),
            Self::Engine(_) => None,
        };
        Returned::Error { message, fault }
    }
}

impl Stall {
    pub(super) fn of_type<T>(what: &str, json: &str, error: &serde_json::Error) -> Self {
        let recorded = format!("{} as {what}", shortened(json));
        Self::Mismatch {
            recorded,
            asked: format!("needs a `{}` ({error})", std::any::type_name::<T>()),
        }
    }
}

pub(super) fn shortened(text: &str) -> String {
    text.char_indices()
        .nth(SHOWN_CHARS)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

pub(super) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
