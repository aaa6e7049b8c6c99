//! `gatefold mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::parent::*;
use crate::test_project::*;

fn write(content: &str) -> Value {
    json!({ "name": "write_workflow_artifact", "arguments": { "content": content } })
}

/// One call to a new server, in the protocol's own lines.
fn call(project: &TestProject, flags: &[&str], call: Value) -> Value {
    let mut server = Running::start(
        project
            .program(GATEFOLD)
            .arg("mcp")
            .args(flags)
            .stdin(Stdio::piped()),
    );
    let mut answers = BufReader::new(server.child().stdout.take().unwrap()).lines();
    let client = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": client }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call }),
    ] {
        writeln!(server.child().stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    let answer: Value = serde_json::from_str(&answers.nth(1).unwrap().unwrap()).unwrap();
    server.finish().exits(0);
    answer
}

#[test]
fn the_tools_act_on_their_own_conversations_run_alone() {
    let project = TestProject::new();
    let text = |flags, asked| call(&project, flags, asked)["result"]["content"][0]["text"].clone();
    has(&text(&[], write(PLAN)), "no Gatefold run");
    assert!(!project.store().exists());
    project.hosting("task", "");
    has(&text(&["--session=another"], write(PLAN)), "no Gatefold run");
    has(&text(&["--session="], write(PLAN)), "no Gatefold run");
    has(
        &text(&[], json!({ "name": "write_workflow_artifact" })),
        "`content`",
    );
    has(
        &call(&project, &[], json!({ "name": "approve" }))["error"]["message"],
        "no tool",
    );
    has(&text(&[], write(PLAN)), "is in reuse");

    project.parent("another").types("/workflow-loop something else");
    has(&text(&[], write("Nothing.")), "no Gatefold run");
    let mut named_by_the_hook = write("Nothing.");
    named_by_the_hook["arguments"]["session"] = "s".into();
    has(
        &text(&["--session=another"], named_by_the_hook),
        "run r (task) is in handoff",
    );
}

#[test]
#[ignore = "needs the official MCP client; .ci/run installs it"]
fn the_official_client_lists_and_calls_the_tools() {
    let (project, agents) = (
        TestProject::new(),
        std::env::var("GATEFOLD_TEST_AGENTS").expect("run this through .ci/run"),
    );
    project.hosting(
        &project.mode("{ name = 'a', agent = 'x', owner = 'parent', prompt = 'p', artifact = 'a' }"),
        "",
    );
    project.put_note("client.mjs", include_str!("mcp_client.mjs"));
    let [state, end] = ["workflow_state", "end_workflow"].map(|name| json!({ "name": name }));
    let mut client = project.program(&format!("{agents}/node"));
    client
        .arg(project.notes.join("client.mjs"))
        .arg(&agents)
        .arg(json!([GATEFOLD, "mcp", "--session=s"]).to_string());
    let got = Running::start(client.arg(json!([state, end, write("Done."), end]).to_string()))
        .finish()
        .exits(0)
        .json();

    let each = |list: &str, field: &str| {
        Value::from_iter(
            got[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item[field].clone()),
        )
    };
    assert_eq!(
        each("tools", "name"),
        json!(["write_workflow_artifact", "end_workflow", "workflow_state"])
    );
    assert_eq!(each("results", "isError"), json!([false, true, false, false]));
    has(&got["results"][0]["content"][0]["text"], "is in a.");
    assert_eq!(
        (
            project.status()["status"].clone(),
            project.artifacts()["a"].as_str()
        ),
        (json!("completed"), "Done.")
    );
}
