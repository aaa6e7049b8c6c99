//! The gate of a role that declares none. A reply passes unless its JSON has a `status` that says otherwise.

use serde_json::Value;

use super::find_json::{Found, find_json};
use super::{Gate, JsonGate, Reading, Source, Unreadable, plain};
use crate::outcome::{CLARIFICATION_NEEDED, DONE, FAILED, UNABLE_TO_EVALUATE};

const SUCCESSES: [&str; 7] = [DONE, "ok", "pass", "passed", "success", "succeeded", "completed"];

impl Gate {
    /// The default gate of a role. `returns` may have no schema. Unless `is_strict`, a reply that violates
    /// the schema is still accepted.
    pub(crate) fn of_report(returns: JsonGate, is_strict: bool) -> Self {
        let others = [FAILED, CLARIFICATION_NEEDED, UNABLE_TO_EVALUATE]
            .map(str::to_owned)
            .into();
        let source = Source::Report {
            is_strict: is_strict && returns.has_schema(),
            returns,
        };
        Self {
            source,
            pass: vec![DONE.to_owned()],
            others,
            unreadable: None,
        }
    }

    pub(crate) fn is_report(&self) -> bool {
        matches!(self.source, Source::Report { .. })
    }

    /// The verdict that the reply's JSON gives, and its line.
    pub(super) fn reported(&self, reply: &str) -> Option<(&String, u32)> {
        let denies = |json: &Value| {
            json.as_object().into_iter().flatten().any(|(key, value)| {
                *value == false && (SUCCESSES.contains(&key.as_str()) || key.ends_with("_pass"))
            })
        };
        let (said, is_denied, line) =
            match find_json(reply).take_last(|json| json["status"].is_string() || denies(json)) {
                Some(found) => (
                    plain(found.value["status"].as_str().unwrap_or(DONE)),
                    denies(&found.value),
                    found.line,
                ),
                None => status_in_broken_json(reply).map(|(said, line)| (said, false, line))?,
            };
        let other = self
            .others
            .iter()
            .find(|known| plain(known) == said)
            .unwrap_or(&self.others[0]);
        Some((
            if SUCCESSES.contains(&said.as_str()) && !is_denied {
                &self.pass[0]
            } else {
                other
            },
            line,
        ))
    }

    pub(super) fn read_report(&self, returns: &JsonGate, is_strict: bool, reply: &str) -> Reading {
        let found = find_json(reply).values;
        let reports_failure = |found: &Found| {
            self.others
                .iter()
                .any(|other| found.value["status"].as_str().map(plain) == Some(plain(other)))
        };
        match self.reported(reply) {
            _ if found.iter().any(|found| found.has_repeated_key(reply)) => {
                Reading::Unreadable(Unreadable::RepeatedKey)
            }
            // An agent that needs clarification has no result yet, so the schema does not apply.
            Some((value, line)) if value == CLARIFICATION_NEEDED => Reading::Verdict {
                value: value.clone(),
                line,
            },
            _ if is_strict && found.is_empty() => Reading::Unreadable(Unreadable::NoJson),
            _ if is_strict && !returns.faults(reply).is_empty() => {
                Reading::Unreadable(Unreadable::BreaksSchema)
            }
            Some((value, _)) if self.pass.contains(value) && found.iter().any(reports_failure) => {
                Reading::Unreadable(Unreadable::Contradictory)
            }
            Some((value, line)) => Reading::Verdict {
                value: value.clone(),
                line,
            },
            None => Reading::Ungated,
        }
    }

    /// The ways in which an accepted reply violates an advisory schema.
    pub(crate) fn advice(&self, reply: &str) -> Option<String> {
        let Source::Report {
            returns,
            is_strict: false,
        } = &self.source
        else {
            return None;
        };
        let has_json = find_json(reply).take_last(|_| true).is_some();
        let faults = if has_json {
            returns.faults(reply)
        } else {
            Unreadable::NoJson.to_string()
        };
        Some(faults.trim().to_owned()).filter(|faults| returns.has_schema() && !faults.is_empty())
    }

    /// What a role is told about how to end its reply.
    pub(crate) fn report_form(&self) -> Option<String> {
        let Source::Report { returns, .. } = &self.source else {
            return Some(format!("End your final reply with {}", self.form()));
        };
        let schema = returns
            .schema()
            .map(|schema| format!("End your reply with JSON that fits this schema:\n\n{schema}\n\n"));
        Some(format!(
            "{}If you cannot go on without an answer, end with {{\"status\": \"{CLARIFICATION_NEEDED}\", \"question\": …}}. {}",
            schema.as_deref().unwrap_or_default(),
            if schema.is_some() {
                ""
            } else {
                "If you have not done the task, end with {\"status\": \"failed\"}."
            },
        ))
    }
}

/// The last `status` in broken JSON, and its line. Only lines that begin like JSON count, because prose may
/// mention another status.
fn status_in_broken_json(reply: &str) -> Option<(String, u32)> {
    let lines = reply
        .lines()
        .zip(1..)
        .filter(|(line, _)| line.trim_start().starts_with(['{', '"']));
    let said = |(line, number): (&str, u32)| {
        Some((plain(line.split_once("\"status\"")?.1.split('"').nth(1)?), number))
    };
    lines.filter_map(said).last()
}
