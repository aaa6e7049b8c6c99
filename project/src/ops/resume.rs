//! Resuming a run.

use gatefold::internal::{Run, WaitSelector};
use gatefold_core::{InputValue, Observation, Response, Stage, Texts, WaitKind, outcome};

use crate::config::{AgentChoice, Given, RunConfig, SandboxConfig, Settings, Switch};
use crate::context::{Person, Project, machine};
use crate::ops::drive::LeasedRun;
use crate::ops::replace_mode::Replacement;
use crate::ops::respond::{RespondRequest, edits, respond};
use crate::ops::start::checked_checkpoints;
use crate::ops::worktree;
use crate::views::announcement::describe_sandbox;
use crate::{Error, Result};

#[derive(Default)]
pub struct ResumeRequest {
    /// Moves the run to this machine and this checkout.
    pub here: bool,
    /// Replaces the variables that the run began with by this process's.
    pub current_environment: bool,
    pub agents: AgentChoice,
    /// Turns the sandbox on or off from now on, and reads its settings again.
    pub sandbox: Option<Switch>,
    /// Replaces the phases to pause after, unless it is empty.
    pub checkpoints: Vec<String>,
    /// Leaves open checkpoints open.
    pub keeps_checkpoints: bool,
    /// The limits to change, as `NAME=VALUE,…`.
    pub limits: Option<String>,
    pub mode: Option<ModeEdit>,
}

/// An edited mode for the run to go on under.
pub struct ModeEdit {
    /// A mode's name, or a mode file.
    pub mode: String,
    pub accepts_weaker: bool,
    /// Only says what would change.
    pub is_dry_run: bool,
}

pub enum Resumed {
    /// The run is leased. If it has no work, driving it only restores its artifacts.
    Leased(Box<LeasedRun>),
    /// The run is an imported run of an embedding program, whose workers may now claim it.
    Released,
    /// It was a dry run.
    Unchanged,
}

