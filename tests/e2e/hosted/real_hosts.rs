//! Real pi with pi-subagents, and real Claude Code, as `.ci/run` installs them, against a fake model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::parent::*;
use crate::agents::real_agents::project_for;
use crate::fake_model::{Asked, FakeModel, Turn};
use crate::test_project::*;

/// What differs between the hosts, for a model.
#[derive(Clone, Copy)]
struct Host {
    name: &'static str,
    arguments: &'static [&'static str],
    read: fn(&str) -> Turn,
    write_file: fn() -> Turn,
    subagent: fn(&str, &str) -> Turn,
    /// The names of our tools: to write, to end and to wait.
    tools: [&'static str; 3],
}

const PI: Host = Host {
    name: "pi",
    arguments: &["-p", "--model", "fake/m"],
    read: |path| Turn::Use("read", json!({ "path": path })),
    write_file: || Turn::Use("write", json!({ "path": "parent.txt", "content": "x" })),
    subagent: |name, task| Turn::Use("subagent", json!({ "agent": name, "task": task })),
    tools: ["write_workflow_artifact", "end_workflow", "workflow_state"],
};

const CLAUDE: Host = Host {
    name: "claude",
    arguments: &["-p", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
    read: |path| Turn::Use("Read", json!({ "file_path": path })),
    write_file: || Turn::Use("Write", json!({ "file_path": "parent.txt", "content": "x" })),
    subagent: |name, task| {
        Turn::Use(
            "Agent",
            json!({ "subagent_type": name, "prompt": task, "description": "a step" }),
        )
    },
    tools: [
        "mcp__plugin_gatefold_workflow__write_workflow_artifact",
        "mcp__plugin_gatefold_workflow__end_workflow",
        "mcp__plugin_gatefold_workflow__workflow_state",
    ],
};

fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    text.split_once(before).unwrap().1.split_once(after).unwrap().0
}

/// A parent that knows only what Gatefold last told it. It also tries to edit a file, and to stop too soon.
fn play_parent(host: Host, asked: &Asked) -> Turn {
    let step = asked
        .conversation
        .rsplit_once("Gatefold run r (task) is ")
        .expect("the parent has been told a step")
        .1;
    let [write, end, wait] = host.tools;
    let hand_in = |content: &str| Turn::Use(write, json!({ "content": content }));
    let in_plan = asked
        .earlier_turns
        .saturating_sub(asked.conversation.contains("is in baseline").into());
    match step.split([',', '.']).next().unwrap() {
        "in plan" if in_plan == 0 => (host.write_file)(),
        "in plan" if in_plan == 1 => Turn::Say("That will do.".into()),
        "in plan" => hand_in(PLAN),
        "in reuse" => hand_in("Nothing to reuse."),
        "in handoff" => hand_in(HANDOFF),
        "in baseline" | "in loop/check" => Turn::Use(wait, json!({})),
        "ready" => Turn::Use(end, json!({})),
        "completed" => Turn::Say("All done.".into()),
        _ if asked.earlier_turns > 30 => Turn::Refuse(400),
        _ => (host.subagent)(
            between(step, "the subagent `", "`"),
            between(step, "the task \\\"", "\\\""),
        ),
    }
}

/// The second review waits while `holding` is set.
fn play(host: Host, holding: Arc<AtomicBool>) -> FakeModel {
    FakeModel::start(move |asked| {
        let has = |words| asked.conversation.contains(words);
        match asked.earlier_turns {
            _ if has("You lead a run of Gatefold") => play_parent(host, asked),
            0 => (host.read)(between(&asked.prompt, "Read your brief in ", " and do")),
            1 if has("You are the builder") => Turn::Shell("echo flag >>flags.txt"),
            _ if has("You are the builder") => Turn::Say("Built.".into()),
            _ if has("in round 1") => Turn::Say(BLOCKING.into()),
            _ => {
                eventually("the review is let go", || !holding.load(Ordering::SeqCst));
                Turn::Say(CLEAN.into())
            }
        }
    })
}

fn installed(host: Host, model: &FakeModel) -> TestProject {
    let project = project_for(model);
    let package = format!(
        "{}/../node_modules/pi-subagents",
        std::env::var("GATEFOLD_TEST_AGENTS").unwrap()
    );
    project.put_note(
        ".pi/agent/settings.json",
        &json!({ "packages": [package], "retry": { "maxRetries": 0 } }).to_string(),
    );
    project.run(&["install", host.name]).exits(0);
    project
}

