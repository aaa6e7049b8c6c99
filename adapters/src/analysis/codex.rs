//! A transcript of Codex, which it calls a rollout. Each subagent has one of its own.

use std::path::Path;

use serde_json::Value;

use super::{Analyzer, Inference};
use crate::json::{content_text, text};
use crate::walk::paths_in;

pub(super) fn read(analyzer: &mut Analyzer, path: &Path, rows: &[Value]) {
    // A fork's or a subagent's transcript goes on with a copy of its parent's rows, so only the first describes it.
    let session = &rows[0]["payload"];
    let role = match session["source"]["subagent"]["thread_spawn"]["agent_role"].as_str() {
        Some(role) => role,
        None if session["source"]["subagent"].is_null() => "main",
        None => "subagent",
    };
    let origin = ["forked_from_id", "session_id", "id"]
        .iter()
        .find_map(|key| session[key].as_str());
    let has_records = rows.iter().any(|row| row["type"] == "token_usage_record");
    let mut model = None;
    for row in rows {
        let payload = &row["payload"];
        let id = text(&payload["call_id"]);
        match (text(&row["type"]), text(&payload["type"])) {
            ("turn_context", _) => model = payload["model"].as_str(),
            ("token_usage_record", _) => {
                let identity = format!("{} {}", payload["thread_id"], payload["response_id"]);
                let is_own = payload["thread_id"].is_null() || payload["thread_id"] == session["id"];
                let inference = inference(
                    identity,
                    role,
                    payload["model"].as_str().or(model),
                    &payload["usage"],
                );
                analyzer.infer(Inference {
                    is_receipt: !is_own,
                    ..inference
                });
            }
            // Older versions have only these. One is repeated whenever the rate limits change, with the same running total.
            ("event_msg", "token_count") if !has_records && payload["info"].is_object() => {
                let identity = format!("{origin:?} {}", payload["info"]["total_token_usage"]);
                analyzer.infer(inference(
                    identity,
                    role,
                    model,
                    &payload["info"]["last_token_usage"],
                ));
            }
            ("event_msg", "item_completed") if payload["item"]["kind"] == "started" => {
                follow(analyzer, path, text(&payload["item"]["agent_thread_id"]));
            }
            ("response_item", "message") => analyzer.message(text(&payload["role"])),
            ("response_item", "function_call" | "custom_tool_call") => {
                analyzer.call(id, text(&payload["name"]));
                if payload["name"] == "spawn_agent" {
                    let arguments: Value =
                        serde_json::from_str(text(&payload["arguments"])).unwrap_or_default();
                    analyzer.delegated(role, arguments["agent_type"].as_str().unwrap_or("subagent"));
                }
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                analyzer.result(id, failure(&content_text(&payload["output"])).as_deref());
            }
            _ => {}
        }
    }
}

fn inference(identity: String, role: &str, model: Option<&str>, usage: &Value) -> Inference {
    Inference {
        identity: Some(identity),
        role: role.to_owned(),
        model: model.map(str::to_owned),
        requests: 1,
        usage: crate::agents::codex::usage_of(usage),
        ..Inference::default()
    }
}

/// A command's result begins with a few lines about it.
fn failure(output: &str) -> Option<String> {
    let mut heading = output.lines().take_while(|line| *line != "Output:");
    let status = heading.find_map(|line| {
        line.strip_prefix("Process exited with code ")
            .or(line.strip_prefix("Exit code: "))
    })?;
    (status != "0").then(|| format!("exit status {status}"))
}

/// A subagent's transcript is in the folder of the day on which it began, and has its thread in its name.
fn follow(analyzer: &mut Analyzer, parent: &Path, thread: &str) {
    if thread.is_empty() {
        return;
    }
    let folder = Path::new(".").join(parent).with_file_name("");
    let mut files = paths_in(&folder);
    match files.find(|file| file.to_string_lossy().ends_with(&format!("{thread}.jsonl"))) {
        Some(child) => {
            analyzer.origin(parent.display(), child.display());
            analyzer.children.push_back((child, "subagent".into()));
        }
        None => analyzer.warn(format!(
            "the transcript of its subagent {thread:.40} is not beside it, so it counts only if you name it"
        )),
    }
}
