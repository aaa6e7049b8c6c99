//! What a lead can ask for at run time.

use serde::{Deserialize, Serialize};

use crate::{Grant, Hash, Proposal, Revision, RunId};

/// The work of one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// A call of the lead's own code. The input is JSON.
    Step {
        input: Hash,
        policy: Policy,
    },
    Sleep {
        millis: u64,
    },
    Approval {
        question: Hash,
        within_millis: Option<u64>,
    },
    /// Takes the oldest signal whose name is the task's key.
    Signal {
        within_millis: Option<u64>,
    },
    /// A child run, with its own log and driver. The input is JSON.
    Child {
        function: String,
        input: Hash,
        run: RunId,
    },
    /// Work for a role, which an agent or a mode plays.
    Role {
        message: Hash,
    },
    /// A role's question or approval request to a person.
    Person {
        question: Hash,
        grant: Option<Grant>,
    },
    /// Ends when somebody cancels the run. While it is open, the function gets to clean up.
    Cancellation,
    /// Work for an installed agent.
    Installed {
        revision: Box<Revision>,
        message: Hash,
    },
    /// A role's request that a person approve something.
    Proposal {
        question: Hash,
        proposal: Proposal,
    },
}

/// A retry policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// How many attempts may fail.
    pub attempts: u32,
    /// The delay after the first failure. The delay doubles with each further failure.
    pub back_off_millis: u64,
    /// The call is never retried unless a person asks.
    pub once: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            attempts: 3,
            back_off_millis: 1000,
            once: false,
        }
    }
}

/// The fields that must match when a task is replayed. Delays and policies are left out, so that code may
/// change them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSignature {
    /// The function that a child runs, or the installed agent.
    pub function: Option<String>,
    /// The input, or the question.
    pub input: Option<Hash>,
}

impl Work {
    pub const STEP: &str = "step";
    pub(crate) const SLEEP: &str = "sleep";
    pub(crate) const APPROVAL: &str = "approval";
    pub(crate) const SIGNAL: &str = "signal";
    pub const CHILD: &str = "child";
    pub const CANCELLATION: &str = "cancellation";

    /// The name of the phase that runs this work in a function. Empty for an agent's
    /// work, which functions do not use.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Step { .. } => Self::STEP,
            Self::Sleep { .. } => Self::SLEEP,
            Self::Approval { .. } => Self::APPROVAL,
            Self::Signal { .. } => Self::SIGNAL,
            Self::Child { .. } => Self::CHILD,
            Self::Cancellation => Self::CANCELLATION,
            Self::Role { .. } | Self::Person { .. } | Self::Installed { .. } | Self::Proposal { .. } => "",
        }
    }

    pub fn signature(&self) -> TaskSignature {
        let (function, input) = match self {
            Self::Step { input, .. }
            | Self::Approval { question: input, .. }
            | Self::Role { message: input }
            | Self::Proposal { question: input, .. }
            | Self::Person { question: input, .. } => (None, Some(*input)),
            Self::Installed { revision, message } => (Some(revision.agent.clone()), Some(*message)),
            Self::Child { function, input, .. } => (Some(function.clone()), Some(*input)),
            Self::Sleep { .. } | Self::Signal { .. } | Self::Cancellation => (None, None),
        };
        TaskSignature { function, input }
    }
}
