//! What a run records about its sandbox and its protected files.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use gatefold_adapters::sandbox::{Allowed, named_in_tmp};
use gatefold_adapters::{
    AGENT_SETTINGS, Checkout, Protection, RoleAgents, SETTINGS_FILE, Script, fingerprint, scripts_of,
    scripts_of_check,
};
use gatefold_core::{Kind, State, Workflow};
use serde::{Deserialize, Serialize};

use super::{RunConfig, Settings};
use crate::{Error, Result};

const SANDBOX_VARIABLE: &str = "GATEFOLD_SANDBOX";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    #[default]
    On,
    Off,
}

impl std::str::FromStr for Switch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_lowercase().as_str() {
            "on" => Ok(Self::On),
            "off" => Ok(Self::Off),
            _ => Err("write `on` or `off`"),
        }
    }
}

impl Switch {
    /// The value of `--sandbox`, or else that of the variable.
    pub(crate) fn chosen(flag: Option<Self>) -> Result<Option<Self>> {
        match std::env::var_os(SANDBOX_VARIABLE).filter(|value| flag.is_none() && !value.is_empty()) {
            Some(value) => {
                let unknown = |help| Error::usage(format!("{SANDBOX_VARIABLE} is {value:?}"), help);
                value.to_string_lossy().parse().map(Some).map_err(unknown)
            }
            None => Ok(flag),
        }
    }
}

/// Paths are relative if they are in the checkout, so that they move with it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SandboxConfig {
    pub(crate) switch: Switch,
    pub(crate) allowed: Allowed,
    /// The mode's files, and the scripts that judge the run or that run outside the sandbox.
    pub(crate) read_only: BTreeSet<PathBuf>,
    pub(crate) named_in_tmp: BTreeSet<PathBuf>,
    /// Patterns of the files whose change a person must approve.
    pub(crate) protect: BTreeSet<String>,
    /// The protected files that git ignores, each with its fingerprint at the start.
    pub(crate) protect_ignored: BTreeMap<PathBuf, String>,
}

/// What a run has been given besides its mode.
#[derive(Default)]
pub(crate) struct Given<'a> {
    pub(crate) goal: &'a str,
    pub(crate) inputs: Vec<String>,
    pub(crate) mode_files: Vec<PathBuf>,
}

impl SandboxConfig {
    pub(crate) fn new(switch: Option<Switch>, settings: &Settings) -> Result<Self> {
        Ok(Self {
            switch: Switch::chosen(switch)?.unwrap_or(settings.sandbox),
            allowed: settings.allowed.clone(),
            protect: settings.protect.iter().cloned().collect(),
            ..Self::default()
        })
    }

    /// Adds what the settings allow and protect by now.
    pub(crate) fn with_settings(mut self, switch: Option<Switch>, settings: &Settings) -> Result<Self> {
        let present = Self::new(switch, settings)?;
        let given = self
            .allowed
            .variables
            .into_iter()
            .chain(present.allowed.variables.iter().cloned());
        let variables = Vec::from_iter(given.collect::<BTreeSet<_>>());
        self.switch = present.switch;
        self.allowed = Allowed {
            variables,
            ..present.allowed
        };
        self.protect.extend(present.protect);
        Ok(self)
    }

    /// For a run that began elsewhere or before there was a sandbox. It keeps only what restricts it.
    pub(crate) fn for_foreign_run(
        recorded: Option<Self>,
        switch: Option<Switch>,
        settings: &Settings,
    ) -> Result<Self> {
        let recorded = recorded.unwrap_or_default();
        let mut own = Self::new(switch, settings)?;
        own.protect.extend(
            recorded
                .protect
                .into_iter()
                .filter(|pattern| !pattern.starts_with('!')),
        );
        own.read_only = recorded.read_only;
        Ok(own)
    }
}

