//! The engine's ties to the outside: agent programs and shell commands under a supervisor, and a project folder
//! under git.

mod agents;
mod error;
mod git;
mod process;
mod project;
mod secrets;
mod workspace;

pub use agents::{Agent, Cast, Preset, Price};
pub use error::AdapterError;
pub use git::Applied;
pub use process::{CALL_VARIABLE, ProcessExecutor, Supervisor, supervise};
pub use project::Project;
pub use secrets::Secrets;
pub use workspace::RunWorkspace;
