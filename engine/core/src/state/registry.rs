//! A run's side of the registry: the revisions that it has used, its notes, and what it has still to record there.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{
    Author, Decision, Fact, Note, Observation, RegistryChange, Response, Revision, RunId, State, Work,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RegistryUse {
    /// By agent. The run keeps to a revision once it has used it, unless it installs another.
    pub(crate) pinned: BTreeMap<String, Revision>,
    /// By the revision's id.
    pub(crate) approvals: BTreeMap<String, Approval>,
    /// By key, each with the label of the visit that stored it.
    pub(crate) notes: BTreeMap<String, (Note, String)>,
    /// The changes that the registry may not have yet.
    pub(crate) outbox: VecDeque<DueChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) by: String,
    /// The id of the revision that the person was told it would replace.
    pub(crate) replaces: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DueChange {
    pub(crate) event: u64,
    /// The label of its visit.
    at: String,
    change: RegistryChange,
    /// The run that asked for it, if this one is a fork. The registry then knows a repeat.
    inherited_from: Option<RunId>,
}

impl State {
    /// The oldest change that the registry may not have yet.
    pub fn due_registry_change(&self, run: &RunId) -> Option<(Author, &RegistryChange)> {
        let DueChange {
            event,
            at,
            change,
            inherited_from,
        } = self.registry.outbox.front()?;
        let by = Author::Run {
            run: inherited_from.as_ref().unwrap_or(run).clone(),
            started: self.started,
            event: *event,
            at: at.clone(),
        };
        Some((by, change))
    }

    /// The revision that this run uses for an agent of which the registry has `installed`.
    pub fn revision_to_use<'r>(&'r self, installed: &'r Revision) -> &'r Revision {
        self.registry.pinned.get(&installed.agent).unwrap_or(installed)
    }

    /// Runs after the rest of [`evolve`](Self::evolve) for a decision, and before it for an observation.
    pub(super) fn evolve_registry(&mut self, fact: &Fact) {
        match fact {
            Fact::Observed(Observation::RevisionRead {
                attempt,
                found,
                installed,
            }) => self.visit(&attempt.at, |visit| {
                visit.revision = Some(found.clone());
                visit.replaces.clone_from(installed);
            }),
            Fact::Observed(Observation::RunForked { parent, .. }) => {
                for due in &mut self.registry.outbox {
                    due.inherited_from.get_or_insert_with(|| parent.clone());
                }
            }
            Fact::Observed(Observation::PersonResponded {
                wait,
                by,
                response: Response::Decide { .. },
                ..
            }) => {
                let visit = self.waits.get(wait).and_then(|wait| self.visits.get(&wait.at));
                if let Some(visit) = visit
                    && let Some(revision) = visit.revision()
                {
                    let approval = Approval {
                        by: by.clone(),
                        replaces: visit.replaces.clone(),
                    };
                    self.registry.approvals.insert(revision.id(), approval);
                }
            }
            Fact::Observed(Observation::RegistryUpdated { event }) => {
                self.registry.outbox.retain(|due| due.event != *event);
            }
            Fact::Decided(Decision::TaskOpened {
                at,
                work: Work::Installed { revision, .. },
                ..
            }) => {
                self.pin(revision);
                self.visit(at, |visit| visit.revision = Some(Ok(revision.clone())));
            }
            Fact::Decided(Decision::RevisionPinned { at }) => {
                if let Some(revision) = self.visits.get(at).and_then(|visit| visit.revision()).cloned() {
                    self.pin(&revision);
                }
            }
            Fact::Decided(Decision::NoteStored { at, note }) => {
                self.registry
                    .notes
                    .insert(note.key.clone(), (note.clone(), at.label()));
            }
            Fact::Decided(Decision::RegistryChangeDue { at, change }) => {
                match change {
                    RegistryChange::Installed { revision, .. } => self.pin(revision),
                    // It would hide the project's note from this run.
                    RegistryChange::NoteStored(note) => _ = self.registry.notes.remove(&note.key),
                    _ => {}
                }
                self.registry.outbox.push_back(DueChange {
                    event: self.seq,
                    at: at.label(),
                    change: change.clone(),
                    inherited_from: None,
                });
            }
            _ => {}
        }
    }

    fn pin(&mut self, revision: &Revision) {
        self.registry
            .pinned
            .insert(revision.agent.clone(), revision.clone());
    }
}

impl crate::Visit {
    /// The revision that the visit runs, shows or installs.
    pub fn revision(&self) -> Option<&Revision> {
        self.revision.as_ref()?.as_deref().ok()
    }
}
