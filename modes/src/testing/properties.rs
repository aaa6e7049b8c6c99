//! The invariants of every run of every mode.

use std::collections::BTreeSet;

use gatefold_core::{
    Address, Cause, Decision, Ending, Event, Fact, Kind, Observation, Origin, Outcome, Reading, Response,
    State, Workflow, decide, outcome,
};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;

use super::{Trial, check_promises};

impl Trial {
    /// Both [`check_standard`](Self::check_standard) and [`check_rules`](Self::check_rules).
    pub fn check(&self) -> TestCaseResult {
        self.check_standard().and_then(|()| self.check_rules())
    }

    /// The run breaks no `[[rule]]` of the mode, or of one that it nests.
    pub fn check_rules(&self) -> TestCaseResult {
        match &self.breach {
            Some(breach) => Err(TestCaseError::fail(format!(
                "{}: {}",
                breach.rule, breach.problem
            ))),
            None => Ok(()),
        }
    }

    /// Checks the engine's invariants. The stored log folds to the live state, and replaying it derives the
    /// same decisions. A repeated observation changes nothing. No phase passes without its verdict, no cap is
    /// exceeded, no attempt starts twice, and the run is never stuck. Evidence is about files that did not
    /// change during the call, no failing verdict is dropped, no `once` call repeats unasked, and no commit
    /// includes the changes of another, unfinished item.
    pub fn check_standard(&self) -> TestCaseResult {
        if let Some(why) = &self.stuck {
            return Err(TestCaseError::fail(why.clone()));
        }
        let workflow = &*self.subject.workflow;
        let mut folded = State::default();
        let mut started = BTreeSet::new();
        for (number, (events, live)) in self.commits.iter().enumerate() {
            let Some(Event {
                time,
                fact: Fact::Observed(observation),
            }) = events.first()
            else {
                return Err(TestCaseError::fail(
                    "a commit does not begin with its observation",
                ));
            };
            let replayed = decide(workflow, &mut folded.clone(), *time, observation);
            prop_assert_eq!(replayed.as_ref(), Ok(events), "a replay derives other decisions");
            let mut left = None;
            for event in events {
                if let Fact::Decided(decision) = &event.fact {
                    check_earned(workflow, &folded, observation, decision, &mut left)?;
                }
                if let Fact::Decided(Decision::CallStarted { attempt, .. }) = &event.fact {
                    prop_assert!(started.insert(attempt), "{attempt:?} starts twice");
                }
                folded.evolve(&Event::decode(&event.encode())?);
            }
            folded = State::from_snapshot(&folded.snapshot()).unwrap_or_default();
            prop_assert_eq!(&folded, live, "the log folds to another state");

            // Repeat only the latest few observations and one older one, so that the cost does not grow with
            // the run.
            let repeats = (number.saturating_sub(3)..=number).chain([number / 2]);
            for Event { fact, .. } in repeats.map(|earlier| &self.commits[earlier].0[0]) {
                let Fact::Observed(repeat) = fact else { continue };
                // Nobody delivers these twice: the engine makes them in the commit that needs them.
                if matches!(
                    repeat,
                    Observation::CommitChecked { .. }
                        | Observation::ChangeInspected { .. }
                        | Observation::WorktreeInspected { .. }
                ) {
                    continue;
                }
                let taken = decide(workflow, &mut folded, *time, repeat).unwrap_or_default();
                prop_assert!(taken.is_empty() && folded == *live, "{repeat:?} is taken twice");
            }
        }
        check_promises(workflow, &Vec::from_iter(self.events().cloned()))
    }
}

/// `before` is the state just before the decision, which follows from `observation`. `left` is the outcome of the
/// visit that was left last.
fn check_earned(
    workflow: &Workflow,
    before: &State,
    observation: &Observation,
    decision: &Decision,
    left: &mut Option<Outcome>,
) -> TestCaseResult {
    match decision {
        Decision::OutcomeReached { at, outcome } => {
            prop_assert!(
                outcome.cap.is_none_or(|cap| outcome.round <= Some(cap)),
                "{at} exceeds its cap"
            );
            let is_earned = !outcome.passed || has_verdict(workflow, before, observation, (at, outcome));
            prop_assert!(is_earned, "{at} passes without its verdict");
        }
        Decision::PhaseLeft { at } => *left = before.visits[at].outcome.clone(),
        Decision::PhaseEntered {
            at,
            origin: Origin::Order,
            ..
        } => {
            let is_first = before.scopes[&at.scope()].phases.is_empty();
            // A nested mode decides for itself when it is done, even over an objection.
            let is_done = |left: &Outcome| {
                left.name == outcome::DONE && matches!(left.cause, Cause::NestedMode | Cause::Parts { .. })
            };
            prop_assert!(
                is_first
                    || left
                        .as_ref()
                        .is_some_and(|left| allows_next_phase(left) || is_done(left)),
                "{at} follows a phase that has not passed"
            );
        }
        _ => {}
    }
    Ok(())
}

fn allows_next_phase(outcome: &Outcome) -> bool {
    outcome.passed || outcome.name == outcome::SKIPPED
}

fn has_verdict(
    workflow: &Workflow,
    before: &State,
    observation: &Observation,
    (at, outcome): (&Address, &Outcome),
) -> bool {
    let Some(phase) = workflow.phase(before, at) else {
        return false;
    };
    let ending = match observation {
        Observation::CallEnded { attempt, ending, .. } if attempt.at == *at => Some(ending),
        _ => None,
    };
    let response = if let Observation::PersonResponded { response, .. } = observation {
        Some(response)
    } else {
        None
    };
    match (&phase.kind, ending, response) {
        (_, _, Some(Response::Settle { .. })) if outcome.overridden => true,
        _ if matches!(outcome.cause, Cause::Parts { .. }) => before.fans[at]
            .parts
            .iter()
            .all(|part| part.outcome.as_ref().is_some_and(allows_next_phase)),
        (Kind::Agent { gate: None, .. }, Some(Ending::Replied { .. }), _) | (Kind::Write, ..) => true,
        (
            Kind::Agent { .. },
            Some(Ending::Replied {
                reading: Reading::Verdict { value, .. },
                ..
            }),
            _,
        ) => *value == outcome.name,
        (Kind::Run { exits, .. }, Some(Ending::Exited { status, .. }), _) => exits
            .get(status)
            .map_or(*status == 0, |name| name == outcome::PASS),
        (Kind::Approve { .. }, _, Some(Response::Decide { outcome: decided })) => {
            decided == outcome::APPROVED
        }
        (Kind::Ask, _, Some(Response::Answer)) => true,
        (Kind::Merge | Kind::Take { .. }, ..) => {
            matches!(observation, Observation::MergeEnded { files: Some(files), .. } if files.conflicts.is_empty())
        }
        (Kind::Mode { .. }, ..) => !before.scopes.contains_key(at),
        _ => false,
    }
}
