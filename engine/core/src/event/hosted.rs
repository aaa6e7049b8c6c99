//! Types for the events of a hosted run, in which the parent agent of a host such as Claude Code makes the
//! calls.

use serde::{Deserialize, Serialize};

use crate::Unreadable;

/// One conversation in a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub host: String,
    pub session: String,
}

/// A tool call that is about to be made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolRequest {
    /// The host's id for the call.
    pub call: String,
    pub tool: Tool,
    /// The call is the only one in the parent's turn.
    pub alone: bool,
    /// The subagents would work outside the run's workspace.
    pub elsewhere: bool,
}

/// The tools that a run cares about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    /// Starts the subagents with these names.
    Subagents(Vec<String>),
    /// Runs a script that starts subagents.
    Script,
    /// A script starts one subagent.
    Launch,
    /// Submits an artifact, or ends the run.
    Transition,
    /// A `Transition` requested by a subagent.
    SubagentTransition,
    /// The parent writes to a file itself.
    Edit,
    /// Runs a command that is reserved for a person.
    PersonsCommand,
    /// Starts work or sends messages in a way that the host does not report.
    Untracked,
}

/// Why a tool call is refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Objection {
    NotAlone,
    NotParent,
    ParentEdits,
    NotPerson,
    Untracked,
    Elsewhere,
    WaitsForPerson,
    /// Another call, or a phase that must come first, is not over.
    NotYet,
    /// All the phases are over.
    Finished,
    /// The engine writes this phase's artifact, so the parent may not.
    EngineOwned,
    Empty,
    Unreadable(Unreadable),
    /// The text has this verdict, which does not pass and would only pause the run.
    NotPassed(String),
}

impl std::fmt::Display for Objection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NotAlone => "a review, an artifact or the end of the run must be the only call of its turn",
            Self::NotParent => "only the parent agent may hand in an artifact or end the run",
            Self::ParentEdits => "the parent agent may not change files itself while a run is active",
            Self::NotPerson => "only the user may start, resume, approve or steer a run",
            Self::Untracked => "the run cannot follow what this tool starts",
            Self::Elsewhere => "the subagent must work in the run's own folder, with no isolation",
            Self::WaitsForPerson => "the run is paused, and waits for the user",
            Self::NotYet => "another step of the run must end first",
            Self::Finished => "the run's phases are over",
            Self::EngineOwned => "the engine writes this phase's artifact, from a subagent's result",
            Self::Empty => "the text is empty",
            Self::Unreadable(problem) => return write!(f, "the text does not pass the gate: {problem}"),
            Self::NotPassed(value) => {
                return write!(f, "the text's verdict is `{value}`, which does not pass");
            }
        })
    }
}
