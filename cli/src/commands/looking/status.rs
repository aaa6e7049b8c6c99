use gatefold_project::context::source;
use gatefold_project::views::change::warn_of_lost_files;
use gatefold_project::views::status::StatusView;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file [default: the run that was active last]
    #[arg(value_name = "RUN|FILE")]
    run: Option<String>,
    /// Show the status as of event N
    #[arg(long, value_name = "N")]
    at: Option<u64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, id) = source::open_or_latest(&options.open().await?, arguments.run.as_deref()).await?;
    let view = match arguments.at {
        Some(seq) => StatusView::from_log(&project, &project.engine.load_at(&id, seq).await?).await?,
        None => StatusView::load(&project, &id).await?,
    };
    output::status(&view, arguments.json)?;
    if arguments.at.is_none() && !arguments.json {
        warn_of_lost_files(&project, &project.engine.load(&id).await?).await;
    }
    Ok(Exit::Done)
}
