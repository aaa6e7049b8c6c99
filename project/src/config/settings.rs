//! `gatefold.toml`: the user's settings, overridden by the project's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gatefold_adapters::sandbox::{Allowed, is_sensitive};
use gatefold_adapters::{Agent, Checkout, Preset, RoleAgents, SETTINGS_FILE};
use gatefold_core::spec::{BudgetSpec, OneOrMany};
use gatefold_core::{Budget, Limits, Workflow, check_protect_pattern, suggest};
use gatefold_modes::{Document, LoadError, load_from, mode_names};
use serde::Deserialize;

use crate::Result;
use crate::config::Switch;
use crate::config::policy::WrittenPolicy;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    agent: Option<OneOrMany>,
    secrets: Vec<String>,
    mode_folders: Vec<PathBuf>,
    notify: Option<String>,
    worktree_setup: Option<String>,
    sandbox: Option<Switch>,
    allow: Allowed,
    protect: Vec<String>,
    budget: BudgetSpec,
    roles: BTreeMap<String, OneOrMany>,
    agents: BTreeMap<String, Agent>,
    inputs: BTreeMap<String, serde_json::Value>,
    verify: WrittenPolicy,
}

#[derive(Default)]
pub struct Settings {
    pub secrets: BTreeSet<String>,
    pub mode_folders: Vec<PathBuf>,
    pub notify: Option<String>,
    pub(crate) worktree_setup: Option<String>,
    pub(crate) sandbox: Switch,
    pub(crate) allowed: Allowed,
    pub(crate) protect: Vec<String>,
    pub budget: Budget,
    agents: BTreeMap<String, Agent>,
    /// Each role's agent name, and the index in `files` of the file that sets it. The key `None` is the
    /// default agent.
    role_agents: BTreeMap<Option<String>, (OneOrMany, usize)>,
    /// Each input's value as a person would type it, and the index of its file.
    inputs: BTreeMap<String, (String, usize)>,
    files: Vec<Document>,
}

pub fn user_settings_file() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    Some(
        named
            .or_else(|| Some(std::env::home_dir()?.join(".config")))?
            .join("gatefold")
            .join(SETTINGS_FILE),
    )
}

impl Settings {
    pub fn load(checkout: &Checkout, limits: &Limits) -> Result<Self> {
        if let Some((file, run)) = checkout.untrusted_settings()? {
            return Err(crate::Error::refused(
                format!("{file} appeared while run {run} was at work here, so an agent may have written it"),
                "it can run commands, so read it; then remove it, or accept it with `gatefold trust`",
            ));
        }
        let presets = Preset::ALL.map(|preset| (preset.name().to_owned(), Agent::from_preset(preset)));
        let mut settings = Self {
            agents: presets.into(),
            ..Self::default()
        };
        for path in user_settings_file()
            .into_iter()
            .chain([checkout.root().join(SETTINGS_FILE)])
            .filter(|path| path.exists())
        {
            let file = Document::open(&path, limits)?;
            let written: Written = file.parse()?;
            settings.lay_sandbox_over(&written, &file, &path, checkout)?;
            settings.lay_over(written, file, &path)?;
        }
        Ok(settings)
    }

