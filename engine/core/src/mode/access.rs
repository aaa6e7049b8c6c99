//! What a phase's call may use.

use crate::Grant;

/// A phase's keys for the sandbox, with their defaults filled in.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub may_read: Vec<String>,
    /// `.` is the whole workspace.
    pub may_write: Vec<String>,
    /// The secrets that the phase or its mode names.
    pub variables: Vec<String>,
    /// None if the network is open.
    pub hosts: Option<Vec<String>>,
    /// The files and folders that an agent is given.
    pub files: Vec<String>,
    /// The MCP servers that an agent is given, by name.
    pub servers: std::collections::BTreeMap<String, crate::spec::McpServer>,
}

impl Access {
    #[must_use]
    pub fn with_grants(&self, grants: &[&Grant]) -> Self {
        let mut access = self.clone();
        for grant in grants {
            match (grant, &mut access.hosts) {
                (Grant::Secret(name), _) => access.variables.push(name.clone()),
                (Grant::Host(host), Some(hosts)) => hosts.push(host.clone()),
                (Grant::Host(_), None) => {}
            }
        }
        access
    }

    pub fn writes_in_workspace(&self) -> bool {
        self.may_write.iter().any(|path| is_in_workspace(path))
    }
}

pub(crate) fn is_in_workspace(path: &str) -> bool {
    !path.starts_with(['/', '~'])
}

/// A pattern is a host, `*.NAME` for any below that one, or `*` for any at all.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix),
        None => host == pattern,
    }
}
