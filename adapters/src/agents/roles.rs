//! Which agents play which role.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use gatefold_core::Time;
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::Environment;
use crate::error::{AdapterError, At, Result};

/// Maps roles to agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoleAgents {
    /// Plays every role that is not in `roles`.
    pub default: Option<Agent>,
    pub roles: BTreeMap<String, Agent>,
    /// Who takes over from a role's agent, in order. The default agent's are under the empty name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    fallbacks: BTreeMap<String, Vec<Agent>>,
}

impl RoleAgents {
    pub fn agent(&self, role: &str) -> Result<&Agent> {
        self.roles
            .get(role)
            .or(self.default.as_ref())
            .ok_or_else(|| AdapterError::RoleWithoutAgent(role.to_owned()))
    }

    /// `role` is None for the default. `agents` are in order of preference.
    pub fn assign(&mut self, role: Option<&str>, agents: Vec<Agent>) {
        let mut agents = agents.into_iter();
        let first = agents.next();
        match role {
            Some(role) => self.roles.extend(first.map(|first| (role.to_owned(), first))),
            None => self.default = first,
        }
        self.fallbacks
            .insert(role.unwrap_or_default().to_owned(), agents.collect());
        self.fallbacks.retain(|_, agents| !agents.is_empty());
    }

    /// `ROLE/ITEM` if that has agents of its own, and else `ROLE`.
    pub(crate) fn for_item(&self, role: &str, item: Option<&str>) -> String {
        let own = item.map(|item| format!("{role}/{item}"));
        own.filter(|own| self.roles.contains_key(own))
            .unwrap_or_else(|| role.to_owned())
    }

    /// `ROLE`, and each `ROLE/ITEM` that has agents of its own.
    pub fn with_items<'a>(&'a self, role: &'a str) -> impl Iterator<Item = &'a str> {
        let of_items = self
            .roles
            .keys()
            .filter(move |key| key.split_once('/').is_some_and(|(own, _)| own == role));
        [role].into_iter().chain(of_items.map(String::as_str))
    }

    /// The role's agents, in order of preference.
    pub fn in_order(&self, role: &str) -> Result<Vec<&Agent>> {
        let key = if self.roles.contains_key(role) { role } else { "" };
        let fallbacks = self.fallbacks.get(key).into_iter().flatten();
        Ok([self.agent(role)?].into_iter().chain(fallbacks).collect())
    }

    /// The first of the role's agents that is not set aside, or else the one that is due first.
    pub(crate) fn choose(&self, role: &str, set_aside: &BTreeMap<String, Time>) -> Result<&Agent> {
        let agents = self.in_order(role)?;
        let first_due = agents.iter().min_by_key(|agent| set_aside.get(&agent.identity()));
        Ok(first_due.unwrap_or(&agents[0]))
    }

    pub fn all(&self) -> impl Iterator<Item = &Agent> {
        self.default
            .iter()
            .chain(self.roles.values())
            .chain(self.fallbacks.values().flatten())
    }

    /// Makes sure that each of `roles` has a program that can be started from `folder`.
    pub fn check<'a>(
        &'a self,
        roles: impl IntoIterator<Item = &'a str>,
        folder: &std::path::Path,
        environment: &Environment,
    ) -> Result<()> {
        let agents = roles
            .into_iter()
            .flat_map(|role| self.with_items(role))
            .map(|role| self.in_order(role))
            .collect::<Result<Vec<_>>>()?;
        for program in agents
            .into_iter()
            .flatten()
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
