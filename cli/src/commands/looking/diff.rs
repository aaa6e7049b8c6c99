use gatefold_project::views::change::Diff;
use serde_json::json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// Show only the changes made in round N
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// The phase that --round refers to [default: the first with write tools]
    #[arg(long, requires = "round")]
    phase: Option<String>,
    /// Show only the change of one task or candidate, whether or not it was kept
    #[arg(long, value_name = "ID", conflicts_with = "round")]
    item: Option<String>,
    /// Show only the files, and how much each changed
    #[arg(long)]
    stat: bool,
    /// Print JSON with the two trees and the diff
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let project = options.open().await?;
    let run = project.load(&arguments.run).await?;
    let round = arguments.round.map(|round| (round, arguments.phase.as_deref()));
    let format: &[&str] = if arguments.stat {
        &["--stat"]
    } else {
        &["--patch", "--binary"]
    };
    let Diff {
        from,
        to,
        bytes: diff,
    } = match &arguments.item {
        Some(key) => Diff::of_item(&project, &run, key, format).await?,
        None => Diff::of(&project, &run, round, format).await?,
    };
    if arguments.json {
        output::json(&json!({ "from": from, "to": to, "diff": String::from_utf8_lossy(&diff) }))?;
    } else if diff.is_empty() {
        output::remark("Nothing was changed.");
    } else {
        output::exact(&diff)?;
    }
    Ok(Exit::Done)
}
