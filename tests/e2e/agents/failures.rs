//! What follows each way in which an agent fails.

use serde_json::{Value, json};

use super::presets::install;
use crate::test_project::*;

const ONE_CALL: &str = "{ name = 'a', agent = 'x', prompt = 'p', artifact = 'a' }";
const LIMITED: &str = r#"echo '{"retry_after_seconds": 18000}' >"$GATEFOLD_REPORT"; exit 1"#;

/// Returns once the run has stopped or is delayed.
fn replay(capture: &str) -> (TestProject, Value) {
    let mut project = TestProject::new();
    project.environment.insert("TZ", "UTC".into());
    let folder = format!(
        "{}/../tests/captured/failures/{capture}",
        env!("CARGO_MANIFEST_DIR")
    );
    // The captured reset times must stay in the future.
    let script = format!(
        "cd '{folder}'; [ ! -e out ] || sed 's/, 2027/, 2097/; s/1798902924/4000000000/' out; [ ! -e err ] || cat err >&2; exit $(cat rc)"
    );
    install(&project, capture.split('-').next().unwrap(), &script);
    let status = first_stop(&project);
    (project, status)
}

fn first_stop(project: &TestProject) -> Value {
    let _engine = project.start(&["run", &project.mode(ONE_CALL), "g", "--id=r"]);
    let mut status = Value::Null;
    eventually("the run stops or is delayed", || {
        status = serde_json::from_str(&project.gatefold("status r --json").stdout).unwrap_or_default();
        status["delays"][0].is_object() || status["status"] == "waiting" || status["status"] == "completed"
    });
    status
}

#[test]
fn each_captured_failure_leads_to_what_would_help() {
    for (captures, list, kind) in [
        (
            "claude-overloaded codex-capacity pi-overloaded gemini-503 gemini-retried",
            "delays",
            "outage",
        ),
        (
            "claude-overage claude-weekly codex-tpm codex-usage pi-google429 gemini-daily",
            "delays",
            "rate_limit",
        ),
        ("pi-length codex-empty", "delays", "back_off"),
        ("claude-revoked pi-nokey gemini-badkey", "waiting", "login"),
        (
            "claude-credit claude-longctx429 claude-nomodel claude-toolong codex-quota codex-context pi-responses429",
            "waiting",
            "error",
        ),
    ] {
        for capture in captures.split(' ') {
            let (_project, status) = replay(capture);
            assert_eq!(status[list][0]["kind"], kind, "{capture}: {status}");
            assert!(
                list == "delays" || status["usage"]["attempts"] == 1,
                "{capture}: {status}"
            );
        }
    }
}

#[test]
fn a_message_without_a_kind_leads_to_what_would_help() {
    let incomplete = "stream disconnected before completion: Incomplete response returned, reason:";
    let quota =
        "429 You exceeded your current quota, please check your plan and billing details. See https://";
    for (message, list, kind) in [
        ("terminated", "delays", "outage"),
        ("Flex capacity unavailable.", "delays", "outage"),
        ("WebSocket closed 1006", "delays", "outage"),
        ("499 The operation was cancelled.", "delays", "outage"),
        (&format!("{incomplete} max_output_tokens"), "delays", "back_off"),
        (&format!("{incomplete} content_filter"), "waiting", "error"),
        (&format!("{quota}ai.google.dev"), "delays", "rate_limit"),
        (&format!("{quota}platform.openai.com"), "waiting", "error"),
        (
            "rate limit exceeded: Request too large for m on tokens per min (TPM): Limit 3, Requested 4",
            "waiting",
            "error",
        ),
        ("You have reached your workspace credit limit", "waiting", "error"),
        ("You hit your spend cap for this month", "waiting", "error"),
        (
            "400 The provided model identifier is invalid.",
            "waiting",
            "error",
        ),
        ("API key expired. Please renew the API key.", "waiting", "login"),
    ] {
        let project = TestProject::new();
        let failed = json!({ "type": "turn.failed", "error": { "message": message } });
        install(&project, "codex", &format!("echo '{failed}'; exit 1"));
        let status = first_stop(&project);
        assert_eq!(status[list][0]["kind"], kind, "{message}: {status}");
        assert!(
            list == "delays" || status["usage"]["attempts"] == 1,
            "{message}: {status}"
        );
    }
}

#[test]
fn a_total_of_nothing_does_not_have_the_session_counted_again() {
    let project = TestProject::new();
    let script = r#"echo '{"type":"system","subtype":"init","session_id":"s"}'
        case $GATEFOLD_ATTEMPT in 1) n=1 failed=true ;; 2) n=0 failed=true ;; *) n=3 failed=false ;; esac
        echo '{"type":"result","is_error":'$failed',"result":"text","total_cost_usd":'$n',"modelUsage":{"m":{"outputTokens":'$n'}}}'"#;
    install(&project, "claude", script);
    project
        .run(&["run", &project.mode(ONE_CALL), "g", "--id=r"])
        .exits(0);
    assert_eq!(project.status()["usage"]["cost_usd"], 3.0);
}

