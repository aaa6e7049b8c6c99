//! What a run needs next.

use std::sync::Arc;

use crate::{
    Activity, Address, AttemptId, Hash, MergeRequest, Observation, RunEnd, RunId, Stage, State, Time, Tree,
    Visit, WaitId,
};

/// The most child runs that a run wants started or stopped at a time.
const TOLD_AT_ONCE: usize = 128;

/// An action that a run needs from its driver, a person or a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// Snapshot the workspace and [`prepare`](crate::prepare) the phase.
    Prepare(AttemptId),
    /// Run the attempt and report how it ended.
    Call(AttemptId),
    /// Stop the attempt, and report once all of it has stopped.
    Stop(AttemptId),
    /// Fire a timer at this time, for the next attempt.
    Wake(AttemptId, Time),
    /// A person's response, or else the timer if there is a deadline.
    Person(WaitId, Option<(AttemptId, Time)>),
    /// Commit the files with this message, if they still match this tree. Must be idempotent.
    Commit(AttemptId, Hash, Option<Tree>),
    /// Carry out the merge. Must be idempotent.
    Merge(AttemptId, Box<MergeRequest>),
    /// Report `EndRequested`, to complete a run that is ready.
    End,
    /// A tool call of the host's parent agent, or its result.
    Parent,
    /// Show the lead's code the tasks that have ended, and report what it asks for.
    Lead(Address),
    /// Start the task's child run, or ask it to stop. Must be idempotent.
    TellChild(Address),
    /// Tell the parent run's task how this run ended. Must be idempotent.
    InformParent(RunId, Address),
    /// Room in the run's named queue.
    Admission,
    /// Append the [due change](State::due_registry_change) to the registry, before anything else. Must be idempotent.
    UpdateRegistry,
}

/// When a run next needs a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    Now,
    At(Time),
    /// Not until somebody else appends to the run's log.
    Never,
}

impl Want {
    /// The `TimerFired` observation for this want, if it has a timer that is due.
    pub fn due_timer(self, now: Time) -> Option<Observation> {
        match self {
            Self::Wake(attempt, due) | Self::Person(_, Some((attempt, due))) if due <= now => {
                Some(Observation::TimerFired { attempt })
            }
            _ => None,
        }
    }
}

/// A run's status, as far as its log shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Ended(RunEnd),
    /// The last phase is over, and the run awaits its explicit end.
    Ready,
    /// The run is blocked until one of its waits closes.
    WaitingForPerson,
    /// A driver has nothing to do for now: the run is backing off, or is waiting for its host.
    Idle,
    /// A driver has begun work. If the run has no driver now, that driver was interrupted.
    Interrupted,
    /// The run has work that no driver has begun.
    Runnable,
}

impl RunStatus {
    /// Whether nothing more happens without a person.
    pub fn has_stopped(self) -> bool {
        matches!(self, Self::Ended(_) | Self::WaitingForPerson)
    }
}

impl State {
    pub fn status(&self, now: Time) -> RunStatus {
        match self.stage {
            Stage::Ended(end) => RunStatus::Ended(end),
            Stage::Ready => RunStatus::Ready,
            _ if self.waits_for_person(now) => RunStatus::WaitingForPerson,
            _ if self.due() > Due::At(now) => RunStatus::Idle,
            _ if self.was_interrupted() => RunStatus::Interrupted,
            _ => RunStatus::Runnable,
        }
    }

    /// Everything that the run needs now. Empty only for a run that has ended or not begun.
    pub fn wants(&self) -> Vec<Want> {
        let mut wants = self.work();
        wants.retain(|want| !matches!(want, Want::Person(..)));
        if self.stage == Stage::Active {
            wants.extend(self.waits.keys().map(|wait| self.person(*wait)));
        }
        wants
    }

