//! The presets, on output that was captured from the real programs.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::test_project::*;

/// Makes this script the preset's program, and the preset the default agent.
pub(super) fn install(project: &TestProject, preset: &str, script: &str) {
    project.put_note("program", &format!("#!/bin/sh\n{script}\n"));
    let program = project.notes.join("program");
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    project.settings(&format!(
        "agent = '{preset}'\nagents.{preset}.program = {program:?}"
    ));
}

/// Shell code that reports why a reply ended, as Gemini CLI does.
fn telemetry(reason: &str) -> String {
    let attributes =
        json!({ "event.name": "gemini_cli.api_response", "role": "main", "finish_reasons": [reason] });
    format!(
        "echo '{}' >>\"${{GEMINI_TELEMETRY_OUTFILE:-/dev/null}}\"",
        json!({ "attributes": attributes })
    )
}

/// Starts a run of one call, whose program prints `capture` and then runs `after`.
fn replay(capture: &str, after: &str) -> (TestProject, Running) {
    let (project, preset) = (TestProject::new(), capture.split('/').next().unwrap());
    let stream = if capture.contains("stderr") { 2 } else { 1 };
    let path = format!("{}/../tests/captured/{capture}", env!("CARGO_MANIFEST_DIR"));
    install(
        &project,
        preset,
        &format!(
            "echo $$ >\"$NOTES/pid\"\nfor _ in 1 2 3; do {}; done\ncat '{path}' >&{stream}\n{after}",
            telemetry("stop")
        ),
    );
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1, artifact = 'a' }");
    let engine = project.start(&["run", &mode, "g", "--id=r"]);
    (project, engine)
}

#[test]
fn the_final_text_and_the_usage_are_read() {
    for (capture, reply, requests, cost) in [
        ("claude/result-ok.json", "first answer", 1, json!(0.000608)),
        (
            "claude/stream-subagent-background.jsonl",
            "parent done",
            5,
            json!(0.00304),
        ),
        ("codex/stream-write.jsonl", "done", 2, json!(null)),
        ("pi/stream-ok.jsonl", "first answer", 2, json!(0.000308)),
        ("gemini/stream-subagent.jsonl", "parent done", 5, json!(null)),
    ] {
        let (project, engine) = replay(capture, "");
        engine.finish().exits(0);
        assert_eq!(
            (project.artifacts()["a"].as_str(), project.tokens()),
            (reply, tokens_of(requests)),
            "{capture}"
        );
        assert_eq!(project.status()["usage"]["cost_usd"], cost, "{capture}");
    }
}

#[test]
fn a_reply_of_gemini_is_whole_only_if_its_telemetry_or_its_last_line_says_so() {
    for (report, reply, exit) in [
        (telemetry("stop"), "Text.", 0),
        (telemetry("stop"), "Text.\nEND-OF-REPLY", 0),
        (String::new(), "Text.\nEND-OF-REPLY", 0),
        (String::new(), "Text.", 3),
        (telemetry("max_tokens"), "Text.", 3),
        (telemetry("safety"), "Text.\nEND-OF-REPLY", 3),
        (telemetry("recitation"), "Text.", 3),
        (
            telemetry("stop") + r#"; echo '{"attrib' >>"$GEMINI_TELEMETRY_OUTFILE""#,
            "Text.",
            3,
        ),
        (
            telemetry("stop") + r#"; echo '{"type":"tool_result"}'"#,
            "Text.",
            3,
        ),
        (
            telemetry("stop")
                + r#"; echo '{"type":"error","severity":"warning","message":"Loop detected, so cut off"}'"#,
            "Text.",
            3,
        ),
    ] {
        let project = TestProject::new();
        let lines = [
            json!({ "type": "message", "role": "assistant", "content": reply }),
            json!({ "type": "result", "status": "success" }),
        ];
        project.put_note("out", &format!("{}\n{}\n", lines[0], lines[1]));
        install(&project, "gemini", &format!("{report}\ncat ~/out"));
        let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1, artifact = 'a' }");
        let ran = project.run(&["run", &mode, "g", "--id=r"]).exits(exit);
        match exit {
            0 => assert_eq!(project.artifacts()["a"], "Text."),
            _ => _ = ran.says("cut off"),
        }
    }
}

