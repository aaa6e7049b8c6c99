//! The engine's ties to the outside: agent programs and shell commands under a supervisor, a project folder
//! under git, and the hosts whose own agents lead a run.
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

mod agents;
pub mod analysis;
mod environment;
mod error;
mod git;
pub mod hosts;
mod json;
mod process;
mod project;
mod secrets;
pub mod tools;
mod workspace;

pub use agents::{Agent, Cast, Preset, Price};
pub use environment::{Environment, is_credential_name};
pub use error::AdapterError;
pub use git::Applied;
pub use process::{CALL_VARIABLE, ProcessExecutor, Supervisor, supervise};
pub use project::Project;
pub use secrets::Secrets;
pub use workspace::RunWorkspace;