    /// Like [`wants`](Self::wants), but includes only the wait with the earliest deadline, so that the cost
    /// does not grow with the number of waits.
    pub fn work(&self) -> Vec<Want> {
        let update = (!self.registry.outbox.is_empty()).then_some(Want::UpdateRegistry);
        if self.stage == Stage::Ready && update.is_some() {
            return Vec::from_iter(update);
        }
        if self.stage == Stage::Ready {
            return vec![if self.is_hosted() { Want::Parent } else { Want::End }];
        }
        if let (Stage::Ended(_), Some((run, task))) = (self.stage, &self.parent) {
            return vec![Want::InformParent(run.clone(), task.clone())];
        }
        if self.awaits_admission() {
            return vec![Want::Admission];
        }
        let is_stalled = self.stall().is_some();
        let wants = self
            .busy
            .iter()
            .chain(self.telling.iter().take(TOLD_AT_ONCE))
            .filter_map(|at| {
                let attempt = self.attempt(at)?;
                let is_delegated = self
                    .hosting
                    .delegation
                    .as_ref()
                    .is_some_and(|open| open.attempt.at == *at);
                let visit = self.visits.get(at)?;
                let is_dropping = self.is_dropping(at);
                let is_stopping = is_dropping
                    || visit.is_stopping()
                    || self.leads.get(at).is_some_and(|lead| lead.is_circling);
                match (self.stage, &visit.activity) {
                    // Only the host can stop a delegated call.
                    (stage, _) if is_delegated => (stage == Stage::Active).then_some(Want::Parent),
                    (Stage::Active, Activity::Offered { .. }) => Some(Want::Parent),
                    (Stage::Cancelling, Activity::Calling { .. }) => Some(Want::Stop(attempt)),
                    (_, Activity::Calling { .. }) if is_stopping => Some(Want::Stop(attempt)),
                    (_, Activity::Telling) => Some(Want::TellChild(attempt.at)),
                    // A stalled function must not run its steps.
                    _ if is_stalled || is_dropping => None,
                    (Stage::Active, Activity::Leading) => self
                        .leads
                        .get(at)?
                        .is_runnable()
                        .then_some(Want::Lead(attempt.at)),
                    (Stage::Active, Activity::Preparing) => Some(Want::Prepare(attempt)),
                    (Stage::Active, Activity::Calling { .. }) => Some(Want::Call(attempt)),
                    (Stage::Active, Activity::Sleeping { until, .. }) => Some(Want::Wake(attempt, *until)),
                    (Stage::Active, Activity::Merging(request)) => {
                        Some(Want::Merge(attempt, request.clone()))
                    }
                    (Stage::Active, Activity::Committing { message, tree }) => {
                        Some(Want::Commit(attempt, *message, tree.clone()))
                    }
                    _ => None,
                }
            });
        let mut wants: Vec<_> = update
            .filter(|_| self.stage == Stage::Active)
            .into_iter()
            .chain(wants)
            .collect();
        if self.stage == Stage::Active
            && let Some((_, first_due)) = self.deadlines.first()
        {
            wants.push(self.person(*first_due));
        }
        wants
    }

    fn person(&self, id: WaitId) -> Want {
        let timer = self
            .waits
            .get(&id)
            .and_then(|wait| Some((self.attempt(&wait.at)?, wait.deadline?)));
        Want::Person(id, timer)
    }

    /// The present attempt of the visit `at`.
    pub fn attempt(&self, at: &Address) -> Option<AttemptId> {
        self.visits.get(at).map(|visit| AttemptId {
            at: at.clone(),
            turn: visit.turn,
            attempt: visit.attempt,
        })
    }

    /// The visits that are neither waiting, queued, held, nested nor idle.
    pub fn busy(&self) -> impl Iterator<Item = &Address> {
        self.busy.iter()
    }

    /// The visits that wait for the time of their next attempt.
    pub fn delayed(&self) -> impl Iterator<Item = &Address> {
        let is_sleeping = |visit: &Arc<Visit>| matches!(visit.activity, Activity::Sleeping { .. });
        self.busy()
            .filter(move |at| self.visits.get(*at).is_some_and(is_sleeping))
    }

