//! What is observed of an attempt: what it is given, how it ends, and what a person says to it.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{Budget, Hash, Inputs, Reading, Time};

/// The workspace at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkspaceView {
    /// The tree hash of the workspace's files, if there is one.
    pub tree: Option<String>,
    pub has_commit: bool,
    /// The file in which agents find the run's changes so far.
    pub diff: Option<String>,
    /// The folder that holds the run's artifacts as files.
    pub artifacts: Option<String>,
}

impl WorkspaceView {
    /// A view that has only a tree hash.
    pub fn of_tree(tree: impl Into<Option<String>>) -> Self {
        Self {
            tree: tree.into(),
            ..Self::default()
        }
    }
}

/// The difference between two trees, where version control tracks none of the files. Paths are relative to the
/// workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UntrackedChanges {
    /// New files. A new folder is one entry that ends in `/`.
    pub added: Vec<String>,
    /// Files that were changed or deleted.
    pub modified: Vec<String>,
}

/// Identifies a call across visits, rounds and runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallName {
    pub phase: CompactString,
    /// A hash of the enclosing phases, items and tasks, and of the call's own item.
    pub within: Hash,
}

/// The result of evaluating a phase's condition and templates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preparation {
    /// `when` is false.
    Skip,
    Failed {
        error: Hash,
    },
    Ready {
        /// The prompt, the text to write, the question, a nested mode's goal, or all the parts' texts.
        text: Option<Hash>,
        /// `text` without the engine's additions. Set only if a later phase will be shown it.
        own: Option<Hash>,
        artifact: Option<String>,
        collect: Option<String>,
        commit_message: Option<Hash>,
        /// A nested mode's inputs.
        inputs: Inputs,
    },
    /// The phase fans out. Each part has its key, and the length of its line in `values`.
    Parts {
        values: Option<Hash>,
        parts: Vec<(String, u64)>,
    },
    /// As `Parts`, where each part gets a worktree.
    Worktrees {
        values: Option<Hash>,
        parts: Vec<(String, u64)>,
        /// For each part, the keys of those that it waits for.
        after: Vec<Vec<String>>,
        budget: Budget,
    },
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// An agent replied, or every agent of a wave did. `output` joins the replies, after any earlier reply
    /// that they repair.
    Replied {
        replies: Vec<Hash>,
        output: Hash,
        reading: Reading,
    },
    /// A command ran to its end.
    Exited {
        status: i32,
        output: Hash,
    },
    Failed {
        failure: Failure,
        detail: Hash,
    },
}

/// Why an attempt has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// The call reported an error, gave an empty reply, or could not be started.
    Error,
    Timeout,
    /// Something else killed the call while it was supervised.
    Killed,
    /// The call was stopped on request, or died with its driver.
    Interrupted,
    /// The call was recorded as started, but is known never to have begun.
    NeverStarted,
    RateLimited {
        until: Option<Time>,
    },
    /// The agent needs a person to log in or to set it up.
    LoggedOut,
    /// The call was stopped because it used the rest of the run's budget.
    OverBudget,
    /// Another attempt would fail as well.
    Fatal,
    /// The call was stopped because it used its share of the budget. The run still has budget left.
    #[doc(hidden)]
    OverShare,
    /// The agent's provider is down, overloaded or out of reach. Waiting will help.
    Outage,
    /// The call cannot work until a person acts, as when an agent's credit is spent or its model is unknown.
    Unusable,
    /// The agent cannot continue its conversation, as when the context is full. A new one will help.
    ConversationLost,
    /// The attempt has not begun, and must not until a person has read the details.
    Held,
}

/// What an executor knows about the agent of a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentReport {
    pub agent: String,
    /// The role's other agents.
    pub alternatives: Vec<String>,
    /// The tool calls that the agent's own program did not permit.
    pub denied_tools: Vec<String>,
}

/// The result of a request for a git commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Committed {
    /// The hash of the commit that holds the tree.
    As(String),
    /// The files are no longer those that passed.
    TreeChanged,
    Failed(Hash),
}

/// A person's response to a wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Response {
    /// Approves, rejects, or takes another of the phase's choices.
    Decide {
        outcome: String,
    },
    Answer,
    Extend {
        rounds: u32,
    },
    Retry,
    /// Overrides the phase's outcome.
    Settle {
        outcome: String,
    },
}

impl Ending {
    #[doc(hidden)]
    pub fn was_held(&self) -> bool {
        matches!(
            self,
            Self::Failed {
                failure: Failure::Held,
                ..
            }
        )
    }

    /// Whether the attempt began, or may have.
    pub fn has_run(&self) -> bool {
        !matches!(
            self,
            Self::Failed {
                failure: Failure::NeverStarted | Failure::Held,
                ..
            }
        )
    }
}

#[doc(hidden)]
impl Response {
    /// Whether the response sets the phase's outcome, rather than asking for another try.
    pub fn gives_outcome(&self) -> bool {
        !matches!(self, Self::Extend { .. } | Self::Retry)
    }
}
