//! Claude Code in print mode. It is not started with `--bare`, which would turn a subscription login off.

use gatefold_core::{Failure, Resource, Time, Tools, Usage};
use serde_json::{Value, json};

use super::transcript::{Transcript, failure_of_http, tool_use};
use super::{Dialect, Request, StateFolder, micros, words};
use crate::json::{items, number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "claude",
    arguments,
    // With background tasks, the `result` event might not be the final one.
    environment: &[("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")],
    hear,
    failure_of_status: |_| None,
    reports_cost: true,
    server_settings: None,
    state: StateFolder {
        in_home: ".claude",
        variable: "CLAUDE_CONFIG_DIR",
        below_variable: "",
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
        has_programs_among_conversations: false,
        index_variable: None,
    },
    provider_hosts: &[
        "api.anthropic.com",
        "platform.claude.com",
        "console.anthropic.com",
        "claude.ai",
    ],
};

fn arguments(request: &Request) -> Vec<String> {
    let fetch = if request.hosts.is_empty() { "" } else { ",WebFetch" };
    let reading = format!("Read,Grep,Glob{fetch}");
    let rights: &[&str] = match request.tools {
        Tools::Write => &["--allowedTools", "Bash", "--permission-mode", "acceptEdits"],
        Tools::Read => &[
            "--tools",
            &reading,
            "--permission-mode",
            "dontAsk",
            "--strict-mcp-config",
        ],
        _ => &[
            "--tools",
            fetch.trim_start_matches(','),
            "--permission-mode",
            "dontAsk",
            "--strict-mcp-config",
        ],
    };
    let server = request.tool_server.iter().flat_map(|server| {
        let servers = json!({ "mcpServers": { "gatefold": server.entry() } });
        [
            format!("--mcp-config={servers}"),
            "--allowedTools=mcp__gatefold".to_owned(),
        ]
    });
    let hosts = request
        .hosts
        .iter()
        .map(|host| format!("--allowedTools=WebFetch(domain:{host})"));
    let resume = request
        .session
        .iter()
        .map(|session| format!("--resume={session}"));
    // Claude Code reports its cost only at the end, so it must enforce the budget itself.
    let money = request
        .allowance
        .get(Resource::Usd)
        .map(|left| format!("--max-budget-usd={}", Resource::Usd.write(left)));
    words(
        &[
            &["--print", "--output-format", "stream-json", "--verbose"],
            rights,
        ],
        server
            .chain(hosts)
            .chain(resume)
            .chain(money)
            .chain(request.extra.clone()),
    )
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    match (text(&line["type"]), text(&line["subtype"])) {
        ("system", "init") => transcript.session = Some(line["session_id"].as_str()?.to_owned()),
        ("system", "api_retry") => return Some(format!("retrying after {}", text(&line["error"]))),
        ("rate_limit_event", _) if line["rate_limit_info"]["status"] == "rejected" => {
            transcript.limit_resets = Some(Time(
                line["rate_limit_info"]["resetsAt"].as_u64()?.saturating_mul(1000),
            ));
        }
        ("assistant", _) => return message(transcript, &line["message"]),
        ("result", subtype) => result(transcript, line, subtype),
        _ => {}
    }
    None
}

fn message(transcript: &mut Transcript, message: &Value) -> Option<String> {
    transcript.finished = false;
    // Each block of a message is a line of its own, and repeats the message's usage.
    let id = Some(text(&message["id"]).to_owned());
    let usage = &message["usage"];
    if std::mem::replace(&mut transcript.counted, id.clone()) != id {
        transcript.count(self::usage(usage));
    }
    items(&message["content"]).find_map(|block| match text(&block["type"]) {
        "tool_use" => Some(tool_use(&block["name"], &block["input"])),
        _ => block["text"].as_str().map(str::to_owned),
    })
}

fn result(transcript: &mut Transcript, line: &Value, subtype: &str) {
    transcript.total = Some(total(&line["modelUsage"], &line["total_cost_usd"]));
    transcript.finished = true;
    transcript.text = text(&line["result"]).to_owned();
    // After an API error `subtype` still says "success".
    transcript.error = (line["is_error"] == true).then(|| {
        let failure = match (subtype, text(&line["api_error"])) {
            ("error_max_budget_usd", _) => Failure::OverBudget,
            (_, "no_credential") => Failure::LoggedOut,
            _ => failure_of_http(number(&line["api_error_status"])).unwrap_or(Failure::Error),
        };
        (
            failure,
            items(&line["errors"])
                .chain([&line["result"]])
                .filter_map(Value::as_str)
                .collect::<Vec<_>>()
                .join("; "),
        )
    });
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
