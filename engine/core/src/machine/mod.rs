//! The state machine, which derives decisions from observations. Every rule of a run is in this module.
//!
//! Each handler first checks its observation against the untouched state, and only then calls
//! [`Machine::accept`]. So a refusal changes nothing.

mod children;
mod hosted;
mod phase;
mod refusal;
mod run;

pub use children::lead::check_key;
pub use hosted::order::{phase_for, self_reviewer};
pub(crate) use phase::agent::IDLE_ROUNDS;
pub(crate) use phase::keep::can_keep;
pub use phase::reliance::{is_release, is_voided_by_undone_edit};
pub use refusal::Refusal;
use run::lifecycle;

use crate::visit::VisitContext;
use crate::{
    Activity, Address, AttemptId, Decision, Event, Fact, Mode, Observation, Outcome, Phase, Scope, Stage,
    State, Time, Tree, Visit, Workflow, outcome,
};

/// The version of the rules in this module. A run records the version under which each event was decided.
/// Older rules are not kept: a run that began under them is [upgraded](State::upgrade).
pub const RULES_VERSION: u32 = 2;

/// Applies the rules to an observation made at `now`. Returns the observation followed by its decisions,
/// which must be stored in one transaction.
///
/// The events are already folded into `state`, each before the next is decided, so a step never copies the
/// state. A repeated or superseded observation returns no events. Neither it nor a refusal changes `state`.
pub fn decide(
    workflow: &Workflow,
    state: &mut State,
    now: Time,
    observation: &Observation,
) -> Result<Vec<Event>, Refusal> {
    decide_watched(workflow, state, now, observation, &mut |_, _| ())
}

