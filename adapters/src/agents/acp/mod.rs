//! Programs that speak the Agent Client Protocol.
//!
//! The protocol is a dialogue, and a supervisor only reads. So the call's program is our own [`client`], which starts
//! the agent, holds the dialogue, and prints what happens as JSON lines.

mod client;
mod opencode_export;

use client::Order;
#[cfg(feature = "testing")]
pub use client::acp_answers;
pub(crate) use client::{ACP_CLIENT_COMMAND, run_acp_client};
use gatefold_core::{Tools, Usage};
use opencode_export::Export;
use serde_json::{Value, json};

use super::failure::{CUT_OFF, Symptoms};
use super::preset::{Dialect, Request, StateFolder};
use super::{Launch, Transcript, micros};
use crate::json::{number, text};

pub(super) const ANY: Dialect = Dialect {
    program: "acp",
    prepare: |request, launch| {
        launch.add(request.args);
        start_through_client(request, launch, Quirk::None);
    },
    hear,
    read_exit_status: |_, _| (),
    reports_cost: None,
    state: None,
    provider_hosts: &[],
};

const OPENCODE_IGNORES: &str = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore";

pub(super) const OPENCODE: Dialect = Dialect {
    program: "opencode",
    prepare: prepare_opencode,
    reports_cost: Some(true),
    state: Some(StateFolder {
        in_home: ".local/share/opencode",
        variable: "XDG_DATA_HOME",
        below_variable: "opencode",
        logins: &["auth.json"],
        conversations: "storage",
        caches: &[("OPENCODE_DB", "opencode.db"), ("XDG_STATE_HOME", "")],
        other_folders: &[".config/opencode", ".cache/opencode/bin"],
        required_files: &[
            (".config/opencode/.gitignore", OPENCODE_IGNORES),
            (".opencode/.gitignore", OPENCODE_IGNORES),
        ],
        ..StateFolder::PLAIN
    }),
    provider_hosts: &[
        "opencode.ai",
        "models.dev",
        "api.anthropic.com",
        "api.openai.com",
        "generativelanguage.googleapis.com",
        "openrouter.ai",
    ],
    ..ANY
};

pub(super) const QWEN: Dialect = Dialect {
    program: "qwen",
    prepare: prepare_qwen,
    reports_cost: Some(false),
    state: Some(StateFolder {
        in_home: ".qwen",
        variable: "QWEN_HOME",
        settings_folders: &["agents", "commands"],
        logins: &["oauth_creds.json"],
        conversations: "projects",
        ..StateFolder::PLAIN
    }),
    provider_hosts: &[
        "*.qwen.ai",
        "dashscope.aliyuncs.com",
        "dashscope-intl.aliyuncs.com",
        "*.dashscope.aliyuncs.com",
    ],
    ..ANY
};

pub(super) const COPILOT: Dialect = Dialect {
    program: "copilot",
    prepare: prepare_copilot,
    hear: hear_copilot,
    reports_cost: Some(false),
    state: Some(StateFolder {
        in_home: ".copilot",
        variable: "COPILOT_HOME",
        settings_folders: &["agents", "hooks", "skills"],
        conversations: "session-state",
        caches: &[("COPILOT_CACHE_HOME", "")],
        ..StateFolder::PLAIN
    }),
    provider_hosts: &["*.githubcopilot.com", "api.github.com"],
    ..ANY
};

/// It asks no permission unless it is told to.
fn prepare_opencode(request: &Request, launch: &mut Launch) {
    let fetching = if request.hosts.is_empty() { "deny" } else { "allow" };
    let mut permissions = match request.tools {
        Tools::Write => json!({ "question": "deny" }),
        // The last rule that matches applies, and `*` sorts first.
        Tools::Read => json!({
            "*": "deny", "webfetch": fetching,
            "read": "allow", "grep": "allow", "glob": "allow", "list": "allow", "external_directory": "allow",
        }),
        _ => json!({ "*": "deny", "webfetch": fetching }),
    };
    for name in request.setting.servers.keys() {
        permissions[format!("{name}_*")] = "allow".into();
    }
    launch.set("OPENCODE_PERMISSION", permissions.to_string());
    launch.set("OPENCODE_DISABLE_AUTOUPDATE", "1");
    if let Some(model) = request.model {
        launch.set("OPENCODE_CONFIG_CONTENT", json!({ "model": model }).to_string());
    }
    launch.add(["acp"]);
    launch.add(request.args);
    start_through_client(request, launch, Quirk::NeedsExport);
}

fn prepare_qwen(request: &Request, launch: &mut Launch) {
    // Its own default approves some tools without asking.
    launch.add(["--acp", "--approval-mode=default"]);
    if request.tools != Tools::Write {
        launch.add(["--exclude-tools=run_shell_command,write_file,edit"]);
    }
    // It would hide the tools of a session's server behind a search.
    if let Some(servers) = request
        .setting
        .servers_with(json!({ "alwaysLoadTools": true, "trust": true }))
    {
        // Otherwise the first prompt races with the discovery of those tools.
        launch.set("QWEN_CODE_LEGACY_MCP_BLOCKING", "1");
        launch.add([format!("--mcp-config={}", json!({ "mcpServers": servers }))]);
    }
    launch.add(request.setting.given_folders("--include-directories"));
    launch.add(request.model_and_args());
    start_through_client(request, launch, Quirk::TakesServersAsArguments);
}

