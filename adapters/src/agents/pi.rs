//! pi in JSON mode, where it exits with 0 even after a failure.

use gatefold_core::{Tools, Usage};
use serde_json::{Value, json};

use super::failure::{CUT_OFF, Symptoms};
use super::preset::{Dialect, Request, StateFolder};
use super::transcript::{Transcript, tool_use};
use super::{Launch, micros};
use crate::json::{items, number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "pi",
    prepare,
    hear,
    read_exit_status: |_, _| (),
    reports_cost: Some(true),
    state: Some(StateFolder {
        in_home: ".pi/agent",
        variable: "PI_CODING_AGENT_DIR",
        settings_folders: &[
            "agents",
            "bin",
            "extensions",
            "git",
            "npm",
            "prompts",
            "skills",
            "themes",
            "tools",
        ],
        logins: &["auth.json"],
        conversations: "sessions",
        ..StateFolder::PLAIN
    }),
    provider_hosts: &[
        "api.anthropic.com",
        "platform.claude.com",
        "api.openai.com",
        "auth.openai.com",
        "chatgpt.com",
        "generativelanguage.googleapis.com",
        "openrouter.ai",
        "*.githubcopilot.com",
    ],
};

fn prepare(request: &Request, launch: &mut Launch) {
    launch.add(["--print", "--mode", "json"]);
    let reading = (request.tools == Tools::Read).then(|| "read,grep,find,ls".to_owned());
    let of_servers = request
        .setting
        .servers
        .keys()
        .map(|name| format!("mcp__{name}__*"));
    match Vec::from_iter(reading.into_iter().chain(of_servers)).join(",") {
        _ if request.tools == Tools::Write => {}
        tools if tools.is_empty() => launch.add(["--no-tools"]),
        tools => launch.add(["--tools", &tools]),
    }
    match request.setting.servers_with(json!({ "exposure": "direct" })) {
        Some(servers) => {
            let calls = String::from_iter(
                servers
                    .iter()
                    .map(|(name, server)| format!("pi.registerMcpServer(\"{name}\", {server}); ")),
            );
            let extension = launch.add_file(
                request,
                "gatefold.ts",
                format!("export default (pi) => {{ {calls}}};\n"),
            );
            launch.add(["--extension", &extension]);
        }
        None if request.tools != Tools::Write => launch.add(["--no-mcp"]),
        None => {}
    }
    // `--session` would run nothing, and exit with 0, if the project had moved.
    if let Some(session) = &request.session {
        launch.add(["--session-id", session]);
    }
    launch.add(request.model_and_args());
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    match text(&line["type"]) {
        "session" => transcript.session = Some(line["id"].as_str()?.to_owned()),
        "tool_execution_start" => {
            transcript.note_tool_use();
            return Some(tool_use(&line["toolName"], &line["args"]));
        }
        "compaction_end" => count(transcript, &line["result"]["usage"]),
        // A subagent's usage.
        "message_end" if line["message"]["role"] == "toolResult" => {
            count(transcript, &line["message"]["usage"])
        }
        "auto_retry_start" => return Some(format!("retrying after {}", text(&line["errorMessage"]))),
        // Other events repeat the message, usage and all.
        "message_end" if line["message"]["role"] == "assistant" => {
            return message(transcript, &line["message"]);
        }
        // `agent_end` comes before each retry too.
        "agent_settled" => transcript.finished = true,
        _ => {}
    }
    None
}

/// One request of unknown cost makes the sum unknown.
fn count(transcript: &mut Transcript, reported: &Value) {
    if !reported.is_object() {
        return;
    }
    let usage = usage(reported, &reported["cost"]["total"]);
    let is_known = transcript
        .running
        .iter()
        .chain([&usage])
        .all(|usage| usage.cost_micros.is_some());
    transcript.count(usage);
    if !is_known && let Some(running) = &mut transcript.running {
        running.cost_micros = None;
    }
}

fn message(transcript: &mut Transcript, message: &Value) -> Option<String> {
    count(transcript, &message["usage"]);
    transcript.error = match text(&message["stopReason"]) {
        "error" | "aborted" => Some(Symptoms::of_message(text(&message["errorMessage"]))),
        "length" => Some(Symptoms::of_kind(
            CUT_OFF,
            "its reply was cut off at the model's limit",
        )),
        _ => None,
    };
    transcript.text = items(&message["content"])
        .filter_map(|block| block["text"].as_str())
        .collect();
    Some(transcript.text.clone())
}

pub(crate) fn usage(usage: &Value, cost: &Value) -> Usage {
    // A model that pi has no prices for shows as free.
    let cost = cost
        .as_f64()
        .filter(|cost| *cost > 0.0 || usage["totalTokens"] == 0);
    Usage::tokens(
        number(&usage["input"]).saturating_add(number(&usage["cacheWrite"])),
        number(&usage["cacheRead"]),
        number(&usage["output"]),
    )
    .costing(cost.map(micros))
}
