//! The real agent programs lead through MCP, against a fake model.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::TEAM;
use crate::agents::real_agents::project_for;
use crate::fake_model::{Asked, FakeModel, Turn};
use crate::test_project::eventually;

/// Goes by the conversation alone, so that it can begin again at any point.
fn lead(asked: &Asked, prefix: &str) -> Turn {
    let call = |tool: &str, input| Turn::Use(format!("{prefix}{tool}").leak(), input);
    let has = |words: &str| asked.conversation.replace('\\', "").contains(words);
    let spawn = |message: &str| call("agent_spawn", json!({ "agent_id": "reader", "message": message }));
    match (1..=4).find(|task| !has(&format!(r#""task_id":"t{task}""#))) {
        Some(1) => spawn("part 1"),
        _ if !has("You have been at this before") => Turn::Say("I wait.".into()),
        Some(task) => spawn(&format!("part {task}")),
        None if !has(r#""join_satisfied":true"#) => call("workflow_wait", json!({})),
        None => Turn::Say("All four are read.".into()),
    }
}

fn leads_and_survives_a_kill(agent: &str, prefix: &'static str) {
    let (is_joining, is_released) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (joining, released) = (is_joining.clone(), is_released.clone());
    let agent_has_side_requests = ["opencode", "qwen"].contains(&agent);
    let model = FakeModel::start(move |asked| {
        // Some programs also ask for a title or a note to remember.
        let turn = if !asked.tools.iter().any(|tool| tool.contains("gatefold")) && agent_has_side_requests {
            Turn::Say("A title".into())
        } else if asked.earlier_turns < 20 {
            lead(asked, prefix)
        } else {
            Turn::Refuse(401)
        };
        if matches!(turn, Turn::Use(tool, _) if tool.ends_with("wait")) && !joining.swap(true, SeqCst) {
            eventually("the lead is killed", || released.load(SeqCst));
        }
        turn
    });
    let project = project_for(&model);
    project.put_note("team.toml", TEAM);
    if agent == "gemini" {
        project.shell(r#"gemini mcp add --scope user --trust gatefold "$GATEFOLD" mcp"#);
    }
    let settings = project.note(".config/gatefold/gatefold.toml");
    project.settings(&format!(
        "{settings}\nscript.command = 'echo $GATEFOLD_ITEM >>$NOTES/calls; echo Read.'\n[allow]\nwrite = ['~/calls']"
    ));
    project.put_note("calls", "");
    let mut engine = project.start(&[
        "run",
        "../notes/team.toml",
        "read it",
        "--id=r",
        "--agent=script",
        "--role",
        &format!("boss={agent}"),
    ]);
    eventually("the lead is about to join", || {
        is_joining.load(SeqCst) || engine.child().try_wait().unwrap().is_some()
    });
    if !is_joining.load(SeqCst) {
        panic!("the lead never joined: {}", engine.finish().stderr);
    }
    eventually("the children are done", || {
        project.events("task_ended").len() == 4
    });
    engine.signal(rustix::process::Signal::INT);
    engine.finish().exits(130);
    is_released.store(true, SeqCst);

    project.gatefold("resume r").exits(0);
    assert_eq!(project.artifacts()["report"], "All four are read.");
    assert_eq!(
        (
            project.calls().len(),
            project.events("task_opened").len(),
            project.events("lead_woken").len()
        ),
        (4, 4, 1)
    );
    let mut answered = model.answered.lock().unwrap();
    answered.retain(|asked| asked.prompt.contains("workflow_state now"));
    let last = answered.pop().unwrap();
    assert_eq!(
        last.prompt
            .rsplit("workflow_state now")
            .next()
            .unwrap()
            .matches(r#""status":"done""#)
            .count(),
        4
    );
    project.gatefold("verify r").exits(0);
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn claude_leads() {
    leads_and_survives_a_kill("claude", "mcp__gatefold__");
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn pi_leads() {
    leads_and_survives_a_kill("pi", "mcp__gatefold__");
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn codex_leads() {
    leads_and_survives_a_kill("codex", "mcp__gatefold__");
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn gemini_leads() {
    leads_and_survives_a_kill("gemini", "mcp_gatefold_");
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn opencode_leads() {
    leads_and_survives_a_kill("opencode", "gatefold_");
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn qwen_leads() {
    leads_and_survives_a_kill("qwen", "mcp__gatefold__");
}

#[test]
#[ignore = "needs the agent programs; .ci/run installs them"]
fn copilot_leads() {
    leads_and_survives_a_kill("copilot", "gatefold-");
}
