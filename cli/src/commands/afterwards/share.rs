use gatefold_project::context::Person;
use gatefold_project::ops::export::share;

use crate::commands::args::{Options, SignFlag};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// The git remote to push the record to
    #[arg(long, default_value = "origin")]
    remote: String,
    #[command(flatten)]
    sign: SignFlag,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let project = options.open().await?;
    let id = project.find(&arguments.run).await?;
    for run in share(&project, &person, &id, &arguments.remote, arguments.sign.key()).await? {
        output::result(&format!(
            "Shared the record of run {run}. Whoever can read that repository can read its prompts and replies."
        ))?;
    }
    Ok(Exit::Done)
}
