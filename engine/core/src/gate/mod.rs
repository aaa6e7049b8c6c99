//! Gates: reading a verdict out of an agent's reply.

mod find_json;
mod json;
mod markdown;
mod marker;
mod objection;
mod repair;
mod repeated_key;
mod report;
mod validator;
mod values;

use find_json::{CORRECTION, find_json};
pub(crate) use json::JsonGate;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use values::plain;

/// A gate, as a phase declares it.
#[derive(Clone, Debug)]
pub struct Gate {
    pub(crate) source: Source,
    pub(crate) pass: Vec<String>,
    pub(crate) others: Vec<String>,
    /// The outcome of a reply that is still unreadable after its repairs.
    pub(crate) unreadable: Option<String>,
}

/// Where in a reply the verdict is.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    Marker(String),
    Json(JsonGate),
    Report { returns: JsonGate, is_strict: bool },
}

/// A reply, reduced to what the state machine needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// The phase has no gate.
    Ungated,
    /// One of the gate's values. `line` counts from 1. For a marker in a JSON reply, it counts the lines of
    /// the string values.
    Verdict {
        value: String,
        line: u32,
    },
    Unreadable(Unreadable),
    /// The verdict passes, but the gate's `veto` applies.
    Vetoed,
}

/// Why a reply has no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unreadable {
    NoMarker,
    Misplaced,
    UnknownValue,
    NoJson,
    BreaksSchema,
    Contradictory,
    UnknownArtifact,
    RepeatedKey,
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NoMarker => "it has no verdict line",
            Self::Misplaced => "its verdict is inside a sentence, a quotation or a block of code",
            Self::UnknownValue => "its verdict is not one of the allowed values",
            Self::NoJson => "it has no valid JSON",
            Self::BreaksSchema => "its JSON does not have the required form",
            Self::Contradictory => "it has a pass and another verdict, which disagree",
            Self::RepeatedKey => "its JSON has a key twice",
            Self::UnknownArtifact => "it names an artifact that nobody has built",
        })
    }
}

impl Gate {
    /// A marker gate.
    pub fn new(marker: &str, pass: &[&str], others: &[&str]) -> Self {
        let owned = |values: &[&str]| values.iter().map(|value| (*value).to_owned()).collect();
        Self {
            source: Source::Marker(marker.to_owned()),
            pass: owned(pass),
            others: owned(others),
            unreadable: None,
        }
    }

    #[doc(hidden)]
    pub fn passes(&self, value: &str) -> bool {
        self.pass.iter().any(|passing| passing == value)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &String> {
        self.pass.iter().chain(&self.others)
    }

    pub fn read(&self, reply: &str) -> Reading {
        let reply = reply.trim_start_matches('\u{feff}');
        match &self.source {
            Source::Marker(marker) => marker::read(self, marker, reply),
            Source::Json(json) => json.read(self, reply),
            Source::Report { returns, is_strict } => self.read_report(returns, *is_strict, reply),
        }
    }

    /// The number and text of the line with the verdict, given the `line` that [`read`](Self::read) returned.
    pub fn quote(&self, reply: &str, line: u32) -> (u32, String) {
        let reply = reply.trim_start_matches('\u{feff}');
        match &self.source {
            Source::Marker(_) => (line, marker::line_of(reply, line)),
            Source::Json(json) | Source::Report { returns: json, .. } => json.quote(reply, line),
        }
    }

    /// The value of `phases.NAME.json`. With a JSON gate, this is the value that the gate read.
    pub(crate) fn json_in(gate: Option<&Self>, reply: &str) -> Option<Value> {
        match gate.map(|gate| &gate.source) {
            Some(Source::Json(json)) => json.choose(&mut find_json(reply)),
            _ => find_json(reply).take_last(|_| true),
        }
        .filter(|found| !found.has_repeated_key(reply))
        .map(|found| found.value)
    }

    /// The failing value in an unreadable reply, if any. A repair may fix the format, but not overturn that
    /// value.
    pub(crate) fn objection_in(&self, unreadable: &str) -> Option<&String> {
        let said = match &self.source {
            Source::Marker(_) => None,
            Source::Json(json) => json.said_in(self, unreadable),
            Source::Report { .. } => self.reported(unreadable).map(|(value, _)| value),
        };
        said.filter(|value| !self.pass.contains(value))
    }

    /// The separator between a reply and its repair.
    pub(crate) fn before_repair(&self) -> &'static str {
        if matches!(self.source, Source::Marker(_)) {
            "\n\n"
        } else {
            CORRECTION
        }
    }

    /// How a reply must give its verdict, in words for an agent.
    pub fn form(&self) -> String {
        match &self.source {
            Source::Marker(marker) => {
                let lines: String = self
                    .values()
                    .map(|value| format!("{marker}: {value}\n"))
                    .collect();
                format!("whichever of these lines is true, on a line of its own:\n\n{lines}")
            }
            Source::Json(json) | Source::Report { returns: json, .. } => json.form(self),
        }
    }

    /// The schema violations in a reply, one per line.
    pub fn faults(&self, reply: &str) -> String {
        if let Source::Json(json) | Source::Report { returns: json, .. } = &self.source {
            json.faults(reply)
        } else {
            String::new()
        }
    }

    /// What to add to a prompt whose last answer, `earlier`, could not be read.
    pub(crate) fn repair_request(&self, earlier: &str, problem: Unreadable) -> String {
        format!(
            "\n\n---\n\nYou have already answered this, as follows.\n\n<earlier-reply>\n{earlier}\n\
             </earlier-reply>\n\nThat reply was kept, but it could not be read: {problem}.{}\nDo not do the work \
             again. Reply with {}",
            self.faults(earlier),
            self.form()
        )
    }
}
