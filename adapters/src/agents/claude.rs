//! Claude Code in print mode.

use std::collections::BTreeMap;

use gatefold::machine::{Failure, Tools, Usage};
use gatefold::{CallResult, Report};
use serde::{Deserialize, Serialize};

use super::{Launch, Printed};

/// What is kept between attempts. Claude Code reports usage for the whole session, so the total so far is needed
/// to tell what one attempt added.
#[derive(Serialize, Deserialize)]
struct Conversation {
    claude_session: String,
    total: Usage,
}

impl Conversation {
    /// None also for another program's conversation, after the agents were changed.
    fn parse(kept: Option<&str>) -> Option<Self> {
        serde_json::from_str(kept?).ok()
    }
}

/// The fields of a stream's lines that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    subtype: Option<String>,
    session_id: Option<String>,
    /// `subtype` says "success" even when this is true.
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    api_error_status: Option<u16>,
    api_error: Option<String>,
    total_cost_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, ModelUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ModelUsage {
    input_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    output_tokens: u64,
}

pub(super) fn launch(tools: Tools, conversation: Option<&str>) -> Launch {
    let rights: &[&str] = match tools {
        Tools::Write => &["--permission-mode", "acceptEdits", "--allowedTools", "Bash"],
        Tools::Read => &["--tools", "Read,Grep,Glob", "--permission-mode", "dontAsk", "--strict-mcp-config"],
        _ => &["--tools", "", "--permission-mode", "dontAsk", "--strict-mcp-config"],
    };
    // Only the stream names the session early enough for an interrupted attempt to be continued.
    let stream = ["--print", "--output-format", "stream-json", "--verbose"];
    let mut arguments: Vec<String> = stream.iter().chain(rights).map(|word| (*word).to_owned()).collect();
    arguments.extend(
        Conversation::parse(conversation).map(|earlier| format!("--resume={}", earlier.claude_session)),
    );
    // With work in the background, a result would not be the last word.
    let environment = [("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS".to_owned(), "1".to_owned())].into();
    Launch { program: "claude".into(), arguments, environment }
}

fn lines(stdout: &str) -> impl DoubleEndedIterator<Item = Line> {
    stdout.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// The result, unless the conversation went on after it.
fn final_result(stdout: &str) -> Option<Line> {
    let last = lines(stdout).rfind(|line| matches!(line.r#type.as_str(), "result" | "assistant" | "user"));
    last.filter(|line| line.r#type == "result")
}

pub(super) fn has_finished(stdout: &str) -> bool {
    final_result(stdout).is_some()
}

pub(super) fn read(printed: &Printed, conversation: Option<&str>) -> Report {
    let earlier = Conversation::parse(conversation).map(|earlier| earlier.total).unwrap_or_default();
    let (mut report, total) = match final_result(printed.stdout) {
        None => (printed.failure(), earlier),
        Some(result) => {
            let total = total(&result);
            let mut report = Report::new(outcome(result));
            report.usage = Some(since(earlier, total));
            (report, total)
        }
    };
    // Without `init` no session was opened, as when the one to resume is gone. The next attempt starts a new one.
    let session = lines(printed.stdout)
        .find(|line| line.subtype.as_deref() == Some("init"))
        .and_then(|line| line.session_id);
    report.conversation = session
        .and_then(|claude_session| serde_json::to_string(&Conversation { claude_session, total }).ok());
    report
}

fn outcome(line: Line) -> CallResult {
    if !line.is_error {
        return CallResult::Reply(line.result.unwrap_or_default());
    }
    let failure = match (line.api_error_status, line.api_error.as_deref()) {
        (Some(401), _) | (_, Some("no_credential")) => Failure::LoggedOut,
        (Some(429), _) => Failure::RateLimited { until: None },
        _ => Failure::Error,
    };
    CallResult::Failed(failure, line.result.unwrap_or_else(|| line.errors.join("; ")))
}

fn total(line: &Line) -> Usage {
    let sum =
        |field: fn(&ModelUsage) -> u64| line.model_usage.values().map(field).fold(0, u64::saturating_add);
    Usage {
        input_tokens: sum(|model| model.input_tokens.saturating_add(model.cache_creation_input_tokens)),
        cached_tokens: sum(|model| model.cache_read_input_tokens),
        output_tokens: sum(|model| model.output_tokens),
        cost_micros: line.total_cost_usd.map(|dollars| (dollars * 1e6).round() as u64),
    }
}

fn since(earlier: Usage, total: Usage) -> Usage {
    Usage {
        input_tokens: total.input_tokens.saturating_sub(earlier.input_tokens),
        cached_tokens: total.cached_tokens.saturating_sub(earlier.cached_tokens),
        output_tokens: total.output_tokens.saturating_sub(earlier.output_tokens),
        cost_micros: total.cost_micros.map(|cost| cost.saturating_sub(earlier.cost_micros.unwrap_or(0))),
    }
}
