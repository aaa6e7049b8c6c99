//! The programs that can play a role: how each is started, and how its output is read.

mod claude;
mod codex;
mod gemini;
mod pi;
mod plain;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use gatefold::Call;
use gatefold_core::{Budget, Grant, Tools, Usage};
use serde::{Deserialize, Serialize};

use crate::Environment;
use crate::error::{AdapterError, At, Result};

pub(crate) use claude::{total as claude_total, usage as claude_usage};
pub(crate) use pi::usage as pi_usage;
pub(crate) use plain::OwnReport;
pub(crate) use transcript::Transcript;

/// A program that takes a prompt and gives a reply. It has either a `preset` or a `command`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub preset: Option<Preset>,
    /// A shell command: prompt on stdin, reply on stdout, exit 0.
    pub command: Option<String>,
    /// Where a preset's program is, if not on the PATH under its usual name.
    pub program: Option<String>,
    pub model: Option<String>,
    /// Further arguments for a preset's program.
    pub args: Vec<String>,
    /// Token prices, for a program that reports tokens but no cost.
    pub price: Option<Price>,
}

/// An agent program that Gatefold knows how to start and read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Claude,
    Codex,
    Pi,
    Gemini,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

/// How to start one [`Preset`] and parse its output.
struct Dialect {
    program: &'static str,
    /// Builds the command line. The agent's `model` and `args` are in `request.extra`.
    arguments: fn(&Request) -> Vec<String>,
    environment: &'static [(&'static str, &'static str)],
    /// Parses one line of output. Returns the agent's current activity, if the line shows it.
    hear: fn(&mut Transcript, &serde_json::Value) -> Option<String>,
    /// For a program that tells the kind of a failure only by its exit status.
    failure_of_status: fn(i32) -> Option<gatefold_core::Failure>,
    reports_cost: bool,
    /// For a program that reads its MCP servers from a file: the file's name and content.
    server_settings: Option<ServerSettings>,
    state: StateFolder,
    /// The hosts that the program uses unless it is given a base URL.
    provider_hosts: &'static [&'static str],
}

/// Where a program keeps its settings, login and conversations. Names are relative to that folder.
pub(crate) struct StateFolder {
    pub(crate) in_home: &'static str,
    /// The variable that moves the folder, and the folder's path below that variable's value.
    pub(crate) variable: &'static str,
    pub(crate) below_variable: &'static str,
    /// What moves with the variable, but is otherwise in the home folder.
    pub(crate) beside: &'static [&'static str],
    pub(crate) settings_folders: &'static [&'static str],
    pub(crate) logins: &'static [&'static str],
    pub(crate) uses_keychain: bool,
    pub(crate) conversations: &'static str,
    /// If so, confined calls keep their conversations apart from the user's.
    pub(crate) has_programs_among_conversations: bool,
    /// The variable that moves an index of the conversations, which would be slow to build for each call.
    pub(crate) index_variable: Option<&'static str>,
}

type ServerSettings = (&'static str, fn(&ToolServer) -> String);

/// What one attempt asks of a preset.
struct Request {
    tools: Tools,
    /// Gatefold's sandbox holds the call to `tools`.
    is_confined: bool,
    session: Option<String>,
    allowance: Budget,
    extra: Vec<String>,
    tool_server: Option<ToolServer>,
    /// The hosts that the phase names or a person has granted.
    hosts: Vec<String>,
}

/// How an agent's program starts `gatefold mcp`.
#[derive(Clone)]
pub(crate) struct ToolServer {
    pub(crate) program: String,
    /// The environment variables that the server needs. Some programs pass on only listed variables.
    pub(crate) variables: Vec<String>,
    /// The path of the dialect's `server_settings` file.
    pub(crate) settings: String,
}

impl ToolServer {
    fn entry(&self) -> serde_json::Value {
        serde_json::json!({ "command": self.program, "args": ["mcp"] })
    }
}

/// Joins groups of words into a command's arguments.
fn words(fixed: &[&[&str]], more: impl IntoIterator<Item = String>) -> Vec<String> {
    fixed
        .concat()
        .into_iter()
        .map(str::to_owned)
        .chain(more)
        .collect()
}

impl Preset {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Pi, Self::Gemini];

    pub fn name(self) -> &'static str {
        self.dialect().program
    }

    pub(crate) fn state(self) -> &'static StateFolder {
        &self.dialect().state
    }

    pub(crate) fn provider_hosts(self) -> &'static [&'static str] {
        self.dialect().provider_hosts
    }

    fn dialect(self) -> &'static Dialect {
        match self {
            Self::Claude => &claude::DIALECT,
            Self::Codex => &codex::DIALECT,
            Self::Pi => &pi::DIALECT,
            Self::Gemini => &gemini::DIALECT,
        }
    }
}

/// How to start a program.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) environment: BTreeMap<String, String>,
    /// Environment variables that the program must not inherit.
    pub(crate) withheld: Vec<String>,
}

impl Launch {
    pub(crate) fn shell(command: &str) -> Self {
        Self {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), command.into()],
            environment: BTreeMap::new(),
            withheld: Vec::new(),
        }
    }
}

impl Agent {
    pub fn from_preset(preset: Preset) -> Self {
        Self {
            preset: Some(preset),
            ..Self::default()
        }
    }

    pub fn from_command(command: String) -> Self {
        Self {
            command: Some(command),
            ..Self::default()
        }
    }

