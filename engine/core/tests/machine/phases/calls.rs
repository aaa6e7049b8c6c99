use gatefold_core::{Ending, Failure, Observation, Reading, Refusal, Response, Time};

use crate::scenario::{Scenario, settle};

const REVIEW: &str =
    r#"{ name = "r", agent = "r", tools = "read", prompt = "judge", GATE, max_rounds = 1, artifact = "r" }"#;

#[test]
fn failed_attempts_back_off_use_no_round_and_end_in_error() {
    let mut run = Scenario::new(REVIEW);
    let key = run.attempt().call_key(&"r".parse().unwrap());
    run.fail(Failure::Error)
        .is("sleeps 1")
        .wait(1)
        .reply(" \n")
        .is("sleeps 2")
        .wait(2);
    run.fail(Failure::Timeout)
        .is("error at r")
        .respond(Response::Retry);
    assert_eq!(
        (
            run.attempt().attempt,
            run.attempt().call_key(&"r".parse().unwrap())
        ),
        (4, key)
    );
    assert_eq!((run.rounds("r"), run.state.artifacts.len()), (0, 0));
    run.fail(Failure::Killed)
        .is("sleeps 1")
        .wait(1)
        .reply("S: clean")
        .is("ready done");
}

#[test]
fn interruptions_rate_limits_and_logins_use_no_attempt() {
    let mut run = Scenario::new(r#"{ name = "a", agent = "a", prompt = "p", attempts = 1 }"#);
    run.fail(Failure::Interrupted)
        .fail(Failure::NeverStarted)
        .is("calls a");
    run.fail(Failure::RateLimited { until: None })
        .is("sleeps 30")
        .wait(30);
    run.fail(Failure::RateLimited { until: Some(Time(1)) })
        .is("sleeps 60")
        .wait(60);
    let until = Some(Time(run.now.0 + 7_200_000));
    run.fail(Failure::RateLimited { until })
        .wait(7199)
        .is("sleeps 1")
        .wait(1);
    run.fail(Failure::LoggedOut)
        .is("login at a")
        .respond(Response::Retry)
        .reply("done")
        .is("ready done");
}

#[test]
fn a_once_call_is_never_repeated_without_a_person() {
    let once = r#"{ name = "publish", run = "x", once = true }"#;
    for failure in [
        Failure::Interrupted,
        Failure::Timeout,
        Failure::Killed,
        Failure::RateLimited { until: None },
    ] {
        Scenario::new(once)
            .fail(failure)
            .is("in_doubt at publish")
            .respond(Response::Retry)
            .is("calls publish");
    }
    Scenario::new(r#"{ name = "a", agent = "a", prompt = "p", GATE, once = true }"#)
        .reply("hm")
        .is("error at a");
    Scenario::new(once).fail(Failure::Error).is("error at publish");
    Scenario::new(once)
        .fail(Failure::NeverStarted)
        .is("calls publish");
    Scenario::new(once)
        .fail(Failure::Interrupted)
        .respond(settle("pass"))
        .is("ready done");
}

#[test]
fn an_unreadable_reply_is_sent_back_once_and_its_work_is_kept() {
    let mut run = Scenario::new(REVIEW);
    run.reply("A long review. I would say S: clean");
    let prompt = run.prompt();
    assert!(
        prompt.starts_with("judge")
            && prompt.contains("A long review")
            && prompt.contains("inside a sentence")
    );
    assert_eq!((run.attempt().turn, run.attempt().attempt), (2, 1));
    run.reply("S: clean").is("ready done");
    assert_eq!(
        run.artifact("r"),
        "A long review. I would say S: clean\n\nS: clean"
    );
}

#[test]
fn a_reply_that_stays_unreadable_is_an_error_unless_the_gate_says_otherwise() {
    let mut run = Scenario::new(REVIEW);
    run.reply("hm")
        .reply("hm")
        .is("error at r")
        .respond(Response::Retry);
    assert_eq!(
        (run.prompt(), run.attempt().turn, run.rounds("r")),
        ("judge", 3, 0)
    );
    let gate = r#"gate = { marker = "S", pass = "ok", others = "no", unreadable = "no" }"#;
    let mut run = Scenario::new(&format!(
        r#"{{ name = "r", agent = "r", prompt = "p", repairs = 0, {gate} }}"#
    ));
    assert_eq!(run.reply("hm").is("paused at r").rounds("r"), 1);
}

#[test]
fn a_reader_that_changes_the_tree_has_no_verdict() {
    assert_eq!(
        Scenario::new(REVIEW)
            .edit("t2")
            .reply("S: clean")
            .is("error at r")
            .rounds("r"),
        0
    );
    Scenario::new(REVIEW)
        .edit("t2")
        .fail(Failure::Error)
        .is("error at r");
}

#[test]
fn a_repeated_or_superseded_result_changes_nothing() {
    let mut run = Scenario::new(r#"{ name = "a", run = "x" }, { name = "b", run = "x" }"#);
    let output = run.texts.add("late");
    let late = run.ended(Ending::Exited { status: 0, output });
    run.fail(Failure::Interrupted);
    assert_eq!(run.tell(&late), Ok(0));
    let current = run.ended(Ending::Exited { status: 0, output });
    run.observe(&current).unwrap();
    assert_eq!(run.is("calls b").tell(&current), Ok(0));
}

#[test]
fn a_result_of_the_wrong_kind_cannot_pass_a_gate() {
    let mut run = Scenario::new(REVIEW);
    let output = run.texts.add("x");
    let replied = |reading| Ending::Replied {
        replies: vec![output],
        output,
        reading,
    };
    let unknown = Reading::Verdict {
        value: "skipped".into(),
        line: 1,
    };
    for ending in [
        Ending::Exited { status: 0, output },
        replied(Reading::Ungated),
        replied(unknown),
    ] {
        assert!(matches!(run.tell(&run.ended(ending)), Err(Refusal::Invalid(_))));
    }
}

#[test]
fn a_run_is_cancelled_only_once_its_call_has_stopped() {
    let cancel = Observation::CancelRequested { by: "someone".into() };
    let mut run = Scenario::new(REVIEW);
    run.observe(&cancel).unwrap();
    assert_eq!(run.is("stops r").reply("S: clean").is("cancelled").rounds("r"), 0);
    assert_eq!(run.tell(&cancel), Ok(0));
    let mut run = Scenario::new(r#"{ name = "a", ask = "?" }"#);
    run.observe(&cancel).unwrap();
    assert!(
        run.is("cancelled")
            .respond_to("w1", Response::Answer, "late")
            .is_err()
    );
}
