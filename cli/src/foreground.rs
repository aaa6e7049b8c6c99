//! Driving a run from this process: what `run`, `resume` and `cancel` share.

use std::sync::Arc;

use gatefold::machine::{RunId, Stage, Workflow};
use gatefold::store::ProcessLock;
use gatefold::{CancellationToken, Driver, Run};
use gatefold_adapters::{Cast, ProcessExecutor, Project, RunWorkspace, Supervisor};
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Exit, Failure, Ran};
use crate::interview::Interviewer;
use crate::session::{Session, command};
use crate::setup::Setup;
use crate::summary::Summary;
use crate::{output, progress};

/// The hidden command that [`gatefold_adapters::supervise`] runs under.
pub(crate) const SUPERVISE: &str = "supervise";

pub(crate) fn executor(
    session: &Session,
    workspace: &RunWorkspace,
    cast: Cast,
) -> Result<Arc<ProcessExecutor>, Failure> {
    let supervisor = Supervisor { program: std::env::current_exe()?, arguments: vec![SUPERVISE.into()] };
    Ok(Arc::new(ProcessExecutor::new(workspace.clone(), cast, supervisor, *session.engine.limits())))
}

/// Keeps other writing runs out of the checkout, if this one writes.
pub(crate) fn reserve(
    project: &Project,
    workflow: &Workflow,
    run: &RunId,
) -> Result<Option<ProcessLock>, Failure> {
    Ok(workflow.writes().then(|| project.reserve_for(run)).transpose()?)
}

/// All that is needed to drive a run.
pub(crate) struct Turn {
    pub(crate) driver: Driver,
    pub(crate) setup: Setup,
    pub(crate) checkout: Option<ProcessLock>,
    /// Progress is told from after this.
    pub(crate) told: Run,
}

/// Drives until the run ends or waits. At a terminal it asks on the spot, and goes on.
pub(crate) async fn drive(session: &Session, mut turn: Turn, as_json: bool) -> Ran {
    let interrupt = CancellationToken::new();
    let mut presses = signal(SignalKind::interrupt())?;
    let on_ctrl_c = async {
        presses.recv().await;
        interrupt.cancel();
        output::remark("\nStopping. Press Ctrl-C again to leave without waiting.");
        presses.recv().await;
    };
    let mut interviewer = Interviewer::at_terminal();
    let turns = async {
        loop {
            let (id, setup) = (turn.told.id.clone(), turn.setup.clone());
            let resume = format!("go on with `{}`", command(&format!("resume {id}")));
            let run = take_turn(session, turn, &interrupt).await.map_err(|failure| failure.then(&resume))?;
            let summary = Summary::of(session, &run, None).await?;
            let moved_on = match (&mut interviewer, summary.exit) {
                (Some(interviewer), Exit::Waiting) => interrupt
                    .run_until_cancelled(interviewer.ask(session, &run, &summary))
                    .await
                    .transpose()?,
                _ => None,
            };
            if moved_on != Some(true) {
                // The run's own status matters more than whether anybody still reads about it.
                let _ = summary.print(as_json);
                return Ok(summary.exit);
            }
            let driver = session.engine.take_over(&id).await?;
            let checkout = reserve(&setup.project(session)?, driver.workflow(), &id)
                .map_err(|failure| failure.then(&resume))?;
            turn = Turn { driver, setup, checkout, told: run };
        }
    };
    tokio::select! {
        ran = turns => ran,
        () = on_ctrl_c => Ok(Exit::Interrupted),
    }
}

/// Gives up the lease and the checkout when it returns, so that a run which waits holds nothing.
async fn take_turn(session: &Session, turn: Turn, interrupt: &CancellationToken) -> Result<Run, Failure> {
    let Turn { driver, setup, checkout: _checkout, told } = turn;
    let workspace = setup.project(session)?.workspace(&told.id, &session.store_path);
    let executor = executor(session, &workspace, setup.agents)?;
    let done = CancellationToken::new();
    let driving = async {
        let _done = done.clone().drop_guard();
        driver.drive(executor, &workspace, interrupt.clone()).await
    };
    let (run, shown) = tokio::join!(driving, progress::follow(session, told, &done));
    let run = run?;
    if let Err(failure) = shown {
        output::remark(&format!("warning: progress could not be shown: {}", failure.cause));
    }
    if matches!(run.state.stage, Stage::Ended(_)) {
        workspace.clear_spool();
    }
    Ok(run)
}
