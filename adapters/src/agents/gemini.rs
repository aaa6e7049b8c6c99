//! Gemini CLI, headless.

use std::fs;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use gatefold_core::{Tools, Usage};
use serde_json::{Value, json};

use super::Launch;
use super::failure::{CUT_OFF, Symptoms};
use super::preset::{Dialect, Request, StateFolder};
use super::transcript::{Transcript, tool_use};
use crate::json::{items, number, text};

pub(super) const DIALECT: Dialect = Dialect {
    program: "gemini",
    prepare,
    hear,
    read_exit_status,
    reports_cost: Some(false),
    state: Some(StateFolder {
        in_home: ".gemini",
        variable: "GEMINI_CLI_HOME",
        below_variable: ".gemini",
        beside: &[".agents", ".env"],
        settings_folders: &["agents", "commands", "extensions", "hooks", "policies", "skills"],
        logins: &["oauth_creds.json"],
        conversations: "tmp",
        has_programs_among_conversations: true,
        ..StateFolder::PLAIN
    }),
    provider_hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
        "www.googleapis.com",
    ],
};

const SYSTEM_FOLDERS: [&str; 2] = ["/etc/gemini-cli", "/Library/Application Support/GeminiCli"];
const NOT_AUTHENTICATED: i32 = 41;
const FOLDER_NOT_TRUSTED: i32 = 55;
/// Leaving plan mode unlocks the other tools, and so do the user's own settings.
const WRITING_TOOLS: [&str; 5] = [
    "enter_plan_mode",
    "exit_plan_mode",
    "run_shell_command",
    "write_file",
    "replace",
];

fn prepare(request: &Request, launch: &mut Launch) {
    launch.add(["--output-format=stream-json"]);
    match request.tools {
        // In any other mode it refuses commands such as `rm -rf build`.
        Tools::Write if request.setting.is_confined => launch.add(["--approval-mode=yolo"]),
        Tools::Write => launch.add(["--approval-mode=auto_edit", "--allowed-tools=run_shell_command"]),
        _ => {
            let rule = format!(
                "[[rule]]\ntoolName = {}\ndecision = \"deny\"\npriority = 999\n",
                json!(WRITING_TOOLS)
            );
            let policy = launch.add_file(request, "read-only.toml", rule);
            launch.add(["--approval-mode=default", &format!("--policy={policy}")]);
            // The flag replaces the user's own folder.
            let own = home()
                .map(|home| home.join(".gemini/policies"))
                .filter(|folder| folder.exists());
            launch.add(own.map(|folder| format!("--policy={}", folder.display())));
            point_to_copies(request, launch);
        }
    }
    launch.add(
        request
            .session
            .iter()
            .map(|session| format!("--resume={session}")),
    );
    launch.add(request.setting.given_folders("--include-directories"));
    launch.add(request.model_and_args());
    // Only its telemetry says why a reply ended, and an administrator may have turned that off.
    launch.ask_for_end_mark();
    // Telemetry has one destination, so the user's own is left alone.
    if !has_own_telemetry(&request.setting.workspace) {
        launch.set("GEMINI_TELEMETRY_ENABLED", "true");
        launch.set("GEMINI_TELEMETRY_TARGET", "local");
        launch.set("GEMINI_TELEMETRY_LOG_PROMPTS", "false");
        launch.report_variable = Some("GEMINI_TELEMETRY_OUTFILE".into());
    }
    // `@path` in another agent's text or a command's output would attach that file.
    if launch.stdin.contains('@') {
        launch.stdin = launch.stdin.replace('@', "\\@")
            + "\n\n(Each at sign above has been given a backslash. Read it without.)\n";
    }
}

fn home() -> Option<PathBuf> {
    std::env::var_os("GEMINI_CLI_HOME")
        .map(Into::into)
        .or_else(std::env::home_dir)
}