    fn lay_over(&mut self, written: Written, file: Document, path: &Path) -> Result<(), LoadError> {
        for (name, mut agent) in written.agents {
            if let Some(earlier) = self.agents.remove(&name) {
                fill_in(&mut agent, earlier);
            }
            check_agent(&agent).map_err(|help| {
                file.blame(
                    &["agents", &name],
                    format!("the agent `{name}` cannot be used"),
                    help,
                )
            })?;
            self.agents.insert(name, agent);
        }
        for folder in written
            .mode_folders
            .iter()
            .rev()
            .map(|folder| path.with_file_name("").join(folder))
        {
            if !folder.is_dir() {
                return Err(file.blame(
                    &["mode_folders"],
                    format!("{} is not a folder", folder.display()),
                    "create it, or fix the path",
                ));
            }
            self.mode_folders.insert(0, folder);
        }
        self.budget = written
            .budget
            .read()
            .map_err(|message| file.blame(&["budget"], message, "fix the amount"))?
            .or(self.budget);
        written.verify.check(&file)?;
        let typed =
            |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.inputs.extend(
            written
                .inputs
                .into_iter()
                .map(|(name, value)| (name, (typed(value), self.files.len()))),
        );
        self.secrets.extend(written.secrets);
        self.notify = written.notify.or(self.notify.take());
        self.worktree_setup = written.worktree_setup.or(self.worktree_setup.take());
        let named = written
            .roles
            .into_iter()
            .map(|(role, agent)| (Some(role), agent))
            .chain(written.agent.map(|agent| (None, agent)));
        self.role_agents
            .extend(named.map(|(role, agent)| (role, (agent, self.files.len()))));
        self.files.push(file);
        Ok(())
    }

    fn lay_sandbox_over(
        &mut self,
        written: &Written,
        file: &Document,
        path: &Path,
        checkout: &Checkout,
    ) -> Result<(), LoadError> {
        let is_users = user_settings_file().is_some_and(|users| users == path);
        let only_users = |key: &[&str], what: String| {
            let help = "a project's file may come from anybody; put it in your own settings (`gatefold init --user`)";
            file.blame(key, format!("a project's settings cannot {what}"), help)
        };
        if written.sandbox == Some(Switch::Off) && !is_users {
            return Err(only_users(&["sandbox"], "turn the sandbox off".into()));
        }
        if !written.allow.variables.is_empty() && !is_users {
            return Err(only_users(
                &["allow", "variables"],
                "give agents your credentials".into(),
            ));
        }
        self.sandbox = written.sandbox.unwrap_or(self.sandbox);
        for (key, paths, allowed) in [
            ("read", &written.allow.read, &mut self.allowed.read),
            ("write", &written.allow.write, &mut self.allowed.write),
        ] {
            for given in paths {
                let full = match (given.strip_prefix("~"), std::env::home_dir()) {
                    (Ok(inside), Some(home)) => home.join(inside),
                    _ => path.with_file_name("").join(given),
                };
                if !is_users && is_sensitive(&full, key == "write", &checkout.git_folders()) {
                    return Err(only_users(
                        &["allow", key],
                        format!("let agents {key} {}", given.display()),
                    ));
                }
                allowed.push(full);
            }
        }
        self.allowed
            .variables
            .extend(written.allow.variables.iter().cloned());
        self.allowed
            .hosts
            .extend(written.allow.hosts.iter().map(|host| host.to_lowercase()));
        for pattern in &written.protect {
            check_protect_pattern(pattern)
                .map_err(|problem| file.blame(&["protect"], problem.message, problem.help))?;
            self.protect.push(pattern.clone());
        }
        Ok(())
    }

    /// The agent called `name`. The error is a "did you mean" hint.
    pub fn agent(&self, name: &str) -> Result<Agent, String> {
        self.agents
            .get(name)
            .cloned()
            .ok_or_else(|| suggest(name, self.agents.keys()))
    }

