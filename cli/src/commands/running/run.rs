use gatefold_project::ops::draft::StartRequest;
use gatefold_project::ops::start::{DrivenRequest, enqueue, start};
use gatefold_project::{Error, Result};

use crate::commands::args::{DriveFlags, Options, StartFlags};
use crate::terminal::exit::CommandResult;
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    starting: StartFlags,
    /// Work in a separate git worktree, which starts as a copy of your files
    #[arg(long)]
    worktree: bool,
    /// Work in a worktree from a clean commit, and commit what passes on this branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// The commit that a new branch begins at [default: HEAD]
    #[arg(long, value_name = "REV")]
    from: Option<String>,
    /// Only record the run and print its id, for a `gatefold worker` on this machine to drive
    #[arg(long, conflicts_with = "detach")]
    enqueue: bool,
    #[command(flatten)]
    driving: DriveFlags,
}

impl Arguments {
    fn driven(&self) -> DrivenRequest {
        DrivenRequest {
            agents: self.driving.agents.choice(),
            worktree: self.worktree,
            branch: self.branch.clone(),
            from: self.from.clone(),
            sandbox: self.driving.sandbox,
            checkpoints: self.driving.pause_after.clone(),
        }
    }

    pub(super) fn for_schedule(self) -> Result<(StartRequest, DrivenRequest)> {
        let driven = self.driven();
        let request = self.starting.request();
        if self.enqueue
            || self.driving.detach
            || request.id.is_some()
            || request
                .input_files
                .iter()
                .any(|(_, path)| path.as_os_str() == "-")
            || request.goal_file.as_deref() == Some("-".as_ref())
        {
            return Err(Error::usage(
                "a schedule names and enqueues its runs itself, and has no stdin",
                "leave out --id, --enqueue, --detach, and `-` as a file",
            ));
        }
        Ok((request, driven))
    }
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let driven = arguments.driven();
    let request = arguments.starting.request();
    if arguments.enqueue {
        let (project, id) = enqueue(options.locate()?, &request, &driven).await?;
        let note = format!("Run {id} is recorded. `{}` drives it.", project.command("worker"));
        return output::run_id(&project, &id, &note, arguments.driving.json).await;
    }
    let (project, leased) = start(options.locate()?, &request, &driven).await?;
    arguments.driving.drive(&project, leased).await
}
