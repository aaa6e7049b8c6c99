//! The bundles, grants and verdicts of a run's roles.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Activity, Address, CollectedFile, Decision, Denial, Event, Fact, Grant, Hash, Lead, Observation, Outcome,
    Request, State, Tree, WorkflowTool,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Records {
    /// How many tasks the tools have opened.
    pub(crate) tasks: u32,
    /// Keyed by artifact reference.
    pub(crate) bundles: BTreeMap<String, Bundle>,
    /// The latest verdict on the files from each phase inside a role's task, keyed by the visit's label.
    pub(crate) verdicts: BTreeMap<String, Outcome>,
    pub(crate) grants: BTreeSet<Grant>,
    /// By recipient.
    messages: BTreeMap<Address, Vec<Message>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) from: Address,
    pub(crate) text: Hash,
    pub(crate) is_delivered: bool,
}

/// An immutable set of files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub(crate) files: Vec<CollectedFile>,
    /// The workspace's tree when the files were last bundled.
    pub(crate) tree: Tree,
    pub(crate) builders: BTreeSet<Address>,
}

impl State {
    /// The grants that people have approved and not revoked.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.records.grants.iter()
    }

    pub(crate) fn mailbox_of(&self, at: &Address) -> &[Message] {
        self.records.messages.get(at).map_or(&[], Vec::as_slice)
    }

    /// The visit that `sender` means by `lead`, or by the id of one of its tasks.
    pub(crate) fn recipient(&self, sender: &Address, name: &str) -> Option<Address> {
        match self.all_tasks(sender).find(|task| task.id() == name) {
            Some(task) => Some(sender.with_task(task.kind(), name, 1)),
            None => sender.lead().filter(|_| name == "lead"),
        }
    }

    pub(crate) fn next_task_id(&self) -> String {
        format!("t{}", self.records.tasks + 1)
    }

    fn lead(&mut self, at: &Address, change: impl FnOnce(&mut Lead)) {
        if let Some(lead) = self.leads.get_mut(at) {
            change(lead);
        }
    }

    /// The part of [`evolve`](Self::evolve) that concerns lead agents.
    pub(super) fn evolve_delegation(&mut self, event: &Event) {
        match &event.fact {
            Fact::Observed(Observation::ToolCalled {
                attempt,
                tool,
                input,
                request,
                sight,
            }) if self.visits.contains_key(&attempt.at) => {
                let lead = self.leads.entry(attempt.at.clone()).or_default();
                let call = Hash::of(&[&input.0[..], tool.map_or("", |tool| tool.name()).as_bytes()].concat());
                lead.repeats += u32::from(!lead.tried.insert(call) && !sight.waited);
                lead.has_discovered |= matches!(
                    (tool, request),
                    (
                        Some(WorkflowTool::AgentList | WorkflowTool::AgentDiscover),
                        Request::LookUp { .. }
                    )
                );
                lead.answering = if let Request::Spawn { answers, .. } = request {
                    answers.clone()
                } else {
                    None
                };
            }
            Fact::Observed(Observation::GrantRevoked { grant, .. }) => {
                self.records.grants.remove(grant);
            }
            Fact::Decided(decision) if self.records.tasks > 0 || !self.leads.is_empty() => {
                self.apply_to_leads(decision)
            }
            _ => {}
        }
        if self.records.tasks > 0
            && let Some(task) = event
                .fact
                .address()
                .and_then(|at| Arc::make_mut(self.visits.get_mut(at)?).task.as_mut())
        {
            task.touched = event.time;
        }
    }

    fn apply_to_leads(&mut self, decision: &Decision) {
        match decision {
            Decision::TaskOpened { at, work, again } => {
                self.records.tasks += 1;
                self.open_task(at, work, None);
                let redoes = again.then_some(self.seq);
                self.visit(at, |visit| {
                    visit.activity = Activity::Held;
                    visit.redoes = redoes;
                });
                self.lead(&at.lead().unwrap_or_default(), |lead| {
                    if let Some(asker) = lead.answering.take()
                        && let Some(task) = at.task()
                    {
                        lead.answered.insert(asker, task.to_owned());
                    }
                    if !again {
                        lead.note_progress();
                    }
                });
            }
            Decision::TaskBegan { at } => self.visit(at, |visit| visit.activity = Activity::Preparing),
            Decision::TaskForced { at, failed } => self.visit(at, |visit| {
                if let Some(task) = &mut visit.task {
                    task.stopping = true;
                    task.forced = Some(*failed);
                }
            }),
            // `ToolCalled` has already counted a repeated call. A denied or deduplicated call always counts.
            Decision::ToolDenied { at, .. } | Decision::TaskReused { at, .. } => self.lead(at, |lead| {
                lead.tried.clear();
                lead.repeats += 1;
                lead.awaits_approval |= matches!(
                    decision,
                    Decision::ToolDenied {
                        because: Denial::ApprovalPending,
                        ..
                    }
                );
            }),
            // A prompt includes the state of the lead's tasks and its messages, so starting a call marks them as seen.
            Decision::CallStarted { attempt, .. } => {
                self.lead(&attempt.at, |lead| lead.seen = lead.ended.len() as u64);
                let messages = self.records.messages.get_mut(&attempt.at).into_iter().flatten();
                messages.for_each(|message| message.is_delivered = true);
            }
            Decision::TasksSeen { at } => self.lead(at, |lead| lead.seen = lead.ended.len() as u64),
            Decision::MessageQueued { at, to, text } => {
                let message = Message {
                    from: at.clone(),
                    text: *text,
                    is_delivered: false,
                };
                self.records.messages.entry(to.clone()).or_default().push(message);
            }
            Decision::BundleBuilt {
                at,
                bundle,
                files,
                tree,
            } => {
                let new = || Bundle {
                    files: files.clone(),
                    tree: tree.clone(),
                    builders: BTreeSet::new(),
                };
                let bundle = self.records.bundles.entry(bundle.clone()).or_insert_with(new);
                bundle.tree = tree.clone();
                if bundle.builders.insert(at.clone()) {
                    self.lead(at, Lead::note_progress);
                }
            }
            Decision::LeadYielded { at } => self.visit(at, |visit| visit.activity = Activity::Nested),
            Decision::LeadWoken { at } => {
                self.lead(at, |lead| lead.awaits_approval = false);
                self.visit(at, |visit| {
                    visit.repair = None;
                    visit.repairs = 0;
                    visit.next_turn();
                })
            }
            Decision::LeadCircles { at } => self.lead(at, |lead| lead.is_circling = true),
            Decision::CallReopened { at, .. } => self.lead(at, |lead| {
                lead.is_circling = false;
                lead.note_progress();
            }),
            Decision::Granted { grant, .. } => {
                self.records.grants.insert(grant.clone());
            }
            Decision::OutcomeReached { at, outcome } if self.records.tasks > 0 => {
                let is_in_task = at.ancestors().any(|outer| outer.task().is_some());
                let is_verdict = outcome.judges_files() || outcome.overridden;
                if is_verdict
                    && (is_in_task || (at.task().is_some() && outcome.cause != crate::Cause::Person))
                {
                    self.records.verdicts.insert(at.label(), outcome.clone());
                }
            }
            _ => {}
        }
    }
}
