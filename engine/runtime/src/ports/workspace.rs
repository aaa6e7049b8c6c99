//! The files that a run works on.

use async_trait::async_trait;
use gatefold_core::{Baseline, BranchCommit, Inspection, Limits, UntrackedChanges, WorkspaceView};

use crate::{BoxError, BranchRequest, Error};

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

    /// As [`commit`](Self::commit), for a workspace that can tell the run's own change from the rest of `tree`.
    #[doc(hidden)]
    async fn commit_change(
        &self,
        _baseline: &Baseline,
        tree: &str,
        message: &str,
    ) -> Result<Option<Commit>, BoxError> {
        Ok(self.commit(tree, message).await?.map(|id| Commit {
            id,
            left_out: Vec::new(),
        }))
    }

    /// As [`commit`](Self::commit), for a run that has a branch.
    #[doc(hidden)]
    async fn commit_on_branch(&self, _request: &BranchRequest) -> Result<Option<BranchCommit>, BoxError> {
        Err("this workspace has no branches".into())
    }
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

/// A workspace whose view is read once and then cached.
pub(crate) struct CachedWorkspace<'a> {
    pub(crate) workspace: &'a dyn Workspace,
    view: Option<WorkspaceView>,
}

impl<'a> CachedWorkspace<'a> {
    pub(crate) fn new(workspace: &'a dyn Workspace) -> Self {
        Self {
            workspace,
            view: None,
        }
    }

    pub(crate) async fn view(&mut self) -> crate::Result<WorkspaceView> {
        match &self.view {
            Some(view) => Ok(view.clone()),
            None => Ok(self
                .view
                .insert(self.workspace.look().await.map_err(Error::Workspace)?)
                .clone()),
        }
    }

    /// Clears the cached view, and returns the workspace for an operation that may change it.
    pub(crate) fn invalidate(&mut self) -> &'a dyn Workspace {
        self.view = None;
        self.workspace
    }
}