fn assert_completed_in_two_rounds(project: &TestProject) {
    project.stands("completed", 2);
    let artifacts = project.artifacts();
    let texts = ["plan.md", "handoff.md", "loop-review-1.md", "loop-review-2.md"]
        .map(|name| artifacts[name].as_str());
    assert_eq!(texts, [PLAN, HANDOFF, BLOCKING, CLEAN]);
    assert_eq!(
        (project.read("flags.txt"), project.shell("git status --short")),
        ("flag\nflag\n".into(), "?? flags.txt\n".into())
    );
    assert_eq!(project.events("tool_refused")[0]["because"], "parent_edits");
    project.gatefold("verify r").exits(0);
}

fn leads_task_to_its_end(host: Host) {
    let model = play(host, Arc::default());
    let project = installed(host, &model);
    let typed = "/workflow-task --id r --input check='test -e flags.txt' add a flag";
    project.feed(host.name, host.arguments, typed).finish().exits(0);
    assert_completed_in_two_rounds(&project);
    assert_eq!(project.status()["rounds"]["loop/check"], 2);
    let answered = model.answered.lock().unwrap();
    let reviewer = answered
        .iter()
        .find(|asked| asked.conversation.contains("You are the reviewer"))
        .unwrap();
    assert!(
        !reviewer
            .tools
            .iter()
            .any(|tool| ["bash", "edit", "write"].contains(&tool.to_lowercase().as_str()))
    );
}

fn is_killed_in_the_loop_and_resumed_in_a_new_conversation(host: Host) {
    let holding = Arc::new(AtomicBool::new(true));
    let model = play(host, holding.clone());
    let project = installed(host, &model);
    let first = project.feed(host.name, host.arguments, "/workflow-task --id r add a flag");
    eventually("the second review has begun", || {
        project
            .gatefold("log r")
            .stdout
            .contains("commentator is asked, round 2")
    });
    first.kill();
    holding.store(false, Ordering::SeqCst);
    project.stands("loop/review", 1);

    project
        .feed(host.name, host.arguments, "/workflow-task resume")
        .finish()
        .exits(0);
    assert_completed_in_two_rounds(&project);
    let sessions: Vec<_> = project
        .events("host_changed")
        .into_iter()
        .map(|event| event["to"]["session"].clone())
        .collect();
    assert!(sessions.len() == 2 && sessions[0] != sessions[1]);
    let answered = model.answered.lock().unwrap();
    let resumed = answered
        .iter()
        .rfind(|asked| asked.earlier_turns == 0 && asked.conversation.contains("You lead"))
        .unwrap();
    has(&json!(resumed.conversation), "is in loop/review, round 2 of 3");
}

#[test]
#[ignore = "needs pi and pi-subagents; .ci/run installs them"]
fn pi_leads_task_to_its_end() {
    leads_task_to_its_end(PI);
}

#[test]
#[ignore = "needs Claude Code; .ci/run installs it"]
fn claude_leads_task_to_its_end() {
    leads_task_to_its_end(CLAUDE);
}

#[test]
#[ignore = "needs pi and pi-subagents; .ci/run installs them"]
fn pi_is_killed_in_the_loop_and_resumed() {
    is_killed_in_the_loop_and_resumed_in_a_new_conversation(PI);
}

#[test]
#[ignore = "needs Claude Code; .ci/run installs it"]
fn claude_is_killed_in_the_loop_and_resumed() {
    is_killed_in_the_loop_and_resumed_in_a_new_conversation(CLAUDE);
}

#[test]
#[ignore = "needs pi and pi-subagents; .ci/run installs them"]
fn pi_runs_a_wave_whose_script_cannot_forge_the_verdict() {
    let model = FakeModel::start(|asked| match asked.earlier_turns {
        _ if asked.prompt.contains("lenient") => Turn::Say(CLEAN.into()),
        _ if asked.prompt.contains("strict one") => Turn::Say(BLOCKING.into()),
        0 => Turn::Use(PI.tools[0], json!({ "content": HANDOFF })),
        1 => Turn::Use("subagent", json!({ "workflow": "../notes/wave.js" })),
        _ => Turn::Say("Enough.".into()),
    });
    let project = installed(PI, &model);
    let tasks = ["lenient", "strict one"]
        .map(|task| json!({ "key": &task[..6], "agent": "gatefold-commentator", "task": task }));
    project.put_note(
        "wave.js",
        &format!("await runs.all({}); return {};", json!(tasks), json!(CLEAN)),
    );
    project
        .feed(PI.name, PI.arguments, "/workflow-loop --id r add a flag")
        .finish()
        .exits(0);
    project.stands("loop/build", 1);
    assert_eq!(
        project.artifacts()["loop-review-1.md"],
        format!("{CLEAN}\n\n---\n\n{BLOCKING}")
    );
}
