//! The reasons for rejecting an observation.

use crate::{RunEnd, WaitId, WaitKind};

/// The error for an observation that the run rejects. Nothing is recorded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[doc(hidden)]
    #[error("the run has not started")]
    NotStarted,
    #[doc(hidden)]
    #[error("the run exists, and is never started again")]
    AlreadyStarted,
    #[error("the run is over: it is {0}")]
    Ended(RunEnd),
    #[error("the run is being cancelled")]
    Cancelling,
    #[doc(hidden)]
    #[error("the run is not ready to end: it is in `{0}`")]
    NotReady(String),
    #[doc(hidden)]
    #[error("the files have changed since the run's last phase, which saw the git tree {0:.12}")]
    ChangedSinceReady(String),
    #[doc(hidden)]
    #[error("the run is not bound to a conversation, or has gone to another")]
    NotHosted,
    #[error("the run follows version {0} of the rules, which this version of Gatefold does not have")]
    UnknownRules(u32),
    #[error("the run has no wait {0}")]
    UnknownWait(WaitId),
    #[error("{0} already has a different response")]
    AlreadyResolved(WaitId),
    #[error("the deadline of {0} has passed")]
    DeadlinePassed(WaitId),
    #[error("{0} has been withdrawn")]
    Withdrawn(WaitId),
    #[doc(hidden)]
    #[error("only an agent that has a `[[role]]` can use these tools, and only during its call")]
    NotCalling,
    #[error("{wait} is a wait of the kind `{kind}`, which cannot be resolved that way")]
    #[non_exhaustive]
    WrongResponse { wait: WaitId, kind: WaitKind },
    #[error("`{given}` is not a possible outcome here; {help}")]
    #[non_exhaustive]
    UnknownOutcome { given: String, help: String },
    #[error("the run has no limit on {0}, so there is none to raise")]
    NotLimited(&'static str),
    #[error("the mode has no phase `{given}`; {help}")]
    #[non_exhaustive]
    UnknownPhase { given: String, help: String },
    #[doc(hidden)]
    #[error("{0}")]
    BadItem(String),
    #[doc(hidden)]
    #[error("{0}")]
    BadFile(String),
    #[doc(hidden)]
    #[error("{0}")]
    Incomplete(&'static str),
    /// The observation could not have come from this run's own definition.
    #[doc(hidden)]
    #[error("the observation does not fit the run: {0}")]
    Invalid(&'static str),
}
