//! The files that a run works on.

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use gatefold_core::{
    Baseline, Branch, BranchCommit, Inspection, Limits, MergeRequest, MergedFiles, Revision, StalePass,
    Texts, Time, UntrackedChanges, WorkspaceView,
};

use crate::{BoxError, BranchRequest};

/// The place where one run's calls do their work, and where its artifacts appear as files.
#[async_trait]
pub trait Workspace: Send + Sync {
    /// The files as they are now.
    async fn look(&self) -> Result<WorkspaceView, BoxError>;

    /// The differences between two trees from [`look`](Self::look), provided that every changed file could be
    /// a cache or a report: untracked, and not source code. None if any other file differs.
    ///
    /// Without this, a command whose pass is required cannot write a different file each time that it runs.
    async fn untracked_changes(&self, _from: &str, _to: &str) -> Result<Option<UntrackedChanges>, BoxError> {
        Ok(None)
    }

    /// The files that were written `during` a call, and the folders that were moved, if they are the same in the trees before
    /// and after it. For a review, also `FOLDER/*` if a file has come and gone there. This is asked only if nothing has watched the call.
    #[doc(hidden)]
    async fn rewritten(
        &self,
        _trees: [&str; 2],
        _during: RangeInclusive<Time>,
        _is_review: bool,
    ) -> Result<Vec<String>, BoxError> {
        Ok(Vec::new())
    }

    /// Looks for protected files and weakened tests in the run's own change, which has led to `tree`. `earlier` is
    /// the previous answer.
    #[doc(hidden)]
    async fn inspect(
        &self,
        _baseline: &Baseline,
        _tree: &str,
        earlier: &Inspection,
    ) -> Result<Inspection, BoxError> {
        Ok(earlier.clone())
    }

    /// Whether a person may edit the files while the run works. If so, a review is repeated when the files
    /// change during it. If not, the reviewer must have changed them, and its pass is an error.
    fn is_shared(&self) -> bool {
        false
    }

    /// Writes `bytes` to the artifact `name`. Also called for every artifact when a run is resumed.
    async fn put_artifact(&self, name: &str, bytes: &[u8]) -> Result<(), BoxError>;

    /// The artifact files under `folder`, each with its artifact name. Together they must stay within the
    /// text and item limits.
    async fn collect(&self, _folder: &str, _limits: &Limits) -> Result<Vec<(String, Vec<u8>)>, BoxError> {
        Err("this workspace has no files".into())
    }

    /// Commits the files if they are exactly `tree`, and returns the commit's id, or None if they differ.
    /// Must be idempotent: after a crash, the same commit may be requested again.
    async fn commit(&self, _tree: &str, _message: &str) -> Result<Option<String>, BoxError> {
        Err("this workspace cannot make commits".into())
    }

    /// As [`commit`](Self::commit), for a workspace that can tell the run's own change from the rest of the tree.
    #[doc(hidden)]
    async fn commit_change(&self, request: &CommitRequest) -> Result<Option<Commit>, BoxError> {
        Ok(self
            .commit(&request.tree, &request.message)
            .await?
            .map(|id| Commit {
                id,
                left_out: Vec::new(),
            }))
    }

    /// As [`commit`](Self::commit), for a run that has a branch.
    #[doc(hidden)]
    async fn commit_on_branch(&self, _request: &BranchRequest) -> Result<Option<BranchCommit>, BoxError> {
        Err("this workspace has no branches".into())
    }

    /// The workspace of a part or a task that works apart from these files. It is made if it does not exist.
    #[doc(hidden)]
    async fn worktree(&self, _worktree: WorktreeRequest) -> Result<Arc<dyn Workspace>, BoxError> {
        Err("this workspace cannot give parts worktrees of their own".into())
    }

    /// Does nothing if there is no such worktree.
    #[doc(hidden)]
    async fn remove_worktree(&self, _worktree: WorktreeRequest) -> Result<(), BoxError> {
        Ok(())
    }

    /// The agent's revision that a folder of `tree` has. Its files are added to `texts`.
    #[doc(hidden)]
    fn revision(
        &self,
        _tree: &str,
        _folder: &str,
        _limits: &Limits,
        _texts: &mut Texts,
    ) -> Result<Revision, BoxError> {
        Err("this workspace has no files".into())
    }

    /// Must be idempotent: after a crash, the same merge may be requested again.
    #[doc(hidden)]
    async fn merge_in(&self, _merge: &Merging) -> Result<MergedFiles, BoxError> {
        Err("this workspace cannot merge".into())
    }
}

/// A commit that a run without a branch has asked for.
#[derive(Clone, Debug)]
pub struct CommitRequest {
    /// Tells whether a person has answered the last question.
    pub key: gatefold_core::QuestionKey,
    /// What tells the run's change from the rest.
    pub baseline: Baseline,
    /// The snapshot that has passed.
    pub tree: String,
    /// The message, without the trailer that names the run.
    pub message: String,
    /// With this, only that commit may be made, and later edits do not matter.
    pub check: Option<gatefold_core::CommitCheck>,
    /// The snapshots that an earlier run's objection stands against, each after its phase.
    pub earlier_objections: Vec<(String, String)>,
    /// The phases whose last verdict was an objection to an earlier run's change.
    pub still_objecting: Vec<String>,
    /// A person decides if a commit of one of their snapshots would differ from this one.
    pub stale_passes: Vec<StalePass>,
}

/// The worktree of a part or a task.
#[derive(Clone, Debug)]
pub struct WorktreeRequest {
    /// It is unique within the run.
    pub name: String,
    /// The commit that it is at. Without one, it begins as a copy of the workspace around it.
    pub base: Option<Branch>,
    /// Its files as they were last recorded, if it has been used.
    pub tree: Option<String>,
}

/// A merge that a run has asked for.
#[derive(Clone, Debug)]
pub struct Merging {
    /// The same for every try at this merge.
    pub key: String,
    /// What to merge.
    pub request: MergeRequest,
    /// What tells the workspace's own change from the rest.
    pub baseline: Option<Baseline>,
    /// The conflicts of the workspace's last merge.
    pub earlier_conflicts: Vec<String>,
}

/// A commit that a workspace has made.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The commit's id.
    pub id: String,
    /// The files that the run changed but the commit omits.
    pub left_out: Vec<String>,
}

/// For a run without files. Its artifacts are only in its log, and a count of writing calls stands for its tree.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoWorkspace;

#[async_trait]
impl Workspace for NoWorkspace {
    async fn look(&self) -> Result<WorkspaceView, BoxError> {
        Ok(WorkspaceView::default())
    }

    async fn put_artifact(&self, _: &str, _: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }
}
