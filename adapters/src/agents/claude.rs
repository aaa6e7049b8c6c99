//! Claude Code in print mode. It is not started with `--bare`, which would turn a subscription login off.

use gatefold_core::{Resource, Time, Tools, Usage};
use serde_json::{Value, json};

use super::failure::{CUT_OFF, Symptoms};
use super::preset::{Dialect, Request, StateFolder};
use super::transcript::{Transcript, tool_use};
use super::{Launch, micros};
use crate::json::{content_text, items, number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "claude",
    prepare,
    hear,
    read_exit_status: |_, _| (),
    reports_cost: Some(true),
    state: Some(StateFolder {
        in_home: ".claude",
        variable: "CLAUDE_CONFIG_DIR",
        beside: &[".claude.json"],
        settings_folders: &[
            "agents",
            "commands",
            "hooks",
            "output-styles",
            "plugins",
            "rules",
            "skills",
        ],
        logins: &[".credentials.json"],
        uses_keychain: true,
        conversations: "projects",
        ..StateFolder::PLAIN
    }),
    provider_hosts: &[
        "api.anthropic.com",
        "platform.claude.com",
        "console.anthropic.com",
        "claude.ai",
    ],
};

fn prepare(request: &Request, launch: &mut Launch) {
    // With work in the background, a result would not be the last word.
    launch.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    // `@path` in another agent's text or a command's output would attach that file.
    launch.set("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1");
    // Only the partial messages have the true number of output tokens.
    launch.add([
        "--print",
        "--output-format",
        "stream-json",
        "--verbose",
        "--include-partial-messages",
    ]);
    // Its work would be in another folder than the run's.
    launch.add(["--disallowedTools=EnterWorktree"]);
    if request.tools == Tools::Write {
        launch.add(["--allowedTools", "Bash", "--permission-mode", "acceptEdits"]);
    } else {
        let reading = (request.tools == Tools::Read).then_some("Read,Grep,Glob");
        let fetching = (!request.hosts.is_empty()).then_some("WebFetch");
        let tools = Vec::from_iter(reading.into_iter().chain(fetching)).join(",");
        launch.add([
            "--tools",
            &tools,
            "--permission-mode",
            "dontAsk",
            "--strict-mcp-config",
        ]);
    }
    if let Some(servers) = request.setting.servers_with(json!({})) {
        launch.add([format!("--mcp-config={}", json!({ "mcpServers": servers }))]);
        launch.add(servers.keys().map(|name| format!("--allowedTools=mcp__{name}")));
    }
    launch.add(request.setting.given_folders("--add-dir"));
    launch.add(
        request
            .hosts
            .iter()
            .map(|host| format!("--allowedTools=WebFetch(domain:{host})")),
    );
    launch.add(
        request
            .session
            .iter()
            .map(|session| format!("--resume={session}")),
    );
    // It tells its cost only at the end, so it has to keep to the money itself.
    if let Some(left) = request.allowance.get(Resource::Usd) {
        launch.add([format!("--max-budget-usd={}", Resource::Usd.write(left))]);
    }
    launch.add(request.model_and_args());
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    let is_own = line["parent_tool_use_id"].is_null();
    match (text(&line["type"]), text(&line["subtype"])) {
        ("system", "init") => transcript.session = Some(line["session_id"].as_str()?.to_owned()),
        ("system", "api_retry") => return Some(format!("retrying after {}", text(&line["error"]))),
        ("system", "permission_denied") => return Some(format!("is denied {}", text(&line["tool_name"]))),
        ("rate_limit_event", _) => {
            // A limit that is being paid around blocks nothing.
            let limit = &line["rate_limit_info"];
            let blocks = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
            let resets = limit["resetsAt"].as_u64().filter(|_| blocks);
            transcript.limit_resets = resets.map(|seconds| Time(seconds.saturating_mul(1000)));
        }
        ("stream_event", _) if is_own => stream_event(transcript, &line["event"]),
        ("assistant", _) => return message(transcript, line, is_own),
        // After a reply is cut off, the program has the model go on. Its result is only the last part.
        ("user", _)
            if is_own
                && line["isSynthetic"] == true
                && content_text(&line["message"]["content"]).starts_with("Output token limit hit") =>
        {
            transcript.earlier_parts += &std::mem::take(&mut transcript.text);
        }
        ("result", subtype) => result(transcript, line, subtype),
        _ => {}
    }
    None
}

