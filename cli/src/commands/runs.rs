use gatefold_core::RunId;
use serde_json::{Value, json};

use crate::Options;
use crate::failure::{Exit, Failure, Ran};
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
    if arguments.json {
        return output::json(&as_objects(&session).await?).map(|()| Exit::Done);
    }
    let mut rows = vec![["RUN", "STATUS", "MODE", "PHASE", "UPDATED", "GOAL"].map(String::from).to_vec()];
    rows.extend(summaries(&session).await?.into_iter().map(|(id, summary)| match summary {
        Ok(Summary { status, mode, phase, updated_locally, goal, .. }) => {
            vec![id.to_string(), status, mode, phase.unwrap_or_default(), updated_locally, gist(&goal, 50)]
        }
        Err(failure) => [id.as_str(), UNREADABLE, "", "", "", &failure.cause].map(String::from).to_vec(),
    }));
    if rows.len() == 1 {
        output::remark("There are no runs here yet. Start one with `gatefold run MODE GOAL`.");
    } else {
        output::result(&output::table(&rows))?;
    }
    Ok(Exit::Done)
}

pub(crate) async fn as_objects(session: &Session) -> Result<Vec<Value>, Failure> {
    let object = |(id, summary): (RunId, Result<Summary, Failure>)| match summary {
        Ok(summary) => json!(summary),
        Err(failure) => json!({ "run": id, "status": UNREADABLE, "error": failure.cause }),
    };
    Ok(summaries(session).await?.into_iter().map(object).collect())
}

/// The latest first. One run that cannot be read must not hide the others.
async fn summaries(session: &Session) -> Result<Vec<(RunId, Result<Summary, Failure>)>, Failure> {
    let mut summaries = Vec::new();
    for id in session.engine.store().list().await?.into_iter().rev() {
        summaries.push((id.clone(), Summary::load(session, &id).await));
    }
    Ok(summaries)
}
