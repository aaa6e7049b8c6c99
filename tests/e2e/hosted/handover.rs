//! One run, hosted or driven or first one and then the other.

use serde_json::{Value, json};

use super::parent::*;
use crate::sandbox::*;

/// Gives whatever phase the run is in the scripted agent's reply.
fn take_step(sandbox: &Sandbox, parent: &Parent) {
    let status = sandbox.status();
    let (phase, round) = (status["phase"].as_str().unwrap(), &status["round"]);
    let told = parent.looks()["instructions"].as_str().unwrap().to_owned();
    let role = told.split("`gatefold-").nth(1).unwrap().split('`').next().unwrap();
    let script =
        format!("GATEFOLD_PHASE={phase} GATEFOLD_ROUND={round} GATEFOLD_ROLE={role} sh $NOTES/agent.sh");
    if told.contains("Then call `write_workflow_artifact`") {
        parent.writes(&sandbox.shell(&script));
    } else {
        let id = parent.new_id();
        parent.asks_in(&[&id], "subagent", &agent(role));
        parent.gets(&id, &agent(role), said(&sandbox.shell(&script)));
        parent.looks();
    }
}

/// Says whether the run waited.
fn respond(sandbox: &Sandbox) -> bool {
    match sandbox.status()["waiting"][0]["kind"].as_str() {
        Some("question") => drop(sandbox.gatefold("answer r yes").exits(0)),
        Some(_) => drop(sandbox.gatefold("approve r").exits(0)),
        None => return false,
    }
    true
}

fn outcomes(sandbox: &Sandbox) -> Vec<[Value; 3]> {
    let essence = |event: Value| {
        [&event["at"], &event["outcome"]["name"], &event["outcome"]["round"]].map(Value::clone)
    };
    sandbox.events("outcome_reached").into_iter().map(essence).collect()
}

#[test]
fn the_same_replies_give_the_same_run_hosted_or_driven() {
    for mode in ["task", "prototype"] {
        let (driven, hosted) = (Sandbox::new(), Sandbox::new());
        driven.run(&["run", mode, "add a flag", "--id=r", "--input=check=true", AGENT]);
        while respond(&driven) {
            driven.gatefold("resume r");
        }
        let parent = hosted.hosting(mode, "--input check=true");
        while hosted.status()["status"] != "ready" {
            if respond(&hosted) { drop(parent.looks()) } else { take_step(&hosted, &parent) }
        }
        parent.ends();
        assert_eq!((outcomes(&hosted), hosted.artifacts()), (outcomes(&driven), driven.artifacts()));
        for field in ["rounds", "status"] {
            assert_eq!(hosted.status()[field], driven.status()[field]);
        }
        assert_eq!(hosted.status()["rounds"]["loop/review"], 2);
        hosted.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_driver_finishes_a_run_that_a_host_began() {
    let sandbox = Sandbox::new();
    let parent = sandbox.in_loop("");
    parent.reviews(BLOCKING);
    parent.asks_in(&["cut short"], "subagent", &agent("builder"));
    sandbox.gatefold("resume r").exits(2).says("--agent");
    blocked(&parent.asks("write", &json!({})), "may not change files");
    sandbox.run(&["resume", "r", AGENT]).exits(0);
    sandbox.stands("completed", 2);
    assert_eq!((sandbox.calls().len(), parent.asks("write", &json!({}))), (2, json!({})));
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_host_takes_up_a_driven_run_and_adopts_its_call() {
    let sandbox = Sandbox::new().holding("loop/build 2");
    let (engine, parent) = (sandbox.start(&TASK), sandbox.parent("s"));
    sandbox.held();
    blocked(&parent.types("/workflow resume"), "process");
    engine.kill();
    has(&parent.types("/workflow resume")["instructions"], "Call `workflow_state`");
    sandbox.release();
    has(&parent.looks()["instructions"], "loop/review, round 2 of 3");
    parent.reviews(CLEAN);
    parent.ends();
    sandbox.stands("completed", 2);
    assert_eq!(sandbox.calls().len(), 6);
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_once_call_that_its_host_lost_is_in_doubt() {
    let sandbox = Sandbox::new();
    let mode = sandbox.mode("{ name = 'send', agent = 'sender', prompt = 'Send it.', once = true }");
    sandbox.hosting(&mode, "").asks("subagent", &agent("sender"));
    sandbox.run(&["resume", "r", AGENT]).exits(3);
    assert_eq!(
        (sandbox.status()["waiting"][0]["kind"].clone(), sandbox.calls().len()),
        (json!("in_doubt"), 0)
    );
}

#[test]
fn a_harness_starts_writes_and_ends_on_the_command_line() {
    let sandbox = Sandbox::new();
    sandbox.gatefold("start loop goal --session= --id r").exits(2);
    sandbox
        .gatefold("start loop goal --session s --id r --store ../elsewhere")
        .exits(0)
        .says("the subagent `recapper`");
    let write = |text: &str| sandbox.feed(GATEFOLD, &["write", "r", "--store=../elsewhere"], text).finish();
    write("A brief.").exits(1).says("WORKFLOW_HANDOFF_STATUS: ready");
    write(&format!("\u{feff}{}", HANDOFF.replace('\n', "\r\n"))).exits(0).says("is in loop/build");
    assert_eq!(sandbox.artifacts()["handoff.md"], HANDOFF);
    has(
        &sandbox.gatefold("resume r --session t --json --store ../elsewhere").exits(0).json()["instructions"],
        "loop/build",
    );
    sandbox.parent("t").reviews(CLEAN);
    sandbox.gatefold("end r --store ../elsewhere").exits(0).says("is completed");
}

#[test]
fn a_parent_takes_the_parts_of_a_fan_out_one_at_a_time() {
    let sandbox = Sandbox::new();
    let parent = sandbox.in_loop("--input reviewers=2");
    has(&parent.reviews(BLOCKING)["instructions"], "is in loop/review[2], round 1");
    has(&json!(sandbox.read(".gatefold/runs/r/.brief.md")), "number 2 of 2");
    parent.reviews(CLEAN);
    sandbox.stands("loop/build", 1);
    parent.builds();
    parent.reviews(CLEAN);
    sandbox.run(&["resume", "r", AGENT]).exits(0);
    sandbox.stands("completed", 2);
    assert_eq!(sandbox.calls().len(), 1);
    sandbox.gatefold("verify r").exits(0);
}
