//! When two states have the same futures, so that a search need visit only one of them.
//!
//! Texts, times and visit numbers are left out, as is a count that no cap will look at again. Of a tree it matters
//! only whether it is the present one. Whatever the machine comes to decide by must be added here.

use std::collections::{BTreeMap, BTreeSet};

use super::Explorer;
use crate::event::encode_into;
use crate::{Activity, Cause, Hash, InputValue, Mode, Outcome, Phase, Route, State, Tree};

/// What a mode's decisions can depend on.
#[derive(Debug)]
pub(super) struct Relevance<'w> {
    /// The phases that a `requires` or a rule names.
    required: BTreeSet<&'w str>,
    /// For each phase with counts of its own, the phases from which it can still be reached.
    leading_to: BTreeMap<&'w str, BTreeSet<&'w str>>,
}

impl<'w> Relevance<'w> {
    pub(super) fn of(mode: &'w Mode) -> Self {
        let of_rules = mode.rules.iter().flat_map(|rule| &rule.only_after);
        let required = mode
            .phases
            .iter()
            .flat_map(|phase| &phase.requires)
            .chain(of_rules)
            .map(|needed| needed.phase.as_str());
        let mut comes_from = BTreeMap::<&str, Vec<&str>>::new();
        for phase in &mode.phases {
            let routed = mode
                .routes(phase)
                .filter_map(|(_, route)| if let Route::To(next) = route { Some(&next.name) } else { None });
            for next in routed.chain(phase.requires.iter().map(|needed| &needed.entry)) {
                comes_from.entry(next).or_default().push(&phase.name);
            }
        }
        let leading_to = |phase: &'w Phase| {
            let (mut found, mut open) =
                (BTreeSet::new(), vec![phase.branch_of.as_ref().unwrap_or(&phase.name).as_str()]);
            while let Some(name) = open.pop() {
                if found.insert(name) {
                    open.extend(comes_from.get(name).into_iter().flatten());
                }
            }
            (phase.name.as_str(), found)
        };
        let counted = mode.all_phases().filter(|phase| phase.cap.is_some() || phase.must_progress());
        Self { required: required.collect(), leading_to: counted.map(leading_to).collect() }
    }
}

impl Explorer<'_> {
    /// The same for two states from which the same things can happen. `tree` is the files as they are.
    pub fn likeness(&self, state: &State, tree: &Tree) -> Hash {
        let is_fresh = |other: Option<&Tree>| other == Some(tree);
        let gist = |outcome: &Outcome| {
            (
                outcome.name.clone(),
                outcome.cause == Cause::Condition,
                outcome.judges_files(),
                is_fresh(outcome.tree.as_ref()),
            )
        };
        let mut bytes = Vec::with_capacity(512);
        encode_into(&mut bytes, &(state.stage, &state.outcome, state.visits.len()));
        for (at, visit) in &state.visits {
            let (doing, wait, its_tree) = match &visit.activity {
                Activity::Calling { tree, .. } => (0, None, Some(tree)),
                Activity::Waiting(id) => (
                    1,
                    state.waits.get(id).map(|wait| wait.kind),
                    state.waits.get(id).and_then(|wait| wait.tree.as_ref()),
                ),
                Activity::Committing { tree, .. } => (2, None, tree.as_ref()),
                Activity::Preparing => (3, None, None),
                Activity::Sleeping { .. } => (4, None, None),
                Activity::Queued => (5, None, None),
                _ => (6u8, None, None),
            };
            let trees =
                [its_tree, visit.first_tree.as_ref(), visit.repair.as_ref().map(|repair| &repair.tree)]
                    .map(is_fresh);
            let flags = (visit.is_new(), visit.has_run, visit.sent_back, visit.is_as_left(tree));
            let counts = (visit.failures, visit.repairs);
            encode_into(
                &mut bytes,
                &(at.label(), doing, wait, trees, flags, counts, visit.outcome.as_ref().map(gist)),
            );
            if let Some(fan) = state.fans.get(at) {
                let has_rounds = self
                    .workflow
                    .phase(state, at)
                    .is_some_and(|phase| !phase.item_loops.is_empty() && phase.cap.is_some());
                let parts: Vec<_> = fan
                    .parts
                    .iter()
                    .map(|part| (part.outcome.as_ref().map(gist), has_rounds.then_some(part.rounds)))
                    .collect();
                encode_into(&mut bytes, &(fan.begun, fan.ended, parts));
            }
            let within = at.scope();
            let Some(scope) = state.scopes.get(&within).filter(|_| at.whole().is_none()) else { continue };
            let (Some(mode), Some(relevance)) =
                (self.workflow.mode(&scope.mode), self.relevance.get(scope.mode.as_str()))
            else {
                continue;
            };
            let numbers: Vec<_> =
                scope.inputs.values().filter(|value| matches!(value, InputValue::Integer(_))).collect();
            let last_tree = scope.output.as_ref().and_then(|outcome| outcome.tree.as_ref());
            let vouches = (scope.judged_tree.is_some(), is_fresh(scope.judged_tree.as_ref().or(last_tree)));
            encode_into(&mut bytes, &(numbers, scope.refusals, vouches));
            for name in &relevance.required {
                encode_into(
                    &mut bytes,
                    &scope.phases.get(*name).and_then(|progress| progress.outcome.as_ref()).map(gist),
                );
            }
            for (name, _) in relevance.leading_to.iter().filter(|(_, leading)| leading.contains(at.phase())) {
                let (Some(phase), progress) = (mode.phase(name), scope.phases.get(*name)) else { continue };
                let rounds =
                    phase.cap(scope).map(|cap| (cap, progress.map_or(0, |progress| progress.rounds)));
                let idle =
                    progress.filter(|_| phase.must_progress()).map_or(0, |progress| progress.idle_rounds);
                encode_into(&mut bytes, &(rounds, idle.min(crate::machine::IDLE_ROUNDS)));
            }
        }
        Hash::of(&bytes)
    }
}
