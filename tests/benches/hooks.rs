//! How long a whole hook process takes on a run of 10,000 events, against starting Node.js to do nothing.

use std::path::Path;

use gatefold_test_support::measure;
use gatefold_test_support::measure::{median, timed};
use serde_json::{Value, json};

const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
const EVENTS: u64 = 10_000;
const REPEATS: usize = 101;
const BLOCKING: &str = "A finding.\n\nWORKFLOW_REVIEW_STATUS: blocking";

/// One round of the loop, and other calls beside it: each hook's name, payload, and words that its answer must have.
fn round(number: usize) -> Vec<(&'static str, Value, &'static str)> {
    let event = |kind: &str, tool: &str, agent: &str| {
        let id = format!("{tool}-{agent}-{number}");
        json!({ "type": kind, "session": "s", "toolName": tool, "toolCallId": id, "batch": [id],
            "input": { "agent": agent, "task": "Go on." }, "content": [{ "type": "text", "text": BLOCKING }] })
    };
    vec![
        (
            "no run bound",
            json!({ "type": "tool_call", "session": "other", "toolName": "write" }),
            "{}",
        ),
        ("a read", event("tool_call", "read", ""), "{}"),
        ("a blocked edit", event("tool_call", "edit", ""), "Refused"),
        (
            "another subagent's call",
            event("tool_call", "subagent", "scout"),
            "\"output\":false",
        ),
        (
            "another subagent's result",
            event("tool_result", "subagent", "scout"),
            "is in loop/build",
        ),
        (
            "the builder's call",
            event("tool_call", "subagent", "builder"),
            "\"output\":false",
        ),
        (
            "the builder's result",
            event("tool_result", "subagent", "builder"),
            "is in loop/review",
        ),
        (
            "the reviewer's call",
            event("tool_call", "subagent", "commentator"),
            "\"output\":false",
        ),
        (
            "the reviewer's result",
            event("tool_result", "subagent", "commentator"),
            "gave `blocking`",
        ),
    ]
}

fn play(project: &Path, number: usize) -> Vec<f64> {
    let hook = |(name, payload, words): (&str, Value, &str)| {
        let (took, answer) = timed(project, GATEFOLD, &["hook", "pi"], &payload.to_string());
        assert!(answer.contains(words), "{name}: {answer}");
        if name == "the builder's call" {
            std::fs::write(project.join("built"), number.to_string()).unwrap();
        }
        took
    };
    round(number).into_iter().map(hook).collect()
}

#[expect(clippy::print_stdout)]
fn main() {
    let folder = measure::scratch();
    let project = folder.path();
    // Git reads a file again and again if it is as new as the index.
    let files = "git init -q; for n in $(seq 200); do seq $n 999 >$n; done; sleep 1; git add .";
    timed(
        project,
        "sh",
        &[
            "-c",
            &format!("{files}; git -c user.name=b -c user.email=b@example.invalid commit -qm files"),
        ],
        "",
    );
    timed(
        project,
        GATEFOLD,
        &[
            "start",
            "loop",
            "a goal",
            "--session=s",
            "--id=r",
            "--input=rounds=9999",
        ],
        "",
    );
    timed(
        project,
        GATEFOLD,
        &["write", "r"],
        "WORKFLOW_HANDOFF_STATUS: ready",
    );
    let events = || {
        let status: Value =
            serde_json::from_str(&timed(project, GATEFOLD, &["status", "--json"], "").1).unwrap();
        status["events"].as_u64().unwrap()
    };
    let mut rounds = 0..;
    while events() < EVENTS {
        play(project, rounds.next().unwrap());
    }

    let repeat = |number| (timed(project, "node", &["-e", ""], "").0, play(project, number));
    let repeats: Vec<_> = rounds.take(REPEATS).map(repeat).collect();
    println!(
        "node -e \"\" takes {:.1} ms",
        1e3 * median(repeats.iter().map(|(node, _)| *node))
    );
    for (index, (name, ..)) in round(0).into_iter().enumerate() {
        let ratio = median(repeats.iter().map(|(node, hooks)| hooks[index] / node));
        println!("{name:<28}{ratio:.2}");
    }
}
