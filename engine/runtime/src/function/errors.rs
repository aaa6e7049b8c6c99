//! What can go wrong in a step, with a task, and with a function's code.

use crate::{BoxError, Stall};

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
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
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