fn stream_event(transcript: &mut Transcript, event: &Value) {
    match (text(&event["type"]), &mut transcript.counted) {
        ("message_start", _) => count_once(transcript, &event["message"]),
        ("message_delta", Some((_, counted))) => {
            let more = number(&event["usage"]["output_tokens"]).saturating_sub(*counted);
            *counted += more;
            transcript.count(Usage::tokens(0, 0, more));
        }
        _ => {}
    }
}

/// Each block of a message is a line of its own, and repeats the message's usage.
fn count_once(transcript: &mut Transcript, message: &Value) {
    let id = text(&message["id"]);
    if transcript
        .counted
        .as_ref()
        .is_none_or(|(counted, _)| counted != id)
    {
        let usage = usage(&message["usage"]);
        transcript.counted = Some((id.to_owned(), usage.output_tokens));
        transcript.count(usage);
    }
}

fn message(transcript: &mut Transcript, line: &Value, is_own: bool) -> Option<String> {
    transcript.finished = false;
    count_once(transcript, &line["message"]);
    transcript.error = line["error"].as_str().map(|kind| Symptoms::of_kind(kind, ""));
    items(&line["message"]["content"]).find_map(|block| {
        if block["type"] == "tool_use" {
            transcript.note_tool_use();
            return Some(tool_use(&block["name"], &block["input"]));
        }
        let said = block["text"].as_str()?;
        if is_own {
            transcript.text += said;
        }
        Some(said.to_owned())
    })
}

fn result(transcript: &mut Transcript, line: &Value, subtype: &str) {
    transcript.total = Some(total(&line["modelUsage"], &line["total_cost_usd"]));
    transcript.finished = true;
    transcript.text = text(&line["result"]).to_owned();
    for denial in items(&line["permission_denials"]) {
        transcript.note_denied(tool_use(&denial["tool_name"], &denial["tool_input"]));
    }
    let of_last_message = transcript.error.take().into_iter().flat_map(|error| error.kinds);
    // After an API error `subtype` still says "success".
    let stop_reason = text(&line["stop_reason"]);
    if line["is_error"] == true || [CUT_OFF, "refusal"].contains(&stop_reason) {
        let kinds = [
            subtype,
            stop_reason,
            text(&line["api_error"]),
            text(&line["terminal_reason"]),
        ];
        let messages = items(&line["errors"])
            .chain([&line["result"]])
            .filter_map(Value::as_str);
        transcript.error = Some(Symptoms {
            http_status: line["api_error_status"].as_u64(),
            kinds: kinds
                .map(str::to_owned)
                .into_iter()
                .chain(of_last_message)
                .collect(),
            message: Vec::from_iter(messages).join("; "),
            is_crash: false,
        });
    }
}

/// The usage of one model request.
pub(crate) fn usage(usage: &Value) -> Usage {
    Usage::tokens(
        number(&usage["input_tokens"]).saturating_add(number(&usage["cache_creation_input_tokens"])),
        number(&usage["cache_read_input_tokens"]),
        number(&usage["output_tokens"]),
    )
}

/// The usage of a whole session, including its subagents.
pub(crate) fn total(by_model: &Value, dollars: &Value) -> Usage {
    let tokens = by_model
        .as_object()
        .into_iter()
        .flat_map(|models| models.values())
        .map(|model| {
            Usage::tokens(
                number(&model["inputTokens"]).saturating_add(number(&model["cacheCreationInputTokens"])),
                number(&model["cacheReadInputTokens"]),
                number(&model["outputTokens"]),
            )
        });
    tokens.fold(
        Usage::default().costing(dollars.as_f64().map(micros)),
        Usage::plus,
    )
}
