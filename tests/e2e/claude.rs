//! `--agent claude`: on output captured from Claude Code, and on the real program against a fake model.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::fake_model::{Asked, FakeModel, Turn};
use crate::sandbox::*;

const ONE_CALL: &str = "{ name = 'a', agent = 'x', prompt = 'p', attempts = 1, artifact = 'a' }";

/// Puts a `claude` on the PATH that prints a captured file, and then runs `after`.
fn replaying(capture: &str, after: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let capture = format!("{}/../tests/captured/claude/{capture}", env!("CARGO_MANIFEST_DIR"));
    sandbox
        .put_note("bin/claude", &format!("#!/bin/sh\necho $$ >\"$NOTES/pid\"\ncat '{capture}'\n{after}\n"));
    std::fs::set_permissions(sandbox.notes.join("bin/claude"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", sandbox.notes.display(), sandbox.environment["PATH"]);
    sandbox.environment.insert("PATH", path);
    sandbox
}

fn start(sandbox: &Sandbox, phases: &str) -> Running {
    sandbox.start(&["run", &sandbox.mode(phases), "g", "--id=r", "--agent=claude"])
}

#[test]
fn a_final_result_is_kept_though_the_program_never_exits() {
    let sandbox = replaying("result-ok.json", "exec sleep 600");
    start(&sandbox, ONE_CALL).finish().exits(0);
    assert_eq!(sandbox.artifacts()["a"], "first answer");
    assert!(!is_alive(sandbox.note("pid").trim().parse().unwrap()));
    let usage = &sandbox.status()["usage"];
    assert_eq!(
        json!([usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"], usage["cost_usd"]]),
        json!([100, 40, 10, 0.000608])
    );
}

#[test]
fn an_error_is_never_taken_for_a_reply() {
    for (capture, kind, words) in [
        ("stream-error-401.jsonl", "login", "logged in"),
        ("result-no-key.json", "login", "Not logged in"),
        ("stream-error-500.jsonl", "error", "500"),
        ("result-max-turns.json", "error", "maximum number of turns"),
    ] {
        let sandbox = replaying(capture, "exit 1");
        start(&sandbox, ONE_CALL).finish().exits(3).says(words);
        assert_eq!(sandbox.status()["waiting"][0]["kind"], kind, "{capture}");
    }
}

#[test]
fn a_rate_limit_is_a_wait_that_outlasts_a_kill() {
    let sandbox = replaying("stream-error-429.jsonl", "exit 1");
    let engine = start(&sandbox, ONE_CALL);
    eventually("the run is delayed", || sandbox.gatefold("status r").stdout.contains("after a rate limit"));
    let delays = sandbox.status()["delays"].clone();
    engine.kill();
    let _resumed = sandbox.start(&["resume"]);
    eventually("the run is resumed", || sandbox.events("run_resumed").len() == 1);
    let status = sandbox.status();
    assert_eq!(
        json!([status["delays"], status["rounds"], status["usage"]["attempts"]]),
        json!([delays, {}, 1])
    );
}

/// A sandbox whose `claude` is the one that `.ci/run` installed, and which can reach nothing but `model`.
fn with_real_claude(model: &FakeModel) -> Sandbox {
    let interfaces = std::fs::read_to_string("/proc/self/net/dev").unwrap();
    assert!(
        interfaces.lines().skip(2).all(|line| line.trim_start().starts_with("lo:")),
        "run this through .ci/run"
    );
    let agents = std::env::var("GATEFOLD_TEST_AGENTS").expect("run this through .ci/run");
    let mut sandbox = Sandbox::new();
    sandbox.environment.extend([
        ("PATH", format!("{agents}:/usr/bin:/bin")),
        ("TMPDIR", sandbox.notes.display().to_string()),
        ("ANTHROPIC_BASE_URL", model.url()),
        ("ANTHROPIC_API_KEY", "dummy".into()),
        ("CLAUDE_CODE_MAX_RETRIES", "0".into()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ("DISABLE_AUTOUPDATER", "1".into()),
        ("DISABLE_TELEMETRY", "1".into()),
    ]);
    sandbox
}

fn play_task(asked: &Asked) -> Turn {
    let has = |words| asked.prompt.contains(words);
    let say = |text: &str| Turn::Say(text.to_owned());
    match asked.earlier_turns {
        // The plan forgets its marker, so that the conversation is continued.
        0 if has("You are the architect") => say("Add the flag to flags.txt."),
        _ if has("You are the architect") => say("WORKFLOW_PLAN_STATUS: ready"),
        _ if has("You are the explorer") => say("Nothing to reuse."),
        _ if has("You are the recapper") => {
            say("List --verbose in flags.txt.\nWORKFLOW_HANDOFF_STATUS: ready")
        }
        0 if has("You are the builder") && has("It has no short form") => {
            Turn::Use("Bash", json!({ "command": "echo -v >>flags.txt" }))
        }
        0 if has("You are the builder") => {
            Turn::Use("Write", json!({ "file_path": "flags.txt", "content": "--verbose\n" }))
        }
        _ if has("You are the builder") => say("Built."),
        0 => Turn::Use("Read", json!({ "file_path": ".gatefold/runs/r/.changes.diff" })),
        1 => Turn::Use("Write", json!({ "file_path": "sneaky.txt", "content": "x" })),
        _ if has("in round 1") => say("It has no short form.\n\nWORKFLOW_REVIEW_STATUS: blocking"),
        _ => say("Good.\n\nWORKFLOW_REVIEW_STATUS: clean"),
    }
}

#[test]
#[ignore = "needs Claude Code, in a network namespace with only loopback"]
fn real_claude_code_completes_task_with_a_blocking_round() {
    let model = FakeModel::start(play_task);
    let sandbox = with_real_claude(&model);
    sandbox.run(&["run", "task", "add a --verbose flag", "--agent", "claude", "--id=r"]).exits(0);
    assert_eq!(sandbox.read("flags.txt"), "--verbose\n-v\n");
    assert_eq!(sandbox.shell("git status --short"), "?? flags.txt\n");
    let artifacts = sandbox.artifacts();
    assert_eq!(artifacts["plan.md"], "Add the flag to flags.txt.\n\nWORKFLOW_PLAN_STATUS: ready");
    assert!(
        artifacts["loop-review-1.md"].ends_with("blocking")
            && artifacts["loop-complete.md"].contains("2 rounds")
    );
    sandbox.gatefold("verify r").exits(0);

    let answered = model.answered.lock().unwrap();
    for asked in answered.iter().filter(|asked| !asked.prompt.contains("You are the builder")) {
        let offered = |tool: &str| asked.tools.iter().any(|offered| offered == tool);
        assert_eq!(
            ["Read", "Write", "Edit", "Bash", "Agent"].map(offered),
            [true, false, false, false, false]
        );
    }
    let (usage, replies) = (&sandbox.status()["usage"], answered.len());
    assert_eq!(
        json!([usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]]),
        json!([100 * replies, 40 * replies, 10 * replies])
    );
}

#[test]
#[ignore = "needs Claude Code, in a network namespace with only loopback"]
fn real_claude_code_goes_on_in_the_same_conversation_after_ctrl_c_and_a_server_error() {
    let mut failed_once = false;
    let model = FakeModel::start(move |asked| match asked.earlier_turns {
        0 => Turn::Use("Bash", json!({ "command": "echo $$ >>\"$NOTES/held\"; sleep 600" })),
        _ if !std::mem::replace(&mut failed_once, true) => Turn::Refuse(500),
        _ => Turn::Say("Went on.".into()),
    });
    let sandbox = with_real_claude(&model);
    let mut engine = start(&sandbox, "{ name = 'a', agent = 'x', prompt = 'p', artifact = 'a' }");
    let tool = sandbox.held();
    engine.signal(Signal::INT);
    engine.finish().exits(130);
    assert!(!is_alive(tool));
    sandbox.gatefold("resume").exits(0).says("attempt 2 failed");
    assert_eq!((sandbox.artifacts()["a"].as_str(), sandbox.note("held").lines().count()), ("Went on.", 1));
}
