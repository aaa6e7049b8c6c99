//! Only a person or one of the mode's own routes has a `once` call made again.

use gatefold_core::{Ending, Failure, Observation, Response};

use crate::scenario::Scenario;

const RELEASE: &str = r#"
    { name = "test", run = "x" },
    { name = "publish", run = "x", once = true, requires = ["test"], on.fail = "test", max_rounds = 3 },
    { name = "announce", run = "x", requires = ["test"] }"#;

#[test]
fn going_back_for_stale_evidence_passes_over_it() {
    let mut run = Scenario::new(RELEASE);
    run.exit(0).is("calls publish").edit("t2").exit(0).is("calls test").exit(0).is("calls announce");
}

#[test]
fn a_route_runs_it_again() {
    Scenario::new(RELEASE).exit(0).exit(1).exit(0).is("calls publish");
}

#[test]
fn if_it_is_the_stale_evidence_a_person_must_say_so() {
    let mut run = Scenario::new(
        r#"{ name = "publish", run = "x", once = true }, { name = "tidy", run = "x", tools = "write" },
           { name = "announce", run = "x", requires = ["publish"] }"#,
    );
    run.exit(0).edit("t2").exit(0).is("once at publish").respond(Response::Retry).is("calls publish");
}

#[test]
fn inside_a_nested_mode_that_is_done_again_a_person_must_say_so() {
    let outer = r#"{ name = "m", mode = "inner" }, { name = "tidy", run = "x", tools = "write" },
                   { name = "announce", run = "x", requires = ["m"] }"#;
    let inner = r#"{ name = "test", run = "x" }, { name = "publish", run = "x", once = true }"#;
    let mut run = Scenario::nested(&[("main", outer), ("inner", inner)]);
    run.exit(0).exit(0).edit("t2").exit(0).is("calls m/test").exit(0).is("once at m/publish");
}

#[test]
fn a_later_driver_that_finds_no_trace_of_it_cannot_say_that_it_never_began() {
    let mut run = Scenario::new(RELEASE);
    run.exit(0);
    let mut ended = run.ended(Ending::Failed { failure: Failure::NeverStarted, detail: run.state.goal });
    let Observation::CallEnded { adopted, .. } = &mut ended else { unreachable!() };
    *adopted = true;
    run.tell(&ended).unwrap();
    run.is("in_doubt at publish");
}
