//! Random runs of a mode that uses every kind of phase.

use std::collections::BTreeSet;

use gatefold_core::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::scenario::{Scenario, decision, extend, settle};

const MODES: [(&str, &str); 2] = [
    (
        "main",
        r#"{ name = "wish", ask = "?", timeout = 5, on.timeout = "work" },
           { name = "work", mode = "inner" },
           { name = "sign", approve = "?", on.rejected = "work", commit = true },
           { name = "note", write = "{{ phases.wish.text }}", artifact = "note", when = "phases.wish.text" },
           { name = "publish", run = "x", once = true, requires = ["work", "sign", "note?"] }"#,
    ),
    (
        "inner",
        r#"{ name = "build", agent = "b", prompt = "{{ feedback }}", attempts = 2 },
           { name = "test", run = "x", on.fail = "build", max_rounds = 3 },
           { name = "review", agent = "r", tools = "read", prompt = "p", GATE, on.blocking = "build", max_rounds = "n" }"#,
    ),
];

fn start() -> Scenario {
    let mut run = Scenario::with_budget(&MODES, "time = '8s'");
    run.observe(&Observation::CheckpointsSet {
        after: vec!["work/test".into(), "sign".into()],
    })
    .unwrap();
    run
}

/// Does something plausible, or now and then something that is not.
fn step(run: &mut Scenario, choice: u8) {
    let failures = [
        Failure::Error,
        Failure::Interrupted,
        Failure::LoggedOut,
        Failure::RateLimited { until: None },
        Failure::OverBudget,
    ];
    let is_command = |run: &Scenario| {
        run.workflow
            .phase(&run.state, &run.attempt().at)
            .unwrap()
            .role()
            .is_none()
    };
    match (run.state.wants().pop(), choice) {
        (_, 0..8) => drop(run.edit(&format!("t{}", choice % 3))),
        (_, 8..24) => {
            let earlier = run.log.iter().filter_map(|event| {
                if let Fact::Observed(seen) = &event.fact {
                    Some(seen)
                } else {
                    None
                }
            });
            // Saying either of these twice means it twice.
            let earlier = earlier
                .filter(|seen| !matches!(seen, Observation::BudgetRaised { .. } | Observation::Told { .. }));
            let repeat = earlier
                .cycle()
                .nth(usize::from(choice) * run.log.len())
                .unwrap()
                .clone();
            assert!(
                matches!(run.tell(&repeat), Ok(0) | Err(_)),
                "{repeat:?} was taken twice"
            );
        }
        (_, 24) => drop(run.observe(&Observation::CancelRequested { by: "someone".into() })),
        (Some(Want::Call(_) | Want::Stop(_)), 25..55) => {
            run.fail(failures[usize::from(choice) % failures.len()]);
        }
        (Some(Want::Call(_) | Want::Stop(_)), _) if is_command(run) => {
            run.exit(choice.is_multiple_of(5).into());
        }
        (Some(Want::Call(_) | Want::Stop(_)), _) => {
            run.reply(["S: clean", "S: clean", "S: blocking", "hm"][usize::from(choice) % 4]);
        }
        (Some(Want::Commit(attempt, ..)), _) => {
            let results = [
                Committed::TreeChanged,
                Committed::Failed(run.state.goal),
                Committed::As("commit".into()),
            ];
            let result = results[usize::from(choice % 4).min(2)].clone();
            run.observe(&Observation::CommitEnded { attempt, result })
                .unwrap();
        }
        (Some(Want::Person(id, _)), 80..) if run.state.waits[&id].kind == WaitKind::Budget => {
            run.observe(&Observation::BudgetRaised {
                by: "someone".into(),
                more: "time=4s".parse().unwrap(),
            })
            .unwrap();
        }
        (Some(Want::Person(id, _)), 40..) => {
            let responses = [
                decision("approved"),
                Response::Answer,
                Response::Retry,
                extend(1),
                decision("approved"),
                decision("rejected"),
                settle("clean"),
            ];
            let _ = run.respond_to(
                &id.to_string(),
                responses[usize::from(choice) % 7].clone(),
                "words",
            );
        }
        (Some(Want::End), _) => drop(run.observe(&Observation::EndRequested { tree: None })),
        _ => drop(run.wait(1000)),
    }
}

