use crate::Options;
use crate::failure::{Exit, Ran};
use crate::session::Session;
use crate::summary::Summary;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// [default: the run that was active last]
    run: Option<String>,
    /// Print one object
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let id = session.find_or_latest(arguments.run.as_deref()).await?;
    Summary::load(&session, &id).await?.print(arguments.json)?;
    Ok(Exit::Done)
}
