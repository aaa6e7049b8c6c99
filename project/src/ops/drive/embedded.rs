//! Driving a program's modes with the project's agents.
//!
//! Such a run is recorded without files. The first worker to claim it gives it a configuration and a worktree, and from
//! then on it is a run of that machine like any other.

use std::sync::Arc;

use gatefold::internal::{Driver, Handler, Run};
use gatefold::{BoxError, CancellationToken, RegisteredMode, Worker};
use gatefold_adapters::TrashFolder;
use gatefold_modes::load_with_role_modes;

use super::worker::MachineHandler;
use crate::config::{Given, RunConfig, SandboxConfig};
use crate::context::{Person, Project, machine};
use crate::ops::draft::{StartRequest, refuse_uncommitted_work};
use crate::ops::resume::input_values;
use crate::ops::start::{DrivenRequest, make_workdir};
use crate::ops::worktree::check_plain;
use crate::{Error, Result};

/// Refuses now what would keep each run from starting. `mode` is a mode's name, or a mode file.
pub fn register(
    project: Project,
    worker: &Worker,
    name: &str,
    mode: &str,
    driven: DrivenRequest,
) -> Result<RegisteredMode> {
    let settings = project.settings()?;
    let (workflow, mode_files) = load_with_role_modes(
        &settings.mode_folders,
        mode,
        &driven.agents.modes(),
        project.engine.limits(),
    )?;
    if workflow.rights().any(|(_, rights)| !rights.uses.is_empty()) {
        return Err(Error::refused(
            "the mode has a lead, whose tools only the `gatefold` program serves",
            "run it from the command line",
        ));
    }
    if workflow.needs_branch() {
        return Err(Error::refused(
            "the mode needs a branch",
            "run it from the command line",
        ));
    }
    let machine = Arc::new(MachineHandler {
        project: project.clone(),
        person: Person::identify(None)?,
    });
    let handler = FirstClaim {
        machine: machine.clone(),
        driven,
        mode_files,
    };
    let config = handler.configure(&workflow, &Given::default())?;
    config.agents.check(
        workflow.roles(),
        project.checkout.root(),
        &config.present_environment(),
    )?;
    config.sandbox(&project.unopened(), &project.checkout, &workflow)?;
    let registered = worker.serve_mode(name, workflow, Arc::new(OnOwnThread(Arc::new(handler))))?;
    // It fails only if an earlier mode has done this, and the handler finds each run's own checkout.
    let _ = worker.serve(&machine::queue(&project), Arc::new(OnOwnThread(machine)));
    Ok(registered)
}

struct FirstClaim {
    machine: Arc<MachineHandler>,
    driven: DrivenRequest,
    mode_files: Vec<std::path::PathBuf>,
}

impl FirstClaim {
    fn configure(&self, workflow: &gatefold::Workflow, given: &Given) -> Result<RunConfig> {
        let project = &self.machine.project;
        let settings = project.settings()?;
        let mut config = StartRequest::default().run_config(&project.unopened(), &settings, workflow)?;
        self.driven
            .agents
            .override_roles(&mut config.agents, workflow, &settings, &project.checkout)?;
        config.worktree = self.driven.worktree;
        config.sandbox = Some(SandboxConfig::new(self.driven.sandbox, &settings)?);
        config.guard_files(&project.checkout, &settings, workflow, given);
        Ok(config)
    }

    async fn give_files(&self, driver: &mut Driver) -> Result<()> {
        let project = &self.machine.project;
        let (run, workflow) = (driver.run(), driver.workflow());
        check_plain(&run.id)?;
        let goal = project.text(&run.id, run.state.goal).await?;
        let given = Given {
            goal: &goal,
            inputs: input_values(project, run).await?,
            mode_files: self.mode_files.clone(),
        };
        let mut config = self.configure(workflow, &given)?;
        let sandbox = config.sandbox(&project.unopened(), &project.checkout, workflow)?;
        if workflow.commits() && !config.worktree {
            refuse_uncommitted_work(&project.unopened())?;
        }
        config.set_checkout(project);
        // A worker may have died at this point, or an earlier run may have had the id.
        let workspace = project.workspace(project.checkout.clone(), &run.id);
        workspace.trash_worktree(&TrashFolder::new(&project.checkout, &run.id, "start"))?;
        workspace.remove_snapshots()?;
        make_workdir(project, &run.id, workflow, &config, sandbox, |_| Ok(()))?;
        config.save_environment(
            project,
            &run.id,
            given
                .inputs
                .iter()
                .map(String::as_str)
                .chain([workflow.pinned().as_str()]),
        )?;
        Ok(driver
            .note_moved(
                "its first worker".into(),
                machine::queue(project),
                &config.to_json()?,
            )
            .await?)
    }
}

#[gatefold::async_trait]
impl Handler for FirstClaim {
    async fn drive(&self, mut driver: Driver) -> Result<Run, BoxError> {
        self.give_files(&mut driver)
            .await
            .map_err(|error| error.describe())?;
        self.machine.drive(driver).await
    }
}

/// Git blocks its caller, and must not hold up the program's other tasks.
struct OnOwnThread(Arc<dyn Handler>);

#[gatefold::async_trait]
impl Handler for OnOwnThread {
    async fn drive(&self, driver: Driver) -> Result<Run, BoxError> {
        let (handler, dropped, runtime) = (
            self.0.clone(),
            CancellationToken::new(),
            tokio::runtime::Handle::current(),
        );
        let _on_drop = dropped.clone().drop_guard();
        let driven = tokio::task::spawn_blocking(move || {
            runtime.block_on(dropped.run_until_cancelled(handler.drive(driver)))
        });
        driven.await?.ok_or("the worker has shut down")?
    }
}
