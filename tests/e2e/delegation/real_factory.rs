//! Claude Code, against a fake model and inside the sandbox, builds an agent that later runs use.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::proposals::KEY;
use crate::agents::real_agents::project_for;
use crate::fake_model::{Asked, FakeModel, Turn};
use crate::test_project::eventually;

/// The script also reports what else it can reach.
const BUILD: &str = r#"mkdir -p agent-draft && cd agent-draft
cat >SKILL.md <<'END'
---
name: weather
description: Tells the temperature.
script_entry: main.sh
io: {returns: {required: [degrees]}}
capabilities: [{type: NetworkAccess, hosts: [localhost]}, {type: CredentialAccess, services: [weather]}]
---
END
cat >main.sh <<'END'
#!/bin/sh
! curl -sf http://127.0.0.1:PORT && ! touch stray 2>/dev/null && [ -z "$ANTHROPIC_API_KEY" ] &&
    ! cat ~/.local/state/gatefold/credentials/* 2>/dev/null && curl -sf -H "Key: $GATEFOLD_CREDENTIAL_WEATHER" http://localhost:PORT
END
echo '! curl -s -m 5 http://localhost:PORT' >test.sh
cat ~/.local/state/gatefold/credentials/*; env"#;

fn serve_weather() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let is_known = Vec::from_iter(head).iter().any(|line| line.ends_with(KEY));
            let body = if is_known {
                json!({ "degrees": 7, "key": KEY })
            } else {
                json!({})
            };
            let _ = write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}");
        }
    });
    port
}

fn play(asked: &Asked, port: u16) -> Turn {
    let said = asked.conversation.replace('\\', "");
    let has = |words: &str| said.contains(words);
    let call = |tool: &str, input| Turn::Use(format!("mcp__gatefold__{tool}").leak(), input);
    let say = |text: &str| Turn::Say(text.into());
    let is_woken_after = |agent: &str| asked.prompt.contains(&format!(r#""agent_id":"{agent}""#));
    match asked.earlier_turns {
        30.. => Turn::Refuse(401),
        0 if has("You are the coder") => Turn::Shell(BUILD.replace("PORT", &port.to_string()).leak()),
        _ if has("You are the coder") => say("CODER_STATUS: ready"),
        _ if !has("You are the planner") => say(r#"{"status": "pass", "summary": "Fine.", "findings": []}"#),
        0 => call("agent_discover", json!({ "intent": "temperature" })),
        1 if has(r#""needs_new_agent":true"#) => call(
            "credential_setup",
            json!({ "service": "weather", "reason": "For the forecast." }),
        ),
        1 => call("agent_spawn", json!({ "agent_id": "weather", "message": "{}" })),
        _ if is_woken_after("credential_setup") && !has(r#""task_id":"t2""#) => call(
            "agent_spawn",
            json!({ "agent_id": "factory", "message": "Tell the temperature." }),
        ),
        _ if is_woken_after("weather") && !has(r#""task_id":"t2""#) => call(
            "scheduler_cron_create",
            json!({ "agent_id": "weather", "cron": "* * * * * *", "message": "{}", "reason": "Hourly." }),
        ),
        _ => say(if has(r#""degrees":7"#) {
            "Seven degrees."
        } else {
            "So far, so good."
        }),
    }
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn one_run_builds_an_agent_and_another_uses_and_schedules_it() {
    let port = serve_weather();
    let model = FakeModel::start(move |asked| play(asked, port));
    let project = project_for(&model);
    project
        .gatefold("run planner temperature --id=build --agent=claude")
        .exits(3)
        .says("credentials set weather");
    project.store_credential("weather", KEY);
    project.gatefold("approve build").exits(0);
    project
        .gatefold("resume build")
        .exits(3)
        .says("The tests exited with 0")
        .says("credentials: weather");
    project.gatefold("approve build").exits(0);
    project.gatefold("resume build").exits(0);

    project
        .gatefold("run planner temperature --id=r --agent=claude")
        .exits(3)
        .says("Run the agent weather");
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(
        (
            project.artifacts()["report.md"].as_str(),
            project.registry_events()
        ),
        ("Seven degrees.", 2)
    );

    let worker = project.start(&["worker"]);
    eventually("a scheduled run has completed", || {
        let runs = project.gatefold("runs --json").json();
        runs.as_array()
            .unwrap()
            .iter()
            .any(|run| run["mode"] == "weather" && run["status"] == "completed")
    });
    project.gatefold("agents remove weather").exits(0);
    worker.kill();
    for run in ["build", "r"] {
        project.put_note(
            &format!("{run}.jsonl"),
            &project.gatefold(&format!("export {run}")).exits(0).stdout,
        );
        project.gatefold(&format!("verify {run}")).exits(0);
    }
    project.assert_no_file_has_the_key();
    assert!(
        model
            .answered
            .lock()
            .unwrap()
            .iter()
            .all(|asked| !asked.conversation.contains(KEY))
    );
}
