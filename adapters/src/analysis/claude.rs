//! A transcript of Claude Code: a session's, or one subagent's.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Analyzer, Inference};
use crate::agents::{claude_total, claude_usage};
use crate::json::{content_text, items, text};

pub(super) fn read(analyzer: &mut Analyzer, path: &Path, role: Option<&str>, rows: &[Value]) {
    let is_subagent = rows
        .iter()
        .filter_map(|row| row["isSidechain"].as_bool())
        .all(|is_side| is_side)
        && rows.iter().any(|row| row["isSidechain"] == true);
    // Some versions keep a subagent's rows in its parent's file.
    let named = rows
        .iter()
        .find_map(|row| row["attributionAgent"].as_str())
        .filter(|_| is_subagent);
    let role_of = |row: &Value| match role {
        Some(role) => role.to_owned(),
        None if is_subagent || row["isSidechain"] == true => row["attributionAgent"]
            .as_str()
            .or(named)
            .unwrap_or("subagent")
            .to_owned(),
        None => "main".to_owned(),
    };
    let mut replies = BTreeMap::new();
    let mut subagents = BTreeMap::new();
    for (position, row) in rows.iter().enumerate() {
        match text(&row["type"]) {
            "assistant" => {
                // Each block of a reply is a row of its own. The last has the final count.
                let identity = row["message"]["id"]
                    .as_str()
                    .map_or_else(|| format!("{}#{position}", path.display()), str::to_owned);
                replies.insert(
                    (identity, row["requestId"].as_str().or(row["requestRef"].as_str())),
                    row,
                );
                for block in items(&row["message"]["content"]).filter(|block| block["type"] == "tool_use") {
                    analyzer.call(text(&block["id"]), text(&block["name"]));
                    if matches!(text(&block["name"]), "Agent" | "Task") {
                        let subagent = block["input"]["subagent_type"]
                            .as_str()
                            .unwrap_or("general-purpose");
                        analyzer.delegated(&role_of(row), subagent);
                        subagents.insert(text(&block["id"]), subagent);
                    }
                }
            }
            "user" => read_user(analyzer, (path, is_subagent), row, &subagents),
            "cost-state" => analyzer.ledger.state(
                text(&row["sessionId"]),
                claude_total(&row["modelUsage"], &row["totalCostUSD"]),
            ),
            _ => {}
        }
    }
    for ((id, request), row) in replies {
        analyzer.message("assistant");
        // Claude Code records its own errors as replies from the model `<synthetic>`.
        if row["message"]["model"] == "<synthetic>" {
            continue;
        }
        analyzer.infer(Inference {
            identity: Some(format!("{id} {}", request.unwrap_or_default())),
            session: row["sessionId"].as_str().map(str::to_owned),
            role: role_of(row),
            model: row["message"]["model"].as_str().map(str::to_owned),
            requests: 1,
            usage: claude_usage(&row["message"]["usage"]),
            ..Inference::default()
        });
    }
}

fn read_user(
    analyzer: &mut Analyzer,
    (path, is_subagent): (&Path, bool),
    row: &Value,
    subagents: &BTreeMap<&str, &str>,
) {
    let mut results = items(&row["message"]["content"])
        .filter(|block| block["type"] == "tool_result")
        .peekable();
    if results.peek().is_none() {
        analyzer.message("user");
    }
    for block in results {
        let id = text(&block["tool_use_id"]);
        analyzer.result(
            id,
            (block["is_error"] == true)
                .then(|| content_text(&block["content"]))
                .as_deref(),
        );
        let agent = row["toolUseResult"]["agentId"]
            .as_str()
            .filter(|agent| !agent.contains('/'));
        if let Some(agent) = agent
            && let Some(role) = subagents.get(id)
        {
            let name = format!("agent-{agent}.jsonl");
            let child = if is_subagent {
                path.with_file_name(name)
            } else {
                path.with_extension("").join("subagents").join(name)
            };
            analyzer.origin(path.display(), child.display());
            analyzer.children.push_back((child, (*role).to_owned()));
        }
    }
}
