//! Folding an event into the state. Folding applies no rules and cannot fail: an event that refers to
//! something missing is ignored, and is left for an audit to report.

mod decisions;
mod observations;
mod worktrees;

use std::sync::Arc;

use crate::{
    Activity, Address, ClosedWait, Delay, Event, Fact, Fan, Hash, Observation, Progress, Response, Scope,
    Stage, State, Visit, Wait, WaitId, WaitKind,
};

impl State {
    pub fn evolve(&mut self, event: &Event) {
        if self.stage == Stage::Unstarted {
            self.started = event.time;
        }
        // Retention counts from `updated`, and must finish a deletion that a crash has interrupted.
        if !matches!(event.fact, Fact::Observed(Observation::DeletionBegan {})) {
            self.updated = event.time;
        }
        self.seq += 1;
        self.hosting.evolve(event);
        let is_hosted = self.is_hosted();
        if self.worktree_of_event(&event.fact).is_none() {
            self.edits.evolve(&event.fact, is_hosted);
        }
        self.note_outputs(&event.fact);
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
        if kind == WaitKind::Stale {
            self.accept_rewritten(&at);
        }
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
        self.rewritten.clear();
        self.edited_from_outside.clear();
        self.next_turn();
    }

    fn reopen(&mut self, afresh: bool) {
        self.failures = 0;
        self.rate_limits = 0;
        self.outcome = None;
        self.rewritten.clear();
        self.edited_from_outside.clear();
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
