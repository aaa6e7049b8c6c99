//! What events say about merging into a workspace.

use serde::{Deserialize, Serialize};

use crate::{Address, Branch};

/// A request to bring the change from one git tree to another into a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeRequest {
    /// The workspace's tree at the time of the request, if that is known.
    pub tree: Option<String>,
    /// The tree that the change begins from.
    pub from: String,
    pub source: MergeSource,
}

/// Where a change ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeSource {
    /// The tip of the run's branch, on which the workspace's next commit will go.
    Branch(Branch),
    /// The files that a part or a task has left in its worktree.
    Part { at: Address, tree: String },
}

/// A workspace after a merge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergedFiles {
    pub tree: String,
    /// For a part's worktree, the tree from which its own change now begins.
    pub baseline: Option<String>,
    /// The files that conflict, or that still have the markers of an earlier conflict.
    pub conflicts: Vec<String>,
    /// The files were taken out, since no commit would have them.
    pub removed: Vec<String>,
    /// The files are not just the result of the merge.
    pub was_edited: bool,
}
