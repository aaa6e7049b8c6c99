//! What a run records so that `resume` needs no flags: where it works, and who plays its roles.

use std::path::PathBuf;

use gatefold::Run;
use gatefold::machine::{Workflow, suggest};
use gatefold_adapters::{Agent, Cast, Project};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::session::Session;

#[derive(clap::Args)]
pub(crate) struct AgentFlags {
    /// The program that plays every role: claude
    #[arg(long, value_name = "NAME", conflicts_with = "agent_cmd")]
    agent: Option<Agent>,
    /// A shell command that plays every role: prompt on stdin, reply on stdout, exit 0
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent_cmd: Option<String>,
    /// Another program for one role; may be repeated
    #[arg(long, value_name = "ROLE=NAME", value_parser = pair::<Agent>)]
    role: Vec<(String, Agent)>,
}

pub(crate) fn pair<T: std::str::FromStr<Err: ToString>>(written: &str) -> Result<(String, T), String> {
    let (name, value) = written.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

impl AgentFlags {
    /// Changes what the flags name, and keeps the rest.
    pub(crate) fn recast(&self, cast: &mut Cast, workflow: &Workflow) -> Result<(), Failure> {
        if let Some(agent) = self.agent.clone().or(self.agent_cmd.clone().map(Agent::Command)) {
            *cast = Cast::default();
            cast.default = Some(agent);
        }
        let roles = workflow.roles();
        for (role, agent) in &self.role {
            if !roles.contains(role.as_str()) {
                return Err(Failure::usage(format!("the mode has no role `{role}`"), suggest(role, &roles)));
            }
            cast.roles.insert(role.clone(), agent.clone());
        }
        Ok(cast.check(roles)?)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Relative to the store if the store is inside it, so that a moved or copied project works on itself.
    workspace: PathBuf,
    under_git: bool,
    pub(crate) agents: Cast,
}

impl Setup {
    pub(crate) fn new(session: &Session, agents: Cast) -> Self {
        let root = session.project.root();
        let upwards =
            session.store_path.strip_prefix(root).map(|inside| inside.components().map(|_| "..").collect());
        Self {
            workspace: upwards.unwrap_or_else(|_| root.to_owned()),
            under_git: session.project.is_under_git(),
            agents,
        }
    }

    pub(crate) async fn of(session: &Session, run: &Run) -> Result<Self, Failure> {
        serde_json::from_str(&session.text(&run.id, run.state.setup).await?).map_err(|_| {
            Failure::refused(
                format!("run {} was started by another program", run.id),
                "let that program drive it",
            )
        })
    }

    pub(crate) fn to_json(&self) -> Result<String, Failure> {
        serde_json::to_string(self)
            .map_err(|error| Failure::refused(error, "move the project to a path that is UTF-8"))
    }

    pub(crate) fn root(&self, session: &Session) -> PathBuf {
        let root = session.store_path.join(&self.workspace);
        root.canonicalize().unwrap_or(root)
    }

    pub(crate) fn project(&self, session: &Session) -> Result<Project, Failure> {
        let root = self.root(session);
        let project = if self.under_git { Project::discover(&root) } else { Project::plain(&root) };
        project
            .ok()
            .filter(|project| project.root() == root && project.is_under_git() == self.under_git)
            .ok_or_else(|| {
                Failure::refused(
                    format!("the run's workspace, {}, is gone", root.display()),
                    "put it back, or cancel the run",
                )
            })
    }
}
