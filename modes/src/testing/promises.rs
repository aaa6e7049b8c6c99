//! Checks the guarantees of gates from the log alone, independently of the state machine's bookkeeping.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{
    Address, Decision, Ending, Event, Fact, Failure, Observation, Origin, Reading, Stage, State, Tree,
    Workflow,
};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

/// Checks that evidence is about files that did not change during the call, that no failing verdict is
/// dropped, that no `once` call repeats unasked, and that no commit includes the changes of another,
/// unfinished item.
#[doc(hidden)]
pub fn check_promises(workflow: &Workflow, log: &[Event]) -> TestCaseResult {
    let mut promises = Promises::default();
    let mut state = State::default();
    for events in log.chunk_by(|_, next| matches!(next.fact, Fact::Decided(_))) {
        check_objection_counts(workflow, &state, events)?;
        for event in events {
            promises.check(workflow, &state, &event.fact)?;
            state.evolve(event);
        }
    }
    Ok(())
}

#[derive(Default)]
struct Promises {
    /// The tree at the start of each call in flight.
    began_on: BTreeMap<Address, Tree>,
    /// The phases, each with its scope, whose latest call saw the files change although it is not declared to write.
    disturbed: BTreeSet<(Address, String)>,
    /// The `once` calls made since the last response from a person or the last route taken.
    made: BTreeSet<String>,
    /// The items that have changed files since the last commit, and have not ended.
    unfinished: BTreeSet<Address>,
    /// The tree from before each item's changes. Once the files are like that again, the item has none.
    before_changes: BTreeMap<Address, Tree>,
}

impl Promises {
    /// `before` is the state just before `fact`.
    fn check(&mut self, workflow: &Workflow, before: &State, fact: &Fact) -> TestCaseResult {
        match fact {
            Fact::Decided(Decision::CallStarted { attempt, tree, .. }) => {
                let at = &attempt.at;
                let Some(phase) = workflow.phase(before, at) else {
                    return Ok(());
                };
                self.began_on.insert(at.clone(), tree.clone());
                for item in at.ancestors().chain([at.clone()]).filter(Address::is_item) {
                    self.before_changes.entry(item).or_insert_with(|| tree.clone());
                }
                for required in phase.required() {
                    let is_disturbed = self.disturbed.contains(&(at.scope(), required.to_owned()));
                    prop_assert!(
                        !is_disturbed,
                        "{at} relies on `{}`, during which the files changed",
                        required
                    );
                }
                let is_repeat = phase.once && attempt.turn == 1 && self.made.contains(&at.label());
                prop_assert!(!is_repeat, "{at} runs again, and nobody has asked for that");
            }
            Fact::Observed(Observation::CallEnded {
                attempt,
                ending,
                tree,
                ..
            }) => {
                let at = &attempt.at;
                let Some(phase) = workflow.phase(before, at) else {
                    return Ok(());
                };
                let has_changed = self
                    .began_on
                    .remove(at)
                    .is_some_and(|began| Some(began) != tree.clone().map(Tree::Git));
                let key = (at.scope(), phase.name.clone());
                if has_changed && !phase.writes() && !at.is_item() {
                    self.disturbed.insert(key);
                } else {
                    self.disturbed.remove(&key);
                }
                let never_began = matches!(
                    ending,
                    Ending::Failed {
                        failure: Failure::NeverStarted | Failure::RateLimited { .. },
                        ..
                    }
                );
                if phase.once && !never_began {
                    self.made.insert(at.label());
                }
                let alone = |item: &Address| {
                    item.whole()
                        .is_some_and(|whole| before.fans[&whole].concurrency == 1)
                };
                let items = at
                    .ancestors()
                    .chain([at.clone()])
                    .filter(|item| item.is_item() && alone(item) && before.worktree_of(at).is_none());
                // A lost call has no tree, and may have changed nothing.
                if has_changed && tree.is_some() && phase.writes() {
                    self.unfinished.extend(items);
                }
                let now = tree.clone().map(Tree::Git);
                for (item, _) in self
                    .before_changes
                    .extract_if(.., |_, before| Some(&*before) == now.as_ref())
                {
                    self.unfinished.remove(&item);
                }
            }
            // The changed files may be the command's own caches.
            Fact::Observed(Observation::UntrackedFilesChanged { attempt, .. }) => {
                self.began_on.remove(&attempt.at);
            }
            // Only a person can have said that the command itself does this.
            Fact::Observed(Observation::FilesRewritten { attempt, .. }) if before.closed_waits.is_empty() => {
                self.began_on
                    .insert(attempt.at.clone(), Tree::Git("another".into()));
            }
            Fact::Observed(Observation::PersonResponded { .. })
            | Fact::Decided(Decision::PhaseEntered {
                origin: Origin::Route { .. },
                ..
            }) => self.made.clear(),
            // An item is entered again only by a route that leads back to it.
            Fact::Decided(Decision::PhaseEntered {
                at,
                origin: Origin::Part(_),
                ..
            }) if at.visit() > 1 => self
                .made
                .retain(|made| *made != at.label() && !made.starts_with(&format!("{}/", at.label()))),
            Fact::Decided(Decision::PhaseLeft { at }) => {
                self.unfinished.remove(at);
            }
            Fact::Decided(Decision::CommitRequested { at, .. }) => {
                let other = self.unfinished.iter().find(|item| !item.contains(at));
                prop_assert!(
                    other.is_none(),
                    "the commit of {at} takes in the changes of {other:?}"
                );
                self.unfinished.clear();
                self.before_changes.clear();
            }
            _ => {}
        }
        Ok(())
    }
}

/// Checks that a failing verdict always becomes its visit's outcome. `events` begins with an observation.
fn check_objection_counts(workflow: &Workflow, before: &State, events: &[Event]) -> TestCaseResult {
    let Fact::Observed(Observation::CallEnded {
        attempt,
        ending:
            Ending::Replied {
                reading: Reading::Verdict { value, .. },
                ..
            },
        ..
    }) = &events[0].fact
    else {
        return Ok(());
    };
    let gate = workflow.phase(before, &attempt.at).and_then(|phase| phase.gate());
    let counts = events.iter().any(|event| {
        matches!(&event.fact, Fact::Decided(Decision::OutcomeReached { at, outcome })
            if *at == attempt.at && outcome.name == *value)
    });
    let objects = before.stage == Stage::Active && gate.is_some_and(|gate| !gate.passes(value));
    prop_assert!(
        counts || !objects,
        "the verdict `{value}` of {} is dropped",
        attempt.at
    );
    Ok(())
}
