//! What a person can do with the registry: running an installed agent, and taking things back.

use gatefold_core::{Author, RegistryChange, Revision, Texts};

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