/// Like [`decide`], but calls `watcher` with each decision and the state just before it.
pub(crate) fn decide_watched(
    workflow: &Workflow,
    state: &mut State,
    now: Time,
    observation: &Observation,
    watcher: &mut dyn FnMut(&State, &Decision),
) -> Result<Vec<Event>, Refusal> {
    let starts = matches!(observation, Observation::RunStarted { .. });
    match (state.stage == Stage::Unstarted, starts) {
        (true, false) => return Err(Refusal::NotStarted),
        (false, true) => return Err(Refusal::AlreadyStarted),
        (false, false) => match observation {
            Observation::ModeReplaced { definition, .. } => {
                lifecycle::check_pins(workflow, state.rules, *definition)?
            }
            _ => lifecycle::check_pins(workflow, state.rules, state.definition)?,
        },
        (true, true) => {}
    }
    let mut machine = Machine {
        workflow,
        state,
        now,
        observation,
        watcher,
        events: Vec::new(),
    };
    match observation {
        Observation::RunStarted {
            rules,
            definition,
            goal,
            inputs,
            ..
        } => {
            lifecycle::check_pins(workflow, *rules, *definition)?;
            machine.start(*goal, inputs)
        }
        Observation::RunResumed { .. } | Observation::RunMoved { .. } => machine.resume(),
        Observation::RunForked { .. } => machine.fork(),
        Observation::BudgetRaised { more, .. } => machine.raise_budget(more),
        Observation::Told { .. } => machine.accept_if_active(),
        Observation::CheckpointsSet { after } => machine.set_checkpoints(after),
        Observation::CommitEnded { attempt, result } => machine.commit_ended(attempt, result),
        Observation::PhasePrepared {
            attempt,
            view,
            preparation,
        } => machine.prepared(attempt, view, preparation),
        Observation::CallEnded {
            attempt,
            ending,
            tree,
            adopted,
            ..
        } => machine.call_ended(attempt, ending, tree.as_deref(), *adopted),
        Observation::UntrackedFilesChanged { attempt, .. } => machine.untracked_files_changed(attempt),
        Observation::EditedMeanwhile { attempt } => machine.edited_meanwhile(attempt),
        Observation::FilesRewritten { attempt, paths } => machine.files_rewritten(attempt, paths),
        Observation::EditedFromOutside { attempt, .. } => machine.accept_if_calling(attempt),
        Observation::CallConfined { attempt, .. } => machine.accept_if_calling(attempt),
        Observation::ChangeInspected { inspection } => machine.change_inspected(inspection),
        Observation::AgentReported { attempt, .. } => machine.accept_if_calling(attempt),
        Observation::DelaysEnded { .. } => machine.end_delays(),
        Observation::FilesLeftOut { attempt, .. } => machine.files_left_out(attempt),
        Observation::ApplyBegan {
            of, before, after, ..
        } => machine.apply_began(of, before, after),
        Observation::ApplyEnded { after } => machine.apply_ended(after),
        Observation::ArtifactEdited { name, text, .. } => machine.artifact_edited(name, *text),
        Observation::RulesUpgraded { to } => machine.upgrade(*to),
        Observation::OnceCallsInherited { .. } => machine.accept_if_active(),
        Observation::TimerFired { attempt } => machine.timer_fired(attempt),
        Observation::PersonResponded {
            wait,
            by,
            response,
            text,
            ..
        } => machine.responded(*wait, by, response, *text),
        Observation::CancelRequested { .. } => machine.cancel(),
        Observation::KillRequested { .. } => machine.kill(),
        Observation::RetryRequested { .. } => machine.retry_run(),
        Observation::DeletionBegan {} => machine.begin_deletion(),
        Observation::CrashLimitSet { at, crashes } => machine.set_crash_limit(at, *crashes),
        Observation::ResultPicked { at, seen } => machine.result_picked(at, *seen),
        Observation::PatchApplied { at, name } => machine.patch_applied(at, name),
        Observation::LeadContinued { at, function, .. } => machine.lead_continued(at, function),
        Observation::FaultNamed { at, .. } => machine.fault_named(at),
        Observation::StreamItemAdded { attempt, stream, .. } => {
            check_key(stream).and_then(|()| machine.step_reported(attempt))
        }
        Observation::ProgressReported { attempt, .. } | Observation::UsageReported { attempt, .. } => {
            machine.step_reported(attempt)
        }
        Observation::RunQueued { queue, .. } => machine.queue_run(queue),
        Observation::RunAdmitted { .. } => machine.admit_run(),
        Observation::RunLabelled { labels } => machine.label_run(labels),
        Observation::BranchChosen { branch } => machine.choose_branch(branch),
        Observation::BranchMoved { to } => machine.branch_moved(to),
        Observation::CommitChecked { check } => machine.commit_checked(check),
        Observation::RunFollows { .. } => machine.follow_run(),
        Observation::HistoryInherited { .. } => machine.inherit_history(),
        Observation::FollowUpStarted { run, .. } => machine.follow_up_started(run),
        Observation::ModeReplaced {
            definition,
            inputs,
            changes,
            ..
        } => machine.replace_mode(*definition, inputs, changes),
        Observation::ResponseSigned { wait, .. } => machine.response_signed(*wait),
        Observation::EndRequested { .. }
            if machine.state.stage == Stage::Ready && !machine.state.registry.outbox.is_empty() =>
        {
            Err(Refusal::Incomplete(
                "the registry has yet to get the run's changes, which `gatefold resume` sees to",
            ))
        }
        Observation::EndRequested { tree } => machine.end(tree.as_deref()),
        Observation::ReopenRequested { .. } => machine.reopen(),
        Observation::HostChanged { to, .. } => machine.change_host(to.as_ref()),
        Observation::OrderLeft { request, tree } => machine.leave_order(request, tree.as_deref()),
        Observation::ToolRequested { request, tree, .. } => machine.tool_requested(request, tree.as_deref()),
        Observation::AsideEnded { call, .. } => machine.aside_ended(call),
        Observation::ArtifactSubmitted {
            call,
            at,
            ending,
            tree,
        } => machine.submitted(call, at, ending, tree.as_deref()),
        Observation::FilesCollected { attempt, files } => machine.collected(attempt, files),
        Observation::TaskAsked { at, work, seen } => machine.task_asked(at, work, *seen),
        Observation::TaskDropped { at } => machine.task_dropped(at),
        Observation::ValueRefused { at } => machine.value_refused(at),
        Observation::LeadWaited { at, seen } => machine.lead_waited(at, *seen),
        Observation::LeadReturned { at, .. } => machine.lead_returned(at),
        Observation::LeadStalled { at, why } => machine.lead_stalled(at, *why),
        Observation::SignalSent { name, id, .. } => machine.signal_sent(name, id.as_deref()),
        Observation::ChildTold { at, to_stop } => machine.child_told(at, *to_stop),
        Observation::ChildEnded { at, run, end, output } => machine.child_ended(at, run, *end, *output),
        Observation::ParentNamed { .. } => machine.parent_named(),
        Observation::ParentInformed { run } => machine.parent_informed(run),
        Observation::ToolCalled {
            attempt,
            tool,
            request,
            sight,
            ..
        } => machine.tool_called(attempt, *tool, request, sight),
        Observation::GrantRevoked { grant, .. } => machine.revoke(grant),
        Observation::WorktreeFailed { attempt, error } => machine.worktree_failed(attempt, *error),
        Observation::WorktreeInspected { at, inspection } => machine.worktree_inspected(at, inspection),
        Observation::MergeEnded { attempt, files, text } => {
            machine.merge_ended(attempt, files.as_ref(), *text)
        }
        Observation::ItemAdded {
            at,
            key,
            after,
            value,
            ..
        } => machine.add_item(at, key, after, *value),
        Observation::ItemsDropped { at, keys, .. } => machine.drop_items(at, keys),
        Observation::ItemBudgetRaised { at, more, .. } => machine.raise_item_budget(at, more),
        Observation::RevisionRead { attempt, found, .. } => {
            machine.revision_read(attempt, found.as_deref().ok())
        }
        Observation::RegistryUpdated { event } => machine.registry_updated(*event),
    }?;
    // A call that has just queued frees no place, and would only be woken again.
    if !matches!(
        machine.events.last(),
        Some(Event {
            fact: Fact::Decided(Decision::CallQueued { .. }),
            ..
        })
    ) {
        machine.schedule();
    }
    Ok(machine.events)
}

