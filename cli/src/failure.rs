//! How a command ends: its exit status, and for an error its cause and the next step.

use std::io;

use gatefold::Error;
use gatefold_adapters::AdapterError;
use gatefold_core::{DecodeError, Refusal};
use gatefold_modes::LoadError;
use gatefold_store::StoreError;

use crate::output;
use crate::session::{command, shell_word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    Interrupted = 130,
}

const ASK_AGAIN: &str = "get the file again from whoever exported it";

pub(crate) type Ran = Result<Exit, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    /// Empty if there is nothing to say.
    pub(crate) cause: String,
    next: Option<String>,
}

impl Failure {
    pub(crate) fn refused(cause: impl ToString, next: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, cause: cause.to_string(), next: Some(next.into()) }
    }

    pub(crate) fn usage(cause: impl ToString, next: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, ..Self::refused(cause, next) }
    }

    pub(crate) fn into_refusal(self) -> Self {
        Self { exit: Exit::Failed, ..self }
    }

    /// Adds a step to take after the one that mends the cause.
    pub(crate) fn then(self, step: &str) -> Self {
        let next =
            self.next.map_or(format!("mend that, then {step}"), |first| format!("{first}, then {step}"));
        Self { next: Some(next), ..self }
    }

    /// Names the next step if the cause did not suggest one.
    pub(crate) fn or_next(self, next: String) -> Self {
        Self { next: self.next.or(Some(next)), ..self }
    }

    /// Adds a hint after the next step.
    pub(crate) fn also(self, hint: &str) -> Self {
        Self { next: Some(self.next.map_or(hint.to_owned(), |next| format!("{next}; {hint}"))), ..self }
    }

    pub(crate) fn in_words(&self) -> String {
        format!(
            "{}\nhelp: {}",
            self.cause,
            self.next.as_deref().unwrap_or("mend that, and type the command again")
        )
    }

    fn plain(cause: impl ToString) -> Self {
        Self { exit: Exit::Failed, cause: cause.to_string(), next: None }
    }

    pub(crate) fn report(self) -> Exit {
        if !self.cause.is_empty() {
            output::remark(&format!("error: {}", self.in_words()));
        }
        self.exit
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // Whoever read the output, such as `head`, has all that they wanted.
            io::ErrorKind::BrokenPipe => Self { exit: Exit::Done, cause: String::new(), next: None },
            _ => Self::plain(error),
        }
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::usage(&error, &error.help)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let next = match &error {
            StoreError::Leased { run, .. } => {
                format!("watch it with `{}`", command(&format!("log {run} --follow")))
            }
            StoreError::Damaged { run, .. } => format!(
                "restore the journal from a backup, or see what is left with `{}`; other runs are not affected",
                command(&format!("log {run}"))
            ),
            StoreError::Altered { .. } => ASK_AGAIN.to_owned(),
            StoreError::WriteFailed { .. } => {
                "nothing recorded is lost; free some space or mend the disk".to_owned()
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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(error) => error.into(),
            Error::Input(_) => Self::usage(error, "see the mode's inputs with `gatefold modes MODE`"),
            Error::Limit(_) => Self::usage(error, "shorten it, or raise the limit with --limits"),
            Error::SecretNotSet(ref name) => Self::usage(&error, format!("export {name}")),
            Error::SecretStored(ref name) => {
                Self::usage(&error, format!("have the command read ${name} instead"))
            }
            Error::Workspace(error) | Error::Executor(error) => {
                error.downcast::<AdapterError>().map_or_else(Self::plain, |error| Self::from(*error))
            }
            Error::UnknownRun(_) => Self::refused(error, format!("list the runs with `{}`", command("runs"))),
            Error::Output(error) => error.into(),
            Error::Flawed(..) => Self::refused(error, ASK_AGAIN),
            Error::Diverged(..) => Self::refused(
                error,
                "nothing was changed; read the file as it is, or import it into another --store",
            ),
            Error::NoSuchEvent(..) => Self::usage(error, "see their numbers with `gatefold log`"),
            Error::RunExists(ref run) => {
                let next =
                    format!("go on with `{}`, or choose another --id", command(&format!("resume {run}")));
                Self::refused(error, next)
            }
            Error::Undecodable(.., DecodeError::Unknown { .. })
            | Error::Definition(..)
            | Error::Refused(Refusal::UnknownRules(_)) => {
                Self::refused(error, "use the version of Gatefold that wrote the run")
            }
            _ => Self::plain(error),
        }
    }
}

impl From<AdapterError> for Failure {
    fn from(error: AdapterError) -> Self {
        match &error {
            AdapterError::CheckoutBusy(run) => Self::refused(
                &error,
                format!("wait for it, or stop it with `{}`", command(&format!("cancel {run}"))),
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
            AdapterError::NoCommit => Self::refused(error, "commit something first, or leave out --worktree"),
            AdapterError::WorktreeExists(path) => Self::refused(
                &error,
                format!("choose another --id, or `git worktree remove --force {}`", shell_word(path)),
            ),
            AdapterError::InTheWay(_) => {
                Self::refused(error, "nothing was applied; move it, and apply again")
            }
            AdapterError::NotOurs(_) => {
                Self::refused(error, "nothing was changed; move it, and install again")
            }
            AdapterError::RoleNotCast(_) => Self::usage(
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