#[test]
fn a_final_result_is_kept_though_the_program_never_exits() {
    let (project, engine) = replay("claude/result-ok.json", "exec sleep 600");
    engine.finish().exits(0);
    assert_eq!(project.artifacts()["a"], "first answer");
    assert!(!is_alive(project.note("pid").trim().parse().unwrap()));
}

#[test]
fn an_error_is_never_taken_for_a_reply() {
    for (capture, status, kind, words) in [
        ("claude/stream-error-401.jsonl", 1, "login", "401"),
        ("claude/result-no-key.json", 1, "login", "Not logged in"),
        (
            "claude/result-max-turns.json",
            1,
            "error",
            "maximum number of turns",
        ),
        ("claude/result-budget.json", 1, "budget", "maximum budget"),
        ("codex/stream-error-401.jsonl", 1, "login", "401"),
        ("codex/stream-no-key.jsonl", 1, "login", "FAKE_KEY"),
        ("pi/stream-error-401.jsonl", 0, "login", "401"),
        ("gemini/stderr-error-401.json", 145, "login", "scripted failure"),
    ] {
        let (project, engine) = replay(capture, &format!("exit {status}"));
        engine.finish().exits(3).says(words);
        assert_eq!(project.status()["waiting"][0]["kind"], kind, "{capture}");
    }
}

#[test]
fn a_rate_limit_or_an_outage_is_a_wait_that_outlasts_a_kill() {
    let captures = [
        ("claude/stream-error-429.jsonl", 1),
        ("codex/stream-error-429.jsonl", 1),
        ("pi/stream-error-429.jsonl", 0),
        ("gemini/stderr-error-429.json", 173),
        ("claude/stream-error-500.jsonl", 1),
        ("codex/stream-error-500.jsonl", 1),
        ("pi/stream-error-500.jsonl", 0),
        ("gemini/stderr-error-500.json", 244),
    ];
    for (capture, status) in captures {
        let (project, engine) = replay(capture, &format!("exit {status}"));
        let why = if capture.contains("429") {
            "rate_limit"
        } else {
            "outage"
        };
        eventually(capture, || {
            let status = project.gatefold("status r --json");
            status.code == Some(0) && status.json()["delays"][0]["kind"] == why
        });
        // An outage's first delay may be over before the run is resumed.
        if why == "outage" {
            continue;
        }
        let delays = project.status()["delays"].clone();
        engine.kill();
        let _resumed = project.start(&["resume"]);
        eventually("the run is resumed", || project.events("run_resumed").len() == 1);
        let status = project.status();
        assert_eq!(
            json!([status["delays"], status["rounds"], status["usage"]["attempts"]]),
            json!([delays, {}, 1])
        );
    }
}

#[test]
fn a_timeout_of_unknown_cost_does_not_hand_the_same_money_out_again() {
    let project = TestProject::new();
    let line =
        json!({ "type": "assistant", "message": { "id": "1", "usage": { "input_tokens": 1_000_000 } } });
    install(&project, "claude", &format!("echo '{line}'; exec sleep 600"));
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = 'p', timeout = 1 }");
    project
        .run(&["run", &mode, "g", "--id=r", "--budget=usd=5"])
        .exits(3)
        .says("the money may be gone");
    assert_eq!(project.status()["usage"]["attempts"], 1);
}

#[test]
fn a_projects_agent_table_adds_to_the_users() {
    let project = TestProject::new();
    install(&project, "codex", r#"echo "$@" >"$NOTES/arguments""#);
    project.write(
        "gatefold.toml",
        "agents.codex = { model = 'cheap', args = ['--ephemeral'] }",
    );
    project
        .run(&[
            "run",
            &project.mode("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }"),
            "g",
        ])
        .exits(3);
    assert!(
        project
            .note("arguments")
            .ends_with("--model cheap --ephemeral -\n")
    );
}
