//! Driving a run from this process: what `run`, `resume` and `cancel` share.

use std::sync::Arc;

use gatefold::{CancellationToken, Driver, Run};
use gatefold_adapters::{Cast, ProcessExecutor, Project, RunWorkspace, Supervisor};
use gatefold_core::{Limits, RunId, Stage, Want, Workflow};
use gatefold_store::ProcessLock;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Exit, Failure, Ran};
use crate::interview::Interviewer;
use crate::notify::notify;
use crate::progress::Detail;
use crate::session::{Session, command};
use crate::setup::Setup;
use crate::summary::Summary;
use crate::{machine, output, progress};

/// The hidden command that [`gatefold_adapters::supervise`] runs under.
pub(crate) const SUPERVISE: &str = "supervise";

pub(crate) fn executor(
    workspace: &RunWorkspace,
    cast: Cast,
    limits: Limits,
) -> Result<ProcessExecutor, Failure> {
    let supervisor = Supervisor { program: std::env::current_exe()?, arguments: vec![SUPERVISE.into()] };
    Ok(ProcessExecutor::new(workspace.clone(), cast, supervisor, limits))
}

pub(crate) fn executor_as_set_up(
    session: &Session,
    workspace: &RunWorkspace,
    setup: &Setup,
    run: &RunId,
) -> Result<Arc<ProcessExecutor>, Failure> {
    let executor = executor(workspace, setup.agents.clone(), setup.limits)?
        .with_environment(setup.environment_file(session, run));
    let store = session.store_location().to_string_lossy().into_owned();
    Ok(Arc::new(executor.with_store(store).with_secrets(setup.secret_set())))
}

/// Keeps other writing runs out of the checkout, if this one writes.
pub(crate) fn reserve(
    project: &Project,
    workflow: &Workflow,
    run: &RunId,
) -> Result<Option<ProcessLock>, Failure> {
    Ok(workflow.writes().then(|| project.reserve_for(run)).transpose()?)
}

/// All that is needed to drive a run until it next stops.
pub(crate) struct Shift {
    pub(crate) driver: Driver,
    pub(crate) setup: Setup,
    pub(crate) checkout: Option<ProcessLock>,
    /// Progress is told from after this.
    pub(crate) told: Run,
}

impl Shift {
    /// Takes a run over, as it was last set up.
    pub(crate) async fn take(session: &Session, id: &RunId) -> Result<Self, Failure> {
        let run = session.engine.load(id).await?;
        machine::check_is_here(session, &run)?;
        Self::take_with(session, id, Setup::of(session, &run).await?).await
    }

    pub(crate) async fn take_with(session: &Session, id: &RunId, setup: Setup) -> Result<Self, Failure> {
        let driver = session.engine.take_over(id).await?.with_limits(setup.limits);
        let mut shift = Self { told: driver.run().clone(), driver, setup, checkout: None };
        if shift.has_work(session) {
            if shift.told.state.stage == Stage::Active {
                shift.setup.check_environment(session, id)?;
            }
            shift.checkout = reserve(&shift.setup.project(session, id)?, shift.driver.workflow(), id)?;
        }
        Ok(shift)
    }

    pub(crate) fn has_work(&self, session: &Session) -> bool {
        let state = &self.driver.run().state;
        !matches!(state.stage, Stage::Ended(_)) && !state.waits_for_person(session.engine.now())
    }
}

/// Drives until the run ends or waits. At a terminal it asks on the spot, and goes on.
pub(crate) async fn drive(session: &Session, mut shift: Shift, as_json: bool) -> Ran {
    let interrupt = CancellationToken::new();
    let mut presses = signal(SignalKind::interrupt())?;
    let on_ctrl_c = async {
        presses.recv().await;
        interrupt.cancel();
        output::remark("\nStopping. Press Ctrl-C again to leave without waiting.");
        presses.recv().await;
    };
    let mut interviewer = Interviewer::at_terminal();
    let shifts = async {
        loop {
            let (id, setup) = (shift.told.id.clone(), shift.setup.clone());
            let resume = format!("go on with `{}`", command(&format!("resume {id}")));
            let has_news = shift.has_work(session);
            let driven = work_shift(session, shift, &interrupt).await;
            // A driver that has failed needs a person as well.
            let is_with_parent = driven.as_ref().is_ok_and(|run| run.state.wants() == [Want::Parent]);
            if has_news && !interrupt.is_cancelled() && !is_with_parent {
                notify(session, &setup, &id).await;
            }
            let run = driven.map_err(|failure| failure.then(&resume))?;
            let summary = Summary::of(session, &run, None).await?;
            let moved_on = match (&mut interviewer, summary.exit) {
                (Some(interviewer), Exit::Waiting) => interrupt
                    .run_until_cancelled(interviewer.ask(session, &run, &summary))
                    .await
                    .transpose()?,
                // A deadline passed, or somebody responded, just after the driver stopped.
                (_, Exit::Interrupted) if !interrupt.is_cancelled() => Some(true),
                _ => None,
            };
            if moved_on != Some(true) {
                // The run's own status matters more than whether anybody still reads about it.
                let _ = summary.print(as_json);
                crate::change::remark_on_reverted(session, &run).await;
                return Ok(summary.exit);
            }
            shift = Shift {
                told: run,
                ..Shift::take(session, &id).await.map_err(|failure| failure.then(&resume))?
            };
        }
    };
    tokio::select! {
        ran = shifts => ran,
        () = on_ctrl_c => Ok(Exit::Interrupted),
    }
}

/// Gives up the lease and the checkout when it returns, so that a run which waits holds nothing.
async fn work_shift(session: &Session, shift: Shift, interrupt: &CancellationToken) -> Result<Run, Failure> {
    let Shift { driver, setup, checkout, told } = shift;
    let workspace = setup.workspace(session, &told.id)?;
    let executor = executor_as_set_up(session, &workspace, &setup, &told.id)?;
    let done = CancellationToken::new();
    let driving = async {
        let _until_driven = (done.clone().drop_guard(), checkout);
        driver.drive(executor, &workspace, interrupt.clone()).await
    };
    let (run, shown) = tokio::join!(driving, progress::follow(session, told, Detail::Story, &done));
    let run = run?;
    if let Err(failure) = shown {
        output::remark(&format!("warning: progress could not be shown: {}", failure.cause));
    }
    if matches!(run.state.stage, Stage::Ended(_)) {
        workspace.clear_spool();
    }
    Ok(run)
}
