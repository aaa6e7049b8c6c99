use gatefold::Run;
use gatefold_core::Stage;
use gatefold_store::StoreError;

use crate::failure::{Exit, Ran};
use crate::session::Session;
use crate::story::Narrator;
use crate::{Options, output, record};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Print every event, as one object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let (session, id) = record::open_unverified(&Session::open(options).await?, &arguments.run).await?;
    // It is how one sees what a flawed record holds.
    if let Err(failure) = record::check_file(&session, &id).await {
        output::remark(&format!("warning: {}", failure.cause));
    }
    let mut run = Run::unread(id);
    let mut narrator = Narrator::new(&session, run.id.clone());
    loop {
        let entries = session.engine.advance(&mut run).await?;
        for entry in &entries {
            if arguments.json {
                output::json(entry)?;
            } else if let Some(line) = narrator.line(entry).await? {
                output::result(&format!("{:>4}  {line}", entry.head.seq))?;
            }
        }
        if output::reader_has_left() {
            return Ok(Exit::Done);
        }
        if entries.is_empty() {
            if !arguments.follow || session.file.is_some() || matches!(run.state.stage, Stage::Ended(_)) {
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
