use gatefold::Run;
use gatefold::machine::{Event, Hash, suggest};
use serde_json::json;

use crate::Options;
use crate::failure::{Exit, Failure, Ran};
use crate::output;
use crate::session::{Session, command};
use crate::story::main_text;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// An artifact's name, or an event's number from `log` [default: list the artifacts]
    artifact: Option<String>,
    /// Print an object, whose text is exact and so keeps its control characters
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let run = session.engine.load(&session.find(&arguments.run).await?).await?;
    let artifacts = &run.state.artifacts;
    let Some(name) = arguments.artifact else {
        match arguments.json {
            true => output::json(&artifacts.keys().collect::<Vec<_>>())?,
            false => artifacts.keys().try_for_each(|name| output::result(name))?,
        }
        return Ok(Exit::Done);
    };
    let hash = match (artifacts.get(&name), name.parse()) {
        (Some(hash), _) => *hash,
        (None, Ok(seq)) => text_of_event(&session, &run, seq).await?,
        (None, Err(_)) => {
            return Err(Failure::refused(
                format!("run {} has no artifact {name:?}", run.id),
                suggest(&name, artifacts.keys()),
            ));
        }
    };
    let text = session.text(&run.id, hash).await?;
    if arguments.json {
        output::json(&json!({ "name": name, "hash": hash, "text": text }))
    } else {
        output::result(&text)
    }?;
    Ok(Exit::Done)
}

async fn text_of_event(session: &Session, run: &Run, seq: u64) -> Result<Hash, Failure> {
    let page = session.engine.store().read(&run.id, seq.saturating_sub(1)).await?;
    let event = page
        .first()
        .filter(|record| record.head.seq == seq)
        .and_then(|record| Event::decode(&record.bytes).ok());
    event.and_then(|event| main_text(&event.fact)).ok_or_else(|| {
        let next =
            format!("find a prompt's or a reply's number with `{}`", command(&format!("log {}", run.id)));
        Failure::refused(format!("run {} has no text at event {seq}", run.id), next)
    })
}
