//! The state for leaving a mode's routes, as when the run goes back for stale evidence: where to return to,
//! and which calls were already made.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::encode_into;
use crate::{Address, CallName, Hash, Origin, State, Visit};

/// The state of a phase when the run left it. The phase's next visit inherits this state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Return {
    /// The event at which the run left.
    pub(crate) since: u64,
    feedback: Option<Hash>,
    fed_by: Option<Address>,
    pub(crate) redoes: Option<u64>,
}

/// A visit's place on the way from stale evidence back to the phase that requires it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CatchUp {
    #[default]
    No,
    /// The visit is the stale phase, or one of its branches.
    Stale,
    /// The visit lies between the stale phase and the phase that requires it.
    Between,
}

/// The calls made so far. Only `once` phases need this, but folding has no access to the mode, so every call
/// is recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallsMade {
    /// For each call of this run, the number of the event that last ended it, and the visit that made it.
    pub(crate) here: Arc<BTreeMap<CallName, (u64, Address)>>,
    /// The calls that a related run made, and whether a person has yet to allow each again.
    inherited: Arc<BTreeMap<CallName, bool>>,
    pub(super) is_fork: bool,
}

impl State {
    /// The name of the visit's call. Of a task only the role counts, because a lead chooses the key and the
    /// message, and may spawn it through another lead.
    pub fn call_name(&self, at: &Address) -> CallName {
        let mut steps: Vec<_> = [at.clone()].into_iter().chain(at.ancestors()).collect();
        steps.dedup_by(|outer, inner| outer.task().and(inner.task()).is_some());
        let mut within = Vec::with_capacity(64);
        for step in &steps {
            let (_, phase, item) = step.last_name();
            encode_into(&mut within, &(phase, item));
        }
        CallName {
            phase: at.phase().into(),
            within: Hash::of(&within),
        }
    }

    /// Whether the call of the visit `at` has been made before, and neither a route nor a person asks for it again.
    pub(crate) fn would_repeat(&self, at: &Address) -> bool {
        let name = self.call_name(at);
        let left_at = |step: Address| {
            let returns = self
                .scopes
                .get(&step.scope())
                .into_iter()
                .flat_map(|scope| scope.returns.values());
            returns
                .map(|left| left.since)
                .chain(self.visits.get(&step).and_then(|visit| visit.redoes))
                .max()
        };
        let latest_return = [at.clone()]
            .into_iter()
            .chain(at.ancestors())
            .filter_map(left_at)
            .max();
        let is_of_another_task = |other: &Address| {
            at.ancestors()
                .any(|task| task.lead().is_some_and(|lead| lead.contains(other)) && !task.contains(other))
        };
        let made = self.calls_made.here.get(&name);
        self.calls_made.inherited.get(&name) == Some(&true)
            || made.is_some_and(|(ended, by)| Some(*ended) <= latest_return || is_of_another_task(by))
            || self
                .calls()
                .any(|call| is_of_another_task(&call.at) && self.call_name(&call.at) == name)
    }

    /// Whether the run is a fork of another.
    #[doc(hidden)]
    pub fn is_fork(&self) -> bool {
        self.calls_made.is_fork
    }

    /// Whether the log says that a related run has made the call.
    #[doc(hidden)]
    pub fn has_inherited(&self, call: &CallName) -> bool {
        self.calls_made.inherited.contains_key(call)
    }

    pub(super) fn note_call_made(&mut self, at: &Address) {
        if at.task().is_none() {
            let name = self.call_name(at);
            Arc::make_mut(&mut self.calls_made.here).insert(name, (self.seq, at.clone()));
        }
    }

    pub(super) fn inherit_calls(&mut self, calls: &[CallName]) {
        Arc::make_mut(&mut self.calls_made.inherited).extend(calls.iter().map(|call| (call.clone(), true)));
    }

    /// Allows the call to be made again, at a person's request.
    pub(super) fn forget_call_made(&mut self, at: &Address) {
        let name = self.call_name(at);
        Arc::make_mut(&mut self.calls_made.here).remove(&name);
        let inherited = Arc::make_mut(&mut self.calls_made.inherited);
        inherited.entry(name).and_modify(|is_held| *is_held = false);
    }

    /// Saves the state of the visit `at`, which the run is about to leave because evidence is missing.
    pub(super) fn note_return(&mut self, at: &Address) {
        let Some(Visit {
            feedback,
            fed_by,
            redoes,
            ..
        }) = self.visits.get(at).map(Arc::as_ref)
        else {
            return;
        };
        // A visit can be left between its call and a repair, and the next would make that call again.
        let made = self.calls_made.here.get(&self.call_name(at));
        let has_called = made.is_some_and(|(_, by)| by == at);
        let left = Return {
            since: self.seq,
            feedback: *feedback,
            fed_by: fed_by.clone(),
            redoes: has_called.then_some(self.seq).or(*redoes),
        };
        self.scope(at, |scope| {
            scope.returns.insert(at.phase().to_owned(), left);
        });
    }

    /// The run is about to repeat its last phase. That does not ask for the phase's `once` calls again.
    pub(super) fn note_reopening(&mut self) {
        let (at, since) = (self.latest.just_inside(&Address::default()), self.seq);
        let left = Return {
            since,
            redoes: Some(since),
            ..Return::default()
        };
        self.scope(&at, |scope| _ = scope.returns.insert(at.phase().to_owned(), left));
    }

    /// Sets the catch-up and return state of `visit`, which is about to begin at `at`, from its origin.
    pub(super) fn record_origin(&mut self, at: &Address, origin: &Origin, visit: &mut Visit) {
        if let Some(whole) = at.whole() {
            let is_first_try_of_branch = !at.is_item() && at.visit() == 1;
            visit.catch_up = match self.visits.get(&whole) {
                Some(whole) if is_first_try_of_branch => whole.catch_up,
                _ => CatchUp::No,
            };
            return;
        }
        let seq = self.seq;
        let previous = self.latest.clone();
        self.scope(at, |scope| {
            if let Some(left) = scope.returns.remove(at.phase()) {
                visit.redoes = left.redoes;
                if visit.feedback.is_none() {
                    visit.feedback = left.feedback;
                    visit.fed_by = left.fed_by;
                }
            }
            scope.catching_up_to.take_if(|guarded| guarded == at.phase());
            match origin {
                Origin::Required { by } if by == at.phase() => visit.redoes = Some(seq),
                Origin::Required { by } => {
                    scope.catching_up_to.get_or_insert_with(|| by.clone());
                    visit.catch_up = CatchUp::Stale;
                }
                Origin::Order if scope.catching_up_to.is_some() => visit.catch_up = CatchUp::Between,
                Origin::Parent => {
                    scope.catching_up_to = None;
                    let left = previous.just_inside(&at.scope());
                    scope.returns.insert(
                        left.phase().to_owned(),
                        Return {
                            since: seq,
                            ..Return::default()
                        },
                    );
                }
                _ => scope.catching_up_to = None,
            }
        });
    }
}
