//! Folding each decision.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::state::Repair;
use crate::{Activity, Decision, Fan, Scope, Stage, State, Visit, Wait, WaitKind};

impl State {
    pub(super) fn apply(&mut self, decision: &Decision) {
        match decision {
            Decision::ModeEntered {
                at,
                mode,
                goal,
                inputs,
            } => {
                if at.is_root() {
                    self.mode.clone_from(mode);
                }
                self.forget_inner_verdicts(at);
                self.scopes.insert(
                    at.clone(),
                    Arc::new(Scope {
                        mode: mode.clone(),
                        goal: *goal,
                        inputs: inputs.clone(),
                        phases: Default::default(),
                        output: None,
                        tree: None,
                        has_judged: false,
                        is_rejected: false,
                        refusals: 0,
                        threads: BTreeMap::new(),
                        returns: BTreeMap::new(),
                        committed_seq: None,
                        catching_up_to: None,
                    }),
                );
                self.visit(at, |visit| visit.activity = Activity::Nested);
            }
            // The outermost scope stays, since a ready run can be reopened.
            Decision::ModeEnded { at, outcome } if at.is_root() => {
                self.outcome = Some(outcome.clone());
                self.output = self.scopes.get(at).and_then(|scope| scope.output);
            }
            Decision::LeadBegan { at } => {
                self.leads.entry(at.clone()).or_default();
                self.visit(at, |visit| visit.activity = Activity::Leading);
            }
            Decision::TaskStopping { at } => self.stop_task(at),
            Decision::TaskEnded { at } => {
                self.note_pass_of_task(at);
                self.end_task(at);
            }
            Decision::SignalTaken { at } => self.mailbox.take(at),
            Decision::ModeEnded { at, .. } => {
                if let Some(scope) = self.scopes.remove(at) {
                    self.hand_on_objections(at, &scope);
                    self.hand_on_passes(at, &scope);
                    self.visit(at, |visit| {
                        visit.is_mode_unjudged = !scope.has_judged;
                        visit.judged_by_mode = scope.tree.clone().filter(|_| scope.has_judged);
                    });
                }
            }
            Decision::PhaseEntered { at, origin, feedback } => self.enter(at, origin, *feedback),
            Decision::PhaseLeft { at } => {
                self.visits.remove(at);
                self.fans.remove(at);
                self.leads.remove(at);
                self.busy.remove(at);
                self.queued.remove(at);
                self.scopes.remove(at);
            }
            Decision::PartsAbandoned { at } => {
                let seq = self.seq;
                self.fans.remove(at);
                self.visit(at, |visit| visit.redoes = Some(seq));
            }
            Decision::FannedOut {
                at,
                values,
                parts,
                concurrency,
                shared_tree,
            } if self.visits.contains_key(at) => {
                self.forget_inner_verdicts(at);
                self.fans
                    .insert(at.clone(), Fan::new(*values, parts, *concurrency, *shared_tree));
                self.visit(at, |visit| visit.activity = Activity::Nested);
                self.phase(at, |phase| phase.files.clear());
            }
            Decision::PartEnded { at } => self.end_part(at),
            Decision::PartsEnded { at } => self.visit(at, Visit::next_turn),
            Decision::CallQueued { at } => self.visit(at, |visit| visit.activity = Activity::Queued),
            // Start a new attempt, so that the preparation from before the queueing is superseded.
            Decision::CallDequeued { at } => self.visit(at, |visit| visit.retry(None)),
            Decision::TurnKept {
                at,
                scope,
                conversation,
                prompt,
                reply,
            } => {
                let handle = self.visits.get(at).and_then(|visit| visit.conversation.clone());
                let Some(scope) = self.scopes.get_mut(scope).map(Arc::make_mut) else {
                    return;
                };
                let thread = scope.threads.entry(conversation.clone()).or_default();
                let before = std::mem::replace(&mut thread.latest, at.clone());
                if !thread.turns.is_empty() {
                    thread.earlier.push(before);
                }
                thread.turns.push((*prompt, *reply));
                thread.handle = handle;
            }
            Decision::EvidenceRefused { at, .. } => {
                self.note_return(at);
                self.scope(at, |scope| scope.refusals += 1)
            }
            Decision::AgentSetAside {
                agent,
                until,
                needs_person,
                ..
            } => {
                self.agents_set_aside.insert(agent.clone(), *until);
                if *needs_person {
                    self.unusable_agents.insert(agent.clone());
                } else {
                    self.unusable_agents.remove(agent);
                }
            }
            Decision::ResultKept { at } => self.keep_result(at),
            Decision::EvidenceCarried { at, from, to } => self.carry_evidence(at, from, to),
            Decision::CallRepeated { at } => {
                self.visit(at, Visit::repeat);
                if let Some(visit) = self.visits.get(at).filter(|_| !at.is_item()).cloned() {
                    self.phase(at, |phase| {
                        phase.earlier_changes.clone_from(&visit.earlier_changes)
                    });
                }
            }
            Decision::CallStarted {
                attempt,
                role,
                prompt,
                round,
                writes,
                tree,
            } => {
                self.writing_calls += u64::from(*writes);
                self.expect_uncommitted(&attempt.at, tree);
                let now = self.updated;
                self.visit(&attempt.at, |visit| {
                    visit.called_at = now;
                    visit.writes = *writes;
                    visit.first_tree.get_or_insert_with(|| tree.clone());
                    visit.changes = None;
                    visit.agent = None;
                    visit.activity = Activity::Calling {
                        agent: role.is_some(),
                        prompt: *prompt,
                        round: *round,
                        tree: tree.clone(),
                    };
                });
            }
            Decision::RetryScheduled { at, delay } => self.visit(at, |visit| visit.retry(*delay)),
            Decision::RepairRequested {
                at,
                earlier,
                problem,
                tree,
            } => self.visit(at, |visit| {
                visit.repairs += 1;
                let saw_change = !visit.is_unchanged_since_attempt(tree);
                visit.repair = Some(Repair {
                    earlier: *earlier,
                    problem: *problem,
                    tree: tree.clone(),
                    saw_change,
                });
                visit.next_turn();
            }),
            Decision::OutcomeReached { at, outcome } => self.reach(at, outcome),
            Decision::ArtifactWritten { at, name, text } => self.write_artifact(at, name, *text),
            Decision::ArtifactSetAside {
                name,
                to,
                text,
                binary,
                ..
            } => self.set_artifact_aside(name, to, *text, *binary),
            Decision::RoundsExhausted { at, .. } => self.phase(at, |phase| phase.exhausted = true),
            Decision::CapRaised { at, rounds } => self.phase(at, |phase| {
                phase.extra_rounds = phase.extra_rounds.saturating_add(*rounds);
                phase.exhausted = false;
            }),
            Decision::WaitOpened {
                at,
                wait,
                kind,
                text,
                tree,
                deadline,
            } => {
                // The person may change any file before the command runs again.
                if *kind == WaitKind::Stale && self.progress(at).is_some() {
                    self.phase(at, |phase| phase.earlier_changes = Default::default());
                }
                self.wait_count = self.wait_count.saturating_add(1);
                if let Some(due) = *deadline {
                    self.deadlines.insert((due, *wait));
                }
                self.waits.insert(
                    *wait,
                    Wait {
                        at: at.clone(),
                        kind: *kind,
                        text: *text,
                        tree: tree.clone(),
                        deadline: *deadline,
                    },
                );
                self.visit(at, |visit| visit.activity = Activity::Waiting(*wait));
            }
            Decision::WaitLifted { wait, .. } => self.close_wait(*wait, None, None),
            Decision::WaitExpired { wait, .. } => {
                self.close_wait(*wait, None, None);
                self.closed_waits
                    .entry(*wait)
                    .and_modify(|closed| closed.expired = true);
            }
            Decision::CommitRequested { at, message, tree } => self.visit(at, |visit| {
                visit.activity = Activity::Committing {
                    message: *message,
                    tree: tree.clone(),
                };
            }),
            Decision::CallReopened { at, afresh } => self.visit(at, |visit| visit.reopen(*afresh)),
            Decision::CallOffered { at, prompt, tree } => self.visit(at, |visit| {
                visit.activity = Activity::Offered {
                    prompt: *prompt,
                    tree: tree.clone(),
                };
            }),
            Decision::ModeAdopted { at, mode, inputs } => {
                if at.is_root() {
                    self.mode.clone_from(mode);
                }
                if let Some(scope) = self.scopes.get_mut(at).map(Arc::make_mut) {
                    scope.mode.clone_from(mode);
                    scope.inputs.clone_from(inputs);
                }
            }
            Decision::EvidenceVoided { at } => self.phase(at, |phase| {
                if let Some(outcome) = &mut phase.outcome {
                    outcome.tree = None;
                }
            }),
            Decision::TaskOpened { .. }
            | Decision::WorktreesPlanned { .. }
            | Decision::WorktreeOpened { .. }
            | Decision::PartReady { .. }
            | Decision::PartDropped { .. }
            | Decision::MergeRequested { .. }
            | Decision::MergeQueued { .. }
            | Decision::MergeDequeued { .. }
            | Decision::MergeQueueLeft { .. }
            | Decision::RevisionPinned { .. }
            | Decision::RegistryChangeDue { .. }
            | Decision::NoteStored { .. }
            | Decision::MessageQueued { .. }
            | Decision::LastCommitDue { .. }
            | Decision::RuleBroken { .. }
            | Decision::TaskBegan { .. }
            | Decision::TaskReused { .. }
            | Decision::TaskForced { .. }
            | Decision::ToolDenied { .. }
            | Decision::TasksSeen { .. }
            | Decision::BundleBuilt { .. }
            | Decision::LeadYielded { .. }
            | Decision::LeadWoken { .. }
            | Decision::LeadCircles { .. }
            | Decision::Granted { .. }
            | Decision::CallDelegated { .. }
            | Decision::ToolRefused { .. }
            | Decision::SourcesRead { .. }
            | Decision::HeldForApproval { .. }
            | Decision::CleanUpBegan { .. }
            | Decision::TaskReopened { .. }
            | Decision::RunContinued { .. }
            | Decision::FannedOut { .. } => {}
            Decision::RunReady { .. } => self.stage = Stage::Ready,
            Decision::RunEnded { end } => {
                self.stage = Stage::Ended(*end);
                self.scopes.clear();
                self.visits.clear();
                self.waits.clear();
                self.fans.clear();
                self.leads.clear();
                if *end == crate::RunEnd::Completed {
                    self.mailbox.keep_only_unread();
                }
                self.telling.clear();
                self.busy.clear();
                self.queued.clear();
                self.deadlines.clear();
                self.calls_made = Default::default();
                self.artifact_writers = Arc::default();
            }
        }
    }
}
