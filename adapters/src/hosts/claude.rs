//! Claude Code, through the hooks of our plugin.

use gatefold_core::Tool;
use serde_json::{Value, json};

use super::{
    Answer, ChildResult, Happening, Message, ToolCall, call_id, is_transition, object, own_tool, role_of,
};
use crate::json::{content_text, items, text};

/// The hook events that [`read`] handles.
pub(super) const EVENTS: [&str; 8] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "SubagentStart",
    "Stop",
];

pub(super) fn read(payload: &Value) -> Result<Message, &'static str> {
    let by_subagent = !text(&payload["agent_id"]).is_empty();
    let happening = match payload["hook_event_name"]
        .as_str()
        .ok_or("it has no `hook_event_name`")?
    {
        "PreToolUse" => Happening::Call(tool_call(payload, by_subagent)?),
        "SubagentStart" => Happening::SubagentBegan(role_of(text(&payload["agent_type"]))),
        _ if by_subagent => Happening::Nothing,
        "SessionStart" if payload["source"] == "compact" => Happening::Compacted,
        "SessionStart" => Happening::Began {
            cleared: payload["source"] == "clear",
        },
        "UserPromptSubmit" => prompt(payload["prompt"].as_str().ok_or("it has no `prompt`")?),
        "PostToolUse" | "PostToolUseFailure" => ended(tool_call(payload, false)?, payload),
        "PostToolBatch" => Happening::TurnEnded,
        "Stop" => {
            let is_subagent_at_work =
                |task: &Value| task["type"] == "subagent" && task["status"] == "running";
            Happening::Stopping {
                will_wake: items(&payload["background_tasks"]).any(is_subagent_at_work),
            }
        }
        _ => Happening::Nothing,
    };
    let folder = payload["cwd"].as_str().map(Into::into);
    Ok(Message {
        session: text(&payload["session_id"]).to_owned(),
        folder,
        happening,
    })
}

pub(super) fn phrase(payload: &Value, answer: Answer) -> Value {
    let event = text(&payload["hook_event_name"]);
    let (denial, block) = if event == "PreToolUse" {
        (answer.block, None)
    } else {
        (None, answer.block)
    };
    // Our own tools are pre-approved. For any other tool, the user's permissions still decide.
    let is_own = answer.input.is_some() && payload["mcp_server"]["name"] == "plugin:gatefold:workflow";
    let decision = denial.as_ref().map(|_| "deny").or(is_own.then_some("allow"));
    let mut specific = object([
        ("permissionDecision", decision.map(Value::from)),
        ("permissionDecisionReason", denial.map(Value::from)),
        ("updatedInput", answer.input),
        (
            "additionalContext",
            answer.instructions.filter(|_| event != "Stop").map(Value::from),
        ),
    ]);
    let has_specifics = specific != json!({});
    specific["hookEventName"] = event.into();
    object([
        ("decision", block.is_some().then_some("block".into())),
        ("reason", block.map(Value::from)),
        ("systemMessage", answer.notice.map(Value::from)),
        ("hookSpecificOutput", has_specifics.then_some(specific)),
    ])
}

fn tool_call(payload: &Value, by_subagent: bool) -> Result<ToolCall, &'static str> {
    let input = &payload["tool_input"];
    let id = call_id(text(&payload["tool_use_id"]));
    let mut call = ToolCall {
        id,
        by_subagent,
        input: input.clone(),
        ..ToolCall::default()
    };
    // `updatedInput` replaces the whole input.
    let with = |field: &str, value: &Value| {
        let mut fields = input.as_object().cloned().unwrap_or_default();
        fields.insert(field.to_owned(), value.clone());
        Some(Value::Object(fields)).filter(|new| new != input)
    };
    match payload["tool_name"].as_str().ok_or("it has no `tool_name`")? {
        "Bash" | "Monitor" => call.command = input["command"].as_str().map(str::to_owned),
        name if own_tool(name).is_some() => {
            call.tool = is_transition(name).then_some(Tool::Transition);
            // The server knows only the conversation that it was started in, which `/clear` replaces.
            call.rewritten = with("session", &payload["session_id"]);
        }
        // These tools send prompts later, which look as if the user had typed them.
        "CronCreate" | "ScheduleWakeup" => call.tool = Some(Tool::Untracked),
        _ if by_subagent => {}
        "Agent" | "Task" => {
            let agent = input["subagent_type"].as_str().unwrap_or("general-purpose");
            call.tool = Some(Tool::Subagents(vec![role_of(agent)]));
            call.isolated = !text(&input["isolation"]).is_empty();
            call.rewritten = with("run_in_background", &false.into());
        }
        "SendMessage" | "Workflow" | "EnterWorktree" => call.tool = Some(Tool::Untracked),
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => call.tool = Some(Tool::Edit),
        _ => {}
    }
    Ok(call)
}

/// Maps the end of a tool call. Usage is left unknown, since the response covers only the subagent's last
/// request.
fn ended(call: ToolCall, payload: &Value) -> Happening {
    if !matches!(call.tool, Some(Tool::Subagents(_))) {
        return Happening::Ended(call.id);
    }
    let response = &payload["tool_response"];
    let reply = match response["status"].as_str() {
        _ if payload["hook_event_name"] == "PostToolUseFailure" => Err(text(&payload["error"]).to_owned()),
        Some("async_launched") => return Happening::Backgrounded(call.id),
        Some("completed") | None => reply_of(response),
        Some(status) => Err(format!("the subagent ended as `{status}`")),
    };
    Happening::Result(call, ChildResult::inline(reply))
}

/// In auto mode a subagent hands its report back through a tool, and `content` is then only a note.
fn reply_of(response: &Value) -> Result<String, String> {
    match (
        response["handback"].as_str(),
        response["handbackReport"]["text"].as_str(),
    ) {
        (Some("withheld"), _) => Err("Claude Code withheld the subagent's report".into()),
        (_, Some(report)) => Ok(report.to_owned()),
        (Some(_), None) => Err("Claude Code did not pass the subagent's report to its hook".into()),
        (None, None) => Ok(content_text(&response["content"])),
    }
}

/// Claude Code sends its own notifications as prompts, each in a tag with a hyphen in its name.
fn prompt(prompt: &str) -> Happening {
    let tag = prompt
        .trim_start()
        .strip_prefix('<')
        .and_then(|rest| rest.split(['>', ' ']).next());
    match tag {
        Some("task-notification") => notification(prompt).unwrap_or(Happening::Nothing),
        Some(tag) if tag.contains('-') => Happening::Nothing,
        _ => Happening::Typed(prompt.to_owned()),
    }
}

fn notification(prompt: &str) -> Option<Happening> {
    let field = |name: &str| {
        let escaped = prompt
            .split_once(&format!("<{name}>"))?
            .1
            .split_once(&format!("</{name}>"))?
            .0;
        let entities = [
            ("&lt;", "<"),
            ("&gt;", ">"),
            ("&quot;", "\""),
            ("&apos;", "'"),
            ("&amp;", "&"),
        ];
        Some(
            entities
                .into_iter()
                .fold(escaped.to_owned(), |text, (entity, plain)| {
                    text.replace(entity, plain)
                }),
        )
    };
    let reply = match field("status")?.as_str() {
        "completed" => Ok(field("result").unwrap_or_default()),
        status => Err(field("summary").unwrap_or_else(|| status.to_owned())),
    };
    Some(Happening::Notified(
        call_id(&field("tool-use-id")?),
        ChildResult::inline(reply),
    ))
}