#[test]
fn a_reset_time_is_kept_only_if_it_is_that_of_the_limit() {
    let until = |capture| {
        replay(capture).1["delays"][0]["until"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(until("codex-usage"), "2097-01-02T15:16:00.000Z");
    assert_eq!(until("claude-weekly"), "2096-10-02T07:06:40.000Z");
    assert!(!until("claude-overage").starts_with("2096"));
}

#[test]
fn a_reply_in_parts_is_kept_whole() {
    let reply = &replay("claude-maxtokens").0.artifacts()["a"];
    assert!(
        reply.contains("PART ONE") && reply.contains("PART TWO"),
        "{reply}"
    );
}

#[test]
fn retry_ends_a_delay_at_once_and_a_long_delay_is_notified() {
    let project = TestProject::new().hook(&format!(r#"[ -e "$NOTES/mended" ] || {{ {LIMITED}; }}"#));
    project.settings(r#"notify = 'echo $GATEFOLD_STATUS >>"$NOTES/told"'"#);
    let engine = project.start_mode(&ONE_CALL.replace('}', ", attempts = 1 }"));
    eventually("the user is told", || project.note("told") == "waiting\n");
    project.put_note("mended", "");
    project.gatefold("retry r").exits(0);
    engine.finish().exits(0);
    assert_eq!(project.note("told"), "waiting\ncompleted\n");
    project.gatefold("verify r").exits(0);
}

#[test]
fn the_next_agent_takes_over_with_the_conversation_and_the_log_says_who_did_what() {
    let project = TestProject::new();
    project.put_note("first.sh", &format!(r#"echo $GATEFOLD_PHASE >>"$NOTES/first"; [ $GATEFOLD_PHASE = a ] || {{ {LIMITED}; }}; echo The word is quince."#));
    project.settings(
        r#"agent = ["first", "second"]
        agents.first.command = 'sh "$NOTES/first.sh"'
        agents.second.command = 'sh "$NOTES/agent.sh"'"#,
    );
    let phase =
        |name| format!("{{ name = '{name}', agent = 'x', prompt = 'p', conversation = 'c', attempts = 1 }}");
    project
        .run(&[
            "run",
            &project.mode(&["a", "b", "c"].map(phase).join(",")),
            "g",
            "--id=r",
        ])
        .exits(0);
    // It is not asked again before its limit is reset.
    assert_eq!(project.note("first"), "a\nb\n");
    project.was_shown("b-1", &["The word is quince."], &[]);
    let is_by_first = |event: Value| event["report"]["agent"].as_str().unwrap().contains("first.sh");
    let by_first = Vec::from_iter(project.events("agent_reported").into_iter().map(is_by_first));
    assert_eq!(by_first, [true, true, false, false]);
    project.gatefold("log r").says("first.sh").says("agent.sh");
    project.gatefold("verify r").exits(0);
}

#[test]
fn when_every_agent_is_limited_the_run_waits_for_the_earliest() {
    let project = TestProject::new();
    project.put_note("limited.sh", &LIMITED.replace("18000", "'$1'"));
    project.settings(r#"agents.late.command = 'sh "$NOTES/limited.sh" 18000'
        agents.soon.command = '[ -e "$NOTES/asked" ] && exec echo Done.; touch "$NOTES/asked"; sh "$NOTES/limited.sh" 2'"#);
    project
        .run(&["run", &project.mode(ONE_CALL), "g", "--id=r", "--agent=soon,late"])
        .exits(0);
    assert_eq!(project.status()["usage"]["attempts"], 3);
}

#[test]
fn a_full_conversation_is_begun_afresh_and_a_retry_does_not_repeat_the_prompt() {
    let project = TestProject::new();
    let script = r#"cat >>"$NOTES/prompts"; echo '{"type":"system","subtype":"init","session_id":"s"}'
        echo '{"type":"assistant","message":{"id":"1","content":[{"type":"tool_use","name":"Read","input":{}}]}}'
        case "$GATEFOLD_PHASE $GATEFOLD_ATTEMPT $*" in
        'a 1'*) exit 1 ;;
        b*--resume*) echo '{"type":"result","is_error":true,"terminal_reason":"prompt_too_long","result":"Too long"}'; exit 1 ;;
        esac
        echo '{"type":"result","subtype":"success","is_error":false,"result":"done"}'"#;
    install(&project, "claude", script);
    let phases = "{ name = 'a', agent = 'x', prompt = 'First?', conversation = 'c' }, \
        { name = 'b', agent = 'x', prompt = 'Second?', conversation = 'c', attempts = 1 }";
    project
        .run(&["run", &project.mode(phases), "g", "--id=r"])
        .exits(0);
    let prompts = project.note("prompts");
    assert_eq!(
        prompts.split("Second?").next().unwrap().matches("First?").count(),
        1,
        "{prompts}"
    );
}

#[test]
fn any_program_that_speaks_the_agent_client_protocol_is_an_agent() {
    let project = TestProject::new();
    let answer =
        |id: u8, result: Value| format!("read -r line; echo '{}'\n", json!({ "id": id, "result": result }));
    let options =
        ["allow_always", "allow_once", "reject_once"].map(|kind| json!({ "kind": kind, "optionId": kind }));
    let asks = json!({ "id": "p", "method": "session/request_permission", "params": { "toolCall": { "kind": "edit", "title": "Edit it" }, "options": options } });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "text": "Done." } });
    let says = json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } });
    let usage = json!({ "totalTokens": 150, "cachedReadTokens": 40, "outputTokens": 10 });
    let script = [
        answer(1, json!({ "protocolVersion": 1 })),
        answer(2, json!({ "sessionId": "s" })),
        format!(
            "read -r line; echo '{asks}'; read -r line; echo \"$line\" >\"$NOTES/$GATEFOLD_PHASE\"; echo '{says}'\n"
        ),
        format!(
            "echo '{}'",
            json!({ "id": 3, "result": { "stopReason": "end_turn", "usage": usage } })
        ),
    ];
    project.put_note("acp.sh", &script.concat());
    project.settings(&format!(
        "agents.own = {{ preset = 'acp', program = '/bin/sh', args = [{:?}] }}",
        project.notes.join("acp.sh")
    ));
    let phases = format!("{ONE_CALL}, {{ name = 'b', agent = 'x', prompt = 'p', tools = 'read' }}");
    project
        .run(&["run", &project.mode(&phases), "g", "--id=r", "--agent=own"])
        .exits(0)
        .says("Edit it");
    assert!(project.note("a").contains("allow_once") && project.note("b").contains("reject_once"));
    assert_eq!(
        (project.artifacts()["a"].as_str(), project.tokens()),
        ("Done.", tokens_of(2))
    );
}

