//! The files that a run works on.

use async_trait::async_trait;
use gatefold_core::{Baseline, Limits, UntrackedChanges, WorkspaceView};

use crate::{BoxError, Error};

/// The place where one run's calls do their work, and where its artifacts appear as files.
#[async_trait]
pub trait Workspace: Send + Sync {
    /// The files as they are now.
    async fn look(&self) -> Result<WorkspaceView, BoxError>;

    /// What differs between two trees that [`look`](Self::look) gave, if each file may be a cache or a report: it is
    /// not under version control, and is not source code. None if any other file differs.
    ///
    /// Without this, a command whose pass is required cannot write a different file each time that it runs.
    async fn untracked_changes(&self, _from: &str, _to: &str) -> Result<Option<UntrackedChanges>, BoxError> {
        Ok(None)
    }

    /// Whether a person may edit the files while the run works. If they change during a review, it is then made
    /// again. Otherwise the reviewer must have written them, and its pass is an error.
    fn is_shared(&self) -> bool {
        false
    }

    /// Makes the artifact `name` hold `bytes`. It is also called for every artifact when a run is resumed.
    async fn put_artifact(&self, name: &str, bytes: &[u8]) -> Result<(), BoxError>;

    /// The files under `folder` among the artifacts, each by its artifact name. Together they must keep to the limits
    /// on a text and on items.
    async fn collect(&self, _folder: &str, _limits: &Limits) -> Result<Vec<(String, Vec<u8>)>, BoxError> {
        Err("this workspace has no files".into())
    }

    /// Commits the files if they are exactly `tree`, and returns the commit's id, or None if they are not. After a
    /// crash it may be asked again for a commit that it has made.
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
}

/// A commit that a workspace has made.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Its id.
    pub id: String,
    /// The files that the run has changed, and that it does not have.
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

/// A workspace that is looked at once, however often its view is asked for.
pub(crate) struct Glance<'a> {
    pub(crate) workspace: &'a dyn Workspace,
    view: Option<WorkspaceView>,
}

impl<'a> Glance<'a> {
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

    /// The next view is a new one.
    pub(crate) fn for_a_change(&mut self) -> &'a dyn Workspace {
        self.view = None;
        self.workspace
    }
}
