//! Gatefold runs workflows so that they survive a crash and can show what happened.
//!
//! ```no_run
#![doc = include_str!("../examples/start.rs")]
//! ```
//!
//! An [`Engine`] sits on a store: a folder, or PostgreSQL. A [`Worker`] drives its runs in the background. A workflow
//! is an async function that awaits what its [`Context`] offers, or a [mode](modes) whose calls go to your
//! [`Executor`]. A [`RunHandle`] waits for a run and responds to it, from any process.
//!
//! | Feature | Adds |
//! |---|---|
//! | `modes` (default) | loading and checking modes, in [`modes`] |
//! | `cron` (default) | schedules |
//! | `postgres` | `postgres://` stores |
//! | `testing` | property tests and scenario tests of modes, in `modes::testing` |
//!
//! The API documented here stays compatible in later releases. Hidden items and the `gatefold-*` crates serve
//! the command line, and may change in any release.

#![warn(missing_docs)]

mod audit;
mod credentials;
mod driver;
mod engine;
mod error;
mod external;
mod find;
mod function;
mod handle;
mod json;
mod local_runs;
mod log;
mod ports;
mod secrets;
pub mod testing;
mod tokens;
mod worker;

pub use async_trait::async_trait;
pub use audit::Audit;
pub use engine::{Engine, TracePropagator};
pub use error::{BoxError, Error, Flaw, Result, Stall};
pub use find::{Find, Page};
pub use function::{
    Approval, Attempt, Context, Ended, Fault, Hashed, Nesting, StepError, Stepping, Task, TaskError, Waiting,
};
pub use gatefold_core::{
    Address, AttemptId, Budget, Failure, Grant, Hash, InputError, InvalidId, Limit, LimitExceeded, Limits,
    QueueLimits, Refusal, Resource, Response, RunEnd, RunId, Text, Time, Tools, Tree, UntrackedChanges,
    Usage, WaitId, WaitKind, Workflow, WorkspaceView,
};
pub use gatefold_store::{Damage, Head, Holder, Listing, RunState, StoreError};
pub use handle::{Awaited, RunHandle, Status, StreamItem, TypedRun};
pub(crate) use internal::*;
pub use log::reading::Entry;
pub use ports::clock::{Clock, SystemClock};
pub use ports::executor::{Action, Call, CallResult, Executor, Report};
pub use ports::workspace::Workspace;
pub use tokio_util::sync::CancellationToken;
#[cfg(feature = "cron")]
pub use worker::Cron;
pub use worker::{Queue, RegisteredFunction, RegisteredMode, Start, TypedFunction, Worker};

/// What Gatefold's own crates need beyond the public interface. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::audit::{
        Attachment, CountedEvents, Difference, Explanation, ExportFile, Fork, Lineage, Milestone, Quote,
        Reason, Source, Variation, WhatIf,
    };
    pub use crate::credentials::{Password, is_certain_name, is_credential_name, is_token, passwords_in};
    pub use crate::driver::Driver;
    pub use crate::external::hosted::{HostStep, Hosted, SubagentResult, ToolResult};
    pub use crate::log::branch::BranchRequest;
    pub use crate::log::reading::Run;
    pub use crate::log::requests::{DeleteObstacle, DeletePolicy, PersonsResponse, WaitSelector};
    pub use crate::log::writing::NewRun;
    pub use crate::ports::executor::{Checked, OutsideEdits, UndoneEdits};
    pub use crate::ports::workspace::{Commit, CommitRequest, Merging, NoWorkspace, WorktreeRequest};
    pub use crate::secrets::Secrets;
    pub use crate::tokens::tokens_in;
    pub use crate::worker::Handler;
}

/// Loading, checking and testing modes.
#[cfg(feature = "modes")]
pub mod modes {
    #[cfg(feature = "testing")]
    #[doc(inline)]
    pub use gatefold_modes::testing;
    pub use gatefold_modes::{Answer, Bounds, Happening, LoadError, Step, check, load, load_texts};
}

/// No mutex here guards data that a panic could leave half changed.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
