use gatefold_project::context::Person;
use gatefold_project::ops::steer;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// The name that the function waits for
    name: String,
    /// The value. A string needs its quotes, as in '"paid"'
    #[arg(value_name = "JSON", default_value = "null", allow_negative_numbers = true, value_parser = json)]
    value: serde_json::Value,
    /// Do nothing if the run has had a signal with this id
    #[arg(long)]
    id: Option<String>,
}

fn json(written: &str) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(written)
}

pub(crate) async fn run(Arguments { run, name, value, id }: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let project = options.open().await?;
    let run = project.find(&run).await?;
    let sent = steer::signal(&project, &person, &run, &name, id.as_deref(), &value).await;
    sent.map_err(|error| error.or_hint(project.see_status(&run)))?;
    output::result(&format!("Run {run} has the signal."))?;
    Ok(Exit::Done)
}
