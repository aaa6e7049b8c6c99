//! The agents that a command names, which override those of the settings.

use gatefold_adapters::{Agent, Checkout, RoleAgents};
use gatefold_core::{Workflow, suggest};

use crate::config::Settings;
use crate::{Error, Result};

const MODE_PREFIX: &str = "mode:";

#[derive(Clone, Default)]
pub struct AgentChoice {
    /// The name of the agent that plays every role.
    pub agent: Option<String>,
    /// A shell command that plays every role.
    pub command: Option<String>,
    /// A role or `ROLE/ITEM`, and the name of its agent or `mode:NAME`.
    pub roles: Vec<(String, String)>,
}

impl AgentChoice {
    pub(crate) fn names_agents(&self) -> bool {
        self.agent.is_some() || self.command.is_some() || !self.roles.is_empty()
    }

    /// The roles that are played by a whole mode, each with that mode's name.
    pub fn modes(&self) -> Vec<(&str, &str)> {
        self.roles
            .iter()
            .filter_map(|(role, name)| Some((role.as_str(), name.strip_prefix(MODE_PREFIX)?)))
            .collect()
    }

    /// Overrides the roles that this choice names. A default agent replaces all earlier assignments.
    pub(crate) fn override_roles(
        &self,
        agents: &mut RoleAgents,
        workflow: &Workflow,
        settings: &Settings,
        checkout: &Checkout,
    ) -> Result<()> {
        // Several names, with commas between them, are agents that take over in that order.
        let named = |names: &str| {
            let one = |name: &str| {
                settings
                    .agent(name)
                    .map_err(|help| Error::usage(format!("unknown agent `{name}`"), help))
            };
            names
                .split(',')
                .map(str::trim)
                .map(one)
                .collect::<Result<Vec<_>>>()
        };
        if let Some(command) = &self.command {
            super::refuse_secret_in_command(
                &checkout.private_credentials()?,
                "the agent's command",
                command,
            )?;
        }
        let command = self
            .command
            .clone()
            .map(|command| vec![Agent::from_command(command)]);
        if let Some(default) = self.agent.as_deref().map(named).transpose()?.or(command) {
            *agents = RoleAgents::default();
            agents.assign(None, default);
        }
        for (role, names) in self
            .roles
            .iter()
            .filter(|(_, name)| !name.starts_with(MODE_PREFIX))
        {
            let (role, item) = role.split_at(role.find('/').unwrap_or(role.len()));
            let unknown = || {
                Error::usage(
                    format!("the mode has no role `{role}`"),
                    suggest(role, workflow.roles()),
                )
            };
            agents.assign(
                Some(&format!(
                    "{}{item}",
                    workflow.role_named(role).ok_or_else(unknown)?
                )),
                named(names)?,
            );
        }
        Ok(())
    }
}
