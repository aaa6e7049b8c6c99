//! Driving a run: in this process, in the background, as a worker, or only to stop its calls.

pub mod detach;
pub mod embedded;
pub mod notify;
pub mod worker;

use std::sync::Arc;

use gatefold::CancellationToken;
use gatefold::internal::{Driver, NoWorkspace, Run};
use gatefold_adapters::{Checkout, ProcessExecutor, RoleAgents, RunWorkspace};
use gatefold_core::{RunId, Stage, Workflow};
use gatefold_store::ProcessLock;

use super::recheck::BeforeCommit;
use crate::Result;
use crate::config::RunConfig;
use crate::context::{Project, machine};

/// A run whose lease this process holds, with everything needed to drive it.
pub struct LeasedRun {
    pub(crate) driver: Driver,
    pub(crate) config: RunConfig,
    /// Keeps other writing runs out of its checkout.
    pub(crate) checkout_lock: Option<ProcessLock>,
    /// The state up to which progress has already been shown.
    pub shown_up_to: Run,
}

impl LeasedRun {
    /// Takes a run over, with the configuration that it last had.
    pub async fn take(project: &Project, id: &RunId) -> Result<Self> {
        let run = project.engine.load(id).await?;
        machine::check_is_here(project, &run)?;
        Self::take_with(project, id, RunConfig::of(project, &run).await?).await
    }

    pub(crate) async fn take_with(project: &Project, id: &RunId, config: RunConfig) -> Result<Self> {
        let mut leased = Self::new(project.engine.take_over(id).await?, config);
        if leased.has_work(project) {
            leased.check_environment(project)?;
            leased.checkout_lock =
                reserve(&leased.config.workdir(project, id)?, leased.driver.workflow(), id)?;
        }
        Ok(leased)
    }

    fn new(driver: Driver, config: RunConfig) -> Self {
        let driver = driver.with_limits(config.limits);
        Self {
            shown_up_to: driver.run().clone(),
            driver,
            config,
            checkout_lock: None,
        }
    }

    pub fn id(&self) -> &RunId {
        &self.driver.run().id
    }

    pub fn has_work(&self, project: &Project) -> bool {
        let status = self.driver.run().state.status(project.engine.now());
        !status.has_stopped()
    }

    fn check_environment(&self, project: &Project) -> Result<()> {
        match self.driver.run().state.stage {
            Stage::Active => self.config.check_environment(project, self.id()),
            _ => Ok(()),
        }
    }

    /// Drives the run until it ends or waits, or until `interrupt` has stopped its calls. It then gives up the lease and
    /// the checkout, so that a run which waits holds nothing.
    pub async fn drive(self, project: &Project, interrupt: &CancellationToken) -> Stopped {
        let id = self.id().clone();
        let config = self.config.clone();
        let had_work = self.has_work(project);
        let watching = notify::watch(project, &config, self.driver.run().clone());
        let driving = async {
            if had_work {
                notify::expect(project, &config, &id)?;
            }
            self.run_driver(project, interrupt).await
        };
        let run = tokio::select! {
            run = driving => run,
            never = watching => match never {},
        };
        Stopped {
            run,
            id,
            config,
            reports_failure: had_work && !interrupt.is_cancelled(),
        }
    }

