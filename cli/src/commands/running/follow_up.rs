use gatefold_core::RunId;
use gatefold_project::Error;
use gatefold_project::context::Person;
use gatefold_project::ops::follow_up::{FollowUpRequest, follow_up};

use crate::commands::args::{DriveFlags, Options, checked_text};
use crate::terminal::exit::CommandResult;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The id of a run that has ended, or a prefix of it
    run: String,
    /// What else to do, in plain words
    #[arg(value_parser = checked_text)]
    text: String,
    /// A name for the follow-up [default: a random one]
    #[arg(long)]
    id: Option<RunId>,
    /// Commit what passes on this branch [default: the run's own, if it has one]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    #[command(flatten)]
    driving: DriveFlags,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let Arguments {
        run,
        text,
        id,
        branch,
        driving,
    } = arguments;
    let request = FollowUpRequest {
        goal: text,
        id,
        branch,
        agents: driving.agents.choice(),
        sandbox: driving.sandbox,
        checkpoints: driving.pause_after.clone(),
    };
    if !request.agents.modes().is_empty() {
        return Err(Error::usage(
            "a follow-up keeps the modes of its run",
            "give mode:NAME to `gatefold run`",
        ));
    }
    let project = options.open().await?;
    let leased = follow_up(&project, &person, &project.load(&run).await?, &request).await?;
    driving.drive(&project, leased).await
}
