//! Calls as processes. Each runs under a supervisor that outlives the engine and leaves the result in a spool,
//! from which the same or a later driver collects it.

mod call_variables;
mod confinement;
mod executor;
mod fresh_clone;
mod installed;
mod listener;
mod order;
mod running;
mod stale_copies;
mod supervisor;
mod tree;
mod unjudged_files;
#[cfg(target_os = "linux")]
mod watcher;

pub(crate) use executor::SUPERVISOR_COMMAND;
pub use executor::{CALL_VARIABLE, CommitChecker, ProcessExecutor, Summariser};
pub(crate) use supervisor::supervise;
pub(crate) use tree::{MARK, is_childless};
#[cfg(target_os = "linux")]
pub(crate) use tree::{ProcessTree, written_through_descriptors};
