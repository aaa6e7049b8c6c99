use crate::Options;
use crate::failure::{Exit, Ran};
use crate::record;
use crate::summary::Summary;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file [default: the run that was active last]
    #[arg(value_name = "RUN|FILE")]
    run: Option<String>,
    /// As it stood after the event with this number
    #[arg(long, value_name = "N")]
    at: Option<u64>,
    /// Print one object
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let (session, id) = record::open_or_latest(arguments.run.as_deref(), options).await?;
    let summary = match arguments.at {
        Some(seq) => Summary::of_the_past(&session, &session.engine.load_at(&id, seq).await?).await?,
        None => Summary::load(&session, &id).await?,
    };
    summary.print(arguments.json)?;
    if arguments.at.is_none() && !arguments.json {
        crate::change::remark_on_reverted(&session, &session.engine.load(&id).await?).await;
    }
    Ok(Exit::Done)
}
