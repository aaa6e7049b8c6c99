use gatefold_project::ops::steer;

use crate::commands::args::{Options, PersonFlag};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// The grant as `status` shows it, such as host:crates.io or secret:NPM_TOKEN
    grant: String,
    #[command(flatten)]
    person: PersonFlag,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let run = project.load(&arguments.run).await?;
    let id = &run.id;
    let revoked = steer::revoke(&project, &person, &run, &arguments.grant).await;
    revoked.map_err(|error| error.or_hint(project.see_status(id)))?;
    output::result(&format!(
        "Revoked. No further call of run {id} has it; one that is at work keeps it until it ends."
    ))?;
    Ok(Exit::Done)
}
