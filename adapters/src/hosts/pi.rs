//! pi with pi-subagents, through our extension. Handles current and older forms of the `subagent` call.

use gatefold_core::{Tool, Usage};
use serde_json::Value;

use super::reply::Reply;
use super::{Answer, ChildResult, Happening, Message, ToolCall, call_id, is_transition, object, role_of};
use crate::agents::pi_usage;
use crate::json::{content_text, items, text};

pub(super) fn read(payload: &Value) -> Result<Message, &'static str> {
    let happening = match payload["type"].as_str().ok_or("it has no `type`")? {
        "session_start" if payload["reason"] == "compact" => Happening::Compacted,
        "session_start" => Happening::Began {
            cleared: payload["reason"] == "new",
        },
        "input" => Happening::Typed(payload["text"].as_str().ok_or("it has no `text`")?.to_owned()),
        "tool_call" => Happening::Call(tool_call(payload)?),
        "tool_result" => match tool_call(payload)? {
            call @ ToolCall {
                tool: Some(Tool::Subagents(_) | Tool::Script),
                ..
            } => Happening::Result(call, child_result(payload)),
            other => Happening::Ended(other.id),
        },
        "tool_execute" => Happening::Execute {
            call: call_id(text(&payload["toolCallId"])),
            tool: text(&payload["toolName"]).to_owned(),
            input: payload["input"].clone(),
        },
        "stop" => Happening::Stopping { will_wake: false },
        _ => Happening::Nothing,
    };
    let folder = payload["cwd"].as_str().map(Into::into);
    Ok(Message {
        session: text(&payload["session"]).to_owned(),
        folder,
        happening,
    })
}

pub(super) fn phrase(answer: Answer) -> Value {
    object([
        ("block", answer.block.is_some().then_some(true.into())),
        ("reason", answer.block.map(Value::from)),
        ("input", answer.input),
        ("instructions", answer.instructions.map(Value::from)),
        ("notice", answer.notice.map(Value::from)),
        ("footer", answer.footer.map(Value::from)),
    ])
}

fn tool_call(payload: &Value) -> Result<ToolCall, &'static str> {
    let input = &payload["input"];
    let id = &payload["toolCallId"];
    let alone = payload["batch"]
        .as_array()
        .map(|batch| batch.iter().all(|other| other == id));
    let mut call = ToolCall {
        id: call_id(text(id)),
        alone,
        input: input.clone(),
        ..ToolCall::default()
    };
    match payload["toolName"].as_str().ok_or("it has no `toolName`")? {
        "subagent" if input.is_object() && !is_set(&input["action"]) => {
            let is_script = is_set(&input["workflowScript"]) || is_set(&input["workflow"]);
            call.tool = Some(if is_script {
                Tool::Script
            } else {
                Tool::Subagents(agents(input))
            });
            call.rewritten =
                Some(inline_and_in_foreground(input.clone(), is_script)).filter(|new| new != input);
        }
        "subagent_launch" => call.tool = Some(Tool::Launch),
        "write" | "edit" => call.tool = Some(Tool::Edit),
        "bash" => call.command = input["command"].as_str().map(str::to_owned),
        name if is_transition(name) => call.tool = Some(Tool::Transition),
        _ => {}
    }
    for task in shapes(input).concat() {
        call.isolated |= is_set(&task["worktree"]) || task["isolation"] == "worktree";
        call.folders.extend(task["cwd"].as_str().map(Into::into));
    }
    Ok(call)
}

/// Some models fill in every optional field, with an empty value.
fn is_set(value: &Value) -> bool {
    !value.is_null() && value != false && value != ""
}

/// The tasks of each form of a call (chain, tasks, single), in order of precedence. A step's `parallel` is a
/// list of tasks, or one task that is repeated.
fn shapes(input: &Value) -> [Vec<&Value>; 3] {
    let chain = items(&input["chain"]).flat_map(|step| {
        [step, &step["parallel"]]
            .into_iter()
            .chain(items(&step["parallel"]))
    });
    [chain.collect(), items(&input["tasks"]).collect(), vec![input]]
}

pub(crate) fn agents(input: &Value) -> Vec<String> {
    let names = |tasks: Vec<&Value>| {
        tasks
            .iter()
            .filter_map(|task| task["agent"].as_str())
            .map(role_of)
            .collect::<Vec<_>>()
    };
    shapes(input)
        .into_iter()
        .map(names)
        .find(|names| !names.is_empty())
        .unwrap_or_default()
}

