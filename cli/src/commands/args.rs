//! The flags that several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use gatefold::internal::Variation;
use gatefold_adapters::hosts::Host;
use gatefold_core::{Budget, Conversation, Limits, RunId};
use gatefold_project::Result;
use gatefold_project::config::{AgentChoice, STORE_VARIABLE, Switch};
use gatefold_project::context::{Person, Project, ProjectOptions, SigningKey, UnopenedProject};
use gatefold_project::ops::draft::StartRequest;
use gatefold_project::ops::drive::LeasedRun;
use tracing::level_filters::LevelFilter;

use crate::terminal::exit::CommandResult;
use crate::terminal::foreground::Prints;
use crate::terminal::{foreground, output};

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Options for every command")]
pub(crate) struct Options {
    /// The store's folder, or a postgres:// URL [default: inside the git directory, or else .gatefold/store]
    #[arg(long, global = true, env = STORE_VARIABLE, hide_env_values = true, value_name = "PATH|URL", value_parser = clap::builder::OsStringValueParser::new().map(PathBuf::from))]
    pub(crate) store: Option<PathBuf>,
    /// Override size limits [default: text=64MiB, mode-file=1MiB, nesting=16, items=10000,
    /// hook-payload=64MiB]
    #[arg(long, global = true, env = "GATEFOLD_LIMITS", hide_env_values = true, value_name = "NAME=VALUE,…", value_parser = checked_limits)]
    pub(crate) limits: Option<String>,
    /// Print the engine's debug log to stderr: info, debug or trace
    #[arg(
        long,
        global = true,
        env = "GATEFOLD_TRACE",
        hide_env_values = true,
        value_name = "LEVEL"
    )]
    pub(crate) trace: Option<LevelFilter>,
}

fn checked_limits(list: &str) -> Result<String, String> {
    list.parse::<Limits>().map(|_| list.to_owned())
}

impl Options {
    pub(crate) fn limits(&self) -> Limits {
        // Parsing has checked the list.
        self.limits
            .as_deref()
            .and_then(|list| list.parse().ok())
            .unwrap_or_default()
    }

    pub(crate) fn project_options(&self) -> ProjectOptions {
        ProjectOptions {
            store: self.store.clone(),
            limits: self.limits(),
            remarks: Arc::new(output::remark),
        }
    }

    pub(crate) fn locate(&self) -> Result<UnopenedProject> {
        self.project_options().locate()
    }

    /// Opens the project without creating a store.
    pub(crate) async fn open(&self) -> Result<Project> {
        self.locate()?.open().await
    }
}

#[derive(clap::Parser)]
pub(crate) struct StartFlags {
    /// A mode's name, or a mode file
    mode: String,
    /// What to do, in plain words
    #[arg(required_unless_present = "goal_file", conflicts_with = "goal_file")]
    goal: Option<String>,
    /// Read the goal from a file, or from stdin with -
    #[arg(long, value_name = "FILE")]
    goal_file: Option<PathBuf>,
    /// A value for one of the mode's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    input: Vec<(String, String)>,
    /// Read an input's value from a file, or from stdin with -; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = pair)]
    input_file: Vec<(String, String)>,
    /// Pause the run when it reaches any of these limits
    #[arg(long, value_name = "usd=5,tokens=2M,time=8h")]
    budget: Option<Budget>,
    /// An environment variable whose value is masked in everything stored; may be repeated
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// A name for the run [default: a random one]
    #[arg(long)]
    id: Option<RunId>,
}

impl StartFlags {
    pub(crate) fn request(self) -> StartRequest {
        let Self {
            mode,
            goal,
            goal_file,
            input,
            input_file,
            budget,
            secret,
            id,
        } = self;
        StartRequest {
            mode,
            goal,
            goal_file,
            inputs: input,
            input_files: input_file
                .into_iter()
                .map(|(name, path)| (name, path.into()))
                .collect(),
            budget,
            secrets: secret,
            id,
            installed: None,
        }
    }
}

