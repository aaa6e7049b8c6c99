use gatefold_core::RegistryChange;
use gatefold_project::context::Person;
use gatefold_project::ops::agents::change;
use gatefold_project::text::local_date_and_time;
use gatefold_project::views::registry::notes_to_json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Keep later runs from finding this note
    #[arg(long, value_name = "KEY", conflicts_with = "json")]
    forget: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(Arguments { forget, json }: Arguments, options: &Options) -> CommandResult {
    let project = options.open().await?;
    if let Some(key) = forget {
        change(
            &project,
            &Person::identify(None)?,
            RegistryChange::NoteForgotten { key },
        )
        .await?;
        output::result("The note is forgotten.")?;
        return Ok(Exit::Done);
    }
    let registry = project.engine.registry().await?;
    if json {
        output::json(&notes_to_json(&registry))?;
        return Ok(Exit::Done);
    }
    for (key, note) in &registry.notes {
        let source = note
            .value
            .source
            .as_ref()
            .map(|source| format!(", citing {source:?}"));
        let lines = String::from_iter(note.value.content.lines().map(|line| format!("\n  | {line}")));
        output::result(&format!(
            "{key}: stored on {} by {}{}{lines}",
            local_date_and_time(note.time),
            note.by,
            source.unwrap_or_default()
        ))?;
    }
    Ok(Exit::Done)
}
