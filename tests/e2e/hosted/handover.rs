//! One run, hosted or driven or first one and then the other.

use serde_json::{Value, json};

use super::parent::*;
use crate::test_project::*;

/// Gives whatever phase the run is in the scripted agent's reply.
fn take_step(project: &TestProject, parent: &Parent) {
    let status = project.status();
    let (phase, round) = (status["phase"].as_str().unwrap(), &status["round"]);
    let told = parent.looks()["instructions"].as_str().unwrap().to_owned();
    let role = told
        .split("`gatefold-")
        .nth(1)
        .unwrap()
        .split('`')
        .next()
        .unwrap();
    let script =
        format!("GATEFOLD_PHASE={phase} GATEFOLD_ROUND={round} GATEFOLD_ROLE={role} sh $NOTES/agent.sh");
    if told.contains("Then call `write_workflow_artifact`") {
        parent.writes(&project.shell(&script));
    } else {
        let id = parent.new_id();
        parent.asks_in(&[&id], "subagent", &agent(role));
        parent.gets(&id, &agent(role), said(&project.shell(&script)));
        parent.looks();
    }
}

/// Says whether the run waited.
fn respond(project: &TestProject) -> bool {
    match project.status()["waiting"][0]["kind"].as_str() {
        Some("question") => drop(project.gatefold("answer r yes").exits(0)),
        Some(_) => drop(project.gatefold("approve r").exits(0)),
        None => return false,
    }
    true
}

fn outcomes(project: &TestProject) -> Vec<[Value; 3]> {
    let essence = |event: Value| {
        [
            &event["at"],
            &event["outcome"]["name"],
            &event["outcome"]["round"],
        ]
        .map(Value::clone)
    };
    project
        .events("outcome_reached")
        .into_iter()
        .map(essence)
        .collect()
}

#[test]
fn the_same_replies_give_the_same_run_hosted_or_driven() {
    for mode in ["task", "prototype"] {
        let (driven, hosted) = (TestProject::new(), TestProject::new());
        driven.run(&["run", mode, "add a flag", "--id=r", "--input=check=true", AGENT]);
        while respond(&driven) {
            driven.gatefold("resume r");
        }
        let parent = hosted.hosting(mode, "--input check=true");
        while hosted.status()["status"] != "ready" {
            if respond(&hosted) {
                drop(parent.looks())
            } else {
                take_step(&hosted, &parent)
            }
        }
        parent.ends();
        assert_eq!(
            (outcomes(&hosted), hosted.artifacts()),
            (outcomes(&driven), driven.artifacts())
        );
        for field in ["rounds", "status"] {
            assert_eq!(hosted.status()[field], driven.status()[field]);
        }
        assert_eq!(hosted.status()["rounds"]["loop/review"], 2);
        hosted.gatefold("verify r").exits(0);
    }
}

#[test]
fn a_driver_finishes_a_run_that_a_host_began() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    parent.reviews(BLOCKING);
    parent.asks_in(&["cut short"], "subagent", &agent("builder"));
    project.gatefold("resume r").exits(2).says("--agent");
    blocked(&parent.asks("write", &json!({})), "may not change files");
    project.run(&["resume", "r", AGENT]).exits(0);
    project.stands("completed", 2);
    assert_eq!(
        (project.calls().len(), parent.asks("write", &json!({}))),
        (2, json!({}))
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_host_takes_up_a_driven_run_and_adopts_its_call() {
    let project = TestProject::new().holding("loop/build 2");
    let (engine, parent) = (project.start(&TASK), project.parent("s"));
    project.held();
    blocked(&parent.types("/workflow resume"), "process");
    engine.kill();
    has(
        &parent.types("/workflow resume")["instructions"],
        "Call `workflow_state`",
    );
    project.release();
    has(&parent.looks()["instructions"], "loop/review, round 2 of 3");
    parent.reviews(CLEAN);
    parent.ends();
    project.stands("completed", 2);
    assert_eq!(project.calls().len(), 6);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_once_call_that_its_host_lost_is_in_doubt() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'send', agent = 'sender', prompt = 'Send it.', once = true }");
    project.hosting(&mode, "").asks("subagent", &agent("sender"));
    project.run(&["resume", "r", AGENT]).exits(3);
    assert_eq!(
        (
            project.status()["waiting"][0]["kind"].clone(),
            project.calls().len()
        ),
        (json!("in_doubt"), 0)
    );
}

#[test]
fn a_harness_starts_writes_and_ends_on_the_command_line() {
    let project = TestProject::new();
    project.gatefold("start loop goal --session= --id r").exits(2);
    project
        .gatefold("start loop goal --session s --id r --store ../elsewhere")
        .exits(0)
        .says("the subagent `recapper`");
    let write = |text: &str| {
        project
            .feed(GATEFOLD, &["write", "r", "--store=../elsewhere"], text)
            .finish()
    };
    write("A brief.").exits(1).says("WORKFLOW_HANDOFF_STATUS: ready");
    write(&format!("\u{feff}{}", HANDOFF.replace('\n', "\r\n")))
        .exits(0)
        .says("is in loop/build");
    assert_eq!(project.artifacts()["handoff.md"], HANDOFF);
    has(
        &project
            .gatefold("resume r --session t --json --store ../elsewhere")
            .exits(0)
            .json()["instructions"],
        "loop/build",
    );
    project.parent("t").reviews(CLEAN);
    project
        .gatefold("end r --store ../elsewhere")
        .exits(0)
        .says("is completed");
}

#[test]
fn a_parent_takes_the_parts_of_a_fan_out_one_at_a_time() {
    let project = TestProject::new();
    let parent = project.in_loop("--input reviewers=2");
    has(
        &parent.reviews(BLOCKING)["instructions"],
        "is in loop/review[2], round 1",
    );
    has(
        &json!(project.read(".gatefold/runs/r/.brief.md")),
        "number 2 of 2",
    );
    parent.reviews(CLEAN);
    project.stands("loop/build", 1);
    parent.builds();
    parent.reviews(CLEAN);
    project.run(&["resume", "r", AGENT]).exits(0);
    project.stands("completed", 2);
    assert_eq!(project.calls().len(), 1);
    project.gatefold("verify r").exits(0);
}
