//! What the sandbox allowed a call, and what the run has changed that a person must approve.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The sandbox that a call ran in. The machine records it, and decides nothing by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Confinement {
    /// The operating system's mechanism.
    pub mechanism: String,
    /// The paths that the call could write, besides its temporary folder. `.` is the workspace.
    pub writable: Vec<String>,
    /// None if the network was open.
    pub hosts: Option<Vec<String>>,
    pub denials: Vec<SandboxDenial>,
}

/// Something that a call tried, and that its sandbox refused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SandboxDenial {
    pub denied: Denied,
    /// A path or a host.
    pub target: String,
    /// What would allow it.
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denied {
    Write,
    Read,
    Connect,
}

impl std::fmt::Display for SandboxDenial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let action = match self.denied {
            Denied::Write => "writing",
            Denied::Read => "reading",
            Denied::Connect => "a connection to",
        };
        write!(f, "refused {action} {:?}: {}", self.target, self.remedy)
    }
}

/// Protected files, each with a fingerprint of its content.
pub type ProtectedFiles = BTreeMap<String, String>;

/// The parts of the run's whole change that could make its checks pass unfairly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspection {
    pub protected: ProtectedFiles,
    /// A sentence for each file in which tests were deleted or skipped.
    pub weakened_tests: Vec<String>,
}

/// What is held back until a person approves the changes to protected files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HeldStep {
    /// A `once` or `as_user` call.
    Call,
    Commit,
    /// The end of the run, with this outcome.
    End(String),
}
