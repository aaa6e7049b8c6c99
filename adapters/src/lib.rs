//! The engine's ties to the outside: agent programs and shell commands under a supervisor, and a project folder
//! under git.

mod agents;
mod error;
mod git;
mod process;
mod project;

pub use agents::{Agent, Cast};
pub use error::AdapterError;
pub use process::{CALL_VARIABLE, ProcessExecutor, Supervisor, supervise};
pub use project::{Project, RunWorkspace};