type Judged = Result<(), Refusal>;

struct Machine<'a> {
    workflow: &'a Workflow,
    state: &'a mut State,
    now: Time,
    observation: &'a Observation,
    watcher: &'a mut dyn FnMut(&State, &Decision),
    events: Vec<Event>,
}

/// An active visit, with its mode and phase.
#[derive(Clone)]
struct VisitRef<'a> {
    at: Address,
    mode: &'a Mode,
    phase: &'a Phase,
}

impl<'a> VisitRef<'a> {
    /// Finds a visit and checks that its ancestors exist, so that later lookups cannot fail.
    fn find(workflow: &'a Workflow, state: &State, at: &Address) -> Result<Self, Refusal> {
        let find = || {
            state.visits.get(at)?;
            let mode = workflow.mode(&state.scopes.get(&at.scope())?.mode)?;
            Some(VisitRef {
                at: at.clone(),
                mode,
                phase: mode.phase(at.phase())?,
            })
        };
        let here = find().ok_or(Refusal::Invalid("its phase is not in the run's mode"))?;
        if let Some(outer) = at.ancestors().next() {
            Self::find(workflow, state, &outer)?;
        }
        Ok(here)
    }

    /// Whether the outcome is a verdict against the work.
    fn is_objection(&self, name: &str) -> bool {
        outcome::is_verdict(name) && !self.passes(name)
    }

    fn is_read_only(&self) -> bool {
        self.phase.tools.is_some() && !self.phase.changes_files()
    }

    fn passes(&self, outcome: &str) -> bool {
        let passing = if self.at.is_item() {
            &self.phase.item_passing
        } else {
            &self.phase.passing
        };
        passing.iter().any(|passing| passing == outcome)
    }
}

impl<'a> Machine<'a> {
    /// Records the observation. From here on nothing may be refused.
    fn accept(&mut self) {
        self.record(Fact::Observed(self.observation.clone()));
    }

    fn accept_if_active(&mut self) -> Judged {
        self.check_active()?;
        self.accept();
        Ok(())
    }

    fn emit(&mut self, decision: Decision) {
        (self.watcher)(self.state, &decision);
        self.record(Fact::Decided(decision));
    }

    fn record(&mut self, fact: Fact) {
        let event = Event { time: self.now, fact };
        self.state.evolve(&event);
        self.events.push(event);
    }

    fn locate(&self, at: &Address) -> Result<VisitRef<'a>, Refusal> {
        VisitRef::find(self.workflow, self.state, at)
    }

    /// What the attempt's visit is doing, unless the attempt has been superseded.
    fn activity(&self, attempt: &AttemptId) -> Option<Activity> {
        self.state.current(attempt).map(|visit| visit.activity.clone())
    }

    fn visit(&self, here: &VisitRef) -> &Visit {
        &self.state.visits[&here.at]
    }

    fn scope(&self, here: &VisitRef) -> &Scope {
        &self.state.scopes[&here.at.scope()]
    }

    /// The outcome of this visit, as opposed to an earlier visit of the phase.
    fn verdict(&self, here: &VisitRef) -> Option<&Outcome> {
        self.visit(here).outcome.as_ref()
    }

    fn context<'p>(&'p self, here: &'p VisitRef) -> VisitContext<'p> {
        VisitContext {
            state: self.state,
            at: &here.at,
            scope: self.scope(here),
            mode: here.mode,
            phase: here.phase,
            visit: self.visit(here),
        }
    }

    fn rounds_used(&self, here: &VisitRef) -> u32 {
        self.context(here).rounds_used()
    }

    fn tree(&self, git: Option<&str>) -> Tree {
        self.state.tree(git)
    }
}
