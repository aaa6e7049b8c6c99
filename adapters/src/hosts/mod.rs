//! Hosts: interactive agent programs whose parent agent delegates a run's phases to subagents.
//!
//! Each host's module converts a hook payload into a [`Happening`], and an [`Answer`] into hook output. The
//! conversions do no I/O and contain no workflow rules.

mod binding;
mod claude;
mod pi;
mod plugin;
mod reply;
mod turn;

use std::path::PathBuf;

pub use binding::{Binding, Bindings};
use gatefold_core::{Hash, Tool};
pub(crate) use pi::agents as pi_subagents;
pub use plugin::Plugin;
pub use reply::ChildResult;
use serde::Deserialize;
use serde_json::Value;
pub use turn::{OpenCall, Turn};

/// The tool with which the parent agent submits an artifact.
pub const WRITE_TOOL: &str = "write_workflow_artifact";
pub const END_TOOL: &str = "end_workflow";
pub const STATE_TOOL: &str = "workflow_state";

/// Longer ids and names are recorded as their hashes.
const LONGEST_NAME: usize = 200;

/// A program that can host a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// Also any other program that speaks the protocol of our pi extension.
    Pi,
    Claude,
}

/// A parsed hook payload.
#[derive(Debug)]
pub struct Message {
    /// Empty if the host gave none.
    pub session: String,
    /// Where the conversation works, if the host says.
    pub folder: Option<PathBuf>,
    pub happening: Happening,
}

/// What has happened in a conversation.
#[derive(Debug)]
pub enum Happening {
    /// The conversation started or resumed. `cleared` if it replaces one whose context the user cleared.
    Began {
        cleared: bool,
    },
    /// The conversation's context was compacted.
    Compacted,
    /// The user has typed this.
    Typed(String),
    Call(ToolCall),
    /// A subagent call has ended.
    Result(ToolCall, ChildResult),
    /// Some other call has ended.
    Ended(String),
    /// This subagent call goes on in the background.
    Backgrounded(String),
    /// A background subagent call has ended.
    Notified(String, ChildResult),
    /// Every call of the parent's turn has ended or been denied.
    TurnEnded,
    /// The parent agent is about to stop. `will_wake` if background work will start it again.
    Stopping {
        will_wake: bool,
    },
    /// A subagent with this name begins.
    SubagentBegan(String),
    /// The host asks Gatefold to execute one of Gatefold's own tools. `call` is the call's id.
    Execute {
        call: String,
        tool: String,
        input: Value,
    },
    Nothing,
}

/// The parts of a tool call that matter to a run.
#[derive(Debug, Default)]
pub struct ToolCall {
    pub id: String,
    /// `None` for a tool that no rule applies to.
    pub tool: Option<Tool>,
    /// The shell command, if the tool runs one.
    pub command: Option<String>,
    pub by_subagent: bool,
    /// Whether it is the only call of its turn, if the host shows that.
    pub alone: Option<bool>,
    /// Whether the call's subagents work on a copy of the files.
    pub isolated: bool,
    /// The folders that the call's subagents work in, if not the parent's.
    pub folders: Vec<PathBuf>,
    pub input: Value,
    /// The input to use instead while a run is active, if it differs.
    pub rewritten: Option<Value>,
}

/// A hook's response. The default changes nothing.
#[derive(Debug, Default)]
pub struct Answer {
    /// The reason for blocking the call, message or stop.
    pub block: Option<String>,
    /// The input that replaces the call's.
    pub input: Option<Value>,
    /// For the agent.
    pub instructions: Option<String>,
    /// For the user.
    pub notice: Option<String>,
    /// The status line. Empty once there is no run to show.
    pub footer: Option<String>,
}

impl Host {
    pub const ALL: [Self; 2] = [Self::Pi, Self::Claude];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pi => "pi",
            Self::Claude => "claude",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|host| host.name() == name)
    }

    /// The name of the subagent that plays `role`. Its prefix keeps it apart from the user's own.
    pub fn subagent(self, role: &str) -> String {
        match self {
            Self::Pi => format!("gatefold-{role}"),
            Self::Claude => format!("gatefold:{role}"),
        }
    }

    /// Parses a hook payload. The error names the missing field.
    pub fn read(self, payload: &Value) -> Result<Message, &'static str> {
        match self {
            Self::Pi => pi::read(payload),
            Self::Claude => claude::read(payload),
        }
    }

    /// What the hook prints in answer to `payload`.
    pub fn phrase(self, payload: &Value, answer: Answer) -> Value {
        match self {
            Self::Pi => pi::phrase(answer),
            Self::Claude => claude::phrase(payload, answer),
        }
    }
}

/// Parses JSON, reading a lone surrogate as U+FFFD. JavaScript can cut a string mid-character, and that must
/// not fail the hook.
pub fn parse_payload(bytes: &[u8]) -> Result<Value, String> {
    let mut json =
        serde_json_lenient::Deserializer::from_slice_with_options(bytes, true, false, false, false, false);
    Value::deserialize(&mut json)
        .and_then(|payload| json.end().map(|()| payload))
        .map_err(|error| error.to_string())
}

/// The role that a subagent of this name plays. A user's own subagent may have the role's bare name.
fn role_of(name: &str) -> String {
    let role = Host::ALL
        .into_iter()
        .find_map(|host| name.strip_prefix(&host.subagent("")));
    short(role.unwrap_or(name).trim())
}

/// The id to record. A call without an id gets a random one, so that it is never taken for a duplicate.
pub fn call_id(id: &str) -> String {
    if id.is_empty() {
        format!("unnamed-{:016x}", fastrand::u64(..))
    } else {
        short(id)
    }
}

fn short(name: &str) -> String {
    if name.len() <= LONGEST_NAME {
        name.to_owned()
    } else {
        Hash::of(name.as_bytes()).to_string()
    }
}

/// Hosts put a prefix before the names of an MCP server's tools.
fn own_tool(name: &str) -> Option<&'static str> {
    let bare = name.rsplit("__").next().unwrap_or(name);
    [WRITE_TOOL, END_TOOL, STATE_TOOL]
        .into_iter()
        .find(|own| *own == bare)
}

fn is_transition(name: &str) -> bool {
    own_tool(name).is_some_and(|own| own != STATE_TOOL)
}

/// An object of the fields that have a value.
fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    Value::Object(
        fields
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect(),
    )
}
