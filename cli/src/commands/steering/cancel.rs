use gatefold_project::ops::steer;
use gatefold_project::views::change::warn_of_lost_files;

use crate::commands::args::{Options, PersonFlag};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// Do not let an embedded function clean up
    #[arg(long)]
    kill: bool,
    #[command(flatten)]
    person: PersonFlag,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let run = project.load(&arguments.run).await?;
    if arguments.kill {
        steer::kill(&project, &person, &run).await?;
    }
    if !steer::cancel(&project, &person, &run).await? {
        let kill = project.command(&format!("cancel {} --kill", run.id));
        output::result(&format!(
            "Run {} is cancelled once its function has cleaned up. To end it now: {kill}",
            run.id
        ))?;
        return Ok(Exit::Done);
    }
    let rest = if run.state.is_hosted() {
        ". Only its host can stop a subagent that is at work"
    } else {
        ", and all its processes have stopped"
    };
    output::result(&format!("Run {} is cancelled{rest}.", run.id))?;
    warn_of_lost_files(&project, &project.engine.load(&run.id).await?).await;
    Ok(Exit::Done)
}
