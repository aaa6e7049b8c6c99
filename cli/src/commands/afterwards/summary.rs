use gatefold_project::context::source;
use gatefold_project::views::summary::summary;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file [default: the run that was active last]
    #[arg(value_name = "RUN|FILE")]
    run: Option<String>,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, id) = source::open_or_latest(&options.open().await?, arguments.run.as_deref()).await?;
    output::result(&summary(&project, &id).await?)?;
    Ok(Exit::Done)
}
