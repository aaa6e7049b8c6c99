use gatefold::machine::{Fact, Hash, Stage};
use gatefold::store::StoreError;
use gatefold::{Entry, Run};
use serde::Serialize;

use crate::Options;
use crate::failure::{Exit, Ran};
use crate::output;
use crate::session::Session;
use crate::story::Narrator;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Print every event, as one object a line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    seq: u64,
    time: String,
    #[serde(flatten)]
    fact: &'a Fact,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    item: Option<&'a str>,
    hash: Hash,
}

impl<'a> From<&'a Entry> for Line<'a> {
    fn from(Entry { head, event, .. }: &'a Entry) -> Self {
        let phase = event.fact.place().map(|at| at.path());
        Self {
            seq: head.seq,
            time: output::rfc3339(event.time),
            fact: &event.fact,
            phase,
            item: event.fact.place().and_then(|at| at.item()),
            hash: head.hash,
        }
    }
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let mut run = Run::unread(session.find(&arguments.run).await?);
    let mut narrator = Narrator::new(&session, run.id.clone());
    loop {
        let entries = session.engine.advance(&mut run).await?;
        for entry in &entries {
            if arguments.json {
                output::json(&Line::from(entry))?;
            } else if let Some(line) = narrator.line(entry).await? {
                output::result(&format!("{:>4}  {line}", entry.head.seq))?;
            }
        }
        if entries.is_empty() {
            if !arguments.follow || matches!(run.state.stage, Stage::Ended(_)) {
                return Ok(Exit::Done);
            }
            // A driver that was suspended at its terminal may well be woken again.
            while let Err(error) = session.engine.store().watch(&run.id, run.head.seq).await {
                let StoreError::Unresponsive { .. } = error else { return Err(error.into()) };
                output::remark(&format!("warning: {error}"));
            }
        }
    }
}
