//! When two states have the same futures, so that a search need visit only one of them.
//!
//! Texts, times and visit numbers are left out, as is all that nothing will look at again. Of a tree it matters only
//! whether it is the present one, since in a search files never change back. Whatever the machine comes to decide by
//! must be added here; a test of `check` on generated modes fails if it is not.

use serde::Serialize;

use super::relevance::{Phases, Relevance};
use super::{Explorer, Watched};
use crate::event::encode_into;
use crate::machine::IDLE_ROUNDS;
use crate::step::Place;
use crate::{Activity, Cause, Hash, Outcome, Progress, Tree, WaitKind};

impl Explorer<'_> {
    /// The same for two states from which the same things can happen. `tree` is the files as they are.
    pub fn likeness(&self, run: &Watched, tree: &Tree) -> Hash {
        let mut likeness = Likeness { bytes: Vec::with_capacity(256), tree };
        likeness.add((run.state.stage, &run.state.outcome));
        for place in run.state.visits.keys().filter_map(|at| Place::of(self.workflow, &run.state, at)) {
            likeness.add_visit(&place);
            likeness.add_parts(&place);
            if place.at.whole().is_none() {
                likeness.add_scope(&place, &self.relevance[place.mode.key.as_str()], run);
            }
        }
        Hash::of(&likeness.bytes)
    }
}

struct Likeness<'t> {
    bytes: Vec<u8>,
    tree: &'t Tree,
}

impl Likeness<'_> {
    fn add(&mut self, part: impl Serialize) {
        encode_into(&mut self.bytes, &part);
    }

    fn is_fresh(&self, tree: Option<&Tree>) -> bool {
        tree == Some(self.tree)
    }

    fn add_outcome(&mut self, outcome: Option<&Outcome>) {
        self.add(outcome.map(|outcome| {
            let is_fresh = outcome.round.is_some() && self.is_fresh(outcome.tree.as_ref());
            (&outcome.name, outcome.cause == Cause::Condition, outcome.judges_files(), is_fresh)
        }));
    }

    fn add_visit(&mut self, place @ Place { state, at, mode, phase, visit, .. }: &Place) {
        self.add(at.last_name());
        self.add_outcome(visit.outcome.as_ref());
        let repairs =
            (visit.repairs, visit.repair.as_ref().map(|repair| !phase.writes() && repair.tree == *self.tree));
        let is_guarded = !phase.requires.is_empty() || mode.rules.iter().any(|rule| rule.guards(&phase.name));
        let earlier_work = (visit.has_run, is_guarded && place.is_own_work(self.tree));
        match &visit.activity {
            Activity::Calling { tree, .. } => self.add((0u8, tree == self.tree, visit.failures, repairs)),
            Activity::Waiting(id) => {
                let wait = &state.waits[id];
                let goes_on = matches!(wait.kind, WaitKind::Login | WaitKind::InDoubt);
                let is_latest = state.waits.keys().next_back() == Some(id)
                    && state.fans.values().any(|fan| fan.begun < fan.parts.len());
                self.add((
                    1u8,
                    wait.kind,
                    self.is_fresh(wait.tree.as_ref()),
                    earlier_work,
                    goes_on.then_some(repairs),
                    is_latest,
                ));
            }
            Activity::Committing { .. } => self.add(2u8),
            Activity::Nested => {
                self.add((3u8, is_guarded && state.fans.contains_key(at) && place.is_edited(self.tree)))
            }
            other => {
                let stage = (*other == Activity::Preparing, *other == Activity::Queued);
                self.add((
                    4u8,
                    stage,
                    place.templates().when.is_some(),
                    earlier_work,
                    visit.failures,
                    repairs,
                ));
            }
        }
        if phase.must_progress() {
            let began_on = visit.first_tree.as_ref().map(|first| first == self.tree);
            self.add((began_on, state.progress(at).is_some_and(|progress| progress.sent_back)));
        }
    }

    fn add_parts(&mut self, Place { state, at, scope, phase, .. }: &Place) {
        let Some(fan) = state.fans.get(at) else { return };
        self.add((fan.begun, fan.ended, fan.parts.len()));
        for part in &fan.parts {
            self.add_outcome(part.outcome.as_ref());
            self.add(
                phase
                    .cap(scope)
                    .filter(|_| !phase.item_loops.is_empty())
                    .map(|cap| cap.saturating_sub(part.rounds)),
            );
        }
    }

    /// What the mode remembers, as far as it matters from the phase that it is in.
    fn add_scope(&mut self, Place { at, scope, .. }: &Place, relevance: &Relevance, run: &Watched) {
        let matters = |from: &Phases| from.contains(at.phase());
        self.add(scope.refusals);
        if !at.scope().is_root() && matters(&relevance.tree) {
            self.add((scope.has_judged, self.is_fresh(scope.tree.as_ref())));
        }
        for (needed, _) in relevance.evidence.iter().filter(|(_, from)| matters(from)) {
            // A skip holds for the present files and for any others.
            let is_met = |tree| scope.unmet(std::slice::from_ref(needed), tree).is_none();
            self.add((is_met(self.tree), is_met(&Tree::Writes(u64::MAX))));
        }
        let untouched = Progress::default();
        for (phase, _) in relevance.counts.iter().filter(|(_, from)| matters(from)) {
            let progress = scope.phases.get(&phase.name).map_or(&untouched, |progress| progress);
            let left = phase.cap(scope).map(|cap| cap.saturating_sub(progress.rounds));
            // The route of a spent phase sends the next one back if its last verdict did not pass.
            let objects = left == Some(0) && progress.outcome.as_ref().is_some_and(Outcome::objects);
            let idle = phase.must_progress().then_some(progress.idle_rounds.min(IDLE_ROUNDS));
            self.add((left, objects, idle, phase.repeats().then_some(progress.extra_rounds.min(1))));
        }
        for (position, _) in relevance.tallies.iter().filter(|(_, from)| matters(from)) {
            self.add(run.tallies.get(&(at.scope(), *position)).unwrap_or(&Some(0)));
        }
    }
}
