//! The state parsed so far from a preset's stream of JSON lines.

use gatefold::CallResult;
use gatefold_core::{Failure, Hash, Time, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::{Class, Symptoms};
use super::{Agent, Preset};
use crate::json::text;

const MOST_DENIED_TOOLS: usize = 10;

/// The agent session, which is kept between the attempts of one visit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Conversation {
    preset: Preset,
    model: Option<String>,
    /// The agent's program and arguments.
    command: Option<Hash>,
    pub(super) session: String,
    /// The session's usage as last reported, by a program that reports it for the whole session.
    total: Usage,
    /// What stopped attempts have used since. The program's next total has it only if it could save the session.
    #[serde(default)]
    unreported: Usage,
    /// Identifies the call and the prompt that the session has last received.
    pub(super) prompt: Option<String>,
}

impl Conversation {
    /// None if it is another agent's, as after a fallback or a change of the run's agents.
    pub(super) fn of(agent: &Agent, kept: Option<&str>) -> Option<Self> {
        let kept: Self = serde_json::from_str(kept?).ok()?;
        let is_same = Some(kept.preset) == agent.preset
            && (kept.model.is_none() || kept.model == agent.model)
            && kept.command.is_none_or(|command| command == command_of(agent));
        is_same.then_some(kept)
    }
}

fn command_of(agent: &Agent) -> Hash {
    Hash::of(
        serde_json::json!([agent.program, agent.args])
            .to_string()
            .as_bytes(),
    )
}

pub(crate) struct Transcript {
    preset: Preset,
    command: Hash,
    model: Option<String>,
    earlier: Option<Conversation>,
    prompt: Option<String>,
    pub(super) session: Option<String>,
    /// The agent's latest message.
    pub(super) text: String,
    /// The earlier parts of a reply that the model had to continue.
    pub(super) earlier_parts: String,
    pub(super) error: Option<Symptoms>,
    /// Whether the program has sent its final result.
    pub(super) finished: bool,
    /// A program that does not always say why its reply ended has said so.
    pub(crate) has_stated_end: bool,
    /// This attempt's usage, summed as it goes.
    pub(super) running: Option<Usage>,
    /// The whole session's usage. Takes precedence over `running`.
    pub(super) total: Option<Usage>,
    /// The whole session's cost, from a program that reports its tokens only for this attempt.
    pub(super) session_cost: Option<u64>,
    /// The message whose usage was counted last, and how many of its output tokens.
    pub(super) counted: Option<(String, u64)>,
    pub(super) limit_resets: Option<Time>,
    pub(super) has_used_tools: bool,
    /// How many replies have asked for tools, and whether the latest line was a tool's result.
    pub(super) tool_rounds: usize,
    pub(super) is_among_results: bool,
    /// The program reports each request, so the total of a turn adds nothing.
    pub(super) counts_as_it_goes: bool,
    pub(crate) denied_tools: Vec<String>,
}

impl Transcript {
    /// None for a plain command. `prompt` identifies the call and its prompt.
    pub(crate) fn new(agent: &Agent, conversation: Option<&str>, prompt: Option<String>) -> Option<Self> {
        Some(Self {
            preset: agent.preset?,
            command: command_of(agent),
            model: agent.model.clone(),
            earlier: Conversation::of(agent, conversation),
            prompt,
            session: None,
            text: String::new(),
            earlier_parts: String::new(),
            error: None,
            finished: false,
            has_stated_end: false,
            running: None,
            total: None,
            session_cost: None,
            counted: None,
            limit_resets: None,
            has_used_tools: false,
            tool_rounds: 0,
            is_among_results: false,
            counts_as_it_goes: false,
            denied_tools: Vec::new(),
        })
    }

    /// Returns what the agent is doing, if the line shows that.
    pub(crate) fn hear(&mut self, line: &str) -> Option<String> {
        (self.preset.dialect().hear)(self, &serde_json::from_str(line).ok()?)
    }

    /// Reads the file that [`Launch::report_variable`](super::Launch::report_variable) has named.
    pub(crate) fn read_report(&mut self, report: std::fs::File) {
        if self.preset == Preset::Gemini {
            super::gemini::read_telemetry(self, report);
        }
    }

    pub(super) fn count(&mut self, more: Usage) {
        self.running = Some(self.running.unwrap_or_default().plus(more));
    }

    /// Only what the agent says after its last tool call is its reply.
    pub(super) fn note_tool_use(&mut self) {
        self.text.clear();
        self.earlier_parts.clear();
        self.has_used_tools = true;
    }

