use std::time::Duration;

use gatefold::CancellationToken;
use gatefold::internal::Run;
use gatefold_project::Error;
use gatefold_project::context::keeper::WhenSuspended;
use gatefold_project::views::status::StatusView;

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::progress::Detail;
use crate::terminal::{output, progress};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it [default: the run that was active last]
    run: Option<String>,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let project = options.locate()?.with_keeper(WhenSuspended::Leave).open().await?;
    let id = if let Some(given) = &arguments.run {
        project.find(given).await
    } else {
        project.latest().await
    }?;
    let stopped = CancellationToken::new();
    let until_stopped = async {
        let _stopped = stopped.clone().drop_guard();
        while project.engine.store().driver(&id).await?.is_some() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok::<_, Error>(())
    };
    tokio::try_join!(
        until_stopped,
        progress::follow(&project, Run::unread(id.clone()), Detail::Everything, &stopped)
    )?;
    output::status(&StatusView::load(&project, &id).await?, false)?;
    Ok(Exit::Done)
}
