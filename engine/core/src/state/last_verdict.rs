//! Which files the run's last verdict is about, whether a phase, an item or a lead's task gave it.

use std::sync::Arc;

use super::objections::is_response_to_lead;
use crate::{Address, Cause, LastVerdict, Outcome, State, Tree};

impl State {
    /// Call before the fan-out behind `outcome` is forgotten.
    pub(super) fn note_verdict(&mut self, at: &Address, outcome: &Outcome) {
        if outcome.cause == Cause::Published {
            self.note_published(at);
        }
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

    /// What a release command leaves behind, such as an archive, does not keep the judged files off the branch.
    fn note_published(&mut self, at: &Address) {
        let Some(Tree::Git(given)) = self.visits.get(at).and_then(|visit| visit.first_tree.as_ref()) else {
            return;
        };
        if self.worktree_key(at).is_none() && self.stands_for_last_verdict(given) {
            let left = self.final_tree().map(str::to_owned);
            Arc::make_mut(&mut self.delivery).published = left;
        }
    }

    /// Whether these are the files of the last verdict, or differ from them only by what release commands have left.
    pub(crate) fn stands_for_last_verdict(&self, tree: &str) -> bool {
        matches!(&self.delivery.last_verdict, LastVerdict::On(Tree::Git(judged)) if judged == tree)
            || self.delivery.published.as_deref() == Some(tree)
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
            let delivery = Arc::make_mut(&mut self.delivery);
            delivery.last_verdict = verdict;
            delivery.published = None;
        }
    }

    pub(super) fn carry_last_verdict(&mut self, at: &Address, from: &Tree, to: &Tree) {
        if self.worktree_key(at).is_none() && self.delivery.last_verdict == LastVerdict::On(from.clone()) {
            Arc::make_mut(&mut self.delivery).last_verdict = LastVerdict::On(to.clone());
        }
    }
}
