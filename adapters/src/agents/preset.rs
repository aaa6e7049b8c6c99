//! The agent programs that Gatefold knows, and what is particular to each.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gatefold_core::spec::McpServer;
use gatefold_core::{Budget, Tools};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::failure::Symptoms;
use super::{Launch, Transcript, acp, claude, codex, gemini, pi};

/// An agent program that Gatefold knows how to start and read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    Claude,
    Codex,
    Pi,
    Gemini,
    Opencode,
    Qwen,
    Copilot,
    /// Any program that speaks the Agent Client Protocol.
    Acp,
}

impl Preset {
    /// Those that name a program.
    pub const ALL: [Self; 7] = [
        Self::Claude,
        Self::Codex,
        Self::Pi,
        Self::Gemini,
        Self::Opencode,
        Self::Qwen,
        Self::Copilot,
    ];

    pub fn name(self) -> &'static str {
        self.dialect().program
    }

    pub(crate) fn state(self) -> Option<&'static StateFolder> {
        self.dialect().state.as_ref()
    }

    pub(crate) fn provider_hosts(self) -> &'static [&'static str] {
        self.dialect().provider_hosts
    }

    pub(super) fn dialect(self) -> &'static Dialect {
        match self {
            Self::Claude => &claude::DIALECT,
            Self::Codex => &codex::DIALECT,
            Self::Pi => &pi::DIALECT,
            Self::Gemini => &gemini::DIALECT,
            Self::Opencode => &acp::OPENCODE,
            Self::Qwen => &acp::QWEN,
            Self::Copilot => &acp::COPILOT,
            Self::Acp => &acp::ANY,
        }
    }
}

/// How to start one [`Preset`] and parse its output.
pub(super) struct Dialect {
    pub(super) program: &'static str,
    /// Adds arguments, variables and files to a launch that has only its program and its prompt.
    pub(super) prepare: fn(&Request, &mut Launch),
    /// Parses one line of output. Returns the agent's current activity, if the line shows it.
    pub(super) hear: fn(&mut Transcript, &serde_json::Value) -> Option<String>,
    /// For a program that tells the kind of a failure by its exit status.
    pub(super) read_exit_status: fn(i32, &mut Symptoms),
    /// None if that depends on the program or its model.
    pub(super) reports_cost: Option<bool>,
    pub(super) state: Option<StateFolder>,
    /// The hosts that the program uses unless it is given a base URL.
    pub(super) provider_hosts: &'static [&'static str],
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
    /// Variables that move a cache or an index, each with the file's name if it names a file. Confined calls share
    /// their own.
    pub(crate) caches: &'static [(&'static str, &'static str)],
    /// Further folders below the home folder, which the program reads and insists on creating.
    pub(crate) other_folders: &'static [&'static str],
    /// Files that the program insists on writing into its settings' folders, if those exist in the home folder or the
    /// workspace, and their text.
    pub(crate) required_files: &'static [(&'static str, &'static str)],
}

impl StateFolder {
    pub(super) const PLAIN: Self = Self {
        in_home: "",
        variable: "",
        below_variable: "",
        beside: &[],
        settings_folders: &[],
        logins: &[],
        uses_keychain: false,
        conversations: "",
        has_programs_among_conversations: false,
        caches: &[],
        other_folders: &[],
        required_files: &[],
    };
}

/// What one attempt asks of a preset.
pub(super) struct Request<'a> {
    pub(super) tools: Tools,
    pub(super) session: Option<String>,
    pub(super) allowance: Budget,
    pub(super) model: Option<&'a str>,
    /// The agent's own `args`.
    pub(super) args: &'a [String],
    /// The hosts that the phase names or a person has granted.
    pub(super) hosts: Vec<String>,
    pub(super) setting: &'a Setting,
}

impl Request<'_> {
    pub(super) fn model_and_args(&self) -> Vec<String> {
        let model = self.model.iter().flat_map(|model| ["--model", model]);
        model
            .map(str::to_owned)
            .chain(self.args.iter().cloned())
            .collect()
    }
}

/// The surroundings of one attempt.
pub(crate) struct Setting {
    /// Gatefold's sandbox holds the call to its `tools`.
    pub(crate) is_confined: bool,
    pub(crate) workspace: PathBuf,
    /// The path of `gatefold`.
    pub(crate) gatefold: String,
    /// Where [`Launch::files`] are put.
    pub(crate) files: String,
    /// The artifact folder as prompts name it, and where [`Launch::copied_artifacts`] are put.
    pub(crate) artifacts: String,
    pub(crate) artifact_copies: String,
    /// The agent's MCP servers by name. `gatefold` is among them if it has workflow tools.
    pub(crate) servers: BTreeMap<String, McpServer>,
    /// The variables that those servers need. Some programs pass on only the variables that they are told to.
    pub(crate) server_variables: Vec<String>,
    /// The absolute paths of the files and folders outside the workspace that the agent is given.
    pub(crate) given_paths: Vec<PathBuf>,
}

impl Setting {
    /// The servers as JSON, each with the fields of `more` added. None if there is no server.
    pub(super) fn servers_with(&self, more: Value) -> Option<Map<String, Value>> {
        let with_more = |(name, server): (&String, &McpServer)| {
            let mut server = json!(server);
            for (key, value) in more.as_object().into_iter().flatten() {
                server[key] = value.clone();
            }
            (name.clone(), server)
        };
        (!self.servers.is_empty()).then(|| self.servers.iter().map(with_more).collect())
    }

    /// `FLAG=FOLDER` for each given folder, and for the folder of each given file.
    pub(super) fn given_folders(&self, flag: &str) -> Vec<String> {
        let folder = |path: &PathBuf| {
            if path.is_dir() {
                path.clone()
            } else {
                path.with_file_name("")
            }
        };
        self.given_paths
            .iter()
            .map(|path| format!("{flag}={}", folder(path).display()))
            .collect()
    }
}