    /// The visit to report as current when several are active. A host's parent agent works on one at a time.
    pub fn focus(&self) -> &Address {
        let offered = || {
            self.busy().find(|at| {
                self.visits
                    .get(*at)
                    .is_some_and(|visit| matches!(visit.activity, Activity::Offered { .. }))
            })
        };
        let delegated = self.hosting.delegation.as_ref().map(|open| &open.attempt.at);
        let waiting = self.waits.values().next().map(|wait| &wait.at);
        let busy = self.busy().find(|at| {
            self.visits
                .get(*at)
                .is_some_and(|visit| visit.activity != Activity::Leading)
        });
        delegated
            .or_else(offered)
            .or(busy)
            .or(waiting)
            .unwrap_or(&self.latest)
    }

    /// Whether a host's parent agent makes the run's agent calls.
    pub fn is_hosted(&self) -> bool {
        self.hosting.conversation.is_some()
    }

    /// Whether there is work that neither a person nor a host's parent agent does.
    pub fn needs_driver(&self, now: Time) -> bool {
        self.work().into_iter().any(|want| match want {
            Want::Person(_, deadline) => deadline.is_some_and(|(_, due)| due <= now),
            want => !matches!(want, Want::Parent | Want::Admission),
        })
    }

    /// Whether a driver left work unfinished, as opposed to not yet begun. Assumes that the run has no driver
    /// now.
    fn was_interrupted(&self) -> bool {
        let is_unfinished = |want: &Want| !matches!(want, Want::Wake(..) | Want::Person(..) | Want::Parent);
        self.calls().next().is_some() || (self.was_driven && self.work().iter().any(is_unfinished))
    }

    pub(super) fn update_was_driven(&mut self, observation: &Observation) {
        use Observation as O;
        match observation {
            O::RunResumed { .. }
            | O::RunMoved { .. }
            | O::PhasePrepared { .. }
            | O::CallEnded { .. }
            | O::TimerFired { .. }
            | O::CommitEnded { .. }
            | O::MergeEnded { .. }
            | O::TaskAsked { .. }
            | O::LeadWaited { .. } => self.was_driven = true,
            O::RunForked { .. }
            | O::HostChanged { .. }
            | O::PersonResponded { .. }
            | O::BudgetRaised { .. }
            | O::ItemBudgetRaised { .. }
            | O::ItemAdded { .. }
            | O::ItemsDropped { .. }
            | O::DelaysEnded { .. }
            | O::SignalSent { .. }
            | O::RetryRequested { .. }
            | O::ChildEnded { .. } => self.was_driven = false,
            _ => {}
        }
    }

    /// When a driver next has work to do for this run.
    pub fn due(&self) -> Due {
        let due = |want| match want {
            Want::Wake(_, due) | Want::Person(_, Some((_, due))) => Due::At(due),
            Want::Person(_, None) | Want::Parent | Want::Admission => Due::Never,
            _ => Due::Now,
        };
        self.work().into_iter().map(due).min().unwrap_or(Due::Never)
    }

    pub(crate) fn is_calling(&self, attempt: &AttemptId) -> bool {
        self.current(attempt)
            .is_some_and(|visit| matches!(visit.activity, Activity::Calling { .. }))
    }

    /// The attempts that a driver has begun, and that have not ended.
    pub fn calls(&self) -> impl Iterator<Item = AttemptId> + use<> {
        self.work().into_iter().filter_map(|want| match want {
            Want::Call(attempt) | Want::Stop(attempt) => Some(attempt),
            _ => None,
        })
    }

    /// Whether the run is blocked on its waits, and no deadline has passed by `now`.
    pub fn waits_for_person(&self, now: Time) -> bool {
        self.stage == Stage::Active
            && self.work().iter().all(|want| matches!(want, Want::Person(..)))
            && !self.needs_driver(now)
    }
}