#[test]
fn a_fallback_that_is_logged_out_does_not_turn_a_wait_into_a_pause() {
    for agents in ["soon,claude", "claude,soon"] {
        let project = TestProject::new();
        install(
            &project,
            "claude",
            r#"echo '{"type":"result","is_error":true,"api_error_status":401,"result":"No."}'; exit 1"#,
        );
        project.put_note(
            "soon.sh",
            &format!(
                r#"[ -e "$NOTES/asked" ] && exec echo Done.; touch "$NOTES/asked"; {}"#,
                LIMITED.replace("18000", "3")
            ),
        );
        project.write("gatefold.toml", r#"agents.soon.command = 'sh "$NOTES/soon.sh"'"#);
        project
            .run(&["run", &project.mode(ONE_CALL), "g", "--id=r", "--agent", agents])
            .exits(0);
        assert_eq!(project.status()["usage"]["attempts"], 3);
    }
}

#[test]
fn another_agent_of_the_same_preset_gets_the_task_and_not_the_session() {
    let project = TestProject::new();
    let script = r#"echo '{"type":"system","subtype":"init","session_id":"s"}'
        case "$*" in
        *second*) echo "$* $(cat)" >"$NOTES/given"; echo '{"type":"result","is_error":false,"result":"done"}' ;;
        *) echo '{"type":"result","is_error":true,"api_error_status":429,"result":"No."}'; exit 1 ;;
        esac"#;
    install(&project, "claude", script);
    project.write(
        "gatefold.toml",
        &format!(
            "agents.b = {{ preset = 'claude', program = {:?}, args = ['second'] }}",
            project.notes.join("program")
        ),
    );
    project
        .run(&[
            "run",
            &project.mode(&ONE_CALL.replace("'p'", "'The task.'")),
            "g",
            "--agent=claude,b",
        ])
        .exits(0);
    let given = project.note("given");
    assert!(
        given.contains("The task.") && !given.contains("--resume"),
        "{given}"
    );
}

