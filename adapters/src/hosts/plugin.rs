//! The files that make a host call Gatefold. Hosts discover them by location, so no user file is edited.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Host, claude};
use crate::error::{AdapterError, At, Result};

/// The manifest in the plugin's folder. It lists the installed files, so that only those are ever replaced.
const RECEIPT: &str = "installed.json";
const EXTENSION: &str = include_str!("../../plugins/pi/index.ts");
const ROLE_PROMPT: &str = include_str!("../../plugins/role.md");
const COMMAND_PROMPT: &str = include_str!("../../plugins/command.md");
/// The hook timeout, after which Claude Code allows the call. Several times the hook's own store timeout.
const HOOK_SECONDS: u32 = 600;

/// The commands, roles and tools to install in a host.
#[derive(Debug)]
pub struct Plugin {
    /// The `gatefold` binary.
    pub program: String,
    /// Each slash command's description, by its name.
    pub commands: BTreeMap<String, String>,
    /// Whether each role has write tools.
    pub roles: BTreeMap<String, bool>,
    /// Our own tools, as MCP lists them.
    pub tools: Value,
}

impl Host {
    /// Where the host keeps the user's settings.
    pub fn home(self) -> Option<PathBuf> {
        let (variable, usual) = match self {
            Self::Pi => ("PI_CODING_AGENT_DIR", ".pi/agent"),
            Self::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
        };
        let named = std::env::var_os(variable).filter(|folder| !folder.is_empty());
        named
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(usual)))
    }

    /// The plugin's folder within the host's home.
    pub fn plugin_folder(self) -> &'static Path {
        Path::new(match self {
            Self::Pi => "extensions/gatefold",
            Self::Claude => "skills/gatefold",
        })
    }

    /// Replaces an earlier install. It changes nothing if a file of the user's is in the way.
    pub fn install(self, home: &Path, plugin: &Plugin) -> Result<()> {
        let files = match self {
            Self::Pi => pi_files(plugin),
            Self::Claude => claude_files(plugin),
        };
        let ours = self.installed(home)?;
        let is_in_the_way =
            |name: &&PathBuf| !ours.contains(name) && home.join(name).symlink_metadata().is_ok();
        if let Some(name) = files.keys().find(is_in_the_way) {
            return Err(AdapterError::NotOurs(home.join(name)));
        }
        self.uninstall(home)?;
        // Write the manifest first, so that an interrupted install can be undone.
        let receipt = (
            self.plugin_folder().join(RECEIPT),
            pretty(&json!(files.keys().collect::<Vec<_>>())),
        );
        [receipt].into_iter().chain(files).try_for_each(|(name, text)| {
            let path = home.join(name);
            fs::create_dir_all(path.parent().unwrap_or(home))
                .and_then(|()| fs::write(&path, text))
                .at(&path)
        })
    }

    /// Returns whether there was anything to remove.
    pub fn uninstall(self, home: &Path) -> Result<bool> {
        let names = self
            .installed(home)?
            .into_iter()
            .chain([self.plugin_folder().join(RECEIPT)]);
        let present: Vec<_> = names.filter(|name| home.join(name).exists()).collect();
        for name in &present {
            fs::remove_file(home.join(name)).at(&home.join(name))?;
            // `remove_dir` removes only empty folders.
            let folders = name
                .ancestors()
                .skip(1)
                .filter(|folder| folder.parent().is_some());
            for folder in folders {
                let _ = fs::remove_dir(home.join(folder));
            }
        }
        Ok(!present.is_empty())
    }

    fn installed(self, home: &Path) -> Result<Vec<PathBuf>> {
        let path = home.join(self.plugin_folder()).join(RECEIPT);
        if !path.exists() {
            return Ok(Vec::new());
        }
        fs::read(&path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .at(&path)
    }
}

fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}

fn role_description(role: &str) -> String {
    format!("The {role} of a Gatefold run. Use it only when the run's instructions say so.")
}

fn pi_files(plugin: &Plugin) -> BTreeMap<PathBuf, String> {
    let agents = plugin.roles.iter().map(|(role, writes)| {
        let tools = ["read", "grep", "find", "ls", "bash", "edit", "write"];
        let definition = json!({
            "description": role_description(role),
            "systemPrompt": ROLE_PROMPT.trim_end(),
            "systemPromptMode": "append",
            "inheritProjectContext": true,
            "tools": if *writes { &tools[..] } else { &tools[..4] },
            // An acceptance report would come after the verdict line, which must be last.
            "defaultAcceptance": { "level": "none", "reason": "the run has gates of its own" },
        });
        (Host::Pi.subagent(role), definition)
    });
    let agents: BTreeMap<_, _> = agents.collect();
    let settings = json!({ "program": plugin.program, "commands": plugin.commands, "tools": plugin.tools, "agents": agents });
    let folder = Host::Pi.plugin_folder();
    [
        (folder.join("index.ts"), EXTENSION.to_owned()),
        (folder.join("settings.json"), pretty(&settings)),
    ]
    .into()
}

fn claude_files(plugin: &Plugin) -> BTreeMap<PathBuf, String> {
    let command = format!(
        "{} hook claude",
        shlex::try_quote(&plugin.program).unwrap_or_default()
    );
    let hook = json!([{ "hooks": [{ "type": "command", "command": command, "timeout": HOOK_SECONDS }] }]);
    let hooks: BTreeMap<_, _> = claude::EVENTS.map(|event| (event, &hook)).into();
    let about = json!({
        "name": "gatefold",
        "version": env!("CARGO_PKG_VERSION"),
        "description": "Holds a conversation to a gated workflow, and records it.",
    });
    let server = json!({ "mcpServers": { "workflow": { "command": plugin.program, "args": ["mcp"] } } });
    let folder = Host::Claude.plugin_folder();
    let settings = [
        (".claude-plugin/plugin.json", about),
        ("hooks/hooks.json", json!({ "hooks": hooks })),
        (".mcp.json", server),
    ];
    let agents = plugin.roles.iter().map(|(role, writes)| {
        let tools = if *writes {
            "Read, Grep, Glob, Bash, Edit, Write, NotebookEdit"
        } else {
            "Read, Grep, Glob"
        };
        let head = format!(
            "name: \"{role}\"\ndescription: {}\ntools: {tools}",
            role_description(role)
        );
        (
            folder.join(format!("agents/{role}.md")),
            format!("---\n{head}\n---\n\n{ROLE_PROMPT}"),
        )
    });
    // Commands go outside the plugin folder, or they would have to be typed as /gatefold:NAME.
    let commands = plugin.commands.iter().map(|(name, description)| {
        let head = format!(
            "description: {}\ndisable-model-invocation: true",
            json!(description)
        );
        (
            format!("commands/{name}.md").into(),
            format!("---\n{head}\n---\n\n{COMMAND_PROMPT}"),
        )
    });
    settings
        .into_iter()
        .map(|(name, value)| (folder.join(name), pretty(&value)))
        .chain(agents)
        .chain(commands)
        .collect()
}
