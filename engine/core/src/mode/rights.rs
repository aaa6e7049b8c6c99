//! What a role may do.

use crate::WorkflowTool;
use crate::gate::JsonGate;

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
    /// The keys in the role's `SKILL.md` that Gatefold does not use.
    pub ignored: Vec<String>,
    pub(crate) accepts: Option<JsonGate>,
}

impl Rights {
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