fn has_own_telemetry(workspace: &Path) -> bool {
    let own = home()
        .into_iter()
        .chain([workspace.to_owned()])
        .map(|folder| folder.join(".gemini/settings.json"));
    let of_system = SYSTEM_FOLDERS.iter().flat_map(|folder| {
        ["settings.json", "system-defaults.json"].map(|name| Path::new(folder).join(name))
    });
    let mut texts = own
        .chain(of_system)
        .filter_map(|file| fs::read_to_string(file).ok());
    // The files may have comments, so they are not read as JSON.
    let turns_it_on = |text: String| {
        let text = String::from_iter(text.split_whitespace());
        let section = text
            .split_once(r#""telemetry":{"#)
            .and_then(|(_, rest)| rest.split('}').next());
        section.is_some_and(|section| section.contains(r#""enabled":true"#))
    };
    std::env::var("GEMINI_TELEMETRY_ENABLED").is_ok_and(|value| ["true", "1"].contains(&&*value))
        || texts.any(turns_it_on)
}

/// Reads the telemetry, which is a series of JSON objects, for a last reply that a limit or a filter has cut off.
pub(super) fn read_telemetry(transcript: &mut Transcript, telemetry: impl Read) {
    let records = serde_json::Deserializer::from_reader(BufReader::new(telemetry)).into_iter::<Value>();
    let (mut count, mut last) = (0, Value::Null);
    for record in records {
        // The last reply may be in the part that cannot be read.
        let Ok(record) = record else { return };
        if record["attributes"]["event.name"] == "gemini_cli.api_response"
            && record["attributes"]["role"] == "main"
        {
            (count, last) = (count + 1, record);
        }
    }
    let reasons = Vec::from_iter(items(&last["attributes"]["finish_reasons"]));
    // A request that Gemini gives up on leaves no record, so the last one may be that of a tool call.
    transcript.has_stated_end = !reasons.is_empty() && count > transcript.tool_rounds;
    if reasons.into_iter().any(|reason| reason != "stop") {
        transcript
            .error
            .get_or_insert(Symptoms::of_kind(CUT_OFF, "the reply was cut off"));
    }
}

/// Its `read_file` refuses what git ignores, such as the diff, and without a shell it has no other way.
fn point_to_copies(request: &Request, launch: &mut Launch) {
    let (folder, copies) = (&request.setting.artifacts, &request.setting.artifact_copies);
    for rest in launch.stdin.split(folder.as_str()).skip(1) {
        let name = rest
            .split(|c: char| c.is_whitespace() || "`'\",)".contains(c))
            .next()
            .unwrap_or_default();
        launch
            .copied_artifacts
            .push(name.trim_start_matches('/').trim_end_matches('.').to_owned());
    }
    if !launch.copied_artifacts.is_empty() {
        launch.stdin = launch.stdin.replace(folder, copies);
        launch.add([format!("--include-directories={copies}")]);
    }
}

/// After an API error its exit status is the HTTP status, modulo 256.
fn read_exit_status(status: i32, symptoms: &mut Symptoms) {
    match status {
        NOT_AUTHENTICATED | FOLDER_NOT_TRUSTED => symptoms.kinds.push("auth_required".into()),
        144.. => symptoms.http_status = u64::try_from(status + 256).ok(),
        _ => {}
    }
}

fn hear(transcript: &mut Transcript, line: &Value) -> Option<String> {
    let is_result = line["type"] == "tool_result";
    transcript.tool_rounds += usize::from(is_result && !transcript.is_among_results);
    transcript.is_among_results = is_result;
    match text(&line["type"]) {
        "init" => transcript.session = Some(line["session_id"].as_str()?.to_owned()),
        "message" if line["role"] == "assistant" => transcript.text.push_str(text(&line["content"])),
        "tool_use" => {
            transcript.note_tool_use();
            return Some(tool_use(&line["tool_name"], &line["parameters"]));
        }
        "tool_result" if line["error"]["type"] == "policy_violation" => {
            transcript.note_denied(text(&line["error"]["message"]).to_owned())
        }
        "error" if text(&line["message"]).starts_with("Loop detected") => {
            transcript.error = Some(Symptoms::of_kind(CUT_OFF, text(&line["message"])))
        }
        "error" if line["severity"] == "error" => {
            transcript.error = Some(Symptoms::of_message(text(&line["message"])))
        }
        "result" => {
            let stats = &line["stats"];
            let input_tokens = number(&stats["input"]);
            let cached_tokens = number(&stats["cached"]);
            // Thinking is billed as output, and shows only in the total.
            let output_tokens = number(&stats["total_tokens"]).saturating_sub(number(&stats["input_tokens"]));
            transcript.count(Usage::tokens(input_tokens, cached_tokens, output_tokens));
            // The reason for a broken stream is only in an earlier line.
            let own = line["error"]["message"].as_str().map(Symptoms::of_message);
            let reason = own.or(transcript.error.take()).unwrap_or_default();
            let is_cut_off = reason.kinds.iter().any(|kind| kind == CUT_OFF);
            transcript.error = (line["status"] != "success" || is_cut_off).then_some(reason);
            transcript.finished = true;
        }
        _ => {}
    }
    None
}
