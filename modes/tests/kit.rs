//! The testing kit, and the machine's standard properties on generated modes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use gatefold_core::{CommitCheck, Committed, Decision, Fact, Failure, Observation, Response, Want};
use gatefold_modes::testing::proptest::prelude::*;
use gatefold_modes::testing::proptest::test_runner::{RngSeed, TestError, TestRunner};
use gatefold_modes::testing::{Subject, Trial, modes, runs};
use gatefold_modes::{Answer, Bounds, check};

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn subject(phases: &str, rules: &str) -> Subject {
    let file = format!("format = 1\nname = 'm'\nphase = [{phases}]\nrule = [{rules}]");
    Subject::from_texts(&[("m.toml", &file)]).unwrap()
}

fn shrunk(subject: Subject, property: impl Fn(Trial) -> Result<(), TestCaseError>) -> (String, Vec<String>) {
    let with_seed = |seed| {
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(seed),
            ..config()
        };
        let Err(TestError::Fail(why, run)) = TestRunner::new(config).run(&subject.clone().runs(), &property)
        else {
            panic!("the property holds")
        };
        (
            why.to_string(),
            Vec::from_iter(run.steps().iter().map(ToString::to_string)),
        )
    };
    // Shrinking finds a local minimum.
    (1..=3)
        .map(with_seed)
        .min_by_key(|(_, steps)| steps.concat().len())
        .unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn generated_modes_have_the_standard_properties(run in runs(modes())) {
        run.check_standard()?;
    }

    #[test]
    fn so_they_do_when_people_meddle(run in runs(modes().prop_map(Subject::meddled))) {
        run.check_standard()?;
    }
}

#[test]
fn no_random_run_breaks_a_rule_that_a_check_has_proved() {
    let (proved, broken) = (RefCell::new(0), RefCell::new(0));
    let has_rules = |subject: &Subject| subject.workflow().modes().any(|mode| !mode.rules.is_empty());
    let many_runs = prop::collection::vec(prop::collection::vec(any::<u8>(), 0..60), 20);
    let agree = |(subject, choices): (Subject, Vec<Vec<u8>>)| {
        let mut bounds = Bounds::default();
        bounds.states = 1000;
        let mut breaking = choices
            .iter()
            .map(|choices| subject.play(choices))
            .filter(|run| run.check_rules().is_err());
        match (check(subject.workflow(), &bounds)?, breaking.next()) {
            (Answer::Holds { .. }, Some(run)) => prop_assert!(false, "{:?}: {run:?}", run.check_rules()),
            (Answer::Holds { .. }, None) => *proved.borrow_mut() += 1,
            // A mode that loads has no endless cycle, and the machine keeps to every cap.
            (Answer::Violated { rule, .. }, _) if rule.contains("ends") || rule.contains("cap") => {
                prop_assert!(false, "{rule}: {subject:?}")
            }
            (_, run) => *broken.borrow_mut() += i32::from(run.is_some()),
        }
        Ok(())
    };
    let tried = TestRunner::new(config()).run(
        &(modes().prop_filter("it has no rule", has_rules), many_runs),
        agree,
    );
    if let Err(TestError::Fail(why, _) | TestError::Abort(why)) = tried {
        panic!("{why}");
    }
    // Else the test would pass for want of proofs, or of runs that can break anything.
    assert!(
        *proved.borrow() > 50 && *broken.borrow() > 50,
        "{proved:?} proved, {broken:?} broken"
    );
}

#[test]
fn the_random_runs_come_to_every_kind_of_wait_and_end() {
    let reached = RefCell::new(BTreeSet::new());
    let note = |run: Trial| {
        reached
            .borrow_mut()
            .extend(run.events().filter_map(|event| match &event.fact {
                Fact::Decided(Decision::WaitOpened { kind, .. }) => Some(kind.to_string()),
                Fact::Decided(Decision::RunEnded { end }) => Some(end.to_string()),
                _ => None,
            }));
        Ok(())
    };
    let mut runner = TestRunner::new(ProptestConfig {
        cases: 1500,
        ..config()
    });
    runner
        .run(&runs(modes().prop_map(Subject::meddled)), note)
        .unwrap();
    let expected = "approval cancelled commit completed error exhausted failed in_doubt login no_progress once paused protected question stale";
    assert_eq!(Vec::from_iter(reached.into_inner()).join(" "), expected);
}

