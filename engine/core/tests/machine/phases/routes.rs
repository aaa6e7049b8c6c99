use gatefold_core::{Ending, Hash, Observation, Preparation, Refusal, Response, WorkspaceView, decide};

use crate::scenario::{Scenario, extend};

const LOOP: &str = r#"
    { name = "build", agent = "b", prompt = "{{ goal }} {{ round }}|{{ feedback }}" },
    { name = "review", agent = "r", prompt = "p", GATE, on.blocking = "build", max_rounds = "n", artifact = "r{{ round }}" },
"#;

#[test]
fn a_route_carries_feedback_and_a_pass_in_the_last_round_passes() {
    let mut run = Scenario::new(LOOP);
    assert_eq!(run.prompt(), "the goal 1|");
    run.edit("t2")
        .reply("built")
        .reply("a race\nS: blocking")
        .is("calls build");
    assert_eq!(run.prompt(), "the goal 2|a race\nS: blocking");
    run.reply("built").reply("S: clean").is("ready done");
    assert_eq!(
        (run.artifact("r1"), run.artifact("r2")),
        ("a race\nS: blocking", "S: clean")
    );
}

#[test]
fn an_extension_takes_the_route_that_the_cap_held_back() {
    let mut run = Scenario::new(LOOP);
    run.reply("built")
        .reply("S: blocking")
        .edit("t2")
        .reply("built")
        .reply("last\nS: blocking")
        .is("exhausted at review");
    assert!(matches!(
        run.respond_to("w1", Response::Retry, ""),
        Err(Refusal::WrongResponse { .. })
    ));
    run.respond(extend(1)).is("calls build");
    assert_eq!(run.prompt(), "the goal 3|last\nS: blocking");
    run.reply("built").reply("S: blocking").is("exhausted at review");
    assert_eq!(run.rounds("review"), 3);
}

#[test]
fn exhaustion_can_be_routed_and_entering_a_spent_phase_is_exhaustion_too() {
    let mut run = Scenario::new(
        r#"{ name = "a", run = "x", max_rounds = 1, on.exhausted = "c" },
           { name = "b", run = "x", on.fail = "a" },
           { name = "c", routed = true, write = "{{ phases.a.outcome }} {{ phases.a.rounds }}", artifact = "c" }"#,
    );
    run.exit(0).is("calls b").exit(1).is("ready done");
    assert_eq!(run.artifact("c"), "exhausted 1");
}

