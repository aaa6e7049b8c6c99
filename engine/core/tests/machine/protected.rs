//! A change to a protected file holds back what cannot be undone, until a person approves that very change.

use gatefold_core::{Inspection, Observation, Response};

use crate::scenario::{Scenario, decision, extend, settle};

fn change<'s>(run: &'s mut Scenario, content: Option<&str>) -> &'s mut Scenario {
    let protected = content.map(|content| ("check.sh".into(), content.into()));
    let inspection = Inspection {
        protected: protected.into_iter().collect(),
        ..Inspection::default()
    };
    run.tell(&Observation::ChangeInspected { inspection }).unwrap();
    run
}

const BUILD_AND_TEST: &str =
    r#"{ name = "build", run = "x" }, { name = "test", run = "x", on.fail = "fail" }"#;

#[test]
fn the_work_goes_on_and_the_end_waits() {
    let mut run = Scenario::new(BUILD_AND_TEST);
    change(&mut run, Some("a"))
        .exit(0)
        .is("calls test")
        .exit(0)
        .is("protected at test");
    run.respond(Response::Retry).exit(0).is("protected at test");
    run.respond(settle("pass")).is("protected at test");
    assert!(run.respond(decision("approved")).state.outcome.is_some());
}

#[test]
fn a_failure_or_a_change_that_was_undone_needs_no_approval() {
    let mut run = Scenario::new(BUILD_AND_TEST);
    assert!(change(&mut run, Some("a")).exit(0).exit(1).state.waits.is_empty());
    let mut run = Scenario::new(BUILD_AND_TEST);
    change(&mut run, Some("a"));
    assert!(change(&mut run, None).exit(0).exit(0).state.outcome.is_some());
}

#[test]
fn a_pass_on_a_changed_script_needs_approval_even_if_the_change_is_undone() {
    let mut run = Scenario::new(BUILD_AND_TEST);
    change(&mut run, Some("a")).exit(0);
    change(&mut run, None).exit(0).is("protected at test");
    assert!(run.respond(decision("approved")).state.outcome.is_some());
}

#[test]
fn a_once_call_waits_and_a_further_change_needs_a_further_approval() {
    let mut run =
        Scenario::new(r#"{ name = "build", run = "x" }, { name = "publish", run = "x", once = true }"#);
    change(&mut run, Some("a")).exit(0).is("protected at publish");
    change(&mut run, Some("b"))
        .respond(decision("approved"))
        .is("protected at publish");
    run.respond(decision("approved")).is("calls publish");
    change(&mut run, Some("c")).exit(0).is("protected at publish");
    run.respond(Response::Retry).is("once at publish");
    run.respond(settle("pass")).is("protected at publish");
}

#[test]
fn a_commit_waits_also_in_a_nested_mode() {
    let inner = r#"{ name = "test", run = "x", commit = true }"#;
    let mut run = Scenario::nested(&[("main", r#"{ name = "m", mode = "inner" }"#), ("inner", inner)]);
    change(&mut run, Some("a")).exit(0).is("protected at m/test");
    let wants = run.respond(decision("approved")).state.wants();
    assert!(
        matches!(wants[..], [gatefold_core::Want::Commit(..)]),
        "{wants:?}"
    );
}

#[test]
fn the_run_goes_on_without_a_commit_that_has_been_objected_to_during_the_wait() {
    let inner = r#"{ name = "ask", ask = "?" }, { name = "test", run = "x", commit = true, on.fail = "end", max_rounds = 1 }"#;
    let main = r#"{ name = "m", mode = "inner", for_each = "[1, 2]", concurrency = 1 }"#;
    let mut run = Scenario::nested(&[("main", main), ("inner", inner)]);
    // The first item has no round left, and the second is held. Then the first ends with its objection.
    change(&mut run, Some("a")).respond(Response::Answer).exit(1);
    run.respond(Response::Answer).exit(0);
    run.respond(extend(1)).is("protected at m[2]/test");
    run.respond(decision("approved"));
    assert!(run.state.delivery.broken_rule.is_some());
    assert!(run.state.visits.keys().all(|at| at.phase() != "test"));
}