    async fn run_driver(self, project: &Project, interrupt: &CancellationToken) -> Result<Run> {
        let id = self.id().clone();
        let Self {
            driver,
            config,
            checkout_lock,
            ..
        } = self;
        let workspace = config.workspace(project, &id)?;
        let mut sandbox = None;
        if driver.run().state.stage == Stage::Active {
            config.mark_secrets(project, &id)?;
            let (unopened, checkout) = (project.unopened(), config.checkout(project)?);
            sandbox = if driver.run().state.is_hosted() {
                let (sandbox, warning) =
                    config.sandbox_under_host(&unopened, &checkout, driver.workflow())?;
                warning.inspect(|warning| project.remark(warning));
                sandbox
            } else {
                config.sandbox(&unopened, &checkout, driver.workflow())?
            };
        }
        if let Some(sandbox) = sandbox
            .as_mut()
            .filter(|_| config.worktree || driver.workflow().has_worktrees())
        {
            sandbox.kept_of_checkout = config.checkout_workspace(project, &id)?.installed_files()?;
        }
        let (there, of_setup) = (project.at(config.checkout(project)?), sandbox.clone());
        // If the settings cannot be read, the set-up says so when it is needed.
        let settings = there.unopened().settings();
        if let (Ok(settings), Some(_), Stage::Active) = (
            &settings,
            &driver.run().state.delivery.branch,
            driver.run().state.stage,
        ) {
            workspace.note_set_up_command(settings.worktree_setup.as_deref().unwrap_or_default())?;
        }
        let workspace = match settings {
            Ok(settings) if settings.worktree_setup.is_none() => workspace,
            _ => workspace.setting_up(move |worktree, call| {
                super::worktree::set_up(&there, of_setup.as_ref(), worktree, call)
                    .map_err(|error| error.describe())
            }),
        };
        let executor = executor(project, &config, &id, workspace.clone())
            .with_sandbox(sandbox)
            .with_commit_checker(BeforeCommit {
                project: project.clone(),
                config: config.clone(),
                own: workspace.clone(),
            });
        if driver.run().state.calls().next().is_none() {
            workspace.look_for_files_lost_to_ended_calls(driver.run().state.is_hosted())?;
        }
        let run = driver
            .drive(Arc::new(executor), &workspace, interrupt.clone())
            .await?;

        // A host's subagent may be at work at any time, and needs the copies.
        if !run.state.is_hosted() {
            workspace.release_ignored_files()?;
        }
        drop(checkout_lock);
        if matches!(run.state.stage, Stage::Ended(_)) {
            workspace.clear_spool();
        }
        Ok(run)
    }
}

pub(super) fn executor(
    project: &Project,
    config: &RunConfig,
    id: &RunId,
    workspace: RunWorkspace,
) -> ProcessExecutor {
    ProcessExecutor::new(workspace, config.agents.clone(), config.limits)
        .with_summariser(crate::views::summary::OfCalls(project.clone()))
        .with_environment(config.environment_file(project, id))
        .with_store(project.store.as_os_str().to_string_lossy().into_owned())
        .with_secrets(config.secret_set())
}

/// A run whose driver has returned.
#[must_use]
pub struct Stopped {
    run: Result<Run>,
    id: RunId,
    config: RunConfig,
    /// Whether to notify of an error: the driver had work, and was not interrupted at a terminal.
    reports_failure: bool,
}

impl Stopped {
    /// Runs the user's `notify` command if the run now needs a person or has ended, and returns the run.
    pub async fn notify(self, project: &Project) -> Result<Run> {
        match &self.run {
            Ok(run) => _ = notify::send_if_owed(project, &self.config, run).await,
            Err(_) if self.reports_failure => _ = notify::notify(project, &self.config, &self.id).await,
            Err(_) => {}
        }
        self.run
    }
}

/// Drives a run that is being cancelled. That needs only its spool, so it works even if its files are gone.
pub(crate) async fn stop_calls(project: &Project, driver: Driver, workspace: &RunWorkspace) -> Result<()> {
    let executor = ProcessExecutor::new(workspace.clone(), RoleAgents::default(), *project.engine.limits());
    driver
        .drive(Arc::new(executor), &NoWorkspace, CancellationToken::new())
        .await?;
    Ok(workspace.release_ignored_files()?)
}

/// Keeps other writing runs out of the checkout, if this one writes.
pub(crate) fn reserve(checkout: &Checkout, workflow: &Workflow, run: &RunId) -> Result<Option<ProcessLock>> {
    if workflow.writes() {
        Ok(Some(checkout.reserve_for(run)?))
    } else {
        Ok(None)
    }
}
