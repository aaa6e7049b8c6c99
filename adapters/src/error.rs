//! The adapters' error type.

use std::io;
use std::path::{Path, PathBuf};

/// An adapter's failure or refusal.
#[derive(Debug, thiserror::Error)]
pub enum AdapterError {
    #[error("could not use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("`git {command}` failed: {cause}")]
    Git { command: String, cause: String },
    #[error(
        "`git {command}` did not end in {minutes} minutes; a filter in .gitattributes may be waiting for something"
    )]
    GitHangs { command: String, minutes: u64 },
    #[error("the files of the snapshot {0:.12} are not here")]
    UnknownTree(String),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, &'static str),
    #[error("run {0} is writing in this checkout")]
    CheckoutBusy(String),
    #[error("the run's workspace, {}, is gone, has moved, or has lost its .git", .0.display())]
    WorkspaceGone(PathBuf),
    #[error(
        "{} is not under git, and has more than {files} files or {gibibytes} GiB to take a snapshot of; name those \
         that do not matter in a .gitignore",
        path.display()
    )]
    FolderTooLarge {
        path: PathBuf,
        files: usize,
        gibibytes: u64,
    },
    #[error("{} was saved while the change was being applied, and is as it was saved", .0.display())]
    SavedMeanwhile(PathBuf),
    #[error("{0}")]
    CannotCommit(String),
    /// What holds a commit, and what a person's answer does.
    #[error("{0}; `retry` {1}")]
    Question(String, String),
    #[error("the change was not merged, since it conflicts with other changes in {:.400}", .0.join(", "))]
    Conflicts(Vec<String>),
    #[error(
        "{0} ignored files and folders are past the 20,000 files or 1 GiB that are copied before a call writes here, and only \
         1,000 can be kept read-only instead; start the \
         run with --worktree, or put them in a folder that has no tracked file"
    )]
    TooManyIgnored(usize),
    #[error("{0}")]
    SetUpFailed(String),
    #[error("git knows no commit {0:?}")]
    UnknownRevision(String),
    #[error("that name is ambiguous: it can mean {} or {}", .0[0], .0[1])]
    AmbiguousRevision([String; 2]),
    #[error("the branch {0:?} {1}")]
    BranchUnusable(String, String),
    #[error("the run's files have {}, which looks like a credential or holds one", .0.display())]
    HasCredential(PathBuf),
    #[error("the export's files cannot be used: {0}")]
    BadPack(String),
    #[error("{0}")]
    Signature(String),
    #[error("a worktree needs a commit to start from, and this repository has none")]
    NoCommit,
    #[error("{} is in the way, and git does not track it", .0.display())]
    InTheWay(PathBuf),
    #[error("{} exists, and may belong to a run of another store", .0.display())]
    WorktreeExists(PathBuf),
    #[error("{} is in the way, and Gatefold did not install it", .0.display())]
    NotOurs(PathBuf),
    #[error("{} is a symbolic link, where Gatefold needs a real file or folder", .0.display())]
    UnexpectedLink(PathBuf),
    #[error("this machine cannot confine the run: {0}")]
    NoSandbox(String),
    #[error(
        "this machine cannot confine a run in your own checkout: namespaces cannot be set up ({0}), and Landlock cannot \
         guard .git and the store inside a folder that it lets an agent write"
    )]
    NeedsWorktree(String),
    #[error(
        "this machine cannot see which files a call writes in your checkout ({0}), so a call could destroy what you save meanwhile"
    )]
    CannotTrace(String),
    #[error("line {1} of {path} has a password or a token, which only namespaces could hide from a call that needs git's settings", path = .0.display())]
    LoginInGitSettings(PathBuf, usize),
    #[error("nobody plays the role `{0}`")]
    RoleWithoutAgent(String),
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
        self.map_err(|cause| AdapterError::Io {
            path: path.to_owned(),
            cause,
        })
    }
}

/// The first few, and how many more there are.
pub(crate) fn listed_briefly(names: &[String]) -> String {
    const MOST_NAMED: usize = 10;
    match names.split_at_checked(MOST_NAMED) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ => names.join(", "),
    }
}

/// The way on from [`AdapterError::LoginInGitSettings`].
pub const MOVE_THE_LOGIN: &str = "move it to a credential helper, as `git help credentials` describes; or let calls read it, by adding the file to `allow.read` in your own settings";