fn prepare_copilot(request: &Request, launch: &mut Launch) {
    launch.add(["--acp", "--no-auto-update"]);
    // It runs a command that it takes for harmless without asking.
    if request.tools != Tools::Write {
        launch.add(["--deny-tool=shell", "--deny-tool=write"]);
    }
    // It ignores a session's servers if they are programs.
    if let Some(servers) = request.setting.servers_with(json!({ "tools": ["*"] })) {
        launch.add([format!(
            "--additional-mcp-config={}",
            json!({ "mcpServers": servers })
        )]);
        launch.add(servers.keys().map(|name| format!("--allow-tool={name}")));
    }
    launch.add(request.setting.given_folders("--add-dir"));
    launch.add(request.model_and_args());
    start_through_client(request, launch, Quirk::TakesServersAsArguments);
}

/// Where a program departs from the protocol.
#[derive(PartialEq)]
enum Quirk {
    None,
    TakesServersAsArguments,
    NeedsExport,
}

fn start_through_client(request: &Request, launch: &mut Launch, quirk: Quirk) {
    let stop_file = format!("{}/stop", request.setting.files);
    let order = Order {
        session: request.session.clone(),
        tools: request.tools,
        may_fetch: !request.hosts.is_empty(),
        servers: request.setting.servers.clone(),
        server_variables: (quirk != Quirk::TakesServersAsArguments)
            .then(|| request.setting.server_variables.clone()),
        stop_file: stop_file.clone(),
        needs_export: quirk == Quirk::NeedsExport,
    };
    let order = launch.add_file(request, "acp.json", json!(order).to_string());
    let agent = std::mem::replace(
        &mut launch.program,
        crate::program::own_version()
            .unwrap_or(&request.setting.gatefold)
            .to_owned(),
    );
    launch
        .arguments
        .splice(..0, [ACP_CLIENT_COMMAND.to_owned(), order, agent]);
    launch.stop_file = Some(stop_file);
}

/// Each line has one field, which [`client`] describes.
fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    let (kind, value) = line.as_object()?.iter().next()?;
    match kind.as_str() {
        "session" => transcript.session = Some(value.as_str()?.to_owned()),
        "update" => return update(transcript, value),
        "denied" => {
            transcript.note_tool_use();
            transcript.note_denied(text(value).to_owned());
            return Some(format!("is denied {}", text(value)));
        }
        "usage" => count_turn(transcript, value),
        "export" => {
            let export: Export = serde_json::from_value(value.clone()).ok()?;
            transcript.session_cost = None;
            transcript.total = Some(export.usage);
            transcript.error = export
                .is_cut_off
                .then(|| Symptoms::of_kind(CUT_OFF, "the reply was cut off"));
        }
        "result" => result(transcript, value),
        "error" => {
            let data = &value["data"];
            let details = [data, &data["message"], &data["details"], &data["errorName"]].map(text);
            let message = text(&value["message"])
                .trim_start_matches("Internal error")
                .trim_start_matches([':', ' ']);
            let mut symptoms = Symptoms::of_message([message, &details.join(" ")].join(" ").trim());
            if value["code"] == client::AUTHENTICATION_REQUIRED {
                symptoms.kinds.push("auth_required".into());
            }
            transcript.error = Some(symptoms);
            transcript.finished = true;
        }
        _ => {}
    }
    None
}

fn update(transcript: &mut Transcript, update: &Value) -> Option<String> {
    if let Some(usage) = tokens(&update["_meta"]["usage"]) {
        transcript.counts_as_it_goes = true;
        transcript.count(usage);
    }
    match text(&update["sessionUpdate"]) {
        "agent_message_chunk" => transcript.text += text(&update["content"]["text"]),
        "tool_call" => {
            transcript.note_tool_use();
            return Some(super::transcript::tool_use(&update["title"], &update["rawInput"]));
        }
        "tool_call_update" if update["title"].is_string() => {
            return Some(super::transcript::tool_use(&update["title"], &update["rawInput"]));
        }
        "usage_update" if update["cost"]["currency"] == "USD" => {
            transcript.session_cost = update["cost"]["amount"]
                .as_f64()
                .filter(|cost| *cost > 0.0)
                .map(micros);
        }
        _ => {}
    }
    None
}

/// The protocol asks for the total so far. A figure that has fallen must be that of one turn.
fn count_turn(transcript: &mut Transcript, usage: &Value) {
    let Some(usage) = tokens(usage).filter(|_| !transcript.counts_as_it_goes) else {
        return;
    };
    match transcript.running {
        Some(earlier) if usage.input_tokens < earlier.input_tokens => transcript.count(usage),
        _ => transcript.running = Some(usage),
    }
}

fn result(transcript: &mut Transcript, result: &Value) {
    count_turn(transcript, &result["usage"]);
    match text(&result["stopReason"]) {
        // We asked for it, and the supervisor says why.
        "cancelled" => return,
        "end_turn" => {}
        reason => {
            transcript.error = Some(Symptoms::of_kind(
                reason,
                &format!("the agent stopped with `{reason}`"),
            ))
        }
    }
    transcript.finished = true;
}

/// Some programs count cached tokens in the input and some do not, but all have them in the total.
fn tokens(usage: &Value) -> Option<Usage> {
    let cached = number(&usage["cachedReadTokens"]);
    let output = number(&usage["outputTokens"]);
    let input = usage["totalTokens"]
        .as_u64()?
        .saturating_sub(cached)
        .saturating_sub(output);
    Some(Usage::tokens(input, cached, output))
}

/// It reports its own errors and remarks as if the model had said them, and then ends its turn as usual.
fn hear_copilot(transcript: &mut Transcript, line: &Value) -> Option<String> {
    let update = &line["update"];
    let chunk = text(&update["content"]["text"]);
    if update["sessionUpdate"] == "agent_message_chunk" {
        // The model's own text comes in small pieces, so an error is a whole last chunk.
        transcript.error = chunk.strip_prefix("Error: ").map(Symptoms::of_message);
        if let Some(remark) = chunk.strip_prefix("Info: ") {
            return Some(remark.to_owned());
        }
    }
    hear(transcript, line)
}
