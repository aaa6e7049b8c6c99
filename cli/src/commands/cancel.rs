use std::sync::Arc;
use std::time::{Duration, Instant};

use gatefold::{CancellationToken, Error, NoWorkspace};
use gatefold_adapters::{Cast, Project};
use gatefold_core::{Observation, RunId, Stage, Texts};
use gatefold_store::StoreError;

use super::respond::Person;
use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, command, refuse_inside_call, see_status};
use crate::setup::Setup;
use crate::{Options, foreground, machine, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    #[command(flatten)]
    person: Person,
}

const PATIENCE: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let id = session.find(&arguments.run).await?;
    let request = Observation::CancelRequested { by: session.person(arguments.person.name.as_deref()) };
    let before = session.engine.load(&id).await?.state;
    let (was_hosted, elsewhere) = (before.is_hosted(), machine::elsewhere(&session, &before));
    let requested = session.engine.submit(&id, &request, Texts::default()).await;
    requested.map_err(|error| Failure::from(error).or_next(see_status(&id)))?;

    let deadline = Instant::now() + PATIENCE;
    tokio::time::timeout_at(deadline.into(), see_stopped(&session, &id)).await.map_err(|_| {
        let cause = format!("the request is recorded, but some of the work of run {id} has not stopped");
        let again = command(&format!("cancel {id}"));
        Failure::refused(
            cause,
            match elsewhere {
                Some(machine) => format!("type `{again}` on the machine {machine}"),
                None => format!(
                    "look for a suspended or privileged process, or a child run in `status`, then `{again}`"
                ),
            },
        )
    })??;
    let rest = if was_hosted {
        ". Only its host can stop a subagent that is at work"
    } else {
        ", and all its processes have stopped"
    };
    output::result(&format!("Run {id} is cancelled{rest}."))?;
    Ok(Exit::Done)
}

/// A live driver stops the run's calls itself. Without one, this process does.
async fn see_stopped(session: &Session, id: &RunId) -> Result<(), Failure> {
    // Stopping needs only the spool, so it works even if the run's own workspace is gone.
    let setup = Setup::of(session, &session.engine.load(id).await?).await;
    setup.iter().try_for_each(|setup| session.release_conversations(setup, id))?;
    let project = setup
        .and_then(|setup| setup.project(session, id))
        .or_else(|_| Project::plain(&session.store_path))?;
    let workspace = session.workspace(project, id);
    while let state = session.engine.load(id).await?.state
        && (!matches!(state.stage, Stage::Ended(_)) || state.parent.is_some())
    {
        // Only the machine that has its processes can stop them.
        let is_ours =
            machine::elsewhere(session, &state).is_none() && state.needs_driver(session.engine.now());
        match if is_ours { Some(session.engine.take_over(id).await) } else { None } {
            None | Some(Err(Error::Store(StoreError::Leased { .. }))) => tokio::time::sleep(LOOK_AGAIN).await,
            Some(driver) => {
                let executor =
                    Arc::new(foreground::executor(&workspace, Cast::default(), *session.engine.limits())?);
                driver?.drive(executor, &NoWorkspace, CancellationToken::new()).await?;
            }
        }
    }
    workspace.clear_spool();
    Ok(())
}
