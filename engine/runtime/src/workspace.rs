//! The files that a run works on.

use async_trait::async_trait;
use gatefold_core::WorkspaceView;

use crate::BoxError;

/// The place where one run's calls do their work, and where its artifacts appear as files.
#[async_trait]
pub trait Workspace: Send + Sync {
    /// The files as they are now.
    async fn look(&self) -> Result<WorkspaceView, BoxError>;

    /// Makes the artifact `name` hold `text`. It is also called for every artifact when a run is resumed.
    async fn put_artifact(&self, name: &str, text: &str) -> Result<(), BoxError>;

    /// Commits the files if they are exactly `tree`, and returns the commit's id, or None if they are not. After a
    /// crash it may be asked again for a commit that it has made.
    async fn commit(&self, _tree: &str, _message: &str) -> Result<Option<String>, BoxError> {
        Err("this workspace cannot make commits".into())
    }
}

/// For a run without files. Its artifacts are only in its log, and a count of writing calls stands for its tree.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoWorkspace;

#[async_trait]
impl Workspace for NoWorkspace {
    async fn look(&self) -> Result<WorkspaceView, BoxError> {
        Ok(WorkspaceView::default())
    }

    async fn put_artifact(&self, _: &str, _: &str) -> Result<(), BoxError> {
        Ok(())
    }
}