impl RunConfig {
    /// Adds what the run must not change unseen. It depends on the run's agents, so those must be chosen first.
    pub(crate) fn guard_files(
        &mut self,
        checkout: &Checkout,
        settings: &Settings,
        workflow: &Workflow,
        given: &Given,
    ) {
        let Some(sandbox) = &mut self.sandbox else { return };
        let root = checkout.root();
        let agents = self.agents.all();
        let programs = agents.flat_map(|agent| agent.command.iter().chain(&agent.program));
        let mut read_only = [
            given.mode_files.clone(),
            settings.mode_folders.clone(),
            checkout.outside_git_files(),
        ]
        .concat();
        let mut scripts = Vec::new();
        for command in programs.chain(&self.notify).chain(&settings.worktree_setup) {
            scripts.extend(scripts_of(command, root));
        }
        // `.npmrc` and `package.json` have other uses, for which an agent may need to change them.
        let is_whole_script = |script: &&Script| script.key.is_none() && !script.path.ends_with(".npmrc");
        read_only.extend(
            scripts
                .iter()
                .filter(is_whole_script)
                .map(|script| script.path.clone()),
        );
        // A script that `notify` names may be missing from this project.
        let named = self.notify.iter().flat_map(|command| command.split_whitespace());
        let named = named.filter(|word| {
            [".sh", ".py", ".js"]
                .iter()
                .any(|extension| word.ends_with(extension))
        });
        read_only.extend(
            named
                .map(|word| root.join(word).components().collect::<PathBuf>())
                .filter(|path| !path.exists()),
        );
        scripts.extend(read_only.iter().filter(|path| !path.exists()).map(|path| Script {
            path: path.clone(),
            key: None,
        }));
        for path in read_only.iter().filter_map(|path| path.canonicalize().ok()) {
            // A mode folder may be the project's own top folder.
            let paths = if root.starts_with(&path) {
                mode_files_in(&path)
            } else {
                vec![path]
            };
            for path in paths {
                sandbox.protect.extend(pattern_for(&path, root));
                sandbox
                    .read_only
                    .insert(path.strip_prefix(root).unwrap_or(&path).to_owned());
            }
        }

        let commands = workflow.calls().filter_map(|phase| match &phase.kind {
            Kind::Run { command, .. } => Some(command),
            _ => None,
        });
        let commands = Vec::from_iter(commands);
        // A mode such as `task` takes its check as an input.
        let inputs = given.inputs.iter().filter(|_| !commands.is_empty());
        scripts.extend(
            commands
                .iter()
                .copied()
                .chain(inputs)
                .flat_map(|command| scripts_of_check(command, root)),
        );
        for server in workflow.calls().flat_map(|phase| phase.access.servers.values()) {
            let words = [&server.command]
                .into_iter()
                .chain(&server.args)
                .map(|word| crate::text::shell_word(word.as_ref()));
            scripts.extend(scripts_of(&Vec::from_iter(words).join(" "), root));
        }
        // A compiled program is built again from the run's sources.
        scripts.retain(|script| script.path.starts_with(root) && !is_binary(&script.path));
        let mut paths = Vec::from_iter(scripts.iter().map(|script| script.path.clone()));
        // The host of a run without agents writes its own settings. Otherwise the sandbox keeps those that exist read-only.
        if self.agents != RoleAgents::default() {
            paths.extend(
                AGENT_SETTINGS
                    .map(|name| root.join(name))
                    .into_iter()
                    .filter(|path| !path.exists()),
            );
        }
        let ignored = checkout.ignored(&paths);
        for path in &ignored {
            let relative = path.strip_prefix(root).unwrap_or(path).to_owned();
            sandbox
                .protect_ignored
                .entry(relative)
                .or_insert_with(|| fingerprint(path));
        }
        for Script { path, key } in scripts {
            let key = key.map(|key| format!("#{key}")).unwrap_or_default();
            sandbox
                .protect
                .extend(pattern_for(&path, root).map(|pattern| pattern + &key));
        }
        sandbox.protect.extend(workflow.protect().map(str::to_owned));
        sandbox
            .named_in_tmp
            .extend(named_in_tmp(given.goal).chain(named_in_tmp(workflow.pinned().as_str())));
    }

    pub(crate) fn protection(&self) -> Protection {
        let own = self
            .sandbox
            .iter()
            .flat_map(|sandbox| &sandbox.protect)
            .map(String::as_str);
        let all = [SETTINGS_FILE].into_iter().chain(AGENT_SETTINGS).chain(own);
        let patterns = Vec::from_iter(all.map(str::to_owned));
        let mut ignored = self.sandbox.clone().unwrap_or_default().protect_ignored;
        ignored.retain(|path, _| !patterns.contains(&format!("!{}", path.display())));
        Protection::new(patterns, ignored)
    }

    /// A script of `notify` that the run has changed without approval. It would run outside the sandbox.
    pub(crate) fn changed_notify_script(&self, root: &Path, state: &State) -> Option<String> {
        let scripts = scripts_of(self.notify.as_ref().filter(|_| !self.worktree)?, root);
        let is_script = |file: &String| scripts.iter().any(|script| script.path == root.join(file));
        state.sandbox.unapproved().into_keys().find(is_script)
    }
}

/// Git's own test: a NUL byte near the start.
fn is_binary(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && std::fs::File::open(path)
            .and_then(|file| file.take(8000).read_to_end(&mut start))
            .is_ok()
        && start.contains(&0)
}

fn mode_files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let is_mode = |path: &PathBuf| std::fs::read_to_string(path).is_ok_and(|text| text.contains("[[phase]]"));
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "toml"))
        .filter(is_mode)
        .collect()
}

/// The pattern that matches only this path, if it is in the checkout.
fn pattern_for(path: &Path, root: &Path) -> Option<String> {
    let mut pattern = String::new();
    for character in path.strip_prefix(root).ok()?.to_str()?.chars() {
        if "*?[\\!#".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    Some(pattern)
}
