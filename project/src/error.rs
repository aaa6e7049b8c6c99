//! Why an operation failed, and what the user can do next.

use std::io;

use gatefold::Error as EngineError;
use gatefold_adapters::AdapterError;
use gatefold_core::{DecodeError, Refusal};
use gatefold_modes::LoadError;
use gatefold_store::StoreError;

use crate::text::shell_word;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const ASK_AGAIN: &str = "get the file again from whoever exported it";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The operation was refused, or something that it needs has failed.
    Failed,
    /// The request itself is wrong, or a file that it names is invalid.
    Usage,
    /// The reader of the output, such as `head`, has closed the pipe.
    ClosedPipe,
}

#[derive(Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    pub(crate) hint: Option<String>,
}

impl Error {
    pub fn refused(cause: impl ToString, hint: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Failed,
            cause: cause.to_string(),
            hint: Some(hint.into()),
        }
    }

    pub fn usage(cause: impl ToString, hint: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Usage,
            ..Self::refused(cause, hint)
        }
    }

    fn plain(cause: impl ToString) -> Self {
        Self {
            kind: ErrorKind::Failed,
            cause: cause.to_string(),
            hint: None,
        }
    }

    #[must_use]
    pub fn into_refusal(self) -> Self {
        Self {
            kind: ErrorKind::Failed,
            ..self
        }
    }

    /// Adds a step to take after the one that fixes the cause.
    #[must_use]
    pub fn then(self, step: &str) -> Self {
        let first = self.hint.as_deref().unwrap_or("fix that");
        Self {
            hint: Some(format!("{first}, then {step}")),
            ..self
        }
    }

    /// Sets the hint if there is none yet.
    #[must_use]
    pub fn or_hint(self, hint: String) -> Self {
        Self {
            hint: self.hint.or(Some(hint)),
            ..self
        }
    }

    /// Adds a second hint.
    #[must_use]
    pub fn also(self, hint: &str) -> Self {
        let both = self
            .hint
            .map_or(hint.to_owned(), |first| format!("{first}; {hint}"));
        Self {
            hint: Some(both),
            ..self
        }
    }

    /// Adds `--store` to the commands that the hint suggests. The layers that raise an error do not know the store.
    #[must_use]
    pub fn with_store_flag(self, store: Option<&str>) -> Self {
        match (store, &self.hint) {
            (Some(store), Some(hint)) if !hint.contains("`gatefold --store ") => Self {
                hint: Some(hint.replace("`gatefold ", &format!("`gatefold --store {store} "))),
                ..self
            },
            _ => self,
        }
    }

    /// The cause, and the hint on a second line.
    pub fn describe(&self) -> String {
        let hint = self
            .hint
            .as_deref()
            .unwrap_or("fix that, and type the command again");
        format!("{}\nhelp: {hint}", self.cause)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self {
                kind: ErrorKind::ClosedPipe,
                ..Self::plain(error)
            },
            _ => Self::plain(error),
        }
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        Self::usage(&error, &error.help)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let next = match &error {
            StoreError::Leased { run, .. } => {
                format!("watch it with `gatefold log {run} --follow`")
            }
            StoreError::Damaged { run, .. } => format!(
                "restore the journal from a backup, or see what is left with `gatefold log {run}`; other runs are not affected"
            ),
            StoreError::Altered { .. } => ASK_AGAIN.to_owned(),
            StoreError::WriteFailed { .. } => {
                "nothing recorded is lost; free some space or fix the disk".to_owned()
            }
            StoreError::Database { .. } => "check the URL, and that the server is up".to_owned(),
            StoreError::Unresponsive { holder, .. } => match holder.pid {
                Some(pid) => format!("wake it with `kill -CONT {pid}`"),
                None => "wait for it".to_owned(),
            },
            _ => return Self::plain(error),
        };
        Self::refused(error, next)
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Store(error) => error.into(),
            EngineError::Input(_) => Self::usage(error, "see the mode's inputs with `gatefold modes MODE`"),
            EngineError::Limit(_) => Self::usage(error, "shorten it, or raise the limit with --limits"),
            EngineError::SecretNotSet(ref name) => Self::usage(&error, format!("export {name}")),
            EngineError::SecretStored(ref name) => {
                Self::usage(&error, format!("have the command read ${name} instead"))
            }
            EngineError::Workspace(error) | EngineError::Executor(error) => error
                .downcast::<AdapterError>()
                .map_or_else(Self::plain, |error| Self::from(*error)),
            EngineError::UnknownRun(_) => Self::refused(error, "list the runs with `gatefold runs`"),
            EngineError::Output(error) => error.into(),
            EngineError::Flawed(..) => Self::refused(error, ASK_AGAIN),
            EngineError::Diverged(..) => Self::refused(
                error,
                "nothing was changed; read the file as it is, or import it into another --store",
            ),
            EngineError::NoSuchEvent(..) => Self::usage(error, "see their numbers with `gatefold log`"),
            EngineError::RunExists(ref run) => {
                let next = format!("go on with `gatefold resume {run}`, or choose another --id");
                Self::refused(error, next)
            }
            EngineError::Undecodable(.., DecodeError::Unknown { .. })
            | EngineError::Definition(..)
            | EngineError::Refused(Refusal::UnknownRules(_)) => {
                Self::refused(error, "use the version of Gatefold that wrote the run")
            }
            _ => Self::plain(error),
        }
    }
}

