//! Driving this machine's runs as they come due.

use std::sync::Arc;
use std::time::Duration;

use gatefold::internal::{Driver, Handler, Run};
use gatefold::{BoxError, CancellationToken, Worker};
use gatefold_adapters::AdapterError;

use super::{LeasedRun, notify};
use crate::config::RunConfig;
use crate::context::{Person, Project, machine};
use crate::ops::respond::edits;
use crate::ops::worktree;
use crate::views::status::StatusView;
use crate::{Error, Result};

/// How often notices that have failed are sent again.
const RESEND_EVERY: Duration = Duration::from_secs(5 * 60);

/// Starts a worker that drives up to `jobs` runs at once.
pub async fn start_worker(project: Project, person: Person, jobs: u16) -> Result<Worker> {
    let worker = Worker::with_capacity(project.engine.clone(), jobs);
    let handler = Arc::new(MachineHandler {
        project: project.clone(),
        person,
    });
    for queue in machine::queues(&project).await? {
        worker.serve(&queue, handler.clone())?;
    }
    notify::send_all_owed(&project).await?;
    worker.recover().await?;
    tokio::spawn(crate::ops::schedule::fire_for_ever(project.clone()));
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(RESEND_EVERY).await;
            let _ = notify::send_all_owed(&project).await;
        }
    });
    Ok(worker)
}

pub(super) struct MachineHandler {
    pub(super) project: Project,
    /// Whoever started the worker.
    pub(super) person: Person,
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
            match workdir.reserve_for(id) {
                // The writing runs of one checkout take turns. The worker claims this one again soon.
                Err(AdapterError::CheckoutBusy(_)) => return Ok(found),
                lock => leased.checkout_lock = Some(lock?),
            }
        }
        let mut stopped = leased.drive(project, &CancellationToken::new()).await;
        // The worker retries a driver that has failed.
        stopped.reports_failure = false;
        if let Ok(run) = &stopped.run
            && run.state.status(project.engine.now()).has_stopped()
        {
            project.remark(&StatusView::of(project, run, None).await?.headline());
        }
        stopped.notify(project).await
    }
}