fn inline_and_in_foreground(mut input: Value, is_script: bool) -> Value {
    fn keep_inline(tasks: Option<&mut Value>) {
        match tasks {
            Some(Value::Array(tasks)) => tasks
                .iter_mut()
                .filter(|task| task.is_object())
                .for_each(|task| keep_inline(Some(task))),
            Some(Value::Object(task)) => {
                task.insert("output".into(), false.into());
            }
            _ => {}
        }
    }
    if is_script || is_set(&input["agent"]) {
        keep_inline(Some(&mut input));
    }
    keep_inline(input.get_mut("tasks"));
    keep_inline(input.get_mut("chain"));
    for step in input
        .get_mut("chain")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        keep_inline(step.get_mut("parallel"));
    }
    input["async"] = false.into();
    input
}

fn child_result(payload: &Value) -> ChildResult {
    let content = content_text(&payload["content"]);
    let details = &payload["details"];
    let usage = items(&details["results"])
        .map(|child| &child["usage"])
        .filter(|usage| usage.is_object());
    let usage = usage
        .map(|usage| pi_usage(usage, &usage["cost"]))
        .reduce(Usage::plus);
    let children = || items(&details["results"]);
    let name = |child: &Value| Vec::from_iter(child["agent"].as_str().map(role_of));
    // Use the subagents' own replies, not a script's summary of them, even if another subagent failed.
    let succeeded = children().filter(|child| !has_failed(child));
    let mut replies =
        Vec::from_iter(succeeded.filter_map(|child| Some((name(child), Ok(own_reply(child)?)))));
    match failure(payload, &content) {
        Some(why) => replies.push((Vec::new(), Err(why))),
        None if replies.is_empty() && is_receipt(&content) => replies.push((Vec::new(), Err(content))),
        // Fall back to `content` if the host gives nothing else. Any subagent may have written it.
        None if replies.is_empty() => {
            let reply = Reply::Inline(returned_json(&content).unwrap_or(&content).to_owned());
            replies.push((children().flat_map(name).collect(), Ok(reply)));
        }
        None if replies.len() < children().count() => {
            replies.push((Vec::new(), Err("a subagent gave no reply".into())))
        }
        None => {}
    }
    ChildResult { replies, usage }
}

fn is_receipt(content: &str) -> bool {
    content.starts_with("Delivered ")
        && content
            .lines()
            .next()
            .is_some_and(|line| line.contains("via intercom"))
}

/// Why the call as a whole has failed, if it has.
fn failure(payload: &Value, content: &str) -> Option<String> {
    let details = &payload["details"];
    let is_receipt = is_receipt(content);
    let children = || items(&details["results"]);
    let counts = if is_receipt {
        content.lines().find_map(|line| line.strip_prefix("Children: "))
    } else {
        None
    };
    let listed = details["workflowChildren"]["children"].as_array();
    if payload["isError"] == true
        || children().chain(listed.into_iter().flatten()).any(has_failed)
        || counts.is_some_and(|counts| counts.split(", ").any(|count| !count.ends_with(" completed")))
    {
        Some(content.to_owned())
    } else if is_set(&details["asyncId"]) && children().next().is_none() {
        Some("the subagent went to the background; turn off `forceTopLevelAsync` in pi-subagents".into())
    } else {
        listed
            .is_some_and(Vec::is_empty)
            .then(|| "the script started no subagent".into())
    }
}

fn has_failed(child: &Value) -> bool {
    let states = [&child["status"], &child["state"]].map(Value::as_str);
    child["exitCode"].as_i64().is_some_and(|status| status != 0)
        || ["error", "interrupted", "timedOut", "stopped", "detached"]
            .iter()
            .any(|flag| is_set(&child[flag]))
        || states
            .into_iter()
            .flatten()
            .any(|state| !state.starts_with("complete"))
}

fn own_reply(child: &Value) -> Option<Reply> {
    let inline = child["finalOutput"]
        .as_str()
        .map(|reply| Reply::Inline(reply.to_owned()));
    let file = child["artifactPaths"]["outputPath"]
        .as_str()
        .map(|path| Reply::File(path.into()));
    if child["outputMode"] == "file-only" {
        file.or(inline)
    } else {
        inline.or(file)
    }
}

/// Extracts a script's return value from the status lines around it.
fn returned_json(content: &str) -> Option<&str> {
    let (_, rest) = content.split_once("Workflow completed.\n\nReturn:\n")?;
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    values.next()?.ok().map(|_| &rest[..values.byte_offset()])
}
