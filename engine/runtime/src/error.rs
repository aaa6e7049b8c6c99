//! The engine's error types.

use gatefold_core::{DecodeError, Hash, InputError, InvalidId, LimitExceeded, Problem, Refusal, RunId};
use gatefold_store::StoreError;
use serde::{Deserialize, Serialize};

/// An error of an [`Executor`](crate::Executor) or a [`Workspace`](crate::Workspace).
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of an engine's operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed. Earlier commits are kept, and the run can be resumed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed or refused.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The state machine refused an observation.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The given inputs do not fit the mode.
    #[error(transparent)]
    Input(#[from] InputError),
    /// A text is too large.
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// The store has no such run.
    #[error("there is no run {0}")]
    UnknownRun(RunId),
    /// The id is taken.
    #[error("run {0} exists, and is never started again")]
    RunExists(RunId),
    /// The event with this number cannot be decoded, so the run cannot be appended to.
    #[doc(hidden)]
    #[error("event {1} of run {0} cannot be read: {2}")]
    Undecodable(RunId, u64, DecodeError),
    /// An event of this run names a text that the store lacks.
    #[error("run {0} lacks its text {1:.12}")]
    MissingText(RunId, Hash),
    /// This version does not accept the mode that this run pinned.
    #[doc(hidden)]
    #[error("the mode of run {0} cannot be used: {1}")]
    Definition(RunId, Box<Problem>),
    /// The run has no event with this number. The last field is its event count.
    #[doc(hidden)]
    #[error("run {0} has no event {1}; its events are 1 to {2}")]
    NoSuchEvent(RunId, u64, u64),
    /// The run does not verify.
    #[doc(hidden)]
    #[error("run {0} does not verify at event {seq}: {problem}", seq = .1.seq, problem = .1.problem)]
    Flawed(RunId, Flaw),
    /// Two histories of one run differ from this event on.
    #[doc(hidden)]
    #[error("this store has another history of run {0}: they differ from event {1} on")]
    Diverged(RunId, u64),
    /// The file is not an exported run, for this reason.
    #[doc(hidden)]
    #[error("it is not an exported run: {0}")]
    NotAnExport(String),
    /// An export could not be written.
    #[error(transparent)]
    Output(std::io::Error),
    /// A run's id is not valid.
    #[error(transparent)]
    Id(#[from] InvalidId),
    /// A workflow cannot be registered or started under this name.
    #[error("{0}")]
    Name(String),
    /// A value cannot be written as JSON, or a result is not of the requested type.
    #[error("the value does not fit: {0}")]
    Json(#[from] serde_json::Error),
    /// Only a program that has registered this function can drive this run.
    #[doc(hidden)]
    #[error("run {0} needs a program that has registered `{1}`")]
    NeedsCode(RunId, String),
    /// The function's code cannot continue this run. [`Worker::recover`](crate::Worker::recover) tries again.
    #[error("run {0} has stalled, since {1}")]
    Stalled(RunId, Stall),
    /// This run has failed with this message.
    #[error("run {0} has failed: {1}")]
    Failed(RunId, String),
    /// This run has not ended, or its parent has not yet been told that it has.
    #[error("run {0} is not over; cancel it or wait for its result, and then delete it")]
    Unfinished(RunId),
    /// This mode's run has completed with another outcome than `done`. The last field is its text.
    #[error("run {0} has ended as `{1}`: {2}")]
    EndedAs(RunId, String, String),
    /// This run has ended, but deleting it before this time would let its queue exceed its rate.
    #[error("run {0} counts against its queue's rate until {1}; delete it after that")]
    StillCounted(RunId, gatefold_core::Time),
    /// This unfinished run has the unique key of the run that was to be retried.
    #[error("run {0} has the same unique key, and has not ended; wait for it, or cancel it")]
    UniqueKeyTaken(RunId),
    /// The registry of installed agents cannot be read, or refuses a change.
    #[doc(hidden)]
    #[error("{0}")]
    Registry(String),
    /// A schedule's expression or time zone is not valid.
    #[error("{0}")]
    Schedule(String),
    /// This run was cancelled.
    #[error("run {0} was cancelled")]
    Cancelled(RunId),
    /// This run has no open wait with this key that accepts the response.
    #[error("run {0} does not wait for that at `{1}`")]
    NotWaiting(RunId, String),
    #[doc(hidden)]
    #[error("run {0} does not wait for that")]
    NoSuchWait(RunId),
    #[doc(hidden)]
    #[error("run {0} has {1} such waits, so name one by its id")]
    AmbiguousWait(RunId, usize),
    /// The mode lists this environment variable in `secrets`, but it is unset or too short to mask.
    #[error("the secret {0} is not set, or has fewer than 6 characters, so it cannot be masked")]
    SecretNotSet(String),
    /// The value of this environment variable would be stored unmasked.
    #[error("the value of the secret {0} is in the mode, an input or an agent's settings, which are stored")]
    SecretStored(String),
    /// The executor could not make a call or recover its result.
    #[error("{0}")]
    Executor(BoxError),
    /// The workspace could not be read or written.
    #[error("{0}")]
    Workspace(BoxError),
}

impl Error {
    pub(crate) fn check_event(run: &RunId, seq: u64, events: usize) -> Result<()> {
        if (1..=events as u64).contains(&seq) {
            Ok(())
        } else {
            Err(Self::NoSuchEvent(run.clone(), seq, events as u64))
        }
    }
}

pub(crate) fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let fixed = panic.downcast_ref::<&str>().copied();
    fixed
        .or(panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("with no message")
        .to_owned()
}

/// A problem found in a run's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Flaw {
    /// The number of the affected event.
    pub seq: u64,
    /// What is wrong.
    pub problem: String,
}

/// Why a function's code cannot continue a run. The run is intact, and waits for corrected code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stall {
    /// The code diverges from the run's history: a non-determinism error.
    #[error("the code does not fit the run, which has {recorded}, but the code {asked}")]
    #[non_exhaustive]
    Mismatch {
        /// What the log has at this point.
        recorded: String,
        /// What the code does instead.
        asked: String,
    },
    /// The function panicked outside any step.
    #[error("the code panicked: {0}")]
    Panic(String),
}
