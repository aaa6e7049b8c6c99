//! Runs that a host's conversation leads, and the workflow tools of a driven run's agents.

mod caller;
mod calls;
mod guide;
mod hook;
mod run;
mod shell;
mod slash;
mod tools;
mod user;

pub use caller::Caller;
pub use hook::answer_hook;
pub use run::HostedRun;
pub use slash::{CommandLine, VERBS};
pub use tools::{ToolReply, tool_definitions, use_hosted_tool};
pub use user::{resume, start};
