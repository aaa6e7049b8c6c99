//! The state parsed so far from a preset's stream of JSON lines.

use gatefold::CallResult;
use gatefold_core::{Failure, Time, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Preset;
use crate::json::text;

/// The agent session, which is kept between the attempts of one visit.
#[derive(Serialize, Deserialize)]
struct Conversation {
    preset: Preset,
    session: String,
    /// The session's usage as last reported, by a program that reports it for the whole session.
    total: Usage,
}

pub(crate) struct Transcript {
    preset: Preset,
    earlier: Option<Conversation>,
    pub(super) session: Option<String>,
    /// The agent's latest message.
    pub(super) text: String,
    pub(super) error: Option<(Failure, String)>,
    /// Whether the program has sent its final result.
    pub(super) finished: bool,
    /// This attempt's usage, summed as it goes.
    pub(super) running: Option<Usage>,
    /// The whole session's usage. Takes precedence over `running`.
    pub(super) total: Option<Usage>,
    /// The message whose usage was counted last.
    pub(super) counted: Option<String>,
    pub(super) limit_resets: Option<Time>,
}

impl Transcript {
    /// Ignores a `conversation` of another preset, which is left over after the run's agents change.
    pub(crate) fn new(preset: Preset, conversation: Option<&str>) -> Self {
        let earlier = conversation.and_then(|kept| serde_json::from_str::<Conversation>(kept).ok());
        Self {
            preset,
            earlier: earlier.filter(|earlier| earlier.preset == preset),
            session: None,
            text: String::new(),
            error: None,
            finished: false,
            running: None,
            total: None,
            counted: None,
            limit_resets: None,
        }
    }

    pub(super) fn earlier_session(self) -> Option<String> {
        self.earlier.map(|earlier| earlier.session)
    }

    /// Returns what the agent is doing, if the line shows that.
    pub(crate) fn hear(&mut self, line: &str) -> Option<String> {
        (self.preset.dialect().hear)(self, &serde_json::from_str(line).ok()?)
    }

    pub(super) fn count(&mut self, more: Usage) {
        self.running = Some(self.running.unwrap_or_default().plus(more));
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finished
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        let Some(total) = self.total else {
            return self.running;
        };
        // A total that decreased was reset, so nothing is subtracted from it.
        let earlier = self
            .earlier
            .as_ref()
            .map(|earlier| earlier.total)
            .filter(|earlier| earlier.output_tokens <= total.output_tokens);
        let earlier = earlier.unwrap_or_default();
        Some(
            Usage::tokens(
                total.input_tokens.saturating_sub(earlier.input_tokens),
                total.cached_tokens.saturating_sub(earlier.cached_tokens),
                total.output_tokens.saturating_sub(earlier.output_tokens),
            )
            .costing(
                total
                    .cost_micros
                    .map(|cost| cost.saturating_sub(earlier.cost_micros.unwrap_or(0))),
            ),
        )
    }

    /// The session to resume, as JSON. `None` if no session was opened, for example because the previous one
    /// is gone. The next attempt then starts a new session.
    pub(crate) fn conversation(&self) -> Option<String> {
        let earlier = self
            .earlier
            .as_ref()
            .map(|earlier| earlier.total)
            .unwrap_or_default();
        // The next reported total will include the running usage. Save it, to avoid counting it twice.
        let total = self
            .total
            .unwrap_or(earlier.plus(self.running.unwrap_or_default()));
        serde_json::to_string(&Conversation {
            preset: self.preset,
            session: self.session.clone()?,
            total,
        })
        .ok()
    }

    /// The call's result. The stream takes precedence over the exit status, since some programs exit with 0
    /// after a failure. `unexplained` is the error message for a stream that ends without a result.
    pub(crate) fn result(&self, status: Option<i32>, unexplained: String) -> CallResult {
        let by_status = status.and_then(self.preset.dialect().failure_of_status);
        let (failure, detail) = match &self.error {
            None if self.finished => return CallResult::Reply(self.text.clone()),
            None => (Failure::Error, unexplained),
            Some(error) => error.clone(),
        };
        match by_status.unwrap_or(failure) {
            Failure::RateLimited { .. } => CallResult::Failed(
                Failure::RateLimited {
                    until: self.limit_resets,
                },
                detail,
            ),
            // Failing to resume a session is not a failure of the work. The next attempt starts a new one.
            Failure::Error if self.earlier.is_some() && self.session.is_none() => {
                CallResult::Failed(Failure::Interrupted, detail)
            }
            failure => CallResult::Failed(failure, detail),
        }
    }
}

pub(super) fn failure_of_http(status: u64) -> Option<Failure> {
    match status {
        401 => Some(Failure::LoggedOut),
        429 => Some(Failure::RateLimited { until: None }),
        _ => None,
    }
}

/// Classifies an error from its message, for programs that give no error code.
pub(super) fn error_in_prose(message: &str) -> (Failure, String) {
    let lower = message.to_lowercase();
    let words: Vec<&str> = lower
        .split(|c: char| c.is_whitespace() || "():,".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    // An HTTP status is the first word or follows "status". Other numbers may be ports or counts.
    let statuses = words.first().into_iter().chain(
        words
            .windows(2)
            .filter(|pair| pair[0] == "status")
            .map(|pair| &pair[1]),
    );
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let failure = match statuses.filter_map(|word| word.parse().ok()).next() {
        Some(status) => failure_of_http(status),
        None if says(&["usage limit", "rate limit"]) => Some(Failure::RateLimited { until: None }),
        None => says(&["missing environment variable", "no api key", "log in", "sign in"])
            .then_some(Failure::LoggedOut),
    };
    (failure.unwrap_or(Failure::Error), message.to_owned())
}

/// Describes a tool call by the tool's name and its main argument.
pub(super) fn tool_use(name: &Value, input: &Value) -> String {
    let subject = ["command", "file_path", "path", "pattern", "description"]
        .into_iter()
        .find_map(|key| input[key].as_str());
    format!("{} {}", text(name), subject.unwrap_or_default())
}
