use gatefold_core::Stage;
use gatefold_project::context::Person;
use gatefold_project::ops::copy::{Imported, import};
use gatefold_project::text::counted;
use serde_json::json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file that `export` wrote, or - for stdin
    file: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let Imported { project, run, added } = import(options.locate()?, &person, &arguments.file).await?;
    let id = &run.id;
    if arguments.json {
        output::json(&json!({ "run": id, "added": added, "events": run.head.seq, "head": run.head.hash }))?;
    } else if added == 0 {
        output::result(&format!("This store has all of that run, {id}, already."))?;
    } else {
        output::result(&format!(
            "Added {} of run {id}. See it with `{}`.",
            counted(added, "event"),
            project.command(&format!("status {id}"))
        ))?;
    }
    if added > 0 && !matches!(run.state.stage, Stage::Ended(_)) {
        output::remark(&format!(
            "It is not finished, and nothing drives it until `{}`. That runs the commands and agents that the file names, so do that only if you trust it.",
            project.command(&format!("resume {id}"))
        ));
    }
    Ok(Exit::Done)
}
