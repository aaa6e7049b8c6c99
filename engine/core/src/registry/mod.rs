//! The registry: a log that all the runs of a store share, and the agents, schedules and notes that it folds into.

mod revision;
mod search;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use search::best_matches;
use serde::{Deserialize, Serialize};

use crate::{AgentSchedule, Note, RegistryChange, Revision, RunId, Time, suggest};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryEntry {
    pub time: Time,
    pub by: Author,
    pub change: RegistryChange,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Person(String),
    /// The visit `at` asked for the change in this event. `started` tells the run from a deleted one with the same id.
    Run {
        run: RunId,
        started: Time,
        event: u64,
        at: String,
    },
}

impl std::fmt::Display for Author {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Person(name) => f.write_str(name),
            Self::Run { run, event, at, .. } => write!(f, "{at} in event {event} of run {run}"),
        }
    }
}

/// A value, with when and by whom it was recorded.
#[derive(Clone, Debug)]
pub struct Recorded<T> {
    pub value: T,
    pub time: Time,
    pub by: Author,
}

/// The revisions that have had one name.
#[derive(Clone, Debug, Default)]
pub struct AgentHistory {
    /// By id.
    pub revisions: BTreeMap<String, Recorded<Revision>>,
    /// The id of each revision that has been installed, and who approved it, the latest last.
    pub approved: Vec<(String, String)>,
    installed: Option<String>,
    /// What was installed when the agent was last removed.
    removed: Option<String>,
}

impl AgentHistory {
    pub fn installed(&self) -> Option<&Revision> {
        Some(&self.revisions.get(self.installed.as_ref()?)?.value)
    }

