//! Folding an event into the state. Folding applies no rules and cannot fail: an event that refers to
//! something missing is ignored, and is left for an audit to report.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Repair;
use crate::{
    Activity, Address, ClosedWait, Committed, Decision, Delay, Event, Fact, Fan, Hash, Observation,
    Preparation, Progress, Response, Scope, Stage, State, Visit, Wait, WaitId, WaitKind,
};

impl State {
    pub fn evolve(&mut self, event: &Event) {
        if self.stage == Stage::Unstarted {
            self.started = event.time;
        }
        self.updated = event.time;
        self.seq += 1;
        self.hosting.evolve(event);
        let is_hosted = self.is_hosted();
        if self.worktree_of_event(&event.fact).is_none() {
            self.edits.evolve(&event.fact, is_hosted);
        }
        self.evolve_worktrees(&event.fact);
        self.evolve_delegation(event);
        self.evolve_sandbox(&event.fact);
        self.evolve_function(&event.fact);
        self.evolve_delivery(&event.fact);
        match &event.fact {
            Fact::Observed(observation) => {
                self.evolve_registry(&event.fact);
                self.note(observation);
            }
            Fact::Decided(decision) => {
                self.apply(decision);
                self.evolve_registry(&event.fact);
            }
        }
    }

    fn note(&mut self, observation: &Observation) {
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
                        self.usage.add(*usage);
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
            | Observation::RunFollows { .. }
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

    fn apply(&mut self, decision: &Decision) {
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
                        refusals: 0,
                        threads: BTreeMap::new(),
                        returns: BTreeMap::new(),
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
            Decision::TaskEnded { at } => self.end_task(at),
            Decision::SignalTaken { at } => self.mailbox.take(at),
            Decision::ModeEnded { at, .. } => {
                self.scopes.remove(at);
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
            Decision::CallRepeated { at } => self.visit(at, Visit::repeat),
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
                self.visit(&attempt.at, |visit| {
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

    /// Sends offered calls back to be prepared again, because the caller or the user's messages have changed.
    fn withdraw_offers(&mut self) {
        for visit in self
            .visits
            .values_mut()
            .map(Arc::make_mut)
            .filter(|visit| matches!(visit.activity, Activity::Offered { .. }))
        {
            visit.activity = Activity::Preparing;
        }
    }

    /// Records a person's retry, which allows the call to be made again or the leftover changes to stay.
    fn note_retry(&mut self, id: WaitId) {
        let Some(Wait { at, kind, .. }) = self.waits.get(&id).cloned() else {
            return;
        };
        self.agents_set_aside.clear();
        self.unusable_agents.clear();
        match kind {
            WaitKind::Commit | WaitKind::Protected => {}
            WaitKind::Leftovers => self.accept_uncommitted(&at),
            _ => self.forget_call_made(&at),
        }
    }

    fn close_wait(&mut self, id: WaitId, response: Option<&Response>, text: Option<Hash>) {
        let Some(wait) = self.waits.remove(&id) else {
            return;
        };
        if let Some(due) = wait.deadline {
            self.deadlines.remove(&(due, id));
        }
        self.closed_waits.insert(
            id,
            ClosedWait {
                kind: wait.kind,
                response: response.cloned(),
                expired: false,
                text,
            },
        );
        self.visit(&wait.at, |visit| visit.activity = Activity::Idle);
        if response.is_some() {
            self.scope(&wait.at, |scope| scope.refusals = 0);
        }
    }

    pub(super) fn visit(&mut self, at: &Address, change: impl FnOnce(&mut Visit)) {
        let Some(visit) = self.visits.get_mut(at).map(Arc::make_mut) else {
            return;
        };
        change(visit);
        let is_queued = visit.activity == Activity::Queued;
        let is_telling = visit.activity == Activity::Telling;
        let is_idle = matches!(
            visit.activity,
            Activity::Waiting(_) | Activity::Nested | Activity::Held | Activity::Idle
        );
        let is_busy = !(is_queued || is_telling || is_idle);
        for (listed, belongs) in [
            (&mut self.queued, is_queued),
            (&mut self.telling, is_telling),
            (&mut self.busy, is_busy),
        ] {
            if !belongs {
                listed.remove(at);
            } else if !listed.contains(at) {
                listed.insert(at.clone());
            }
        }
    }

    /// The fan-out that the visit `at` is a part of.
    pub(super) fn fan_of(&mut self, at: &Address) -> Option<&mut Fan> {
        self.fans.get_mut(&at.whole()?)
    }

    pub(super) fn scope(&mut self, at: &Address, change: impl FnOnce(&mut Scope)) {
        if let Some(scope) = self.scopes.get_mut(&at.scope()) {
            change(Arc::make_mut(scope));
        }
    }

    pub(super) fn phase(&mut self, at: &Address, change: impl FnOnce(&mut Progress)) {
        self.scope(at, |scope| {
            change(Arc::make_mut(
                scope.phases.entry(at.phase().to_owned()).or_default(),
            ))
        });
    }
}

impl Visit {
    pub(super) fn retry(&mut self, delay: Option<(Delay, crate::Time)>) {
        self.attempt += 1;
        self.activity = delay.map_or(Activity::Preparing, |(delay, until)| Activity::Sleeping {
            delay,
            until,
        });
        match delay {
            Some((Delay::BackOff, _)) => self.failures += 1,
            Some((Delay::RateLimit | Delay::Outage, _)) => self.rate_limits += 1,
            Some((Delay::Poll, _)) => {
                self.rate_limits += 1;
                self.failures = 0;
            }
            None => {}
        }
    }

    pub(super) fn next_turn(&mut self) {
        self.turn += 1;
        self.attempt = 1;
        self.failures = 0;
        self.rate_limits = 0;
        self.activity = Activity::Preparing;
    }

    fn repeat(&mut self) {
        self.repeats += 1;
        self.conversation = None;
        self.repair = None;
        self.repairs = 0;
        self.was_edited = false;
        self.earlier_changes = Default::default();
        self.earlier_changes.add(self.changes.take().unwrap_or_default());
        self.next_turn();
    }

    fn reopen(&mut self, afresh: bool) {
        self.failures = 0;
        self.rate_limits = 0;
        self.outcome = None;
        if let Some(task) = &mut self.task {
            task.crashes = 0;
        }
        if afresh {
            self.conversation = None;
            self.repairs = 0;
            self.repeats = 0;
            self.was_edited = false;
        }
        // Dropping a repair changes the prompt, and a different prompt needs a new turn.
        if afresh && self.repair.take().is_some() {
            self.next_turn()
        } else {
            self.retry(None)
        }
    }
}
