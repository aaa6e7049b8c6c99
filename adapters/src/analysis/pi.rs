//! A session file of pi, with the results of pi-subagents.

use std::path::Path;

use serde_json::Value;

use super::{Analyzer, Inference};
use crate::agents::pi_usage;
use crate::hosts::pi_subagents;
use crate::json::{content_text, items, number, text};

/// A session's identity is its file's path, which is how a parent refers to a child.
fn session_of(path: &Path) -> Option<String> {
    Some(path.canonicalize().ok()?.display().to_string())
}

pub(super) fn read(analyzer: &mut Analyzer, role: Option<&str>, rows: &[Value]) {
    let role = role.unwrap_or("main");
    let session = session_of(analyzer.source().as_ref());
    for row in rows {
        let message = &row["message"];
        match (text(&row["type"]), text(&message["role"])) {
            ("message", "assistant") => {
                analyzer.message("assistant");
                for block in items(&message["content"]).filter(|block| block["type"] == "toolCall") {
                    analyzer.call(text(&block["id"]), text(&block["name"]));
                    if block["name"] == "subagent" {
                        pi_subagents(&block["arguments"])
                            .iter()
                            .for_each(|subagent| analyzer.delegated(role, subagent));
                    }
                }
                analyzer.infer(Inference {
                    // A session that is forked from another begins with a copy of its entries.
                    identity: row["id"]
                        .as_str()
                        .map(|id| format!("{id} {}", text(&row["timestamp"]))),
                    session: session.clone(),
                    role: role.to_owned(),
                    model: message["model"].as_str().map(str::to_owned),
                    requests: 1,
                    usage: pi_usage(&message["usage"], &message["usage"]["cost"]["total"]),
                    millis: number(&message["durationMs"]),
                    ..Inference::default()
                });
            }
            ("message", "toolResult") => {
                let failure = (message["isError"] == true).then(|| content_text(&message["content"]));
                analyzer.result(text(&message["toolCallId"]), failure.as_deref());
                for (position, child) in items(&message["details"]["results"]).enumerate() {
                    follow(analyzer, child, &child["sessionFile"]);
                    note_receipt(analyzer, row, position, child);
                }
            }
            ("message", speaker) => analyzer.message(speaker),
            ("custom_message", _) => {
                items(&row["details"]["runs"]).for_each(|run| follow(analyzer, run, &run["sessionValue"]))
            }
            _ => {}
        }
    }
}

fn follow(analyzer: &mut Analyzer, child: &Value, file: &Value) {
    let Some(file) = file.as_str().filter(|file| file.ends_with(".jsonl")) else {
        return;
    };
    analyzer.origin(analyzer.source(), file);
    // If the child's file is gone, the usage that the parent recorded is counted instead.
    if Path::new(file).is_file() || !child["usage"].is_object() {
        analyzer
            .children
            .push_back((file.into(), text(&child["agent"]).to_owned()));
    }
}

fn note_receipt(analyzer: &mut Analyzer, row: &Value, position: usize, child: &Value) {
    let Some(usage) = child.get("usage").filter(|usage| usage.is_object()) else {
        return;
    };
    analyzer.infer(Inference {
        identity: row["id"]
            .as_str()
            .map(|id| format!("{id} {} {position}", text(&row["timestamp"]))),
        is_receipt: true,
        session: session_of(text(&child["sessionFile"]).as_ref()),
        role: text(&child["agent"]).to_owned(),
        model: child["model"]
            .as_str()
            .map(|model| model.split_once('/').map_or(model, |(_, id)| id).to_owned()),
        requests: number(&usage["turns"]),
        usage: pi_usage(usage, &usage["cost"]),
        millis: number(&child["progressSummary"]["durationMs"]),
        ..Inference::default()
    });
}