#[test]
fn a_crash_or_a_broken_stream_is_a_failed_attempt() {
    let opening = r#"read -r line; echo '{"id":1,"result":{"protocolVersion":1}}'; read -r line; echo '{"id":2,"result":{"sessionId":"s"}}'; read -r line"#;
    let chunk = |text: &str| {
        format!(
            r#"printf '%s\n' '{{"method":"session/update","params":{{"sessionId":"s","update":{{"sessionUpdate":"agent_message_chunk","content":{{"text":"{text}"}}}}}}}}'"#
        )
    };
    let end = r#"echo '{"id":3,"result":{"stopReason":"end_turn"}}'"#;
    for (rest, words) in [
        (
            format!("{}; {}; {end}", chunk("Findings:"), chunk(r"A bug \ud83d")),
            "invalid JSON",
        ),
        ("sleep 600 & exit 1".to_owned(), "without an answer"),
        (
            "echo near your rate limit, at authentication.js >&2; exit 1".to_owned(),
            "authentication.js",
        ),
    ] {
        let project = TestProject::new();
        project.put_note("acp.sh", &format!("{opening}; {rest}"));
        project.settings(&format!(
            "agents.own = {{ preset = 'acp', program = '/bin/sh', args = [{:?}] }}",
            project.notes.join("acp.sh")
        ));
        let mode = project.mode(&ONE_CALL.replace('}', ", attempts = 1, timeout = 60 }"));
        project
            .run(&["run", &mode, "g", "--id=r", "--agent=own"])
            .exits(3)
            .says(words)
            .says("no attempts are left");
    }
}

/// Plays OpenCode, whose turn ends with the fields `answer`, and whose export says that it had this `finish`.
fn status_after_opencode(answer: &str, finish: &str) -> Value {
    let project = TestProject::new();
    let export =
        json!({ "info": { "tokens": { "input": 1 } }, "messages": [{ "info": { "finish": finish } }] });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "text": "Half of a" } });
    let chunk = json!({ "method": "session/update", "params": { "sessionId": "s", "update": update } });
    let script = format!(
        r#"[ $1 != export ] || exec echo '{export}'
        read -r line; echo '{{"id":1,"result":{{"protocolVersion":1}}}}'; read -r line; echo '{{"id":2,"result":{{"sessionId":"s"}}}}'
        read -r line; echo '{chunk}'; echo '{{"id":3,{answer}}}'; read -r line"#
    );
    install(&project, "opencode", &script);
    first_stop(&project)
}

#[test]
fn a_reply_of_opencode_counts_only_if_the_model_has_ended_it() {
    let ended = |finish| status_after_opencode(r#""result":{"stopReason":"end_turn"}"#, finish);
    assert_eq!(ended("stop")["status"], "completed");
    for finish in ["length", "other", "content-filter"] {
        assert_ne!(ended(finish)["status"], "completed", "{finish}");
    }
}

#[test]
fn an_outage_without_a_status_is_known_by_its_words() {
    for (words, kind) in [
        ("Bad Gateway", "outage"),
        ("Internal server error", "outage"),
        ("The socket connection was closed unexpectedly", "outage"),
        (
            "You exceeded your current quota. Please retry in 20s.",
            "rate_limit",
        ),
    ] {
        let status = status_after_opencode(
            &format!(r#""error":{{"code":-32603,"message":"{words}"}}"#),
            "error",
        );
        assert_eq!(status["delays"][0]["kind"], kind, "{words}");
    }
}

#[test]
fn many_short_delays_are_notified_and_status_names_the_fallback_that_is_logged_out() {
    let project = TestProject::new();
    project.put_note("limited.sh", &LIMITED.replace("18000", "120"));
    install(
        &project,
        "claude",
        r#"echo '{"type":"result","is_error":true,"api_error_status":401,"result":"No."}'; exit 1"#,
    );
    project.write(
        "gatefold.toml",
        r#"agents.limited.command = 'sh "$NOTES/limited.sh"'
        notify = 'touch "$NOTES/told"'"#,
    );
    let _engine = project.start(&[
        "run",
        &project.mode(ONE_CALL),
        "g",
        "--id=r",
        "--agent=claude,limited",
    ]);
    for delays in 1..=8 {
        eventually("the run is delayed", || {
            project.gatefold("log r").stdout.matches("waits out").count() == delays
        });
        assert!(delays == 8 || !project.notes.join("told").exists());
        if delays < 8 {
            project.gatefold("retry r").exits(0);
        }
    }
    project
        .gatefold("status r")
        .says("is logged out or cannot be used");
    eventually("the user is told", || project.notes.join("told").exists());
}

#[test]
fn a_driver_in_the_background_tries_a_failed_notice_again() {
    let project = TestProject::new();
    project.settings(r#"notify = '! mkdir "$NOTES/failed" && touch "$NOTES/told"'"#);
    project
        .run(&["run", &project.mode(ONE_CALL), "g", AGENT, "--detach"])
        .exits(0);
    eventually("the user is told", || project.notes.join("told").exists());
}
