use std::sync::Arc;
use std::time::Duration;

use gatefold::{BoxError, CancellationToken, Driver, Handler, Run, Worker, async_trait};
use gatefold_adapters::{AdapterError, Project};
use gatefold_core::{RunId, Stage};
use gatefold_store::ProcessLock;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Exit, Failure, Ran};
use crate::notify::notify;
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::Setup;
use crate::summary::Summary;
use crate::{Options, foreground, machine, output};

const LOOK_AGAIN: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How many runs to drive at once. A run that waits takes no place
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// On SIGTERM or Ctrl-C, how long the calls under way get to end. Longer ones go on, and the next worker adopts them
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = humantime::parse_duration)]
    grace: Duration,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::locate(options)?.with_store().await?;
    let (mut terminations, mut presses) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || tokio::select! { _ = terminations.recv() => (), _ = presses.recv() => () };
    let worker = Worker::with_capacity(session.engine.clone(), arguments.jobs);
    worker.serve(&machine::queue(), Arc::new(OnThisMachine(session)))?;
    worker.recover().await?;
    output::remark(&format!(
        "Driving the runs of the machine {} as they come due. Ctrl-C stops it.",
        machine::name()
    ));

    stop().await;
    output::remark("Starting no more calls. Press Ctrl-C again to leave without waiting.");
    let has_drained =
        tokio::select! { in_time = worker.shutdown(arguments.grace) => in_time, () = stop() => false };
    if !has_drained {
        output::remark("Some calls are still at work. The next worker, or `resume`, adopts their results.");
    }
    Ok(Exit::Done)
}

struct OnThisMachine(Session);

#[async_trait]
impl Handler for OnThisMachine {
    async fn drive(&self, driver: Driver) -> Result<Run, BoxError> {
        let id = driver.run().id.clone();
        self.work(&id, driver).await.map_err(|failure| {
            output::remark(&format!("{id}: cannot go on for now: {}", failure.in_words()));
            failure.cause.into()
        })
    }
}

impl OnThisMachine {
    async fn work(&self, id: &RunId, driver: Driver) -> Result<Run, Failure> {
        let (session, found) = (&self.0, driver.run().clone());
        // Another driver has got there between the claim and now.
        if !found.state.needs_driver(session.engine.now()) {
            return Ok(found);
        }
        let setup = Setup::of(session, &found).await?;
        if setup.is_adrift(session) {
            let next = format!("type `{}` in its project", command(&format!("resume {id}")));
            return Err(Failure::refused("it was imported, and does not know where its files are", next));
        }
        setup.check_secrets([])?;
        if found.state.stage == Stage::Active {
            setup.check_environment(session, id)?;
        }
        crate::worktree::restore(session, &setup, &found)?;
        crate::edits::adopt(session, &setup, &found, &session.person(None)).await?;
        let (project, workspace) = (setup.project(session, id)?, setup.workspace(session, id)?);
        let (writes, draining) = (driver.workflow().writes(), driver.draining());
        let _checkout = tokio::select! {
            lock = wait_for_checkout(&project, id), if writes => Some(lock?),
            () = draining, if writes => return Ok(found),
            else => None,
        };
        let executor = foreground::executor_as_set_up(session, &workspace, &setup, id)?;
        let run =
            driver.with_limits(setup.limits).drive(executor, &workspace, CancellationToken::new()).await?;
        let has_ended = matches!(run.state.stage, Stage::Ended(_));
        if has_ended {
            workspace.clear_spool();
        }
        if has_ended || run.state.waits_for_person(session.engine.now()) {
            output::remark(&Summary::of(session, &run, None).await?.headline());
            notify(session, &setup, id).await;
        }
        Ok(run)
    }
}

/// The writing runs of one checkout take turns.
async fn wait_for_checkout(project: &Project, run: &RunId) -> Result<ProcessLock, AdapterError> {
    loop {
        match project.reserve_for(run) {
            Err(AdapterError::CheckoutBusy(_)) => tokio::time::sleep(LOOK_AGAIN).await,
            reserved => return reserved,
        }
    }
}
