//! What a run records so that `resume` needs neither flags nor settings, and so that an agent which edits the
//! settings changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gatefold::{Error, Run, Secrets};
use gatefold_adapters::{AdapterError, Agent, Cast, Project, RunWorkspace};
use gatefold_core::{Limits, RunId, Workflow, suggest};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::environment::SavedEnvironment;
use crate::failure::Failure;
use crate::session::Session;

const MODE_PREFIX: &str = "mode:";

#[derive(clap::Args)]
pub(crate) struct AgentFlags {
    /// The agent that plays every role: claude, codex, pi, gemini, or one from gatefold.toml
    #[arg(long, value_name = "NAME", conflicts_with = "agent_cmd")]
    agent: Option<String>,
    /// A shell command that plays every role: prompt on stdin, reply on stdout, exit 0
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent_cmd: Option<String>,
    /// Another agent for one role, or with mode:NAME a whole mode; may be repeated
    #[arg(long, value_name = "ROLE=NAME", value_parser = pair)]
    role: Vec<(String, String)>,
}

pub(crate) fn pair(written: &str) -> Result<(String, String), String> {
    let (name, value) = written.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl AgentFlags {
    pub(crate) fn names_agents(&self) -> bool {
        self.agent.is_some() || !self.role.is_empty()
    }

    /// The roles that modes are to play, and those modes.
    pub(crate) fn modes(&self) -> Vec<(&str, &str)> {
        self.role
            .iter()
            .filter_map(|(role, name)| Some((role.as_str(), name.strip_prefix(MODE_PREFIX)?)))
            .collect()
    }

    /// Changes what the flags name, and keeps the rest.
    pub(crate) fn recast(
        &self,
        cast: &mut Cast,
        workflow: &Workflow,
        config: &Config,
    ) -> Result<(), Failure> {
        let named = |name: &String| {
            config.agent(name).map_err(|help| Failure::usage(format!("unknown agent `{name}`"), help))
        };
        if let Some(agent) =
            self.agent.as_ref().map(named).transpose()?.or(self.agent_cmd.clone().map(Agent::from_command))
        {
            *cast = Cast::default();
            cast.default = Some(agent);
        }
        let roles = workflow.roles();
        for (role, agent) in self.role.iter().filter(|(_, name)| !name.starts_with(MODE_PREFIX)) {
            if !roles.contains(role.as_str()) {
                return Err(Failure::usage(format!("the mode has no role `{role}`"), suggest(role, &roles)));
            }
            cast.roles.insert(role.clone(), named(agent)?);
        }
        Ok(())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Where the run was started. Relative to the store if that is the project's own, so that a moved or copied
    /// project works on itself.
    checkout: PathBuf,
    under_git: bool,
    /// The run works in a checkout of its own.
    pub(crate) worktree: bool,
    pub(crate) agents: Cast,
    /// Each secret's name, and whether the run cannot go on without its value.
    pub(crate) secret_names: BTreeMap<String, bool>,
    pub(crate) notify: Option<String>,
    pub(crate) limits: Limits,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) environment: Option<SavedEnvironment>,
}

impl Setup {
    /// Its place is set by [`Self::place`], once the store is open.
    pub(crate) fn new(session: &Session, agents: Cast) -> Self {
        let limits = *session.engine.limits();
        Self {
            checkout: PathBuf::new(),
            under_git: false,
            worktree: false,
            agents,
            secret_names: BTreeMap::new(),
            notify: None,
            limits,
            environment: None,
        }
    }

    pub(crate) fn place(&mut self, session: &Session) {
        self.under_git = session.project.is_under_git();
        let root = session.project.root();
        let inside = session.store_path.strip_prefix(root).ok().filter(|_| session.is_projects_store());
        self.checkout =
            inside.map_or_else(|| root.to_owned(), |inside| inside.components().map(|_| "..").collect());
    }

    pub(crate) async fn of(session: &Session, run: &Run) -> Result<Self, Failure> {
        serde_json::from_str(&session.text(&run.id, run.state.setup).await?).map_err(|_| {
            Failure::refused(
                format!("run {} was started by another program", run.id),
                match run.state.queue.as_str() {
                    "" => "let that program drive it".to_owned(),
                    name => format!("start a program that has registered `{name}`"),
                },
            )
        })
    }

    pub(crate) fn to_json(&self) -> Result<String, Failure> {
        serde_json::to_string(self)
            .map_err(|error| Failure::refused(error, "move the project to a path that is UTF-8"))
    }

    pub(crate) fn require_secrets_of(&mut self, workflow: &Workflow) {
        for name in workflow.rights().flat_map(|(_, rights)| &rights.credentials) {
            self.secret_names.entry(name.clone()).or_insert(false);
        }
        self.secret_names.extend(workflow.secrets().into_iter().map(|name| (name.to_owned(), true)));
    }

    pub(crate) fn secret_set(&self) -> BTreeSet<String> {
        self.secret_names.keys().cloned().collect()
    }

    pub(crate) fn secrets(&self) -> Secrets {
        crate::location::masking_password(Secrets::from_environment(self.secret_names.keys()))
    }

    /// Refuses to go on if a secret could not be masked. `verbatim` is texts that are stored and must not be changed.
    pub(crate) fn check_secrets<'a>(
        &self,
        verbatim: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Failure> {
        let secrets = self.secrets();
        if let Some((name, _)) =
            self.secret_names.iter().find(|(name, needed)| **needed && !secrets.knows(name))
        {
            return Err(Error::SecretNotSet(name.clone()).into());
        }
        match verbatim
            .into_iter()
            .find_map(|text| secrets.found_in(text))
            .or(secrets.found_in(&self.to_json()?))
        {
            None => Ok(()),
            Some(name) => Err(Error::SecretStored(name.to_owned()).into()),
        }
    }

    /// It was imported from a project's own store into one that belongs to no project.
    pub(crate) fn is_adrift(&self, session: &Session) -> bool {
        !session.is_projects_store() && self.checkout.is_relative()
    }

    pub(crate) fn checkout_root(&self, session: &Session) -> PathBuf {
        if self.is_adrift(session) {
            return session.project.root().to_owned();
        }
        let root = session.store_path.join(&self.checkout);
        root.canonicalize().unwrap_or(root)
    }

    /// Where the run works.
    pub(crate) fn root(&self, session: &Session, run: &RunId) -> PathBuf {
        let checkout = self.checkout_root(session);
        if self.worktree { Project::worktree_in(&checkout, run) } else { checkout }
    }

    pub(crate) fn project(&self, session: &Session, run: &RunId) -> Result<Project, Failure> {
        let checkout = self.checkout(session)?;
        Ok(if self.worktree { checkout.worktree_of(run)? } else { checkout })
    }

    /// Where the run was started.
    pub(crate) fn checkout(&self, session: &Session) -> Result<Project, Failure> {
        let root = self.checkout_root(session);
        let project = match self.under_git {
            true if root == session.project.root() && root.exists() => Ok(session.project.clone()),
            true => Project::discover(&root),
            false => Project::plain(&root),
        };
        let project =
            project.ok().filter(|project| project.root() == root && project.is_under_git() == self.under_git);
        project.ok_or_else(|| {
            let next = "put it back, cancel the run, or go on in this project with `resume --here`";
            Failure::refused(AdapterError::WorkspaceGone(root), next)
        })
    }

    /// The run's snapshots, with the files of the checkout where it was started.
    pub(crate) fn checkout_workspace(&self, session: &Session, run: &RunId) -> Result<RunWorkspace, Failure> {
        Ok(session.workspace(self.checkout(session)?, run))
    }

    pub(crate) fn workspace(&self, session: &Session, run: &RunId) -> Result<RunWorkspace, Failure> {
        Ok(session.workspace(self.project(session, run)?, run).masking(self.secrets()))
    }
}
