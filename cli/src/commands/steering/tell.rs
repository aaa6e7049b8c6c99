use gatefold_project::ops::steer;

use crate::commands::args::{Options, PersonFlag, checked_text};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// The message, which is added to the prompt of every later agent call
    #[arg(value_parser = checked_text)]
    text: String,
    #[command(flatten)]
    person: PersonFlag,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let run = project.load(&arguments.run).await?;
    let told = steer::tell(&project, &person, &run, &arguments.text).await;
    told.map_err(|error| error.or_hint(project.see_status(&run.id)))?;
    output::result(&format!(
        "Recorded. The next agents of run {} will be told; one that is at work now will not.",
        run.id
    ))?;
    Ok(Exit::Done)
}