    /// The agents that the settings assign to the workflow's roles.
    pub(crate) fn agents_for(&self, workflow: &Workflow, limits: &Limits) -> Result<RoleAgents, LoadError> {
        let mut agents = RoleAgents::default();
        let roles = workflow.roles();
        // An alias comes first, so that the role's own name overrides it.
        let mut assignments = Vec::from_iter(&self.role_agents);
        assignments.sort_by_key(|(role, (_, file))| {
            (*file, role.as_deref().is_some_and(|role| roles.contains(role)))
        });
        for (role, (names, file)) in assignments {
            let keys = role.as_ref().map_or(vec!["agent"], |role| vec!["roles", role]);
            let blame = |message: String, help: String| self.files[*file].blame(&keys, message, help);
            let named = |name: &String| {
                self.agent(name)
                    .map_err(|help| blame(format!("unknown agent `{name}`"), help))
            };
            let in_order = names.to_vec().iter().map(named).collect::<Result<Vec<_>, _>>()?;
            if in_order.is_empty() {
                return Err(blame("the list has no agent".into(), "name at least one".into()));
            }
            match role {
                None => agents.assign(None, in_order),
                Some(role) if workflow.role_named(role).is_some() => {
                    agents.assign(workflow.role_named(role), in_order)
                }
                // The files serve every mode, so another mode's role is no mistake.
                Some(role)
                    if self
                        .known_modes(limits)
                        .any(|other| other.role_named(role).is_some()) => {}
                Some(role) => {
                    let message = format!(
                        "neither this mode, a built-in one nor one in `mode_folders` has the role `{role}`"
                    );
                    return Err(blame(message, suggest(role, &roles)));
                }
            }
        }
        Ok(agents)
    }

    /// The values for those of the workflow's inputs that the settings name.
    pub(crate) fn inputs_for(
        &self,
        workflow: &Workflow,
        limits: &Limits,
    ) -> Result<BTreeMap<String, String>, LoadError> {
        let mut values = BTreeMap::new();
        for (name, (value, file)) in &self.inputs {
            let has_it = |workflow: &Workflow| workflow.root().inputs.contains_key(name);
            if has_it(workflow) {
                values.insert(name.clone(), value.clone());
            } else if !self.known_modes(limits).any(|other| has_it(&other)) {
                let message = format!(
                    "neither this mode, a built-in one nor one in `mode_folders` has the input `{name}`"
                );
                return Err(self.files[*file].blame(
                    &["inputs", name],
                    message,
                    suggest(name, workflow.root().inputs.keys()),
                ));
            }
        }
        Ok(values)
    }

    pub(crate) fn without_roles_and_inputs(mut self) -> Self {
        self.inputs.clear();
        self.role_agents.clear();
        self
    }

    fn known_modes(&self, limits: &Limits) -> impl Iterator<Item = Workflow> {
        mode_names(&self.mode_folders)
            .into_iter()
            .flat_map(move |name| load_from(&self.mode_folders, &name, limits))
    }
}

/// Fills the unset keys of `agent` from `earlier`, unless `agent` names a different program.
fn fill_in(agent: &mut Agent, earlier: Agent) {
    if agent.command.is_some() || agent.preset.is_some_and(|preset| Some(preset) != earlier.preset) {
        return;
    }
    agent.preset = earlier.preset;
    agent.command = earlier.command;
    agent.price = agent.price.or(earlier.price);
    agent.program = agent.program.take().or(earlier.program);
    agent.model = agent.model.take().or(earlier.model);
    if agent.args.is_empty() {
        agent.args = earlier.args;
    }
}

fn check_agent(agent: &Agent) -> Result<(), &'static str> {
    let prices = agent
        .price
        .iter()
        .flat_map(|price| [price.input, price.cached, price.output]);
    match (&agent.preset, &agent.command) {
        (Some(_), Some(_)) | (None, None) => Err("give it either `preset` or `command`"),
        (Some(Preset::Acp), _) if agent.program.is_none() => Err("name its program in `program`"),
        (Some(Preset::Acp), _) if agent.model.is_some() => {
            Err("give it its model in `args`, or in its own settings")
        }
        (_, Some(command)) if command.trim().is_empty() => Err("write a shell command in `command`"),
        (_, Some(_)) if agent.program.is_some() || agent.model.is_some() || !agent.args.is_empty() => {
            Err("`program`, `model` and `args` are for presets; write them into the command")
        }
        _ if prices.into_iter().any(|price| !price.is_finite() || price < 0.0) => {
            Err("give it prices of zero or more")
        }
        _ => Ok(()),
    }
}
