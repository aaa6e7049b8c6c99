//! Only a person or one of the mode's own routes has a `once` call made again.

use gatefold_core::{Ending, Failure, Observation, Response, ToolContext, WaitKind, WorkflowTool};
use gatefold_test_support::team::Team;
use serde_json::json;

use crate::scenario::Scenario;

const RELEASE: &str = r#"
    { name = "test", run = "x" },
    { name = "publish", run = "x", once = true, requires = ["test"], on.fail = "test", max_rounds = 3 },
    { name = "announce", run = "x", requires = ["test"] }"#;

#[test]
fn going_back_for_stale_evidence_passes_over_it() {
    let mut run = Scenario::new(RELEASE);
    run.exit(0)
        .is("calls publish")
        .edit("t2")
        .exit(0)
        .is("calls test")
        .exit(0)
        .is("calls announce");
}

#[test]
fn going_back_between_the_call_and_its_repair_does_not_repeat_the_call() {
    let mut run = Scenario::new(
        r#"{ name = "test", run = "x" },
           { name = "publish", agent = "a", tools = "read", prompt = "p", GATE, repairs = 1, once = true, requires = ["test"] }"#,
    );
    run.exit(0)
        .edit("t2")
        .reply("Published, with no verdict.")
        .is("calls test")
        .exit(0)
        .is("once at publish")
        .respond(Response::Retry)
        .is("calls publish");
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
    run.exit(0)
        .edit("t2")
        .exit(0)
        .is("once at publish")
        .respond(Response::Retry)
        .is("calls publish");
}

#[test]
fn inside_a_nested_mode_that_is_done_again_a_person_must_say_so() {
    let outer = r#"{ name = "m", mode = "inner" }, { name = "tidy", run = "x", tools = "write" },
                   { name = "announce", run = "x", requires = ["m"] }"#;
    let inner = r#"{ name = "test", run = "x" }, { name = "publish", run = "x", once = true }"#;
    let mut run = Scenario::nested(&[("main", outer), ("inner", inner)]);
    run.exit(0)
        .exit(0)
        .edit("t2")
        .exit(0)
        .is("calls m/test")
        .exit(0)
        .is("once at m/publish");
}

#[test]
fn a_later_driver_that_finds_no_trace_of_it_cannot_say_that_it_never_began() {
    let mut run = Scenario::new(RELEASE);
    run.exit(0);
    let mut ended = run.ended(Ending::Failed {
        failure: Failure::NeverStarted,
        detail: run.state.goal,
    });
    let Observation::CallEnded { adopted, .. } = &mut ended else {
        unreachable!()
    };
    *adopted = true;
    run.tell(&ended).unwrap();
    run.is("in_doubt at publish");
}

#[test]
fn a_lead_cannot_have_it_made_again_by_asking_in_other_words() {
    for first_has_ended in [false, true] {
        let mut team = Team::with_gated(&json!([{ "name": "publish", "run": "x", "once": true }]));
        let spawn = |team: &mut Team, message: &str| {
            let arguments = json!({ "agent_id": "gated", "message": message });
            let answer = team.call(0, WorkflowTool::AgentSpawn, arguments, ToolContext::default());
            assert!(answer["error"].is_null(), "{answer}");
        };
        spawn(&mut team, "publish it");
        let first = team.state.calls().nth(1).unwrap();
        let ended = Observation::lost(
            first,
            Ending::Exited {
                status: 0,
                output: team.state.goal,
            },
        );
        if first_has_ended {
            team.observe(&ended);
        }
        spawn(&mut team, "please publish it");
        team.observe(&ended);
        assert_eq!(
            Vec::from_iter(team.state.waits.values().map(|wait| wait.kind)),
            [WaitKind::Once]
        );
    }
}

#[test]
fn a_command_that_is_held_before_it_begins_is_not_in_doubt() {
    Scenario::new(RELEASE)
        .exit(0)
        .fail(Failure::Held)
        .is("error at publish")
        .respond(Response::Retry)
        .is("calls publish");
}
