//! Folding each observation.

use std::sync::Arc;

use crate::{Activity, Committed, Observation, Preparation, Response, Stage, State};

impl State {
    pub(super) fn note(&mut self, observation: &Observation) {
        self.update_was_driven(observation);
        match observation {
            Observation::RulesUpgraded { to } => self.rules = *to,
            Observation::OnceCallsInherited { calls } => self.inherit_calls(calls),
            Observation::UntrackedFilesChanged { attempt, changes } => {
                self.visit(&attempt.at, |visit| visit.changes = Some(changes.clone()))
            }
            Observation::EditedMeanwhile { attempt } => {
                self.visit(&attempt.at, |visit| visit.was_edited = true)
            }
            Observation::FilesRewritten { attempt, paths } => {
                self.visit(&attempt.at, |visit| visit.rewritten.extend(paths.iter().cloned()))
            }
            Observation::EditedFromOutside { attempt, paths, .. } => self.visit(&attempt.at, |visit| {
                visit.edited_from_outside.extend(paths.iter().cloned())
            }),
            Observation::AgentReported { attempt, report } => {
                self.visit(&attempt.at, |visit| visit.agent = Some(report.clone()))
            }
            Observation::DelaysEnded { .. } => {
                self.agents_set_aside.clear();
                self.unusable_agents.clear();
                for at in Vec::from_iter(self.delayed().cloned()) {
                    self.visit(&at, |visit| visit.activity = Activity::Preparing);
                }
            }
            Observation::ArtifactEdited { name, text, .. } => self.edit_artifact(name, *text),
            Observation::RunStarted {
                rules,
                definition,
                goal,
                setup,
                budget,
                queue,
                ..
            } => {
                self.queue.clone_from(queue);
                self.stage = Stage::Active;
                self.budget = *budget;
                self.rules = *rules;
                self.first_rules = *rules;
                self.registered_as = crate::Workflow::check_versioned(queue)
                    .is_ok()
                    .then(|| queue.clone());
                self.definition = *definition;
                self.goal = *goal;
                self.setup = *setup;
            }
            Observation::RunResumed { setup } => {
                self.setup = *setup;
                self.withdraw_offers();
            }
            Observation::RunMoved { queue, setup, .. } => {
                self.queue = queue.clone();
                self.setup = *setup;
                self.withdraw_offers();
            }
            Observation::TaskAsked { at, work, seen } => self.open_task(at, work, Some(*seen)),
            Observation::TaskDropped { at } => self.mailbox.give_back(at),
            Observation::LeadWaited { at, seen } => {
                if let Some(lead) = self.leads.get_mut(at) {
                    lead.seen = *seen;
                }
            }
            Observation::LeadReturned { at, failed, output } => {
                if let Some(lead) = self.leads.get_mut(at) {
                    lead.returned = Some((*failed, *output));
                }
            }
            Observation::SignalSent { name, id, value, .. } => self.mailbox.add(name, id.as_ref(), *value),
            Observation::ValueRefused { at } => self.refuse_value(at),
            Observation::ParentNamed { run, task } => {
                self.parent = Some((run.clone(), task.clone()));
                self.is_child = true;
            }
            Observation::RunLabelled { labels } => self.labels.clone_from(labels),
            Observation::RunQueued { queue, priority } => {
                self.admission = Some(crate::Admission {
                    queue: queue.clone(),
                    priority: *priority,
                    counts_until: None,
                });
            }
            Observation::RunAdmitted { counts_until } => {
                if let Some(admission) = &mut self.admission {
                    admission.counts_until = Some(*counts_until);
                }
            }
            Observation::ParentInformed { .. } => self.parent = None,
            Observation::RunForked { setup, queue, .. } => {
                self.setup = *setup;
                self.queue = queue.clone();
                self.parent = None;
                self.is_child = false;
                self.admission = None;
                self.calls_made.is_fork = true;
                self.withdraw_offers();
                // A fork must not resume the parent run's conversations, because that would change them.
                for visit in self.visits.values_mut() {
                    Arc::make_mut(visit).conversation = None;
                }
                for scope in self.scopes.values_mut() {
                    for thread in Arc::make_mut(scope).threads.values_mut() {
                        thread.handle = None;
                    }
                }
            }
            Observation::FilesCollected { attempt, files } => self.collect(&attempt.at, files),
            Observation::HostChanged { .. } => self.withdraw_offers(),
            Observation::AsideEnded { usage, .. } => self.usage.add(*usage),
            Observation::PhasePrepared {
                attempt,
                view,
                preparation,
            } => {
                if self.base_tree.is_none() {
                    self.base_tree.clone_from(&view.tree);
                }
                self.compare_uncommitted(&attempt.at, view.tree.as_ref());
                if matches!(
                    preparation,
                    Preparation::Parts { .. } | Preparation::Worktrees { .. }
                ) {
                    self.set_latest_tree(&attempt.at, view.tree.as_deref());
                }
                if let Preparation::Ready {
                    text,
                    own,
                    artifact,
                    collect,
                    commit_message,
                    ..
                } = preparation
                {
                    self.visit(&attempt.at, |visit| {
                        visit.artifact = artifact.clone();
                        visit.collect = collect.clone();
                        visit.commit_message = *commit_message;
                        if visit.turn == 1 {
                            visit.prompt = *text;
                            visit.own_prompt = *own;
                        }
                    });
                }
            }
            Observation::CallEnded {
                attempt,
                ending,
                usage,
                millis,
                conversation,
                tree,
                adopted,
                ..
            } => {
                self.last_worked = self.updated;
                if ending.has_run() || *adopted {
                    self.note_call_made(&attempt.at);
                }
                self.compare_uncommitted(&attempt.at, tree.as_ref());
                if let Some(tree) = tree {
                    self.carry_objections(&attempt.at, tree);
                }
                self.usage.millis = self.usage.millis.saturating_add(*millis);
                self.set_latest_tree(&attempt.at, tree.as_deref());
                let Some(visit) = self.visits.get_mut(&attempt.at).map(Arc::make_mut) else {
                    return;
                };
                let activity = std::mem::replace(&mut visit.activity, Activity::Idle);
                self.busy.remove(&attempt.at);
                if let (crate::Ending::Replied { .. }, Some(report)) = (ending, &visit.agent) {
                    self.unusable_agents.remove(&report.agent);
                }
                if ending.has_run() {
                    visit.has_run = true;
                    visit.left_tree.clone_from(tree);
                    visit.conversation.clone_from(conversation);
                    if matches!(activity, Activity::Calling { agent: true, .. }) {
                        let since = visit.called_at;
                        self.usage.add(*usage);
                        self.note_agent_call(&attempt.at, since);
                    }
                }
            }
            Observation::TimerFired { attempt } => self.visit(&attempt.at, |visit| {
                if matches!(visit.activity, Activity::Sleeping { .. }) {
                    visit.activity = Activity::Preparing;
                }
            }),
            Observation::PersonResponded {
                wait,
                by,
                response,
                text,
                ..
            } => {
                let task = self
                    .waits
                    .get(wait)
                    .and_then(|wait| Arc::make_mut(self.visits.get_mut(&wait.at)?).task.as_mut());
                if let Some(task) = task {
                    task.by = response.gives_outcome().then(|| by.clone());
                }
                if *response == Response::Retry {
                    self.note_retry(*wait);
                }
                self.close_wait(*wait, Some(response), *text);
            }
            Observation::ReopenRequested { .. } => {
                self.note_reopening();
                self.stage = Stage::Active;
                self.outcome = None;
            }
            Observation::CancelRequested { .. } | Observation::KillRequested { .. } => {
                self.stage = Stage::Cancelling
            }
            Observation::BudgetRaised { more, .. } => self.budget = self.budget.plus(*more),
            Observation::Told { text, .. } => {
                self.messages.push(*text);
                self.withdraw_offers();
            }
            Observation::CheckpointsSet { after } => self.checkpoints.clone_from(after),
            Observation::CommitEnded { attempt, result } => {
                if matches!(result, Committed::As(_)) {
                    self.accept_uncommitted(&attempt.at);
                }
                self.visit(&attempt.at, |visit| {
                    visit.activity = Activity::Idle;
                    visit.attempt += 1;
                })
            }
            Observation::ModeReplaced { definition, .. } => {
                self.definition = *definition;
                self.withdraw_offers();
            }
            Observation::ToolCalled { .. }
            | Observation::WorktreeFailed { .. }
            | Observation::WorktreeInspected { .. }
            | Observation::MergeEnded { .. }
            | Observation::ItemAdded { .. }
            | Observation::ItemsDropped { .. }
            | Observation::ItemBudgetRaised { .. }
            | Observation::RevisionRead { .. }
            | Observation::RegistryUpdated { .. }
            | Observation::BranchChosen { .. }
            | Observation::BranchMoved { .. }
            | Observation::CommitChecked { .. }
            | Observation::RunFollows { .. }
            | Observation::HistoryInherited { .. }
            | Observation::FollowUpStarted { .. }
            | Observation::ResponseSigned { .. }
            | Observation::FilesLeftOut { .. }
            | Observation::CallConfined { .. }
            | Observation::ChangeInspected { .. }
            | Observation::ApplyBegan { .. }
            | Observation::ApplyEnded { .. }
            | Observation::GrantRevoked { .. }
            | Observation::LeadStalled { .. }
            | Observation::CrashLimitSet { .. }
            | Observation::ResultPicked { .. }
            | Observation::PatchApplied { .. }
            | Observation::LeadContinued { .. }
            | Observation::FaultNamed { .. }
            | Observation::RetryRequested { .. }
            | Observation::DeletionBegan { .. }
            | Observation::ProgressReported { .. }
            | Observation::StreamItemAdded { .. }
            | Observation::UsageReported { .. }
            | Observation::ChildTold { .. }
            | Observation::ChildEnded { .. }
            | Observation::EndRequested { .. }
            | Observation::OrderLeft { .. }
            | Observation::ToolRequested { .. }
            | Observation::ArtifactSubmitted { .. } => {}
        }
    }
}
