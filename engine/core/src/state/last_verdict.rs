//! Which files the run's last verdict is about, whether a phase, an item or a lead's task gave it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::objections::is_response_to_lead;
use crate::{Address, Cause, Outcome, State, Tree};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum LastVerdict {
    #[default]
    Absent,
    /// It could not be read, or the files changed meanwhile.
    Unbound,
    On(Tree),
}

impl State {
    /// Call before the fan-out behind `outcome` is forgotten.
    pub(super) fn note_verdict(&mut self, at: &Address, outcome: &Outcome) {
        let is_verdict = match outcome.cause {
            // The last verdict inside has been noted.
            Cause::NestedMode => false,
            Cause::Parts { .. }
                if self
                    .fans
                    .get(at)
                    .is_some_and(|fan| fan.concurrency == 1 && fan.values.is_some()) =>
            {
                false
            }
            Cause::Merge => self.has_taken_passed_files(at, outcome),
            Cause::Unreadable(_) => true,
            _ => outcome.judges_files() && !is_response_to_lead(at, outcome),
        };
        if is_verdict {
            self.set_last_verdict(at, outcome);
        }
    }

    /// Whether the merge has left exactly the files that a part passed in its worktree.
    fn has_taken_passed_files(&self, at: &Address, merged: &Outcome) -> bool {
        let phases = self
            .scopes
            .get(&at.scope())
            .into_iter()
            .flat_map(|scope| scope.phases.values());
        let mut parts = phases
            .flat_map(|phase| &phase.parts)
            .flat_map(|part| &part.outcome);
        merged.tree.is_some() && parts.any(|part| part.passed && !part.overridden && part.tree == merged.tree)
    }

    pub(super) fn set_last_verdict(&mut self, at: &Address, outcome: &Outcome) {
        let tree = outcome.tree.clone().filter(|_| outcome.round.is_some());
        let verdict = tree.map_or(LastVerdict::Unbound, LastVerdict::On);
        if self.worktree_key(at).is_none() && self.delivery.last_verdict != verdict {
            Arc::make_mut(&mut self.delivery).last_verdict = verdict;
        }
    }

    pub(super) fn carry_last_verdict(&mut self, at: &Address, from: &Tree, to: &Tree) {
        if self.worktree_key(at).is_none() && self.delivery.last_verdict == LastVerdict::On(from.clone()) {
            Arc::make_mut(&mut self.delivery).last_verdict = LastVerdict::On(to.clone());
        }
    }
}
