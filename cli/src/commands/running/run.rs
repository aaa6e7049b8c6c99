use gatefold_project::ops::start::{DrivenRequest, enqueue, start};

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
    /// Only record the run and print its id, for a `gatefold worker` on this machine to drive
    #[arg(long, conflicts_with = "detach")]
    enqueue: bool,
    #[command(flatten)]
    driving: DriveFlags,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let request = arguments.starting.request();
    let driven = DrivenRequest {
        agents: arguments.driving.agents.choice(),
        worktree: arguments.worktree,
        sandbox: arguments.driving.sandbox,
        checkpoints: arguments.driving.pause_after.clone(),
    };
    if arguments.enqueue {
        let (project, id) = enqueue(options.locate()?, &request, &driven).await?;
        let note = format!("Run {id} is recorded. `{}` drives it.", project.command("worker"));
        return output::run_id(&project, &id, &note, arguments.driving.json).await;
    }
    let (project, leased) = start(options.locate()?, &request, &driven).await?;
    arguments.driving.drive(&project, leased).await
}
