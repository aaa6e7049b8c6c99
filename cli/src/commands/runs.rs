use serde_json::json;

use crate::Options;
use crate::failure::{Exit, Ran};
use crate::output::{self, gist};
use crate::session::Session;
use crate::summary::Summary;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print a list with each run's status
    #[arg(long)]
    json: bool,
}

const UNREADABLE: &str = "unreadable";

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let mut rows = vec![["RUN", "STATUS", "MODE", "PHASE", "UPDATED", "GOAL"].map(String::from).to_vec()];
    let mut objects = Vec::new();
    for id in session.engine.store().list().await?.into_iter().rev() {
        // One run that cannot be read must not hide the others.
        match (Summary::load(&session, &id).await, arguments.json) {
            (Ok(summary), true) => objects.push(json!(summary)),
            (Err(failure), true) => {
                objects.push(json!({ "run": id, "status": UNREADABLE, "error": failure.cause }))
            }
            (Ok(Summary { status, mode, phase, updated_locally, goal, .. }), false) => {
                rows.push(vec![
                    id.to_string(),
                    status,
                    mode,
                    phase.unwrap_or_default(),
                    updated_locally,
                    gist(&goal, 50),
                ]);
            }
            (Err(failure), false) => {
                rows.push([id.as_str(), UNREADABLE, "", "", "", &failure.cause].map(String::from).to_vec());
            }
        }
    }
    if arguments.json {
        output::json(&objects)?;
    } else if rows.len() == 1 {
        output::remark("There are no runs here yet. Start one with `gatefold run MODE GOAL`.");
    } else {
        output::result(&output::table(&rows))?;
    }
    Ok(Exit::Done)
}
