use gatefold::internal::{Run, Source};
use gatefold_core::{Event, Hash, suggest};
use gatefold_project::context::{Project, source};
use gatefold_project::views::timeline::main_text;
use gatefold_project::{Error, Result};
use serde_json::json;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// An artifact's name, or an event's number from `log` [default: list the artifacts]
    artifact: Option<String>,
    /// Print JSON, which keeps the text's control characters
    #[arg(long)]
    json: bool,
    /// List the calls that the artifact came from, in place of its text
    #[arg(long, requires = "artifact")]
    sources: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, id) = source::open(&options.open().await?, &arguments.run).await?;
    let run = project.engine.load(&id).await?;
    let artifacts = &run.state.artifacts;
    let Some(name) = arguments.artifact else {
        if arguments.json {
            output::json(&Vec::from_iter(
                artifacts
                    .iter()
                    .map(|(name, hash)| json!({ "name": name, "hash": hash })),
            ))?
        } else {
            artifacts.keys().try_for_each(|name| output::result(name))?
        }
        return Ok(Exit::Done);
    };
    let hash = match (artifacts.get(&name), name.parse()) {
        (Some(_), _) if arguments.sources => {
            return print_sources(&project, &run, &name, arguments.json).await;
        }
        (Some(_), _) if run.state.binary_artifacts.contains(&name) && !arguments.json => {
            output::exact(&project.engine.artifact(&run, &name).await?.unwrap_or_default())?;
            return Ok(Exit::Done);
        }
        (Some(hash), _) => *hash,
        (None, Ok(seq)) if !arguments.sources => text_of_event(&project, &run, seq).await?,
        (None, _) => {
            return Err(Error::usage(
                format!("run {} has no artifact {name:?}", run.id),
                suggest(&name, artifacts.keys()),
            ));
        }
    };
    let text = project.text(&run.id, hash).await?;
    if arguments.json {
        output::json(
            &json!({ "name": name, "hash": hash, "text": text, "base64": run.state.binary_artifacts.contains(&name) }),
        )?;
    } else {
        output::result(&text)?;
    }
    Ok(Exit::Done)
}

async fn print_sources(project: &Project, run: &Run, artifact: &str, as_json: bool) -> CommandResult {
    let sources = project.engine.provenance(&run.id, artifact).await?;
    let as_object = |source: &Source| json!({ "seq": source.seq, "phase": source.at.path(), "item": source.at.item(), "at": source.at, "reused": source.reused });
    let as_row = |source: &Source| {
        let reused = source
            .reused
            .iter()
            .map(|(run, seq)| format!("reused from event {seq} of run {run}"));
        [source.seq.to_string(), source.at.label()]
            .into_iter()
            .chain(reused)
            .collect()
    };
    if as_json {
        output::json(&sources.iter().map(as_object).collect::<Vec<_>>())?
    } else {
        output::result(&output::table(&sources.iter().map(as_row).collect::<Vec<_>>()))?
    }
    Ok(Exit::Done)
}

async fn text_of_event(project: &Project, run: &Run, seq: u64) -> Result<Hash> {
    let page = project
        .engine
        .store()
        .read(&run.id, seq.saturating_sub(1))
        .await?;
    let event = page
        .first()
        .filter(|record| record.head.seq == seq)
        .and_then(|record| Event::decode(&record.bytes).ok());
    event.and_then(|event| main_text(&event.fact)).ok_or_else(|| {
        let next = format!(
            "find a prompt's or a reply's number with `{}`",
            project.command(&format!("log {}", run.id))
        );
        Error::usage(format!("run {} has no text at event {seq}", run.id), next)
    })
}