const SIGNED: &str =
    "{ name = 'test', run = 'x', on.fail = 'test', max_rounds = 9 }, { name = 'sign', approve = '?' },
    { name = 'publish', write = 'x' }";

#[test]
fn a_broken_rule_shrinks_to_the_steps_that_break_it() {
    let rule = "{ name = 'tested', reach = 'publish', only_after = ['test'] }";
    let (why, steps) = shrunk(subject(SIGNED, rule), |run| run.check());
    assert_eq!(
        why,
        "tested: `publish` begins, although `test` passed on other files than these"
    );
    let expected = [
        "test: the command exits with 0",
        "sign: meanwhile somebody edits the files",
        "sign: a person decides `approved`",
    ];
    assert_eq!(steps, expected);
}

#[test]
fn so_does_a_property_of_ones_own() {
    let (_, steps) = shrunk(subject(SIGNED, ""), |run| {
        prop_assert!(!run.outcomes("test").contains(&"fail"));
        Ok(())
    });
    assert_eq!(steps, ["test: the command exits with 1"]);
}

#[test]
fn a_scenario_follows_a_run_through_its_real_templates_and_gates() {
    let subject = Subject::load("build-review")
        .unwrap()
        .with_input("check", "make")
        .unwrap();
    let mut run = subject.with_input("rounds", "1").unwrap().given("Add a flag");
    run.then_prompt_has("build", "Add a flag")
        .when_call_fails("build", Failure::Error)
        .then("sleeps 1");
    run.when_time_passes(std::time::Duration::from_secs(1))
        .when_files_change()
        .when_agent_replies("build", "Done.");
    run.when_command_exits("check", 2, "no rule")
        .then_prompt_has("build", "no rule");
    run.when_files_change()
        .when_agent_replies("build", "Mended.")
        .when_command_exits("check", 0, "");
    run.when_agent_replies("review", "WORKFLOW_REVIEW_STATUS: blocking")
        .then("exhausted at review");
    run.when_person_responds("review", Response::Extend { rounds: 1 }, "")
        .then("calls build");
    assert_eq!(
        (run.rounds("check"), run.artifact("loop-review-1.md")),
        (2, "WORKFLOW_REVIEW_STATUS: blocking")
    );
    self::subject("{ name = 'test', run = 'x', commit = true }", "")
        .given("Ship")
        .when_command_exits("test", 0, "")
        .then("commits Ship")
        .when_committed()
        .then("ready done");
}

#[test]
fn no_commit_follows_a_failed_check_of_it_until_a_person_retries() {
    let mut run = subject("{ name = 'test', run = 'x', commit = true }", "").given("Ship");
    run.when_command_exits("test", 0, "");
    let Some(Want::Commit(attempt, why, _)) = run.state.work().pop() else {
        panic!("no commit is due");
    };
    let checked = |passed: &str| Observation::CommitChecked {
        check: CommitCheck {
            passed: passed.into(),
            failure: Some(why),
            ..CommitCheck::default()
        },
    };
    let ended = |result| Observation::CommitEnded {
        attempt: attempt.clone(),
        result,
    };
    assert!(run.observe(&checked("another tree")).is_err());
    run.observe(&checked(&run.tree.clone().unwrap())).unwrap();
    assert!(run.observe(&ended(Committed::As("a commit".into()))).is_err());
    run.observe(&ended(Committed::Failed(why))).unwrap();
    run.when_person_responds("test", Response::Retry, "")
        .when_committed()
        .then("ready done");
}

#[test]
#[should_panic(expected = "`review` is not being called; the run is here: calls build")]
fn a_scenario_that_goes_astray_says_where_the_run_is() {
    Subject::load("build-review")
        .unwrap()
        .given("")
        .when_agent_replies("review", "Fine.");
}

#[test]
fn a_wrong_input_is_an_error() {
    let error = Subject::load("build-review")
        .unwrap()
        .with_input("rounds", "many")
        .unwrap_err();
    assert!(error.to_string().contains("rounds"), "{error}");
}

#[test]
fn a_run_shows_its_log_and_whether_it_is_completed() {
    let subject = subject("{ name = 'a', run = 'x' }", "");
    let (begun, run) = (subject.play(&[]), subject.play(&[0; 9]));
    assert!(!begun.is_completed() && run.is_completed());
    assert_eq!(run.log().last().unwrap()["type"], "run_ended");
}