    pub fn status(&self, id: &str) -> &'static str {
        match self.approver(id) {
            _ if self.installed.as_deref() == Some(id) => "installed",
            Some(_) => "replaced",
            None => "candidate",
        }
    }

    pub fn approver(&self, id: &str) -> Option<&str> {
        let (_, by) = self.approved.iter().find(|(approved, _)| approved == id)?;
        Some(by)
    }

    /// The revision that a rollback leads to unless it names one. For a removed agent that is the one that was removed.
    pub fn previous(&self) -> Option<&str> {
        if self.installed.is_none() {
            return self.removed.as_deref();
        }
        let ids = self.approved.iter().map(|(id, _)| id);
        let earlier = ids.take_while(|id| Some(*id) != self.installed.as_ref());
        earlier.last().map(String::as_str)
    }

    /// The only revision whose id begins with `prefix`.
    pub fn find(&self, prefix: &str) -> Option<&Revision> {
        let mut matching = self.revisions.iter().filter(|(id, _)| id.starts_with(prefix));
        let (_, first) = matching.next()?;
        matching.next().is_none().then_some(&first.value)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Registry {
    pub agents: BTreeMap<String, AgentHistory>,
    /// By name, each with the queue of its workers.
    pub schedules: BTreeMap<String, Recorded<(AgentSchedule, String)>>,
    pub notes: BTreeMap<String, Recorded<Note>>,
    applied: BTreeSet<Author>,
}

impl Registry {
    pub fn installed(&self, agent: &str) -> Option<&Revision> {
        self.agents.get(agent)?.installed()
    }

    pub fn all_installed(&self) -> impl Iterator<Item = &Revision> {
        self.agents.values().filter_map(AgentHistory::installed)
    }

    /// Whether the entry is to be appended. One that a run repeats after a crash is not. A run's entry is never refused,
    /// since the run's own rules have allowed it.
    pub fn admits(&self, RegistryEntry { by, change, .. }: &RegistryEntry) -> Result<bool, String> {
        if matches!(by, Author::Run { .. }) {
            let is_known = |new: &Revision| {
                self.agents
                    .get(&new.agent)
                    .is_some_and(|agent| agent.revisions.contains_key(&new.id()))
            };
            let is_repeat = match change {
                RegistryChange::Created(revision) => is_known(revision),
                RegistryChange::Installed { revision, .. } => {
                    self.installed(&revision.agent) == Some(revision)
                }
                _ => false,
            };
            return Ok(!is_repeat && !self.applied.contains(by));
        }
        match change {
            RegistryChange::RolledBack { agent, to } => match self.history(agent)?.status(to) {
                "candidate" => Err(format!(
                    "{to} of {agent} has never been installed, so it lacks the evidence"
                )),
                status => Ok(status != "installed"),
            },
            RegistryChange::Removed { agent } => Ok(self.history(agent)?.installed.is_some()),
            RegistryChange::Unscheduled { name } => Ok(self.schedules.contains_key(name)),
            RegistryChange::NoteForgotten { key } if self.notes.contains_key(key) => Ok(true),
            RegistryChange::NoteForgotten { key } => Err(format!("there is no note {key:?}")),
            _ => Err("only a run can add to the registry".into()),
        }
    }

    pub fn history(&self, agent: &str) -> Result<&AgentHistory, String> {
        self.agents.get(agent).ok_or_else(|| match self.agents.len() {
            0 => "no agent has been installed".to_owned(),
            _ => format!(
                "there is no agent {agent:?}; {}",
                suggest(agent, self.agents.keys())
            ),
        })
    }

    pub fn evolve(&mut self, RegistryEntry { time, by, change }: RegistryEntry) {
        self.applied.insert(by.clone());
        let mut add = |value: Revision| {
            let agent = self.agents.entry(value.agent.clone()).or_default();
            let by = by.clone();
            agent
                .revisions
                .entry(value.id())
                .or_insert(Recorded { value, time, by });
        };
        match change {
            RegistryChange::Created(revision) => add(*revision),
            RegistryChange::Installed {
                revision,
                approved_by,
            } => {
                let (name, id) = (revision.agent.clone(), revision.id());
                add(*revision);
                let agent = self.agents.entry(name).or_default();
                agent.approved.retain(|(earlier, _)| *earlier != id);
                agent.approved.push((id.clone(), approved_by));
                agent.installed = Some(id);
            }
            RegistryChange::RolledBack { agent, to } => {
                self.agents.entry(agent).or_default().installed = Some(to)
            }
            RegistryChange::Removed { agent } => {
                self.schedules.retain(|_, own| own.value.0.agent != agent);
                let agent = self.agents.entry(agent).or_default();
                agent.removed = agent.installed.take();
            }
            RegistryChange::Scheduled { schedule, queue, .. } => {
                self.schedules.entry(schedule.name()).or_insert(Recorded {
                    value: (schedule, queue),
                    time,
                    by,
                });
            }
            RegistryChange::Unscheduled { name } => _ = self.schedules.remove(&name),
            RegistryChange::NoteStored(value) => {
                _ = self.notes.insert(value.key.clone(), Recorded { value, time, by })
            }
            RegistryChange::NoteForgotten { key } => _ = self.notes.remove(&key),
        }
    }
}

impl std::fmt::Display for RegistryChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Created(revision) => write!(f, "{} of {} is a candidate", revision.id(), revision.agent),
            Self::Installed {
                revision,
                approved_by,
            } => {
                write!(
                    f,
                    "{} of {} is installed, as {approved_by} approved",
                    revision.id(),
                    revision.agent
                )
            }
            Self::RolledBack { agent, to } => write!(f, "{agent} is rolled back to {to}"),
            Self::Removed { agent } => {
                write!(f, "{agent} is removed, with the schedules that roles asked for")
            }
            Self::Scheduled {
                schedule,
                approved_by,
                ..
            } => {
                write!(
                    f,
                    "the schedule {} is added, as {approved_by} approved",
                    schedule.name()
                )
            }
            Self::Unscheduled { name } => write!(f, "the schedule {name} is removed"),
            Self::NoteStored(note) => write!(f, "the note {:?} is stored", note.key),
            Self::NoteForgotten { key } => write!(f, "the note {key:?} is forgotten"),
        }
    }
}
