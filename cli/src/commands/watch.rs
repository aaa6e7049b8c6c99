use std::time::Duration;

use gatefold::{CancellationToken, Run};

use crate::Options;
use crate::failure::{Exit, Failure, Ran};
use crate::progress::{self, Detail};
use crate::session::Session;
use crate::summary::Summary;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// [default: the run that was active last]
    run: Option<String>,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    let session = Session::open(options).await?;
    let id =
        if let Some(given) = &arguments.run { session.find(given).await } else { session.latest().await }?;
    let stopped = CancellationToken::new();
    let until_stopped = async {
        let _stopped = stopped.clone().drop_guard();
        while session.engine.store().driver(&id).await?.is_some() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok::<_, Failure>(())
    };
    tokio::try_join!(
        until_stopped,
        progress::follow(&session, Run::unread(id.clone()), Detail::Everything, &stopped)
    )?;
    Summary::load(&session, &id).await?.print(false)?;
    Ok(Exit::Done)
}
