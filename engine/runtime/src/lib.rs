//! Gatefold runs workflows so that they survive a crash and can show what happened.
//!
//! An [`Engine`] sits on a [`Store`](store::Store). It starts a run of a [`Workflow`](machine::Workflow) and hands
//! out the run's one [`Driver`], which commits each step before it acts on it. Calls go to an [`Executor`], and
//! files are the business of a [`Workspace`].

#![warn(missing_docs)]

mod artifacts;
mod audit;
mod clock;
mod driver;
mod engine;
mod error;
mod executor;
mod hosted;
mod log;
mod provenance;
mod workspace;

pub use audit::{
    Audit, Difference, Explanation, ExportFile, Flaw, Fork, Milestone, Quote, Reason, Variation, WhatIf,
};
pub use clock::{Clock, SystemClock};
pub use driver::Driver;
pub use engine::{Engine, NewRun};
pub use error::{BoxError, Error, Result};
pub use executor::{Action, Call, CallResult, Executor, Report};
pub use gatefold_core as machine;
pub use gatefold_modes as modes;
pub use gatefold_store as store;
pub use hosted::{HostStep, Hosted, ToolResult};
pub use log::{Entry, Run};
pub use provenance::Source;
pub use tokio_util::sync::CancellationToken;
pub use workspace::{NoWorkspace, Workspace};
