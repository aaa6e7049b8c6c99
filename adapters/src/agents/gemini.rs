//! Gemini CLI, headless.

use gatefold_core::{Failure, Tools, Usage};
use serde_json::Value;

use super::transcript::{Transcript, failure_of_http, tool_use};
use super::{Dialect, Request, StateFolder, words};
use crate::json::{number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "gemini",
    arguments,
    environment: &[],
    hear,
    failure_of_status,
    reports_cost: false,
    server_settings: None,
    state: StateFolder {
        in_home: ".gemini",
        variable: "GEMINI_CLI_HOME",
        below_variable: ".gemini",
        beside: &[".agents", ".env"],
        settings_folders: &["agents", "commands", "extensions", "hooks", "policies", "skills"],
        logins: &["oauth_creds.json"],
        uses_keychain: false,
        conversations: "tmp",
        has_programs_among_conversations: true,
        index_variable: None,
    },
    provider_hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
        "www.googleapis.com",
    ],
};

const NOT_AUTHENTICATED: i32 = 41;
const FOLDER_NOT_TRUSTED: i32 = 55;

fn arguments(request: &Request) -> Vec<String> {
    // In headless mode, Gemini CLI disables every tool that would need approval.
    let rights: &[&str] = match request.tools {
        Tools::Write => &["--approval-mode=auto_edit", "--allowed-tools=run_shell_command"],
        _ => &["--approval-mode=default"],
    };
    let resume = request
        .session
        .iter()
        .map(|session| format!("--resume={session}"));
    words(
        &[&["--output-format=stream-json"], rights],
        resume.chain(request.extra.clone()),
    )
}

/// After an API error, Gemini CLI exits with the HTTP status modulo 256.
fn failure_of_status(status: i32) -> Option<Failure> {
    match status {
        NOT_AUTHENTICATED | FOLDER_NOT_TRUSTED => Some(Failure::LoggedOut),
        _ => failure_of_http(u64::try_from(status).ok()? + 256),
    }
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    match text(&line["type"]) {
        "init" => transcript.session = Some(line["session_id"].as_str()?.to_owned()),
        "message" if line["role"] == "assistant" => transcript.text.push_str(text(&line["content"])),
        "tool_use" => {
            // The reply is only the text after the last tool call.
            transcript.text.clear();
            return Some(tool_use(&line["tool_name"], &line["parameters"]));
        }
        "result" => {
            let stats = &line["stats"];
            let input_tokens = number(&stats["input"]);
            let cached_tokens = number(&stats["cached"]);
            // Thinking is billed as output, and shows only in the total.
            let output_tokens = number(&stats["total_tokens"]).saturating_sub(number(&stats["input_tokens"]));
            transcript.count(Usage::tokens(input_tokens, cached_tokens, output_tokens));
            transcript.error = (line["status"] != "success")
                .then(|| (Failure::Error, text(&line["error"]["message"]).to_owned()));
            transcript.finished = true;
        }
        _ => {}
    }
    None
}
