//! Starting a run, whether it will be driven or hosted.

use std::path::Path;

use gatefold::internal::Run;
use gatefold_adapters::Checkout;
use gatefold_adapters::sandbox::Sandbox;
use gatefold_core::{RunId, Workflow};

use crate::config::{AgentChoice, Given, RunConfig, Settings, Switch};
use crate::context::{Project, UnopenedProject, repository_of};
use crate::ops::draft::{Draft, StartRequest};
use crate::ops::drive::{LeasedRun, reserve};
use crate::ops::worktree;
use crate::ops::worktree::Claim;
use crate::views::announcement::{announcement, describe_sandbox};
use crate::{Error, Result};

/// The extra options of a run that Gatefold drives itself.
#[derive(Clone, Default)]
pub struct DrivenRequest {
    pub agents: AgentChoice,
    pub worktree: bool,
    /// The branch for the run's change, which implies a worktree.
    pub branch: Option<String>,
    /// The commit that a new branch begins at, if not HEAD.
    pub from: Option<String>,
    pub sandbox: Option<Switch>,
    /// The phases to pause after.
    pub checkpoints: Vec<String>,
}

/// Records a run, and takes its lease.
pub async fn start(
    project: UnopenedProject,
    request: &StartRequest,
    driven: &DrivenRequest,
) -> Result<(Project, LeasedRun)> {
    let request = &request.with_installed_agent(&project).await?;
    let draft = prepare_draft(&project, &project.settings()?, request, driven)?;
    let (project, leased, announcement) = record(project, draft, driven).await?;
    project.remark(&announcement);
    Ok((project, leased))
}

/// As [`start`], without the announcement.
pub(crate) async fn start_draft(
    project: UnopenedProject,
    draft: Draft,
    driven: &DrivenRequest,
) -> Result<(Project, LeasedRun)> {
    let (project, leased, _) = record(project, draft, driven).await?;
    Ok((project, leased))
}

async fn record(
    project: UnopenedProject,
    draft: Draft,
    driven: &DrivenRequest,
) -> Result<(Project, LeasedRun, String)> {
    let mut prepared = prepare_files(project, draft, driven).await?;
    let checkout_lock = reserve(
        &prepared.workdir,
        &prepared.draft.new.workflow,
        &prepared.draft.new.id,
    )?;
    prepared.draft.save_config(&prepared.project)?;
    let Prepared {
        project,
        sandbox,
        draft: Draft {
            new, config, caps, ..
        },
        ..
    } = prepared;
    let announced = [
        announcement(&project, &new, &config, &caps),
        describe_sandbox(sandbox.as_ref(), &new.workflow, &config),
    ];
    let shown_up_to = Run::unread(new.id.clone());
    let driver = project.engine.start(new).await?;
    Ok((
        project,
        LeasedRun {
            driver,
            config,
            checkout_lock,
            shown_up_to,
        },
        announced.join("\n"),
    ))
}

/// Records a run, and leaves it to this machine's workers.
pub async fn enqueue(
    project: UnopenedProject,
    request: &StartRequest,
    driven: &DrivenRequest,
) -> Result<(Project, RunId)> {
    let request = &request.with_installed_agent(&project).await?;
    let draft = prepare_draft(&project, &project.settings()?, request, driven)?;
    let mut prepared = prepare_files(project, draft, driven).await?;
    prepared.draft.save_config(&prepared.project)?;
    let run = prepared.project.engine.enqueue(prepared.draft.new).await?;
    Ok((prepared.project, run.id))
}

/// Refuses what [`start`] would refuse before it makes anything.
pub(crate) fn check(
    project: &UnopenedProject,
    request: &StartRequest,
    driven: &DrivenRequest,
) -> Result<Draft> {
    let settings = project.settings()?;
    let mut draft = prepare_draft(project, &settings, request, driven)?;
    let environment = draft.config.present_environment();
    draft
        .config
        .agents
        .check(draft.new.workflow.roles(), project.checkout.root(), &environment)?;
    checked_checkpoints(&driven.checkpoints, &draft.new.workflow)?;
    draft.confine(project, &settings, driven.sandbox)?;
    Ok(draft)
}

/// A run whose files are in place, and that is still to be recorded.
struct Prepared {
    project: Project,
    draft: Draft,
    workdir: Checkout,
    sandbox: Option<Sandbox>,
    _claim: Claim,
}

