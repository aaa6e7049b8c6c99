//! What outlives a run: installed agents, their schedules, and notes.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::values::ids::is_name;
use crate::{CollectedFile, Hash, Tools};

/// One version of an agent. Everything but `files` is read from the `SKILL.md` among them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    pub agent: String,
    pub description: String,
    /// In the order of their names, which are relative to the agent's folder.
    pub files: Vec<CollectedFile>,
    pub program: AgentProgram,
    pub capabilities: Capabilities,
    /// The JSON Schemas of its message and its reply.
    pub accepts: Option<String>,
    pub returns: Option<String>,
    /// The message of its smoke test.
    pub example: String,
    /// The keys of the manifest that have no effect.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentProgram {
    /// The name of a file that reads JSON on stdin and prints JSON.
    Script(String),
    /// The instructions for a model.
    Prompt(Hash),
}

/// All that an installed agent is allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    pub tools: Tools,
    pub hosts: Vec<String>,
    pub may_read: Vec<String>,
    pub may_write: Vec<String>,
    pub credentials: Vec<CredentialName>,
    /// How a person obtains those credentials.
    pub credential_steps: Vec<String>,
}

/// Written `SERVICE`, or `SERVICE/LABEL` for one of several accounts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CredentialName {
    pub service: String,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentSchedule {
    pub agent: String,
    pub cron: String,
    /// None for the machine's own.
    pub zone: Option<String>,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub key: String,
    pub content: String,
    /// Where its author says that it comes from.
    pub source: Option<String>,
}

/// What a role can put before a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proposal {
    Plan(Hash),
    Schedule(AgentSchedule),
    Credential(CredentialName),
}

/// One event of the [registry](crate::Registry).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegistryChange {
    /// A candidate, which nothing runs.
    Created(Box<Revision>),
    Installed {
        revision: Box<Revision>,
        approved_by: String,
    },
    RolledBack {
        agent: String,
        to: String,
    },
    Removed {
        agent: String,
    },
    /// The workers of `queue` start its runs.
    Scheduled {
        schedule: AgentSchedule,
        queue: String,
        approved_by: String,
    },
    Unscheduled {
        name: String,
    },
    NoteStored(Note),
    NoteForgotten {
        key: String,
    },
}

impl Revision {
    /// A digest of its files' names and contents.
    pub fn id(&self) -> String {
        let mut bytes = Vec::new();
        super::encode_into(&mut bytes, &self.files);
        format!("rev_{:.32}", Hash::of(&bytes))
    }

    pub fn is_script(&self) -> bool {
        matches!(self.program, AgentProgram::Script(_))
    }

    pub fn writes(&self) -> bool {
        self.capabilities.tools == Tools::Write
    }

    pub fn texts(&self) -> BTreeSet<Hash> {
        let files = self.files.iter().map(|file| file.text);
        files.chain(self.prompt()).collect()
    }

    pub(crate) fn prompt(&self) -> Option<Hash> {
        match self.program {
            AgentProgram::Prompt(prompt) => Some(prompt),
            AgentProgram::Script(_) => None,
        }
    }
}

impl RegistryChange {
    pub fn texts(&self) -> BTreeSet<Hash> {
        match self {
            Self::Created(revision) | Self::Installed { revision, .. } => revision.texts(),
            _ => BTreeSet::new(),
        }
    }
}

impl AgentSchedule {
    /// The same request always has the same name, so it is never scheduled twice.
    pub fn name(&self) -> String {
        let mut bytes = Vec::new();
        super::encode_into(&mut bytes, self);
        format!("{}-{:.6}", self.agent, Hash::of(&bytes))
    }
}

impl CredentialName {
    const DEFAULT_LABEL: &str = "default";

    pub fn new(service: &str, label: Option<&str>) -> Result<Self, String> {
        let [service, label] = [service, label.unwrap_or(Self::DEFAULT_LABEL)].map(str::to_ascii_lowercase);
        if let Some(name) = [&service, &label].iter().find(|name| !is_name(name)) {
            let name = format!("{name:.80}");
            return Err(format!(
                "{name:?} cannot name a service or a label; use letters, digits, `-` and `_`"
            ));
        }
        Ok(Self { service, label })
    }

    /// The environment variable in which a script gets the value.
    pub fn variable(&self) -> String {
        let name = self.to_string().replace('/', "_");
        format!("GATEFOLD_CREDENTIAL_{}", crate::variable_name(&name))
    }
}

impl FromStr for CredentialName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.split_once('/') {
            Some((service, label)) => Self::new(service, Some(label)),
            None => Self::new(name, None),
        }
    }
}

impl fmt::Display for CredentialName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.label.as_str() {
            Self::DEFAULT_LABEL => f.write_str(&self.service),
            label => write!(f, "{}/{label}", self.service),
        }
    }
}
