//! pi in JSON mode, where it exits with 0 even after a failure.

use gatefold_core::{Tools, Usage};
use serde_json::Value;

use super::transcript::{Transcript, error_in_prose, tool_use};
use super::{Dialect, Request, StateFolder, ToolServer, micros, words};
use crate::json::{items, number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "pi",
    arguments,
    environment: &[],
    hear,
    failure_of_status: |_| None,
    reports_cost: true,
    server_settings: Some(("gatefold.ts", server_settings)),
    state: StateFolder {
        in_home: ".pi/agent",
        variable: "PI_CODING_AGENT_DIR",
        below_variable: "",
        beside: &[],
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
        uses_keychain: false,
        conversations: "sessions",
        has_programs_among_conversations: false,
        index_variable: None,
    },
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

fn server_settings(server: &ToolServer) -> String {
    let mut entry = server.entry();
    entry["exposure"] = "direct".into();
    format!("export default (pi) => pi.registerMcpServer(\"gatefold\", {entry});\n")
}

fn arguments(request: &Request) -> Vec<String> {
    let rights: &[&str] = match (request.tools, &request.tool_server) {
        (Tools::Write, _) => &[],
        (Tools::Read, None) => &["--tools", "read,grep,find,ls", "--no-mcp"],
        (Tools::Read, Some(_)) => &["--tools", "read,grep,find,ls,mcp__gatefold__*"],
        (_, None) => &["--no-tools", "--no-mcp"],
        (_, Some(_)) => &["--tools", "mcp__gatefold__*"],
    };
    let server = request
        .tool_server
        .iter()
        .flat_map(|server| ["--extension".to_owned(), server.settings.clone()]);
    // `--session` would run nothing, and exit with 0, if the project had moved.
    let resume = request
        .session
        .iter()
        .flat_map(|session| ["--session-id".to_owned(), session.clone()]);
    words(
        &[&["--print", "--mode", "json"], rights],
        server.chain(resume).chain(request.extra.clone()),
    )
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    match text(&line["type"]) {
        "session" => transcript.session = Some(line["id"].as_str()?.to_owned()),
        "tool_execution_start" => return Some(tool_use(&line["toolName"], &line["args"])),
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

fn message(transcript: &mut Transcript, message: &Value) -> Option<String> {
    let usage = &message["usage"];
    let usage = self::usage(usage, &usage["cost"]["total"]);
    let so_far_unknown = transcript
        .running
        .is_some_and(|running| running.cost_micros.is_none());
    transcript.count(usage);
    if let Some(running) = &mut transcript.running
        && (so_far_unknown || usage.cost_micros.is_none())
    {
        running.cost_micros = None;
    }
    let failed = matches!(text(&message["stopReason"]), "error" | "aborted");
    transcript.error = failed.then(|| error_in_prose(text(&message["errorMessage"])));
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
