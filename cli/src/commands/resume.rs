use gatefold::machine::{RunId, Stage};

use crate::Options;
use crate::failure::{Failure, Ran};
use crate::foreground::{self, Turn};
use crate::session::{Session, refuse_inside_call};
use crate::setup::{AgentFlags, Setup};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// [default: the unfinished run that was active last]
    run: Option<String>,
    #[command(flatten)]
    agents: AgentFlags,
    /// Print the final status as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let id = match &arguments.run {
        Some(given) => session.find(given).await?,
        None => latest_unfinished(&session).await?,
    };
    let mut driver = session.engine.take_over(&id).await?;
    let told = driver.run().clone();
    let recorded = Setup::of(&session, &told).await?;
    let (mut setup, mut checkout) = (recorded.clone(), None);
    // A run that has ended or still waits is driven too, but only to restore its artifacts and to say so.
    if !matches!(told.state.stage, Stage::Ended(_)) {
        arguments.agents.recast(&mut setup.agents, driver.workflow())?;
        let has_work = !told.state.waits_for_person(session.engine.now());
        if has_work {
            checkout = foreground::reserve(&setup.project(&session)?, driver.workflow(), &id)?;
        }
        if has_work || setup != recorded {
            driver.note_resumed(&setup.to_json()?).await?;
        }
    }
    foreground::drive(&session, Turn { driver, setup, checkout, told }, arguments.json).await
}

/// If all have ended, the latest: a crash may have come just after its last commit.
async fn latest_unfinished(session: &Session) -> Result<RunId, Failure> {
    for id in session.engine.store().list().await?.into_iter().rev() {
        if !matches!(session.engine.load(&id).await?.state.stage, Stage::Ended(_)) {
            return Ok(id);
        }
    }
    session.latest().await
}