pub(crate) fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_stored_log_always_folds_to_the_live_state(choices in prop::collection::vec(any::<u8>(), 0..200)) {
        let mut run = start();
        let (mut folded, mut read) = (State::default(), 0);
        for choice in choices {
            step(&mut run, choice);
            for event in &run.log[read..] {
                prop_assert_eq!(&Event::decode(&event.encode()).unwrap(), event);
                folded.evolve(event);
            }
            read = run.log.len();
            folded = State::from_snapshot(&folded.snapshot()).unwrap();
            prop_assert_eq!(&folded, &run.state);
            prop_assert_eq!(run.state.wants().is_empty(), matches!(run.state.stage, Stage::Ended(_)));
        }
    }

    #[test]
    fn no_attempt_starts_twice_and_no_cap_is_passed(choices in prop::collection::vec(any::<u8>(), 0..200)) {
        let mut run = start();
        choices.into_iter().for_each(|choice| step(&mut run, choice));
        let mut started = BTreeSet::new();
        for event in &run.log {
            match &event.fact {
                Fact::Decided(Decision::CallStarted { attempt, .. }) => prop_assert!(started.insert(attempt)),
                Fact::Decided(Decision::OutcomeReached { outcome, .. }) => {
                    prop_assert!(outcome.round.zip(outcome.cap).is_none_or(|(round, cap)| round <= cap));
                }
                _ => {}
            }
        }
    }

    #[test]
    fn a_damaged_event_is_refused_or_folds_without_a_panic(
        choices in prop::collection::vec(any::<u8>(), 40),
        (event, byte, value) in any::<(prop::sample::Index, prop::sample::Index, u8)>(),
    ) {
        let mut run = start();
        choices.into_iter().for_each(|choice| step(&mut run, choice));
        let victim = event.index(run.log.len());
        let mut bytes = run.log[victim].encode();
        prop_assert!(Event::decode(&bytes[..byte.index(bytes.len())]).is_err());
        let position = byte.index(bytes.len());
        bytes[position] = value;
        if let Ok(damaged) = Event::decode(&bytes) {
            run.log[victim] = damaged;
            let mut state = State::default();
            for event in &run.log {
                if let Fact::Observed(observation) = &event.fact {
                    let _ = decide(&run.workflow, &mut state.clone(), event.time, observation);
                }
                state.evolve(event);
            }
        }
    }
}

#[test]
fn the_random_runs_reach_every_kind_of_wait_and_complete() {
    let mut runner = proptest::test_runner::TestRunner::new(config());
    let reached = std::cell::RefCell::new(BTreeSet::new());
    let play = |choices: Vec<u8>| {
        let mut run = start();
        choices.into_iter().for_each(|choice| step(&mut run, choice));
        reached
            .borrow_mut()
            .extend(run.log.iter().filter_map(|event| match &event.fact {
                Fact::Decided(Decision::WaitOpened { kind, .. }) => Some(kind.to_string()),
                Fact::Decided(Decision::RunEnded { end }) => Some(end.to_string()),
                _ => None,
            }));
        Ok(())
    };
    runner
        .run(&prop::collection::vec(any::<u8>(), 0..200), play)
        .unwrap();
    let expected = "approval budget cancelled checkpoint commit completed error exhausted in_doubt login no_progress paused question stale";
    assert_eq!(
        reached.into_inner().into_iter().collect::<Vec<_>>().join(" "),
        expected
    );
}

#[test]
fn the_stored_form_of_an_event_is_fixed() {
    let event = Event {
        time: Time(300),
        fact: Fact::Observed(Observation::CancelRequested { by: "me".into() }),
    };
    assert_eq!(event.encode(), [7, 1, 251, 44, 1, 2, b'm', b'e']);
    assert_eq!(
        Event::decode(&[7, 2, 0]),
        Err(DecodeError::Unknown { kind: 7, version: 2 })
    );
    let huge_length = [7, 1, 0, 253, 255, 255, 255, 255, 255, 255, 255, 127];
    assert!(matches!(
        Event::decode(&huge_length),
        Err(DecodeError::Malformed(_))
    ));
}
