//! The programs that can play a role: how each is started, and how its output is read.

mod acp;
mod claude;
pub(crate) mod codex;
mod failure;
mod gemini;
mod pi;
mod plain;
mod preset;
mod roles;
mod transcript;

use std::collections::{BTreeMap, BTreeSet};

#[cfg(feature = "testing")]
pub use acp::acp_answers;
pub(crate) use acp::{ACP_CLIENT_COMMAND, run_acp_client};
pub(crate) use claude::{total as claude_total, usage as claude_usage};
use gatefold::{Call, CallResult};
use gatefold_core::{Failure, Grant, Hash, Text, Tools, Usage};
pub(crate) use pi::usage as pi_usage;
pub(crate) use plain::OwnReport;
pub use preset::Preset;
use preset::Request;
pub(crate) use preset::{Setting, StateFolder};
pub use roles::RoleAgents;
use serde::{Deserialize, Serialize};
use transcript::Conversation;
pub(crate) use transcript::Transcript;

const GO_ON: &str = "Your last turn was cut short. Go on with the same task, from where you stopped. Then give your \
    whole final reply in the form that was asked for, even if you had begun it.";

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

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

const END_MARK: &str = "END-OF-REPLY";

/// How to start a program.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Launch {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) environment: BTreeMap<String, String>,
    /// Environment variables that the program must not inherit.
    pub(crate) withheld: Vec<String>,
    /// Set for an installed script, which gets these and inherits only the most basic variables.
    pub(crate) credentials: Option<Vec<gatefold_core::CredentialName>>,
    /// Identifies the call and its prompt.
    pub(crate) prompt_id: Option<String>,
    /// A further variable that is to name the file for the program's own report.
    pub(crate) report_variable: Option<String>,
    /// The agent is asked to end its reply with [`END_MARK`].
    pub(crate) has_end_mark: bool,
    /// The program ends its turn in good order once this file exists.
    pub(crate) stop_file: Option<String>,
    #[serde(skip)]
    pub(crate) stdin: String,
    /// The name and content of each file that the program needs.
    #[serde(skip)]
    pub(crate) files: Vec<(&'static str, String)>,
    /// The names of the artifacts that the program can read only as copies.
    #[serde(skip)]
    pub(crate) copied_artifacts: Vec<String>,
}

impl Launch {
    pub(crate) fn shell(command: &str) -> Self {
        Self {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), command.into()],
            ..Self::default()
        }
    }

    /// For a program that may not say whether a reply is whole.
    fn ask_for_end_mark(&mut self) {
        self.has_end_mark = true;
        self.stdin += &format!(
            "\n\nAfter your final reply, write {END_MARK} on a line of its own. That line only shows that nothing was cut \
             off, and is removed before the reply is read.\n"
        );
    }

    /// The mark may be missing if the program `has_stated_end`.
    pub(crate) fn without_end_mark(&self, result: CallResult, has_stated_end: bool) -> CallResult {
        let (CallResult::Reply(reply), true) = (&result, self.has_end_mark) else {
            return result;
        };
        let is_emphasis = |c: char| "*`.".contains(c);
        match reply.trim_end().rsplit_once('\n').unwrap_or(("", reply)) {
            (whole, last) if last.trim().trim_matches(is_emphasis) == END_MARK => {
                CallResult::Reply(whole.trim_end().to_owned())
            }
            _ if has_stated_end => result,
            _ => CallResult::Failed(
                Failure::Error,
                format!("the reply was cut off, since its last line is not {END_MARK}"),
            ),
        }
    }

    fn add(&mut self, arguments: impl IntoIterator<Item: Into<String>>) {
        self.arguments.extend(arguments.into_iter().map(Into::into));
    }

    fn set(&mut self, variable: &str, value: impl Into<String>) {
        self.environment.insert(variable.to_owned(), value.into());
    }

    /// Returns the file's path.
    fn add_file(&mut self, request: &Request, name: &'static str, content: String) -> String {
        self.files.push((name, content));
        format!("{}/{name}", request.setting.files)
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

    /// Gemini CLI takes MCP servers only from its own settings.
    pub fn takes_servers(&self) -> bool {
        self.preset != Some(Preset::Gemini)
    }

    /// Whether the agent's cost will be known. `None` if only a call can tell.
    pub fn reports_cost(&self) -> Option<bool> {
        let own = self.preset?.dialect().reports_cost;
        own.map(|own| own || self.price.is_some())
            .or(self.price.map(|_| true))
    }

    /// Its name in the log, which tells it from any other agent.
    pub fn identity(&self) -> String {
        let name = self.to_string();
        if self.program.is_none() && self.args.is_empty() && name.len() <= 60 {
            return name;
        }
        format!("{name:.60} ({:.6})", Hash::of(format!("{self:?}").as_bytes()))
    }

    /// `news` is the end of `prompt`, which is enough for an agent that continues `conversation`.
    pub(crate) fn launch(
        &self,
        call: &Call,
        (prompt, news): (&Text, Option<&Text>),
        conversation: Option<&str>,
        setting: &Setting,
    ) -> Launch {
        let Some(preset) = self.preset else {
            let mut launch = Launch {
                stdin: prompt.as_str().to_owned(),
                ..Launch::shell(self.command.as_deref().unwrap_or_default())
            };
            if !setting.servers.is_empty() {
                launch.files.push((
                    "mcp.json",
                    serde_json::json!({ "mcpServers": setting.servers }).to_string(),
                ));
                launch.set("GATEFOLD_MCP_CONFIG", format!("{}/mcp.json", setting.files));
            }
            return launch;
        };
        let conversation = Conversation::of(self, conversation);
        let prompt_id = Some(format!("{:.16}{:.16}", call.idempotency_key(), prompt.hash()));
        let text = match (&conversation, news) {
            (Some(conversation), _) if conversation.prompt == prompt_id => GO_ON,
            (Some(_), Some(news)) => news.as_str(),
            _ => prompt.as_str(),
        };
        // A program would take it for a slash command.
        let prefix = if text.trim_start().starts_with('/') {
            "Your task:\n\n"
        } else {
            ""
        };
        let granted = call.grants.iter().filter_map(|grant| match grant {
            Grant::Host(host) => Some(host),
            _ => None,
        });
        let hosts = BTreeSet::from_iter(granted.chain(call.access.hosts.iter().flatten()));
        let request = Request {
            tools: call.tools.unwrap_or(Tools::Write),
            session: conversation.map(|conversation| conversation.session),
            allowance: call.allowance,
            model: self.model.as_deref(),
            args: &self.args,
            hosts: hosts.into_iter().cloned().collect(),
            setting,
        };
        let mut launch = Launch {
            program: self.program.clone().unwrap_or_else(|| preset.name().to_owned()),
            prompt_id,
            stdin: format!("{prefix}{text}"),
            ..Launch::default()
        };
        (preset.dialect().prepare)(&request, &mut launch);
        launch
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
    pub fn needed_program(&self) -> Option<&str> {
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
            (Some(Preset::Acp), _) => f.write_str(self.program.as_deref().unwrap_or_default()),
            (Some(preset), Some(model)) => write!(f, "{} with {model}", preset.name()),
            (Some(preset), None) => f.write_str(preset.name()),
            (None, _) => write!(f, "`{}`", self.command.as_deref().unwrap_or_default()),
        }
    }
}

pub(crate) fn micros(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}
