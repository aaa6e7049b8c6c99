//! Codex, through `codex exec`.

use gatefold_core::{Tools, Usage};
use serde_json::{Value, json};

use super::transcript::{Transcript, error_in_prose};
use super::{Dialect, Request, StateFolder, words};
use crate::json::{number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "codex",
    arguments,
    environment: &[],
    hear,
    failure_of_status: |_| None,
    reports_cost: false,
    server_settings: None,
    state: StateFolder {
        in_home: ".codex",
        variable: "CODEX_HOME",
        below_variable: "",
        beside: &[],
        settings_folders: &["agents", "plugins", "prompts", "rules", "skills"],
        logins: &["auth.json"],
        uses_keychain: false,
        conversations: "sessions",
        has_programs_among_conversations: false,
        index_variable: Some("CODEX_SQLITE_HOME"),
    },
    provider_hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
};

fn arguments(request: &Request) -> Vec<String> {
    let sandbox = match request.tools {
        // Its own sandbox cannot start inside Landlock or Seatbelt, and it then exits with 0 although each of its commands
        // has failed. It would also deny the paths and hosts that ours allows.
        _ if request.is_confined => "danger-full-access",
        Tools::Write => "workspace-write",
        _ => "read-only",
    };
    // An id that is not a UUID would silently start a new thread, whose usage we would then misread.
    let is_uuid = |id: &&String| id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let resume = request
        .session
        .iter()
        .filter(is_uuid)
        .flat_map(|thread| ["resume".to_owned(), thread.clone()]);
    let server = request.tool_server.iter().flat_map(|server| {
    // JSON strings and arrays are also valid TOML.
let program = json!(server.program);
let variables = json!(server.variables);
    let table = format!(r#"{{ command = {program}, args = ["mcp"], env_vars = {variables}, default_tools_approval_mode = "approve", required = true }}"#);
    ["--config".to_owned(), format!("mcp_servers.gatefold={table}")]
});
    // The sandbox must come before `resume`, which would otherwise fall back to read-only.
    let rest = server
        .chain(request.extra.iter().cloned())
        .chain(resume)
        .chain(["-".to_owned()]);
    words(
        &[&["exec", "--json", "--skip-git-repo-check", "--sandbox", sandbox]],
        rest,
    )
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    let item = &line["item"];
    match (text(&line["type"]), text(&item["type"])) {
        ("thread.started", _) => transcript.session = Some(line["thread_id"].as_str()?.to_owned()),
        ("item.started", "command_execution") => return Some(text(&item["command"]).to_owned()),
        ("item.completed", "file_change") => {
            return Some(format!("edit {}", text(&item["changes"][0]["path"])));
        }
        ("item.completed", "agent_message") => {
            transcript.text = text(&item["text"]).to_owned();
            return Some(transcript.text.clone());
        }
        // `error` events also report retries and warnings. Only `turn.failed` is a failure.
        ("error", _) => return Some(text(&line["message"]).to_owned()),
        ("turn.failed", _) => {
            transcript.error = Some(error_in_prose(text(&line["error"]["message"])));
            transcript.finished = true;
        }
        ("turn.completed", _) => {
            let cached_tokens = number(&line["usage"]["cached_input_tokens"]);
            let input_tokens = number(&line["usage"]["input_tokens"]).saturating_sub(cached_tokens);
            let output_tokens = number(&line["usage"]["output_tokens"]);
            transcript.total = Some(Usage::tokens(input_tokens, cached_tokens, output_tokens));
            transcript.finished = true;
        }
        _ => {}
    }
    None
}
