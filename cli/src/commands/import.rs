use gatefold_core::Stage;
use serde_json::json;

use crate::failure::{Exit, Ran};
use crate::output::{self, counted};
use crate::session::{Session, command, refuse_inside_call};
use crate::{Options, record};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What `export` wrote, or - for stdin
    file: String,
    /// Print one object
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::locate(options)?;
    let (file, id) = record::of_file(&arguments.file, &session)?;
    // Before the store is created, so that a bad file leaves nothing behind.
    record::check_file(&file, &id).await?;
    let session = session.with_store().await?;
    let added = session.engine.import(&file.engine, &id).await?;
    let run = session.engine.load(&id).await?;
    if arguments.json {
        output::json(&json!({ "run": id, "added": added, "events": run.head.seq, "head": run.head.hash }))?;
    } else if added == 0 {
        output::result(&format!("This store has all of that run, {id}, already."))?;
    } else {
        output::result(&format!(
            "Added {} of run {id}. See it with `{}`.",
            counted(added, "event"),
            command(&format!("status {id}"))
        ))?;
    }
    if added > 0 && !matches!(run.state.stage, Stage::Ended(_)) {
        output::remark(&format!(
            "It is not finished, and nothing drives it until `{}`. That runs the commands and agents that the file names, so do that only if you trust it.",
            command(&format!("resume {id}"))
        ));
    }
    Ok(Exit::Done)
}
