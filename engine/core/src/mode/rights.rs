//! What a role may do.

use crate::WorkflowTool;
use crate::gate::JsonGate;
use crate::values::ids::fits_pattern;

/// What a role is, and may do.
#[derive(Debug)]
pub struct Rights {
    pub description: String,
    pub singleton: bool,
    pub spawns: Vec<String>,
    pub max_children: u32,
    pub max_depth: u32,
    pub uses: Vec<WorkflowTool>,
    pub hosts: Vec<String>,
    pub credentials: Vec<String>,
    /// Patterns of the installed agents that it may spawn, and of those that it may ask a schedule for.
    pub(crate) agents: Vec<String>,
    pub(crate) schedules: Vec<String>,
    /// Patterns of the services whose credentials it may ask a person to store.
    pub(crate) services: Vec<String>,
    pub(crate) needs_plan: bool,
    pub(crate) builds_agents: bool,
    /// The keys in the role's `SKILL.md` that Gatefold does not use.
    pub ignored: Vec<String>,
    pub(crate) accepts: Option<JsonGate>,
}

impl Rights {
    pub(crate) fn may_invoke(&self, agent: &str) -> bool {
        name_matches(&self.agents, agent)
    }

    /// Whether the role may ask for this grant, and hold it once a person has approved.
    pub fn covers(&self, grant: &crate::Grant) -> bool {
        match grant {
            crate::Grant::Secret(name) => self.credentials.contains(name),
            crate::Grant::Host(host) => self
                .hosts
                .iter()
                .any(|pattern| super::host_matches(pattern, host)),
        }
    }
}

pub(crate) fn name_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| fits_pattern(name, pattern))
}