/// The flags that `run` and `resume` share.
#[derive(clap::Args)]
pub(crate) struct DriveFlags {
    #[command(flatten)]
    pub(crate) agents: AgentFlags,
    /// Pause each time this phase ends; may be repeated. On `resume`, replaces the earlier list
    #[arg(long, value_name = "PHASE")]
    pub(crate) pause_after: Vec<String>,
    /// Whether agents and commands are confined. On `resume`, also reads the settings' [allow] again
    /// [default: on] [env: GATEFOLD_SANDBOX]
    #[arg(long, value_name = "on|off")]
    pub(crate) sandbox: Option<Switch>,
    /// Run in the background, and print the run's id
    #[arg(long)]
    pub(crate) detach: bool,
    /// Print the final status as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl DriveFlags {
    pub(crate) async fn drive(&self, project: &Project, leased: LeasedRun) -> CommandResult {
        self.drive_printing(project, leased, Prints::Status).await
    }

    /// `prints` applies unless `--json` is given.
    pub(crate) async fn drive_printing(
        &self,
        project: &Project,
        leased: LeasedRun,
        prints: Prints,
    ) -> CommandResult {
        if self.detach && leased.has_work(project) {
            foreground::detach(project, leased, self.json).await
        } else {
            foreground::drive(project, leased, if self.json { Prints::Json } else { prints }).await
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct AgentFlags {
    /// The agent that plays every role: claude, codex, pi, gemini, opencode, qwen, copilot, or one from
    /// gatefold.toml. With NAME,NAME the second takes over while the first is limited or down
    #[arg(long, value_name = "NAME", conflicts_with = "agent_cmd")]
    agent: Option<String>,
    /// A shell command that plays every role: prompt on stdin, reply on stdout, exit 0
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent_cmd: Option<String>,
    /// Use another agent for one role, or a whole mode with ROLE=mode:NAME; may be repeated
    #[arg(long, value_name = "ROLE=NAME", value_parser = pair)]
    role: Vec<(String, String)>,
}

impl AgentFlags {
    pub(crate) fn choice(&self) -> AgentChoice {
        AgentChoice {
            agent: self.agent.clone(),
            command: self.agent_cmd.clone(),
            roles: self.role.clone(),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct PersonFlag {
    /// The name to record [default: git's user.name, or else the login]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
}

impl PersonFlag {
    pub(crate) fn identify(&self) -> Result<Person> {
        Person::identify(self.name.clone())
    }
}

#[derive(clap::Args)]
pub(crate) struct SignFlag {
    /// Sign with an SSH key: git's user.signingKey, or the one in this file
    #[arg(long, value_name = "FILE", require_equals = true, num_args = 0..=1)]
    sign: Option<Option<PathBuf>>,
}

impl SignFlag {
    pub(crate) fn key(&self) -> Option<SigningKey> {
        let expanded = |path: &PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            // A shell leaves `~` alone after `=`.
            (Ok(inside), Some(home)) => home.join(inside),
            _ => path.clone(),
        };
        self.sign
            .as_ref()
            .map(|path| SigningKey(path.as_ref().map(expanded)))
    }
}

#[derive(clap::Args)]
pub(crate) struct VariationFlags {
    /// Use another mode, by name or file [default: the run's own copy of its mode]
    #[arg(long)]
    mode: Option<String>,
    /// Another value for one of the mode's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    input: Vec<(String, String)>,
}

impl VariationFlags {
    pub(crate) fn load(&self, project: &Project) -> Result<Variation> {
        let workflow = self.mode.as_ref().map(|mode| project.unopened().load_mode(mode));
        Ok(Variation {
            workflow: workflow.transpose()?.map(Arc::new),
            inputs: self.input.iter().cloned().collect(),
        })
    }
}

pub(crate) fn pair(written: &str) -> Result<(String, String), String> {
    let (name, value) = written.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(crate) fn checked_text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        Err("it is empty")
    } else {
        Ok(text.to_owned())
    }
}

pub(crate) fn host_parser() -> impl TypedValueParser<Value = Host> {
    PossibleValuesParser::new(Host::ALL.map(Host::name))
        .try_map(|name| Host::named(&name).ok_or("it is no host"))
}

pub(crate) fn conversation_of(session: String, host: Option<Host>) -> Conversation {
    Conversation {
        host: host.map_or("other", Host::name).to_owned(),
        session,
    }
}
