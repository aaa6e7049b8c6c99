//! What events say about a run's branch, and about the run that it follows.

use serde::{Deserialize, Serialize};

use crate::{Apply, Hash, RunId, Time};

/// A git branch, as the run expects to find it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// The parent of the run's next commit.
    pub commit: String,
    /// That commit's tree.
    pub tree: String,
    /// Whether the branch is at `commit`. Otherwise it must not exist.
    pub exists: bool,
}

/// The commit that the run's branch has been moved to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BranchCommit {
    pub commit: String,
    pub tree: String,
    /// The snapshot that it was made from.
    pub passed: String,
    /// The files in which that snapshot differs from the commit, such as credentials and caches.
    pub left_out: Vec<String>,
}

/// What a follow-up takes over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierRun {
    pub run: RunId,
    /// What every agent is told about it.
    pub account: Hash,
    /// Set if its change counts as part of the follow-up's: the git tree before that change, and the time of that tree.
    pub base: Option<(String, Time)>,
    /// How much of that change is in the person's files already.
    pub applied: Option<Apply>,
}
