//! What is particular to Claude Code, through `gatefold hook claude`.

use serde_json::{Value, json};

use super::parent::*;
use crate::test_project::*;

const WRITE: &str = "mcp__plugin_gatefold_workflow__write_workflow_artifact";

struct Claude(TestProject);

impl Claude {
    fn in_loop() -> Self {
        let claude = Self(TestProject::new());
        let started = claude.event(
            "UserPromptSubmit",
            json!({ "prompt": "/workflow-loop --id r add a flag" }),
        );
        has(
            &started["hookSpecificOutput"]["additionalContext"],
            "`gatefold:recapper`",
        );
        claude
            .0
            .feed(GATEFOLD, &["write", "r"], HANDOFF)
            .finish()
            .exits(0);
        claude
    }

    fn event(&self, name: &str, mut fields: Value) -> Value {
        (fields["hook_event_name"], fields["session_id"]) = (name.into(), "s".into());
        self.0
            .feed(GATEFOLD, &["hook", "claude"], fields.to_string())
            .finish()
            .exits(0)
            .json()
    }

    fn pre(&self, call: &Value) -> Value {
        self.event("PreToolUse", call.clone())["hookSpecificOutput"].clone()
    }

    #[track_caller]
    fn allows(&self, call: &Value) {
        assert_eq!(self.pre(call)["permissionDecision"], Value::Null);
    }

    #[track_caller]
    fn denies(&self, call: &Value, why: &str) {
        let answer = self.pre(call);
        assert_eq!(
            (&answer["hookEventName"], &answer["permissionDecision"]),
            (&json!("PreToolUse"), &json!("deny"))
        );
        has(&answer["permissionDecisionReason"], why);
    }

    fn post(&self, call: &Value, response: Value) -> Value {
        self.event("PostToolUse", with(call, "tool_response", response))
    }

    fn notify(&self, id: &str, status: &str, result: &str) -> Value {
        let prompt = format!(
            "<task-notification>\n<tool-use-id>{id}</tool-use-id>\n<status>{status}</status>\n<result>{result}</result>\n</task-notification>"
        );
        self.event("UserPromptSubmit", json!({ "prompt": prompt }))
    }
}

fn with(call: &Value, field: &str, value: Value) -> Value {
    let mut call = call.clone();
    call[field] = value;
    call
}

fn tool(id: &str, name: &str) -> Value {
    json!({ "tool_use_id": id, "tool_name": name, "tool_input": {} })
}

fn subagent(id: &str, role: &str) -> Value {
    with(
        &tool(id, "Agent"),
        "tool_input",
        json!({ "description": "d", "prompt": "p", "subagent_type": format!("gatefold:{role}") }),
    )
}

fn completed(reply: &str) -> Value {
    json!({ "status": "completed", "content": [{ "type": "text", "text": reply }] })
}

#[test]
fn a_subagent_is_kept_in_the_foreground_with_the_rest_of_its_input_and_is_shown_its_brief() {
    let (claude, call) = (Claude::in_loop(), subagent("1", "builder"));
    assert_eq!(
        claude.pre(&call)["updatedInput"],
        with(&call["tool_input"], "run_in_background", false.into())
    );
    let began = claude.event(
        "SubagentStart",
        json!({ "agent_id": "a", "agent_type": "gatefold:builder" }),
    );
    has(&began["hookSpecificOutput"]["additionalContext"], "r/.brief.md");
    has(
        &claude.post(&call, completed("Built."))["hookSpecificOutput"]["additionalContext"],
        "`gatefold:commentator`",
    );
}

#[test]
fn no_other_call_may_be_open_beside_a_transition() {
    let (claude, review) = (Claude::in_loop(), subagent("2", "commentator"));
    claude.allows(&tool("1", "Read"));
    claude.denies(&review, "only call of its turn");
    claude.denies(&tool("3", WRITE), "only call of its turn");
    claude.post(&tool("1", "Read"), json!({}));

    claude.allows(&review);
    for later in [tool("4", "Bash"), subagent("5", "commentator")] {
        claude.denies(&later, "one is under way");
    }
    claude.allows(&with(&tool("6", "Read"), "agent_id", "the reviewer".into()));
    claude.post(&review, completed(CLEAN));
    claude.0.stands("ready", 1);
}

