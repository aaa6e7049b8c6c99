//! Codex, through `codex exec`.

use gatefold_core::{Tools, Usage};
use serde_json::{Value, json};

use super::Launch;
use super::failure::Symptoms;
use super::preset::{Dialect, Request, StateFolder};
use super::transcript::Transcript;
use crate::json::{number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "codex",
    prepare,
    hear,
    read_exit_status: |_, _| (),
    reports_cost: Some(false),
    state: Some(StateFolder {
        in_home: ".codex",
        variable: "CODEX_HOME",
        settings_folders: &["agents", "plugins", "prompts", "rules", "skills"],
        logins: &["auth.json"],
        conversations: "sessions",
        caches: &[("CODEX_SQLITE_HOME", "")],
        ..StateFolder::PLAIN
    }),
    provider_hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
};

fn prepare(request: &Request, launch: &mut Launch) {
    // The shared index has the session's path in an earlier call's private folder. A new index finds it again.
    if request.setting.is_confined && request.session.is_some() {
        launch.set("CODEX_SQLITE_HOME", "");
    }
    let sandbox = match request.tools {
        // Its own sandbox cannot start inside Landlock or Seatbelt, and it then exits with 0 although each of its commands
        // has failed. It would also deny the paths and hosts that ours allows.
        _ if request.setting.is_confined => "danger-full-access",
        Tools::Write => "workspace-write",
        _ => "read-only",
    };
    // The sandbox must come before `resume`, which would otherwise fall back to read-only.
    launch.add(["exec", "--json", "--skip-git-repo-check", "--sandbox", sandbox]);
    // A command that one of the user's rules allows runs outside its sandbox.
    if request.tools != Tools::Write {
        launch.add(["--ignore-rules"]);
    }
    // It would not report what its subagents use.
    launch.add(["--config", "agents.enabled=false"]);
    for (name, server) in &request.setting.servers {
        // JSON's strings and lists are TOML's too.
        let env = Vec::from_iter(
            server
                .env
                .iter()
                .map(|(name, value)| format!("{} = {}", json!(name), json!(value))),
        );
        let start = format!(
            "command = {}, args = {}, env = {{ {} }}, env_vars = {}",
            json!(server.command),
            json!(server.args),
            env.join(", "),
            json!(request.setting.server_variables)
        );
        let table = format!("{{ {start}, default_tools_approval_mode = \"approve\", required = true }}");
        launch.add(["--config", &format!("mcp_servers.{name}={table}")]);
    }
    launch.add(request.model_and_args());
    // An id that is not a UUID would silently start a new thread, whose usage we would then misread.
    let is_uuid = |id: &&String| id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if let Some(thread) = request.session.as_ref().filter(is_uuid) {
        launch.add(["resume", thread]);
    }
    launch.add(["-"]);
}

/// A command that was left running ends after the reply.
fn is_late(transcript: &Transcript, line: &Value) -> bool {
    let ends_command = line["type"] != "item.started" && line["item"]["type"] == "command_execution";
    ends_command && !transcript.text.is_empty()
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    let item = &line["item"];
    if ["command_execution", "file_change", "mcp_tool_call", "web_search"].contains(&text(&item["type"]))
        && !is_late(transcript, line)
    {
        transcript.note_tool_use();
    }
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
            transcript.error = Some(Symptoms::of_message(text(&line["error"]["message"])));
            transcript.finished = true;
        }
        ("turn.completed", _) => {
            transcript.total = Some(usage_of(&line["usage"]));
            transcript.finished = true;
        }
        _ => {}
    }
    None
}

/// Codex counts its cached tokens among the input.
pub(crate) fn usage_of(usage: &Value) -> Usage {
    let cached = number(&usage["cached_input_tokens"]);
    Usage::tokens(
        number(&usage["input_tokens"]).saturating_sub(cached),
        cached,
        number(&usage["output_tokens"]),
    )
}