#[test]
fn passing_goes_past_routed_phases_and_an_unrouted_outcome_pauses() {
    let mut run = Scenario::new(
        r#"{ name = "a", run = "x", exit = { 5 = "none", 6 = "pass" }, on.none = "b" },
           { name = "b", run = "x", routed = true },
           { name = "c", run = "x", when = "inputs.n > 2" },
           { name = "d", run = "x", on = { pass = "end:shipped", fail = "fail" } }"#,
    );
    run.exit(1)
        .is("paused at a")
        .respond(Response::Retry)
        .exit(6)
        .is("calls d")
        .exit(0)
        .is("ready shipped");
    assert_eq!((run.rounds("a"), run.rounds("b"), run.rounds("c")), (2, 0, 0));
    Scenario::new(r#"{ name = "a", run = "x", on.fail = "fail" }"#)
        .exit(3)
        .is("failed");
}

#[test]
fn only_a_ready_run_can_be_ended() {
    let mut run = Scenario::new(r#"{ name = "a", run = "x" }"#);
    assert_eq!(
        run.tell(&Observation::EndRequested { tree: None }),
        Err(Refusal::NotReady("a".into()))
    );
    run.exit(0)
        .tell(&Observation::EndRequested { tree: None })
        .unwrap();
    assert_eq!(
        run.is("completed")
            .tell(&Observation::EndRequested { tree: None }),
        Ok(0)
    );
}

#[test]
fn a_nested_mode_gets_its_goal_and_inputs_and_a_new_cap_on_each_entry() {
    let outer = r#"{ name = "inner", mode = "loop", with = { goal = "part of {{ goal }}", n = "{{ inputs.n - 1 }}" } },
                   { name = "again", run = "x", on.fail = "inner", max_rounds = 2 },
                   { name = "out", write = "{{ phases.inner.text }}", artifact = "out" }"#;
    let mut run = Scenario::nested(&[("main", outer), ("loop", LOOP)]);
    let id = "r".parse().unwrap();
    assert_eq!(
        (run.prompt(), run.attempt().call_key(&id).as_str()),
        ("part of the goal 1|", "r/inner.1/build.1/1")
    );
    run.reply("built").reply("S: clean").exit(1);
    assert_eq!(run.attempt().call_key(&id), "r/inner.2/build.1/1");
    run.reply("built")
        .reply("S: blocking")
        .is("exhausted at inner/review")
        .respond(extend(1));
    run.edit("t2")
        .reply("built")
        .reply("fine\nS: clean")
        .exit(0)
        .is("ready done");
    assert_eq!(
        (run.rounds("inner/review"), run.artifact("out")),
        (3, "fine\nS: clean")
    );
}

#[test]
fn a_nested_mode_returns_its_outcome() {
    let inner = (
        "inner",
        r#"{ name = "a", run = "x", exit.2 = "odd", on = { odd = "end:odd", fail = "fail" } }"#,
    );
    let modes = [
        ("main", r#"{ name = "m", mode = "inner", on.odd = "end:seen" }"#),
        inner,
    ];
    Scenario::nested(&modes).exit(2).is("ready seen");
    Scenario::nested(&modes)
        .exit(1)
        .is("paused at m")
        .respond(Response::Retry)
        .is("calls m/a");
}

#[test]
fn templates_see_json_and_never_run_an_agents_text() {
    let mut run = Scenario::new(
        r#"{ name = "a-1", agent = "x", prompt = "p" },
           { name = "b", write = '{{ phases["a-1"].json.say }}{{ phases["a-1"].json.no.such }}', artifact = "b" }"#,
    );
    run.reply("Here:\n```json\n{\"say\": \"{{ goal }} <&>\"}\n```");
    assert_eq!(run.artifact("b"), "{{ goal }} <&>");
}

#[test]
fn an_artifact_named_by_an_agent_stays_inside_the_folder() {
    for name in [
        "../up",
        "/etc/x",
        ".hidden",
        "a//b",
        "line\nbreak",
        "first/below",
        "dir",
    ] {
        let mut run = Scenario::new(
            r#"{ name = "a", agent = "x", prompt = "p", artifact = "first" },
               { name = "b", write = "", artifact = "dir/file" },
               { name = "c", write = "x", artifact = "{{ phases.a.text }}" }"#,
        );
        assert_eq!(
            run.reply(name).is("error at c").state.artifacts.len(),
            2,
            "{name}"
        );
    }
}

#[test]
fn a_preparation_that_the_phase_cannot_have_is_refused() {
    let parts = Preparation::Parts {
        values: Some(Hash::default()),
        parts: Vec::new(),
    };
    let ready = |text| {
        let (own, artifact, collect, commit_message, inputs) = Default::default();
        Preparation::Ready {
            text,
            own,
            artifact,
            collect,
            commit_message,
            inputs,
        }
    };
    for (phase, forged) in [
        ("run = 'true'", Preparation::Skip),
        ("run = 'true'", parts),
        ("run = 'true', for_each = '[1]'", ready(None)),
        ("mode = 'inner'", ready(Some(Hash::default()))),
    ] {
        let phases = format!("{{ name = 'a', run = 'true' }}, {{ name = 'b', {phase} }}");
        let run = Scenario::nested(&[("main", &phases), ("inner", "{ name = 'c', run = 'true' }")]);
        let (mut state, ended) = (
            run.state.clone(),
            run.ended(Ending::Exited {
                status: 0,
                output: Hash::default(),
            }),
        );
        decide(&run.workflow, &mut state, run.now, &ended).unwrap();
        let (attempt, view) = (state.attempt(&state.latest).unwrap(), WorkspaceView::default());
        let refused = decide(
            &run.workflow,
            &mut state,
            run.now,
            &Observation::PhasePrepared {
                attempt,
                view,
                preparation: forged,
            },
        );
        assert!(matches!(refused, Err(Refusal::Invalid(_))), "{phase}");
    }
}
