//! Driving this machine's runs as they come due.

use std::sync::Arc;
use std::time::Duration;

use gatefold::internal::{Driver, Handler, Run};
use gatefold::{BoxError, CancellationToken, Worker};
use gatefold_adapters::{AdapterError, Checkout};
use gatefold_core::{RunId, RunStatus};
use gatefold_store::ProcessLock;

use super::{LeasedRun, Stopped};
use crate::config::RunConfig;
use crate::context::{Person, Project, machine};
use crate::ops::respond::edits;
use crate::ops::worktree;
use crate::views::status::StatusView;
use crate::{Error, Result};

const CHECKOUT_POLL: Duration = Duration::from_millis(50);

/// Starts a worker that drives up to `jobs` runs at once.
pub async fn start_worker(project: Project, person: Person, jobs: u16) -> Result<Worker> {
    let worker = Worker::with_capacity(project.engine.clone(), jobs);
    worker.serve(&machine::queue(), Arc::new(MachineHandler { project, person }))?;
    worker.recover().await?;
    Ok(worker)
}

struct MachineHandler {
    project: Project,
    /// Whoever started the worker.
    person: Person,
}

#[gatefold::async_trait]
impl Handler for MachineHandler {
    async fn drive(&self, driver: Driver) -> Result<Run, BoxError> {
        let id = driver.run().id.clone();
        self.work(driver).await.map_err(|error| {
            let error = error.with_store_flag(self.project.store.flag.as_deref());
            self.project
                .remark(&format!("{id}: cannot go on for now: {}", error.describe()));
            error.cause.into()
        })
    }
}

impl MachineHandler {
    async fn work(&self, driver: Driver) -> Result<Run> {
        let project = &self.project;
        let found = driver.run().clone();
        let id = &found.id;
        // Another driver has done the work between the claim and now.
        if !found.state.needs_driver(project.engine.now()) {
            return Ok(found);
        }
        let config = RunConfig::of(project, &found).await?;
        if config.lacks_checkout(project) {
            let hint = format!(
                "type `{}` in its project",
                project.command(&format!("resume {id}"))
            );
            return Err(Error::refused(
                "it was imported, and does not know where its files are",
                hint,
            ));
        }
        config.check_secrets(&project.store, [])?;
        let mut leased = LeasedRun::new(driver, config);
        leased.check_environment(project)?;
        worktree::restore(project, &leased.config, &found, leased.driver.workflow())?;
        edits::adopt(project, &leased.config, &found, &self.person).await?;
        if leased.driver.workflow().writes() {
            let workdir = leased.config.workdir(project, id)?;
            leased.checkout_lock = tokio::select! {
                lock = wait_for_checkout(&workdir, id) => Some(lock?),
                () = leased.driver.draining() => return Ok(found),
            };
        }
        let stopped = leased.drive(project, &CancellationToken::new()).await;
        // Do not notify of a failed driver or a back-off: the worker retries both.
        let run = stopped.run?;
        if !matches!(
            run.state.status(project.engine.now()),
            RunStatus::Ended(_) | RunStatus::WaitingForPerson
        ) {
            return Ok(run);
        }
        project.remark(&StatusView::of(project, &run, None).await?.headline());
        Stopped {
            run: Ok(run),
            is_news: true,
            ..stopped
        }
        .notify(project)
        .await
    }
}

/// The writing runs of one checkout take turns.
async fn wait_for_checkout(checkout: &Checkout, run: &RunId) -> Result<ProcessLock, AdapterError> {
    loop {
        match checkout.reserve_for(run) {
            Err(AdapterError::CheckoutBusy(_)) => tokio::time::sleep(CHECKOUT_POLL).await,
            reserved => return reserved,
        }
    }
}
