//! What a person can do with the registry: running an installed agent, and taking things back.

use gatefold_core::{Author, Proposal, RegistryChange, Revision, State, Texts, Wait, Work};

use crate::context::{Person, Project};
use crate::{Error, Result};

/// In place of a mode's name, it names an installed agent.
pub const AGENT_PREFIX: &str = "agent:";

pub(crate) fn refusal(project: &Project, cause: impl std::fmt::Display) -> Error {
    Error::refused(
        cause,
        format!("see the agents with `{}`", project.command("agents list")),
    )
}

pub async fn installed(project: &Project, agent: &str) -> Result<Revision> {
    let registry = project.engine.registry().await?;
    let history = registry
        .history(&agent.to_ascii_lowercase())
        .map_err(|why| refusal(project, why))?;
    history
        .installed()
        .cloned()
        .ok_or_else(|| refusal(project, format!("the agent {agent} is not installed")))
}

/// Refuses if the wait asks for a schedule for an agent that has been removed since.
pub(super) async fn check_schedulable(project: &Project, state: &State, wait: &Wait) -> Result<()> {
    let task = state.visits.get(&wait.at).and_then(|visit| visit.task.as_ref());
    match task.map(|task| &task.work) {
        Some(Work::Proposal {
            proposal: Proposal::Schedule(schedule),
            ..
        }) => installed(project, &schedule.agent).await.map(drop),
        _ => Ok(()),
    }
}

/// Returns the names of the person's own schedules that still name the agent.
pub async fn remove(project: &Project, person: &Person, agent: &str) -> Result<Vec<String>> {
    change(
        project,
        person,
        RegistryChange::Removed {
            agent: agent.to_owned(),
        },
    )
    .await?;
    let mode = format!("{AGENT_PREFIX}{agent}");
    let schedules = super::schedule::list(project).await?.into_iter();
    let left = schedules.filter(|own| own.arguments.iter().any(|word| word.eq_ignore_ascii_case(&mode)));
    Ok(left.map(|own| own.name).collect())
}

/// The file of a mode that gives its goal to the agent, and ends with its reply.
pub(crate) fn mode_of(revision: &Revision) -> String {
    let (agent, tools) = (&revision.agent, if revision.writes() { "write" } else { "read" });
    format!(
        "format = 1\nname = '{agent}'\n[[phase]]\nname = 'agent'\ninvoke = '{{{{ goal }}}}'\ninstalled = '{agent}'\ntools = '{tools}'\n\
         artifact = 'reply'\non = {{ failed = 'fail', error = 'fail', clarification_needed = 'fail', unable_to_evaluate = 'fail' }}\n"
    )
}

/// Returns false if the registry was so already.
pub async fn change(project: &Project, person: &Person, change: RegistryChange) -> Result<bool> {
    let by = Author::Person(person.name(&project.checkout));
    Ok(project
        .engine
        .change_registry(by, change, &Texts::default())
        .await?)
}

/// `to` is the start of a revision's id. Returns the whole id.
pub async fn roll_back(project: &Project, person: &Person, agent: &str, to: Option<&str>) -> Result<String> {
    let registry = project.engine.registry().await?;
    let history = registry.history(agent).map_err(|why| refusal(project, why))?;
    let found = match to {
        Some(prefix) => history
            .find(prefix)
            .map(Revision::id)
            .ok_or(format!("no one revision of {agent} begins with {prefix:?}")),
        None => history
            .previous()
            .map(str::to_owned)
            .ok_or(format!("no revision of {agent} was installed before this one")),
    };
    let to = found.map_err(|why| {
        Error::refused(
            why,
            format!(
                "see its revisions with `{}`",
                project.command(&format!("agents show {agent}"))
            ),
        )
    })?;
    change(
        project,
        person,
        RegistryChange::RolledBack {
            agent: agent.to_owned(),
            to: to.clone(),
        },
    )
    .await?;
    Ok(to)
}
