//! A `.chat` file of scout-ai.

mod jobs;
mod meta;
mod parse;

use std::collections::BTreeMap;
use std::path::Path;

use gatefold_core::{Hash, Usage};
use serde_json::Value;

use super::{Analyzer, Inference};
use crate::json::{items, text};

pub(super) fn read(analyzer: &mut Analyzer, path: &Path, chat: &str) {
    if let Some((job, _)) = path.to_string_lossy().rsplit_once(".files/log/") {
        analyzer.origin(format!("job {job}"), path.display());
    }
    let mut agent = "main".to_owned();
    let mut so_far = Hash::default();
    let mut asked = BTreeMap::new();
    for (role, content) in parse::messages(chat) {
        let chained = Hash::of(&[&so_far.0, role.as_bytes(), b"\0", content.as_bytes()].concat());
        let json = || {
            serde_json::from_str::<Value>(&content)
                .ok()
                .filter(Value::is_object)
        };
        match role {
            "meta" => {
                note_meta(analyzer, &content, &agent, Some(chained));
                continue;
            }
            "function_call" | "mcp_call" => {
                if let Some(call) = json()
                    && let Some((id, delegate)) = note_call(analyzer, &agent, &call)
                {
                    asked.insert(id, delegate);
                }
            }
            "function_call_output" => {
                if let Some(output) = json() {
                    note_output(analyzer, &output, &asked);
                }
            }
            "agent" => agent.clone_from(&content),
            _ => analyzer.message(role),
        }
        if let Some(line) = content.lines().find(|line| looks_like_meta(line)) {
            analyzer.warn(format!(
                "`{line:.40}` is taken for text, since a role is in lower case and begins its line"
            ));
        }
        so_far = chained;
    }
}

fn looks_like_meta(line: &str) -> bool {
    line.split_once(':').is_some_and(|(role, rest)| {
        role != "meta" && role.trim().eq_ignore_ascii_case("meta") && rest.contains('=')
    })
}

fn id_of(message: &Value) -> &str {
    ["id", "call_id", "tool_call_id"]
        .into_iter()
        .find_map(|key| message[key].as_str())
        .unwrap_or_default()
}

/// Parses `value` if it is a string that contains JSON.
fn unwrapped(value: &Value) -> Value {
    value
        .as_str()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_else(|| value.clone())
}

/// Records a tool call. If the call delegates to an agent, returns the call's id and that agent.
fn note_call(analyzer: &mut Analyzer, caller: &str, call: &Value) -> Option<(String, String)> {
    let field = |name: &str| call.get(name).unwrap_or(&call["function"][name]);
    let tool = text(field("name"));
    let arguments = unwrapped(field("arguments"));
    analyzer.call(id_of(call), tool);
    let agent = if tool == "ask" {
        arguments["agent"].as_str().unwrap_or("(unnamed)")
    } else {
        tool.strip_prefix("hand_off_to_")?
    };
    analyzer.delegated(caller, agent);
    Some((id_of(call).to_owned(), agent.to_owned()))
}

fn note_output(analyzer: &mut Analyzer, output: &Value, asked: &BTreeMap<String, String>) {
    let content = unwrapped(&output["content"]);
    let exception = content
        .get("exception")
        .filter(|why| !why.is_null())
        .map(|why| why.as_str().map_or_else(|| why.to_string(), str::to_owned));
    let status = content["exit_status"]
        .as_i64()
        .filter(|status| *status != 0)
        .map(|status| format!("exit status {status}"));
    analyzer.result(id_of(output), exception.or(status).as_deref());
    let agent = asked.get(id_of(output)).map_or("(unnamed)", String::as_str);
    items(&output["agent_meta"])
        .for_each(|receipt| note_meta(analyzer, text(&receipt["content"]), agent, None));
}

/// Records a `meta` message. `chained` is the hash of the chat so far. It is `None` for a receipt, which
/// reports the usage of another chat.
fn note_meta(analyzer: &mut Analyzer, content: &str, role: &str, chained: Option<Hash>) {
    let mut fields = meta::fields(content);
    if let Some(job) = fields.get("job") {
        analyzer.jobs.push_back((job.clone(), analyzer.source().into()));
        return analyzer.origin(analyzer.source(), format!("job {job}"));
    }
    // Keys that end in `_c` or `_s` are running totals, so they are ignored.
    let [prompt, completion, total, cached] =
        ["pt", "ct", "tt", "cct"].map(|key| fields.get(key)?.parse::<u64>().ok());
    let mut counts = ["pt", "ct", "tt"]
        .into_iter()
        .filter_map(|key| fields.get_key_value(key));
    if let Some((key, value)) = counts.find(|(_, value)| !value.is_empty() && value.parse::<u64>().is_err()) {
        analyzer.warn(format!("`{key}={value:.40}` is not a count, and is left out"));
    }
    if [prompt, completion, total] == [None; 3] {
        return;
    }
    let [input_tokens, output_tokens, cached_tokens] =
        [prompt, completion, cached].map(Option::unwrap_or_default);
    analyzer.infer(Inference {
        identity: fields
            .remove("inference_id")
            .or(fields.remove("provider_response_id"))
            .or(chained.map(|hash| hash.to_string())),
        is_receipt: chained.is_none(),
        role: role.to_owned(),
        model: fields.remove("model"),
        requests: 1,
        usage: Usage::tokens(input_tokens, cached_tokens, output_tokens),
        total_tokens: total.or(Some(input_tokens.saturating_add(output_tokens))),
        ..Inference::default()
    });
}