impl From<AdapterError> for Error {
    fn from(error: AdapterError) -> Self {
        match &error {
            AdapterError::CheckoutBusy(run) => Self::refused(
                &error,
                format!("wait for it, or stop it with `gatefold cancel {run}`"),
            ),
            AdapterError::UnknownTree(_) => Self::refused(
                error,
                "they are in the `snapshots` folder of the store where the run was made, and need the commit that it began from",
            ),
            AdapterError::WorkspaceGone(_) => Self::refused(
                error,
                "`resume` restores a worktree; after moving a project, resume the run from there, with --here if its store is elsewhere",
            ),
            AdapterError::SavedMeanwhile(_) => Self::refused(error, "apply again, to merge the rest with it"),
            AdapterError::NeedsWorktree(_) => Self::refused(
                error,
                "start a new run with --branch or --worktree, which Landlock can confine; or allow namespaces, as docs/sandbox.md \
                 describes; or run or resume it without a sandbox, with --sandbox off",
            ),
            AdapterError::CannotTrace(_) => Self::refused(
                error,
                "start a new run with --branch or --worktree; or run or resume it without a sandbox, with --sandbox off",
            ),
            AdapterError::LoginInGitSettings(..) => Self::usage(error, gatefold_adapters::MOVE_THE_LOGIN),
            AdapterError::NoSandbox(_) => Self::refused(
                error,
                "allow namespaces or Landlock, as docs/sandbox.md describes; or go without a sandbox, with --sandbox off",
            ),
            AdapterError::UnexpectedLink(_) => Self::refused(error, "remove the link, and resume the run"),
            AdapterError::UnknownRevision(_) => Self::usage(error, "fetch it, or correct its name"),
            AdapterError::AmbiguousRevision(_) => Self::refused(error, "write the one that you mean in full"),
            AdapterError::BranchUnusable(..) => Self::refused(
                error,
                "choose another --branch, or switch that checkout to another branch",
            ),
            AdapterError::HasCredential(_) => Self::refused(
                error,
                "export the run without --files, and hand its change on as a branch",
            ),
            AdapterError::BadPack(_) => Self::refused(
                error,
                "import it in a clone that has the commit which the run began from",
            ),
            AdapterError::Signature(_) => Self::refused(
                error,
                "this needs OpenSSH 8.2 or later; name a key with --sign=FILE, or set git's gpg.format and user.signingKey",
            ),
            AdapterError::NoCommit => Self::refused(error, "commit something first, or leave out --worktree"),
            AdapterError::WorktreeExists(path) => Self::refused(
                &error,
                format!(
                    "choose another --id, or `git worktree remove --force {}`",
                    shell_word(path)
                ),
            ),
            AdapterError::InTheWay(_) => {
                Self::refused(error, "nothing was applied; move it, and apply again")
            }
            AdapterError::NotOurs(_) => {
                Self::refused(error, "nothing was changed; move it, and install again")
            }
            AdapterError::RoleWithoutAgent(_) => Self::usage(
                error,
                "name an agent with `--agent claude` or `--agent-cmd COMMAND`, or in gatefold.toml",
            ),
            AdapterError::ProgramMissing(_) => {
                Self::usage(error, "install it, or name another agent with --agent")
            }
            _ => Self::plain(error),
        }
    }
}