pub async fn resume(
    project: &Project,
    person: &Person,
    run: &Run,
    request: &ResumeRequest,
) -> Result<Resumed> {
    let id = &run.id;
    if machine::handler_of(&run.state).is_some() && project.engine.is_inert(id).await? {
        project.engine.run(id.as_str())?.resume().await?;
        return Ok(Resumed::Released);
    }
    if !request.here {
        machine::check_is_here(project, run)?;
    }
    let replacement = match &request.mode {
        Some(edit) => Replacement::plan(project, run, edit).await?,
        None => None,
    };
    if request.mode.as_ref().is_some_and(|edit| edit.is_dry_run) {
        return Ok(Resumed::Unchanged);
    }
    if matches!(run.state.stage, Stage::Ended(_)) {
        return Ok(Resumed::Leased(LeasedRun::take(project, id).await?.into()));
    }
    let pinned = project.engine.workflow(run).await?;
    let workflow = replacement.as_ref().map_or(&pinned, |edited| &edited.workflow);
    let recorded = RunConfig::of(project, run).await?;
    let mut config = recorded.clone();
    if request.here || config.lacks_checkout(project) {
        config.set_checkout(project);
    }
    let is_foreign = request.here || project.engine.is_inert(id).await?;
    let reads_sandbox = is_foreign || config.sandbox.is_none() || request.sandbox.is_some();
    let settings = if request.agents.names_agents() || reads_sandbox || replacement.is_some() {
        project.at(config.checkout(project)?).settings()?
    } else {
        Settings::default()
    };
    request
        .agents
        .override_roles(&mut config.agents, workflow, &settings, &project.checkout)?;
    if reads_sandbox {
        let recorded = config.sandbox.take();
        config.sandbox = Some(match recorded {
            Some(recorded) if !is_foreign => recorded.with_settings(request.sandbox, &settings)?,
            recorded => SandboxConfig::for_foreign_run(recorded, request.sandbox, &settings)?,
        });
    } else if let (Some(sandbox), Some(switch)) = (&mut config.sandbox, Switch::chosen(None)?) {
        sandbox.switch = switch;
    }
    if replacement.is_some() {
        config.require_secrets_of(workflow);
        config.check_secrets(&project.store, [workflow.pinned().as_str()])?;
        let of_settings = settings.agents_for(workflow, &config.limits)?;
        for role in workflow.roles() {
            if let (Err(_), Ok(agents)) = (config.agents.in_order(role), of_settings.in_order(role)) {
                config
                    .agents
                    .assign(Some(role), agents.into_iter().cloned().collect());
            }
        }
    }
    if request.agents.names_agents() || recorded.sandbox.is_none() || replacement.is_some() {
        let given = Given {
            mode_files: replacement
                .iter()
                .flat_map(|edited| edited.files.clone())
                .collect(),
            inputs: input_values(project, run).await?,
            ..Given::default()
        };
        config.guard_files(&config.checkout(project)?, &settings, workflow, &given);
    }
    if run.state.stage == Stage::Active {
        let sandbox = config.sandbox(&project.unopened(), &config.checkout(project)?, workflow)?;
        if config.sandbox != recorded.sandbox || run.state.is_hosted() {
            project.remark(&describe_sandbox(sandbox.as_ref(), workflow, &config));
        }
    }
    if config.worktree && config.workdir(project, id).is_err() {
        let _lease = project.engine.take_over(id).await?;
        worktree::restore(project, &config, run, workflow)?;
    }
    let saved = if request.current_environment {
        None
    } else {
        config.saved_environment(project, id)?
    };
    if run.state.stage == Stage::Active {
        match &saved {
            Some(saved) => config.remark_on_differences(project, id, saved),
            None if request.current_environment => {}
            None => config.check_environment(project, id)?,
        }
        let environment = saved.clone().unwrap_or_else(|| config.present_environment());
        config.agents.check(
            workflow.roles(),
            config.workdir(project, id)?.root(),
            &environment,
        )?;
    }
    if let Some(limits) = &request.limits {
        config.limits = config
            .limits
            .with(limits)
            .map_err(|error| Error::usage(error, "see `gatefold --help`"))?;
    }
    config.check_secrets(&project.store, [])?;

    let after = checked_checkpoints(&request.checkpoints, workflow)?;
    if let Some(replacement) = &replacement {
        // The configuration goes first, so that no crash leaves the new mode without its protected files.
        if config != recorded && !request.here {
            project
                .engine
                .take_over(id)
                .await?
                .note_resumed(&config.to_json()?)
                .await?;
        }
        replacement.record(project, person, run).await?;
    }
    if !request.checkpoints.is_empty() {
        project
            .engine
            .submit(id, &Observation::CheckpointsSet { after }, Texts::default())
            .await?;
    }
    edits::adopt(project, &config, run, person).await?;
    if !request.keeps_checkpoints {
        pass_checkpoints(project, person, &project.engine.load(id).await?).await?;
    }
    if saved.is_none() {
        if config.environment.is_some() && !request.current_environment {
            project.remark(
                "The variables that the run began with are not on this machine, so it gets the present ones.",
            );
        }
        config.save_environment(project, id, [workflow.pinned().as_str()])?;
    }

    let mut leased = LeasedRun::take_with(project, id, config.clone()).await?;
    if request.here || run.state.queue != machine::queue(project) {
        leased
            .driver
            .note_moved(
                person.name(&project.checkout),
                machine::queue(project),
                &config.to_json()?,
            )
            .await?;
    } else if leased.has_work(project) || config != recorded || project.engine.is_inert(id).await? {
        leased.driver.note_resumed(&config.to_json()?).await?;
    } else {
        return Ok(Resumed::Leased(leased.into()));
    }
    project.release_conversations(&config, id)?;
    Ok(Resumed::Leased(leased.into()))
}

/// Approves open checkpoints. A checkpoint is only a pause, so resuming is enough to pass it.
async fn pass_checkpoints(project: &Project, person: &Person, run: &Run) -> Result<()> {
    for (id, _) in run
        .state
        .waits
        .iter()
        .filter(|(_, wait)| wait.kind == WaitKind::Checkpoint)
    {
        let response = Response::Decide {
            outcome: outcome::APPROVED.into(),
        };
        respond(
            project,
            person,
            run,
            RespondRequest {
                selector: WaitSelector::Id(*id),
                response,
                text: None,
            },
        )
        .await?;
    }
    Ok(())
}

pub(crate) async fn input_values(project: &Project, run: &Run) -> Result<Vec<String>> {
    let mut values = Vec::new();
    let inputs = run.state.scopes.values().flat_map(|scope| scope.inputs.values());
    for text in inputs.filter_map(InputValue::text) {
        values.push(project.text(&run.id, text).await?);
    }
    Ok(values)
}
