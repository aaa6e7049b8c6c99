//! Hooks with no run, no store, or no sense in their payload.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::parent::*;
use crate::test_project::*;

fn payloads(session: &str) -> Vec<(&'static str, Value)> {
    let pi = ["session_start", "input", "tool_call", "tool_result", "stop"].map(|kind| {
        let input = json!({ "agent": "builder", "chain": [{ "parallel": [agent("a")] }] });
        let details = json!({ "results": [{ "finalOutput": "x", "usage": { "input": 1 } }] });
        ("pi", json!({ "type": kind, "session": session, "text": "hello", "toolName": "subagent", "toolCallId": kind,
            "input": input, "batch": [kind], "details": details, "content": [{ "type": "text", "text": "x" }] }))
    });
    let claude = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", "Stop"].map(|event| {
        ("claude", json!({ "hook_event_name": event, "session_id": session, "prompt": "hello", "tool_name": "Agent",
            "tool_use_id": event, "tool_input": { "subagent_type": "builder" }, "tool_response": { "status": "completed" } }))
    });
    pi.into_iter().chain(claude).collect()
}

fn assert_untouched(project: &TestProject, session: &str) {
    let listing = || project.shell("find .. -printf '%p %s %T@\n' | sort");
    let before = listing();
    for (host, payload) in payloads(session) {
        assert_eq!(
            project
                .feed(GATEFOLD, &["hook", host], payload.to_string())
                .finish()
                .exits(0)
                .json(),
            json!({})
        );
    }
    assert_eq!(listing(), before);
}

#[test]
fn with_no_run_bound_a_hook_changes_nothing_and_leaves_the_store_shut() {
    assert_untouched(&TestProject::without_git("plain"), "s");
    let mut project = TestProject::new();
    assert_untouched(&project, "s");
    // Whoever opens the store writes to its lock.
    project.in_loop("");
    assert_untouched(&project, "another");
    project
        .environment
        .insert("GATEFOLD_CALL", "an agent of a driven run".into());
    assert_untouched(&project, "s");
}

fn assert_held(parent: &Parent, why: &str) {
    blocked(&parent.asks("subagent", &agent("commentator")), why);
    assert_eq!(parent.asks("read", &json!({})), json!({}));
}

#[test]
fn a_store_that_is_gone_or_damaged_blocks_transitions_and_says_why() {
    let project = TestProject::new();
    let parent = project.in_loop("");
    project.shell("mv .git/gatefold ../aside");
    assert_held(&parent, "cannot be found");
    for answer in [
        parent.asks("end_workflow", &json!({})),
        parent.asks("write", &json!({})),
        parent.ends(),
    ] {
        blocked(&answer, "/workflow leave");
    }
    has(
        &parent.gets("1", &agent("commentator"), said(CLEAN))["instructions"],
        "may not have recorded",
    );
    assert!(!project.store().exists());

    project.shell("mv ../aside .git/gatefold");
    parent.builds();
    project.shell("echo 'This is no journal, though it is long enough for one.' >.git/gatefold/journal");
    assert_held(&parent, "journal");
    parent.types("/workflow leave");
    assert_eq!(parent.asks("write", &json!({})), json!({}));
}

#[test]
fn a_suspended_owner_of_the_store_blocks_transitions_and_is_named() {
    let project = TestProject::new().holding("a 1");
    let parent = project.in_loop("");
    let mut owner = project.start(&[
        "run",
        &project.mode("{ name = 'a', agent = 'x', prompt = 'p' }"),
        "g",
        AGENT,
    ]);
    project.held();
    owner.signal(Signal::STOP);
    assert_held(&parent, &format!("kill -CONT {}", owner.child().id()));
    project.release();
}

#[test]
fn a_payload_that_is_no_event_is_refused_with_its_cause() {
    let project = TestProject::new();
    let deep = "[".repeat(100_000);
    for host in ["pi", "claude"] {
        for payload in [
            &b""[..],
            b"{",
            b"[]",
            b"null",
            b"\xff\xfe",
            b"{} {}",
            br#"{"type":7}"#,
            deep.as_bytes(),
        ] {
            project
                .feed(GATEFOLD, &["hook", host], payload)
                .finish()
                .exits(1)
                .says("payload cannot be used");
        }
        let long = project.feed(
            GATEFOLD,
            &["hook", host, "--limits=hook-payload=1KiB"],
            " ".repeat(1025),
        );
        long.finish().exits(1).says("`hook-payload` limit");
    }
}

#[test]
fn half_a_character_does_not_let_a_call_through() {
    let project = TestProject::new();
    project.in_loop("");
    let payload = r#"{"type":"tool_call","session":"s","toolName":"write","input":{"a":"\ud83d","b":"\ude00 \ud83d\n"}}"#;
    blocked(
        &project
            .feed(GATEFOLD, &["hook", "pi"], payload)
            .finish()
            .exits(0)
            .json(),
        "may not change files",
    );
}

/// Replaces one value somewhere inside.
fn garble(value: &mut Value, random: &mut fastrand::Rng) {
    let inner = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(inner).filter(|_| random.u8(..5) > 0) {
        Some(inner) => garble(inner, random),
        None => {
            let odd = json!([
                null,
                true,
                -1,
                u64::MAX,
                1e300,
                "",
                "é".repeat(300),
                "\0",
                [],
                [[]],
                {},
                "/workflow é"
            ]);
            *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

#[test]
fn no_garbled_payload_panics_or_spoils_the_log() {
    let (project, mut random) = (TestProject::new(), fastrand::Rng::with_seed(4));
    project.in_loop("");
    for (host, mut payload) in payloads("s").into_iter().cycle().take(330) {
        (0..2).for_each(|_| garble(&mut payload, &mut random));
        let ran = project
            .feed(GATEFOLD, &["hook", host], payload.to_string())
            .finish();
        assert!(matches!(ran.code, Some(0 | 1)), "{payload}: {}", ran.stderr);
    }
    project.gatefold("verify r").exits(0);
}
