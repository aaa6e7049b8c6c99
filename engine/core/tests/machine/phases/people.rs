use gatefold_core::{Hash, Observation, Refusal, Response, Time};

use crate::scenario::{Scenario, decision, settle};

const GATED: &str = r#"
    { name = "name", ask = "Which name for {{ goal }}?", artifact = "name" },
    { name = "sign", approve = "{{ phases.name.text }}?", choices = ["later"], timeout = "1h",
      on = { rejected = "name", later = "end:later", timeout = "end:nobody" } },
"#;

fn at_the_approval() -> Scenario {
    let mut run = Scenario::new(GATED);
    run.is("question at name")
        .respond_to("w1", Response::Answer, "gate")
        .unwrap();
    run.is("approval at sign");
    run
}

#[test]
fn each_decision_takes_its_route() {
    at_the_approval().respond(decision("approved")).is("ready done");
    at_the_approval().respond(decision("later")).is("ready later");
    assert_eq!(
        at_the_approval()
            .respond(decision("rejected"))
            .is("question at name")
            .artifact("name"),
        "gate"
    );
}

#[test]
fn an_answer_never_approves_and_only_known_outcomes_are_taken() {
    let mut run = at_the_approval();
    assert!(matches!(
        run.respond_to("w2", Response::Answer, "approved"),
        Err(Refusal::WrongResponse { .. })
    ));
    assert!(matches!(
        run.respond_to("w2", decision("timeout"), ""),
        Err(Refusal::UnknownOutcome { .. })
    ));
    assert!(matches!(
        run.respond_to("w2", settle("error"), "why"),
        Err(Refusal::UnknownOutcome { .. })
    ));
    assert!(matches!(
        run.respond_to("w2", settle("approved"), ""),
        Err(Refusal::Incomplete(_))
    ));
    assert!(matches!(
        run.respond_to("w9", decision("approved"), ""),
        Err(Refusal::UnknownWait(_))
    ));
}

#[test]
fn the_same_response_again_does_nothing_and_another_is_refused() {
    let mut run = at_the_approval();
    assert_eq!(run.respond_to("w1", Response::Answer, "gate"), Ok(0));
    assert!(matches!(
        run.respond_to("w1", Response::Answer, "fold"),
        Err(Refusal::AlreadyResolved(_))
    ));
    run.respond(decision("approved"));
    assert_eq!(run.respond_to("w2", decision("approved"), ""), Ok(0));
    assert!(matches!(
        run.respond_to("w2", decision("rejected"), "no"),
        Err(Refusal::AlreadyResolved(_))
    ));
}

#[test]
fn a_deadline_is_taken_once_and_a_late_decision_is_refused() {
    let mut run = at_the_approval();
    let Some(gatefold_core::Want::Person(_, Some((attempt, due)))) = run.state.wants().pop() else {
        panic!()
    };
    let fired = Observation::TimerFired { attempt };
    run.now = Time(due.0 - 1);
    assert_eq!(run.tell(&fired), Ok(0));
    run.now = due;
    assert!(matches!(
        run.respond_to("w2", decision("approved"), ""),
        Err(Refusal::DeadlinePassed(_))
    ));
    run.wait(0).is("ready nobody");
    assert_eq!((run.tell(&fired), run.rounds("sign")), (Ok(0), 0));
}

#[test]
fn settling_a_deliberate_pause_goes_on() {
    let mut run = Scenario::new(r#"{ name = "a", run = "x", on.pass = "pause" }, { name = "b", run = "x" }"#);
    assert_eq!(
        run.exit(0)
            .is("paused at a")
            .respond(settle("pass"))
            .is("calls b")
            .rounds("a"),
        1
    );
}

#[test]
fn only_a_yes_passes_a_checkpoint() {
    let mut run = Scenario::new("{ name = 'a', run = 'true' }, { name = 'b', run = 'true' }");
    run.observe(&Observation::CheckpointsSet {
        after: vec!["a".into()],
    })
    .unwrap();
    run.exit(0);
    assert!(matches!(
        run.respond_to("w1", decision("rejected"), "no"),
        Err(Refusal::WrongResponse { .. })
    ));
    run.respond(decision("approved")).is("calls b");
}

#[test]
fn a_late_response_is_told_from_one_to_a_wait_that_was_lifted() {
    let mut run = Scenario::new(
        "{ name = 'a', approve = '?', timeout = 5, on.timeout = 'b' }, { name = 'b', approve = '?' }",
    );
    run.wait(5);
    assert!(matches!(
        run.respond_to("w1", decision("approved"), ""),
        Err(Refusal::DeadlinePassed(_))
    ));
    let (parent, parent_hash, setup) = ("p".parse().unwrap(), Hash::default(), Hash::default());
    let (by, queue, other_inputs) = Default::default();
    let forked = Observation::RunForked {
        parent,
        parent_seq: 1,
        parent_hash,
        by,
        setup,
        queue,
        other_mode: false,
        other_inputs,
    };
    run.observe(&forked).unwrap();
    assert!(matches!(
        run.respond_to("w2", decision("approved"), ""),
        Err(Refusal::Withdrawn(_))
    ));
}
