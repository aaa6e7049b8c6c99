//! Exit statuses.

use gatefold_core::RunEnd;
use gatefold_project::views::status::Status;
use gatefold_project::{ErrorKind, Result};

pub(crate) type CommandResult = Result<Exit>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    Interrupted = 130,
}

impl From<ErrorKind> for Exit {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Failed => Self::Failed,
            ErrorKind::Usage => Self::Usage,
            ErrorKind::ClosedPipe => Self::Done,
        }
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Ended(RunEnd::Completed) | Status::ReadyInHost | Status::Running => Self::Done,
            Status::Ended(_) => Self::Failed,
            Status::Waiting => Self::Waiting,
            Status::Ready | Status::Delayed | Status::Imported | Status::Interrupted | Status::Queued => {
                Self::Interrupted
            }
        }
    }
}
