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
//! | `postgres` | `postgres://` stores |
//! | `testing` | property tests and scenario tests of modes, in `modes::testing` |
//!
//! What these pages show is kept working in later releases. Hidden items and the `gatefold-*` crates serve the
//! command line, and may change in any release.

#![warn(missing_docs)]

mod ahead;
mod artifacts;
mod audit;
mod clock;
#[doc(hidden)]
pub mod credentials;
mod driver;
mod engine;
mod error;
mod executor;
mod function;
mod handle;
mod hosted;
mod imported;
mod log;
mod neighbours;
mod provenance;
mod reading;
mod requests;
mod secrets;
pub mod testing;
mod tools;
mod worker;
mod workspace;
mod writing;

pub use async_trait::async_trait;
pub use audit::{Audit, Flaw};
pub use clock::{Clock, SystemClock};
pub use engine::Engine;
pub use error::{BoxError, Error, Result};
pub use executor::{Action, Call, CallResult, Executor, Report};
pub use function::{Approval, Attempt, Context, Stall, StepError, Stepping, Task, TaskError, Waiting};
pub use gatefold_core::{
    Address, AttemptId, Budget, Failure, Grant, Hash, InputError, InvalidId, Limit, LimitExceeded, Limits,
    Refusal, Resource, Response, RunEnd, RunId, Text, Time, Tools, Tree, UntrackedChanges, Usage, WaitId,
    WaitKind, Workflow, WorkspaceView,
};
pub use gatefold_store::{Damage, Head, Holder, StoreError};
pub use handle::{Awaited, RunHandle, Status};
pub use reading::Entry;
pub use tokio_util::sync::CancellationToken;
pub use worker::{RegisteredFunction, RegisteredMode, Worker};
pub use workspace::Workspace;
#[doc(hidden)]
pub use {
    audit::{Difference, Explanation, ExportFile, Fork, Milestone, Quote, Reason, Variation, WhatIf},
    driver::Driver,
    hosted::{HostStep, Hosted, SubagentResult, ToolResult},
    provenance::Source,
    reading::Run,
    requests::{DeleteObstacle, DeletePolicy, PersonsResponse, WaitSelector},
    secrets::Secrets,
    worker::Handler,
    workspace::{Commit, NoWorkspace},
    writing::NewRun,
};

/// Loading, checking and testing modes.
pub mod modes {
    #[cfg(feature = "testing")]
    #[doc(inline)]
    pub use gatefold_modes::testing;
    pub use gatefold_modes::{Answer, Bounds, Happening, LoadError, Step, check, load, load_texts};
}