    /// The one-time setup command for an agent that cannot be given the workflow tools per call.
    pub fn tools_need(&self) -> Option<&'static str> {
        (self.preset == Some(Preset::Gemini))
            .then_some("gemini mcp add --scope user --trust gatefold gatefold mcp")
    }

    /// Whether the agent's cost will be known. `None` for a plain command, which may or may not report it.
    pub fn reports_cost(&self) -> Option<bool> {
        self.preset
            .map(|preset| self.price.is_some() || preset.dialect().reports_cost)
    }

    /// Builds the command for `call`. Also returns the path and content of the MCP settings file, if the
    /// program needs one. On entry, `server.settings` is the folder for that file.
    pub(crate) fn launch(
        &self,
        call: &Call,
        conversation: Option<&str>,
        mut server: Option<ToolServer>,
        is_confined: bool,
    ) -> (Launch, Option<(String, String)>) {
        let Some(preset) = self.preset else {
            return (Launch::shell(self.command.as_deref().unwrap_or_default()), None);
        };
        let dialect = preset.dialect();
        let environment = dialect
            .environment
            .iter()
            .map(|(name, value)| ((*name).into(), (*value).into()))
            .collect();
        let mut file = None;
        if let Some(server) = &mut server
            && let Some((name, text)) = dialect.server_settings
        {
            server.settings += &format!("/{name}");
            file = Some((server.settings.clone(), text(server)));
        }
        let model = self
            .model
            .iter()
            .flat_map(|model| ["--model".to_owned(), model.clone()]);
        let hosts = call.grants.iter().filter_map(|grant| {
            if let Grant::Host(host) = grant {
                Some(host.clone())
            } else {
                None
            }
        });
        let request = Request {
            tools: call.tools.unwrap_or(Tools::Write),
            is_confined,
            session: Transcript::new(preset, conversation).earlier_session(),
            allowance: call.allowance,
            extra: model.chain(self.args.clone()).collect(),
            tool_server: server,
            hosts: hosts
                .chain(call.access.hosts.iter().flatten().cloned())
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
        };
        let program = self.program.clone().unwrap_or_else(|| dialect.program.to_owned());
        (
            Launch {
                program,
                arguments: (dialect.arguments)(&request),
                environment,
                withheld: Vec::new(),
            },
            file,
        )
    }

    pub(crate) fn can_continue(&self, conversation: Option<&str>) -> bool {
        self.preset
            .is_some_and(|preset| Transcript::new(preset, conversation).earlier_session().is_some())
    }

    /// The text for stdin. A prompt that starts with `/` gets a prefix, or a preset would treat it as a slash
    /// command.
    pub(crate) fn stdin<'p>(&self, prompt: &'p str) -> std::borrow::Cow<'p, str> {
        let looks_like_command = self.preset.is_some() && prompt.trim_start().starts_with('/');
        if looks_like_command {
            format!("Your task:\n\n{prompt}").into()
        } else {
            prompt.into()
        }
    }

    pub(crate) fn priced(&self, usage: Usage) -> Usage {
        let cost = self.price.map(|price| {
            let parts = [
                (usage.input_tokens, price.input),
                (usage.cached_tokens, price.cached),
                (usage.output_tokens, price.output),
            ];
            parts
                .into_iter()
                .map(|(tokens, price)| tokens as f64 * price)
                .sum::<f64>()
                .round() as u64
        });
        usage.costing(usage.cost_micros.or(cost))
    }

    /// The program that must be installed, as far as that can be told without running a command.
    fn needed_program(&self) -> Option<&str> {
        let Some(command) = &self.command else {
            return self.program.as_deref().or(self.preset.map(Preset::name));
        };
        if command.contains("()") {
            return None;
        }
        let is_plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        command.split_whitespace().next().filter(is_plain)
    }
}

impl std::fmt::Display for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.preset, &self.model) {
            (Some(preset), Some(model)) => write!(f, "{} with {model}", preset.name()),
            (Some(preset), None) => f.write_str(preset.name()),
            (None, _) => write!(f, "`{}`", self.command.as_deref().unwrap_or_default()),
        }
    }
}

/// Maps roles to agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoleAgents {
    /// Plays every role that is not in `roles`.
    pub default: Option<Agent>,
    pub roles: BTreeMap<String, Agent>,
}

impl RoleAgents {
    pub fn agent(&self, role: &str) -> Result<&Agent> {
        self.roles
            .get(role)
            .or(self.default.as_ref())
            .ok_or_else(|| AdapterError::RoleWithoutAgent(role.to_owned()))
    }

    /// Makes sure that each of `roles` has a program that can be started from `folder`.
    pub fn check<'a>(
        &self,
        roles: impl IntoIterator<Item = &'a str>,
        folder: &std::path::Path,
        environment: &Environment,
    ) -> Result<()> {
        let agents = roles
            .into_iter()
            .map(|role| self.agent(role))
            .collect::<Result<Vec<_>>>()?;
        for program in agents
            .into_iter()
            .filter_map(Agent::needed_program)
            .collect::<BTreeSet<_>>()
        {
            // Only the shell knows its own keywords and built-in commands.
            let mut shell = Command::new("/bin/sh");
            environment.apply(&mut shell, &BTreeSet::new());
            let found = shell
                .args(["-c", r#"command -v -- "$0""#, program])
                .current_dir(folder)
                .output();
            if !found.at(folder)?.status.success() {
                return Err(AdapterError::ProgramMissing(program.to_owned()));
            }
        }
        Ok(())
    }
}

pub(crate) fn micros(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}