pub(crate) fn prepare_draft(
    project: &UnopenedProject,
    settings: &Settings,
    request: &StartRequest,
    driven: &DrivenRequest,
) -> Result<Draft> {
    let mut draft = request.draft(project, settings, &driven.agents.modes())?;
    driven.agents.override_roles(
        &mut draft.config.agents,
        &draft.new.workflow,
        settings,
        &project.checkout,
    )?;
    if request
        .installed
        .as_ref()
        .is_some_and(|revision| !revision.is_script())
    {
        let environment = draft.config.present_environment();
        draft
            .config
            .agents
            .check([gatefold_core::INSTALLED], project.checkout.root(), &environment)?;
    }
    check_servers(&draft.config, &draft.new.workflow)?;
    let by_default = draft
        .new
        .workflow
        .needs_branch()
        .then(|| format!("gatefold/{}", draft.new.id));
    match driven.branch.clone().or(by_default) {
        Some(name) => {
            draft.new.branch =
                Some(repository_of(&project.checkout)?.plan_branch(&name, driven.from.as_deref())?)
        }
        None if driven.from.is_some() => {
            return Err(Error::usage(
                "--from says where a branch begins",
                "add --branch NAME",
            ));
        }
        None => {}
    }
    draft.config.worktree = driven.worktree || draft.new.branch.is_some();
    Ok(draft)
}

fn check_servers(config: &RunConfig, workflow: &Workflow) -> Result<()> {
    let given = workflow.calls().filter(|phase| !phase.access.servers.is_empty());
    for role in given.filter_map(gatefold_core::Phase::role) {
        if let Some(agent) = config
            .agents
            .in_order(role)?
            .into_iter()
            .find(|agent| !agent.takes_servers())
        {
            return Err(Error::refused(
                format!("`{role}` is given MCP servers, and {agent} takes those only from its own settings"),
                format!("choose another agent with --role {role}=NAME"),
            ));
        }
    }
    Ok(())
}

/// Validates the rest of the request before it creates anything.
async fn prepare_files(
    project: UnopenedProject,
    mut draft: Draft,
    driven: &DrivenRequest,
) -> Result<Prepared> {
    let settings = project.settings()?;
    let id = draft.new.id.clone();
    let workflow = draft.new.workflow.clone();
    let agents = draft.config.agents.clone();
    let environment = draft.config.present_environment();
    let check_agents =
        |root: &Path| -> Result<()> { Ok(agents.check(workflow.roles(), root, &environment)?) };
    check_agents(project.checkout.root())?;
    draft.config.worktree = driven.worktree || draft.new.branch.is_some();
    draft.new.checkpoints = checked_checkpoints(&driven.checkpoints, &workflow)?;
    let sandbox = draft.confine(&project, &settings, driven.sandbox)?;

    let (project, claim) = draft.open_store(project).await?;
    let workdir = match &draft.new.branch {
        Some(branch) => {
            let worktree = worktree::make_at(&project, &id, &branch.commit, sandbox.clone(), check_agents)?;
            // That commit may have scripts that the checkout lacks.
            let given = Given {
                inputs: draft.inputs.clone(),
                ..Given::default()
            };
            draft.config.guard_files(&worktree, &settings, &workflow, &given);
            worktree
        }
        None => make_workdir(
            &project,
            &id,
            &workflow,
            &draft.config,
            sandbox.clone(),
            check_agents,
        )?,
    };
    Ok(Prepared {
        project,
        draft,
        workdir,
        sandbox,
        _claim: claim,
    })
}

pub(crate) fn make_workdir(
    project: &Project,
    id: &RunId,
    workflow: &Workflow,
    config: &RunConfig,
    sandbox: Option<Sandbox>,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<Checkout> {
    if !config.worktree {
        Ok(project.checkout.clone())
    } else if workflow.commits() {
        // Without the user's uncommitted work, each commit is exactly the files that passed.
        worktree::make(project, id, worktree::Files::Committed, sandbox, check)
    } else {
        let files = project.workspace(project.checkout.clone(), id).tree()?;
        worktree::make(project, id, worktree::Files::OfCheckout(&files), sandbox, check)
    }
}

/// Validates checkpoint paths. Empty paths are dropped, so that passing one clears the list.
pub(crate) fn checked_checkpoints(given: &[String], workflow: &Workflow) -> Result<Vec<String>> {
    let paths: Vec<_> = given.iter().filter(|path| !path.is_empty()).cloned().collect();
    for path in &paths {
        workflow
            .check_path(path)
            .map_err(|refusal| Error::usage(refusal, "see the phases with `gatefold modes MODE`"))?;
    }
    Ok(paths)
}
