use gatefold_project::text::{local_date_and_time, truncate};
use gatefold_project::views::status::{StatusView, UNREADABLE};

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print a JSON list with each run's status
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let project = options.open().await?;
    if arguments.json {
        output::json(&StatusView::all_as_json(&project).await?)?;
        return Ok(Exit::Done);
    }
    let mut rows = vec![
        ["RUN", "STATUS", "MODE", "PHASE", "UPDATED", "GOAL"]
            .map(String::from)
            .to_vec(),
    ];
    rows.extend(StatusView::all(&project).await?.into_iter().map(|(id, view)| {
        match view {
            Ok(view) => vec![
                id.to_string(),
                match view.notable_outcome() {
                    Some(outcome) => format!("{} as {outcome}", view.status),
                    None => view.status.to_string(),
                },
                view.mode,
                view.phase.unwrap_or_default(),
                local_date_and_time(view.updated_at),
                truncate(&view.goal, 50),
            ],
            Err(error) => [id.as_str(), UNREADABLE, "", "", "", &error.cause]
                .map(String::from)
                .to_vec(),
        }
    }));
    if rows.len() == 1 {
        output::remark("There are no runs here yet. Start one with `gatefold run MODE GOAL`.");
    } else {
        output::result(&output::table(&rows))?;
    }
    Ok(Exit::Done)
}