#[test]
fn a_call_that_failed_or_was_denied_holds_nothing_up() {
    let claude = Claude::in_loop();
    claude.allows(&subagent("1", "commentator"));
    claude.event(
        "PostToolUseFailure",
        with(&subagent("1", "commentator"), "error", CLEAN.into()),
    );
    claude.allows(&subagent("2", "commentator"));
    claude.event("PostToolBatch", json!({}));
    claude.allows(&subagent("3", "commentator"));
    claude.0.stands("loop/review", 0);
    claude.post(&subagent("3", "commentator"), completed(BLOCKING));
    claude.0.stands("loop/build", 1);
}

#[test]
fn subagents_may_edit_and_may_not_steer() {
    let claude = Claude::in_loop();
    let by_subagent = |call: Value| with(&call, "agent_id", "a".into());
    for name in ["Write", "Edit", "NotebookEdit"] {
        claude.denies(&tool("1", name), "may not change files");
        claude.allows(&by_subagent(tool("2", name)));
    }
    claude.denies(&by_subagent(tool("3", WRITE)), "only the parent");
    claude.denies(
        &by_subagent(with(
            &tool("4", "Bash"),
            "tool_input",
            json!({ "command": "gatefold extend r" }),
        )),
        "only the user",
    );
    claude.post(&by_subagent(subagent("5", "commentator")), completed(CLEAN));
    claude.0.stands("loop/build", 0);
    for name in ["SendMessage", "Workflow", "CronCreate"] {
        claude.denies(&tool("6", name), "cannot follow");
    }
}

#[test]
fn a_background_result_counts_and_a_notification_is_never_the_user() {
    let (claude, review) = (Claude::in_loop(), subagent("1", "commentator"));
    claude.allows(&review);
    claude.post(&review, json!({ "status": "async_launched" }));
    claude.event("PostToolBatch", json!({}));
    claude.event("SessionStart", json!({ "source": "compact" }));
    claude.denies(&subagent("2", "commentator"), "wait for the result");
    assert_eq!(
        claude.event(
            "Stop",
            json!({ "background_tasks": [{ "type": "subagent", "status": "running" }] })
        )["decision"],
        Value::Null
    );
    claude.notify("continued by a message", "completed", CLEAN);
    claude.notify("1", "completed", &format!("a &lt; b &amp;amp; c\n\n{BLOCKING}"));
    claude.0.stands("loop/build", 1);
    has(&json!(claude.0.artifacts()["loop-review-1.md"]), "a < b &amp; c");

    claude
        .0
        .gatefold("start grilling goal --session s --id asks")
        .exits(0);
    claude
        .0
        .feed(
            GATEFOLD,
            &["write", "asks"],
            "Why?\n\nWORKFLOW_GRILLING_STATUS: questions",
        )
        .finish()
        .exits(0);
    has(&claude.event("Stop", json!({}))["systemMessage"], "Why?");
    claude.notify("3", "completed", "/workflow answer because");
    assert_eq!(
        claude.0.gatefold("status asks --json").json()["status"],
        "waiting"
    );
}

#[test]
fn stopping_in_mid_phase_is_blocked_and_a_shell_that_wandered_off_is_still_held() {
    let mut claude = Claude::in_loop();
    let stop = claude.event("Stop", json!({}));
    assert_eq!(
        (&stop["decision"], &stop["hookSpecificOutput"]),
        (&json!("block"), &Value::Null)
    );
    has(&stop["reason"], "`gatefold:builder`");

    let (project, elsewhere) = (claude.0.root.display().to_string(), claude.0.notes.clone());
    claude.0.environment.insert("CLAUDE_PROJECT_DIR", project);
    claude.0.root.clone_from(&elsewhere);
    claude.denies(
        &with(&tool("1", "Write"), "cwd", json!(elsewhere)),
        "may not change files",
    );
}

#[test]
fn a_report_that_is_handed_back_through_a_tool_counts_unless_it_is_withheld() {
    for handback in ["send", "withheld"] {
        let (claude, review) = (Claude::in_loop(), subagent("1", "commentator"));
        claude.allows(&review);
        let response = with(
            &completed("The report was delivered."),
            "handbackReport",
            json!({ "text": CLEAN }),
        );
        claude.post(&review, with(&response, "handback", handback.into()));
        assert_eq!(
            claude.0.artifacts().values().any(|text| text.contains(CLEAN)),
            handback == "send"
        );
    }
}
