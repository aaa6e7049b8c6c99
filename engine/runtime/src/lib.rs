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
//! Below that, [`Engine::start`] hands out a run's one [`Driver`], which commits each step before it acts on it.
//!
//! | Feature | Adds |
//! |---|---|
//! | `postgres` | `postgres://` stores |
//! | `testing` | property tests and scenario tests of modes, in `modes::testing` |

#![warn(missing_docs)]

mod artifacts;
mod audit;
mod clock;
mod driver;
mod engine;
mod error;
mod executor;
mod function;
mod handle;
mod hosted;
mod log;
mod neighbours;
mod provenance;
pub mod testing;
mod tools;
mod worker;
mod workspace;

pub use async_trait::async_trait;
pub use audit::{
    Audit, Difference, Explanation, ExportFile, Flaw, Fork, Milestone, Quote, Reason, Variation, WhatIf,
};
pub use clock::{Clock, SystemClock};
pub use driver::Driver;
pub use engine::{Engine, NewRun};
pub use error::{BoxError, Error, Result};
pub use executor::{Action, Call, CallResult, Executor, Report};
pub use function::{Approval, Attempt, Context, Stall, StepError, Stepping, Task, TaskError, Waiting};
pub use gatefold_core as machine;
pub use gatefold_modes as modes;
pub use gatefold_store as store;
pub use handle::{Awaited, RunHandle, Status};
pub use hosted::{HostStep, Hosted, ToolResult};
pub use log::{Entry, Run};
pub use provenance::Source;
pub use tokio_util::sync::CancellationToken;
pub use worker::{Handler, RegisteredFunction, RegisteredMode, Worker};
pub use workspace::{NoWorkspace, Workspace};
