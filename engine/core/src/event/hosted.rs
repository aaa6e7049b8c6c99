//! What the events of a hosted run speak of. There, the parent agent of a host such as Claude Code makes the calls.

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
    /// The host's id for it.
    pub call: String,
    pub tool: Tool,
    /// It is the only call of its turn.
    pub alone: bool,
    /// Its subagents would work on other files than the run's.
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
    /// Such a script starts one.
    Launch,
    /// Hands in an artifact, or ends the run.
    Transition,
    /// The same, but a subagent asks for it.
    SubagentTransition,
    /// The parent writes to a file itself.
    Edit,
    /// Runs one of a person's commands.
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
    /// The phase's artifact is not the parent's to write.
    EngineOwned,
    Empty,
    Unreadable(Unreadable),
    /// The text has this verdict, which leads nowhere.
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
