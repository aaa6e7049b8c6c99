//! What can go wrong at the edge.

use std::io;
use std::path::{Path, PathBuf};

/// An adapter's failure or refusal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdapterError {
    #[error("could not use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("`git {command}` failed: {cause}")]
    Git { command: String, cause: String },
    #[error("this repository has no git tree {0:.12}")]
    UnknownTree(String),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, &'static str),
    #[error("run {0} is writing in this checkout")]
    CheckoutBusy(String),
    #[error("{} is not a git checkout", .0.display())]
    NotUnderGit(PathBuf),
    #[error("a worktree needs a commit to start from, and this repository has none")]
    NoCommit,
    #[error("{} is in the way, and git does not track it", .0.display())]
    InTheWay(PathBuf),
    #[error("{} exists: an interrupted start left it, or a run of another store has it", .0.display())]
    WorktreeExists(PathBuf),
    #[error("{} is in the way, and Gatefold did not install it", .0.display())]
    NotOurs(PathBuf),
    #[error("nobody plays the role `{0}`")]
    RoleNotCast(String),
    #[error("the program `{0}` cannot be found")]
    ProgramMissing(String),
    #[error("the call's supervisor could not begin: {0}")]
    Supervisor(String),
    #[error("a call's result cannot be written to {}: {why}. Its supervisor holds it until it can", path.display())]
    ResultHeld { path: PathBuf, why: String },
}

pub(crate) type Result<T> = std::result::Result<T, AdapterError>;

pub(crate) trait At<T> {
    /// Names the file that an I/O error is about.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| AdapterError::Io { path: path.to_owned(), cause })
    }
}