    pub(super) fn note_denied(&mut self, tool: String) {
        let tool = format!("{:.200}", tool.trim());
        if self.denied_tools.len() < MOST_DENIED_TOOLS && !self.denied_tools.contains(&tool) {
            self.denied_tools.push(tool);
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finished
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        if let Some(cost) = self.session_cost {
            let earlier = self
                .earlier
                .as_ref()
                .and_then(|earlier| earlier.total.cost_micros);
            let own = cost.checked_sub(earlier.unwrap_or(0)).unwrap_or(cost);
            return Some(self.running.unwrap_or_default().costing(Some(own)));
        }
        let Some(total) = self.total else {
            return self.running;
        };
        // A total that decreased was reset, so nothing is subtracted from it.
        let earlier = self
            .earlier
            .as_ref()
            .filter(|earlier| earlier.total.output_tokens <= total.output_tokens);
        let Some(earlier) = earlier else {
            return Some(total);
        };
        let since = minus(total, earlier.total);
        let without_stopped = minus(since, earlier.unreported);
        let has_stopped_attempts =
            without_stopped.input_tokens >= self.running.unwrap_or_default().input_tokens;
        Some(if has_stopped_attempts {
            without_stopped
        } else {
            since
        })
    }

    /// The session to resume, as JSON. `None` if the next attempt must start a new one, because none was opened or its
    /// context is full.
    pub(crate) fn conversation(&self) -> Option<String> {
        if self
            .error
            .as_ref()
            .is_some_and(|error| error.classify() == Class::ContextFull)
        {
            return None;
        }
        let earlier = self.earlier.as_ref();
        let known = earlier.map(|earlier| earlier.total).unwrap_or_default();
        let only_cost = self.session_cost.map(|cost| known.costing(Some(cost)));
        let unreported = earlier.map(|earlier| earlier.unreported).unwrap_or_default();
        // A program that fails before it has loaded the session reports nothing as its total.
        let is_counted =
            |total: &Usage| total.costing(None) != Usage::default() || total.cost_micros > Some(0);
        let (total, unreported) = match self.total.filter(is_counted) {
            Some(total) => (total, Usage::default()),
            None => (
                only_cost.unwrap_or(known),
                unreported.plus(self.running.unwrap_or_default()),
            ),
        };
        // A program that is stopped before the model has answered may not have saved the prompt.
        let has_prompt = self.finished || self.has_used_tools;
        let conversation = Conversation {
            preset: self.preset,
            command: Some(self.command),
            model: self.model.clone(),
            session: self.session.clone()?,
            total,
            unreported,
            prompt: if has_prompt {
                self.prompt.clone()
            } else {
                earlier.and_then(|earlier| earlier.prompt.clone())
            },
        };
        serde_json::to_string(&conversation).ok()
    }

    /// The call's result. The stream takes precedence over the exit status, since some programs exit with 0
    /// after a failure. `unexplained` is the error message for a stream that ends without a result.
    pub(crate) fn result(&self, status: Option<i32>, unexplained: String) -> CallResult {
        let mut symptoms = match &self.error {
            None if self.finished => {
                return CallResult::Reply(format!("{}{}", self.earlier_parts, self.text));
            }
            None => Symptoms::of_crash(unexplained),
            Some(error) => error.clone(),
        };
        if let Some(status) = status {
            (self.preset.dialect().read_exit_status)(status, &mut symptoms);
        }
        let is_continued = self.earlier.is_some();
        let failure = match symptoms.classify() {
            Class::Outage => Failure::Outage,
            Class::RateLimit if self.limit_resets.is_some() => Failure::RateLimited {
                until: self.limit_resets,
            },
            Class::RateLimit => symptoms.rate_limit(),
            Class::Login => Failure::LoggedOut,
            Class::OverBudget => Failure::OverBudget,
            Class::ContextFull if is_continued && self.conversation().is_none() => Failure::ConversationLost,
            // Its work is in the files, so a new conversation gets further. The attempts limit how often.
            Class::ContextFull if self.has_used_tools => Failure::Error,
            Class::ContextFull | Class::Unusable => Failure::Unusable,
            Class::Unknown if is_continued && self.session.is_none() => Failure::ConversationLost,
            Class::Unfinished | Class::Unknown => Failure::Error,
        };
        CallResult::Failed(failure, symptoms.message)
    }
}

fn minus(total: Usage, part: Usage) -> Usage {
    let tokens = Usage::tokens(
        total.input_tokens.saturating_sub(part.input_tokens),
        total.cached_tokens.saturating_sub(part.cached_tokens),
        total.output_tokens.saturating_sub(part.output_tokens),
    );
    tokens.costing(
        total
            .cost_micros
            .map(|cost| cost.saturating_sub(part.cost_micros.unwrap_or(0))),
    )
}

/// Describes a tool call by the tool's name and its main argument.
pub(super) fn tool_use(name: &Value, input: &Value) -> String {
    let subject = ["command", "file_path", "path", "pattern", "url", "description"]
        .into_iter()
        .find_map(|key| input[key].as_str());
    format!("{} {}", text(name), subject.unwrap_or_default())
}
