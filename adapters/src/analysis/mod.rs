//! Summarises what agents did, from Gatefold's runs and from other programs' transcripts.
//!
//! Each format has a module that reports its findings to an [`Analyzer`], which does the counting.

mod chat;
mod claude;
mod codex;
mod pi;
mod run;
mod spending;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::path::{Path, PathBuf};

use gatefold_core::{Limit, Limits};
use gatefold_modes::read_text;
use serde::Serialize;
use serde_json::Value;
pub use spending::Spent;
use spending::{Inference, Ledger};

use crate::error::{AdapterError, At, Result};

const FAILURE_CHARS: usize = 300;

/// The combined statistics of one or more records.
#[derive(Debug, Default, Serialize)]
pub struct Analysis {
    pub sources: Vec<Source>,
    /// The number of messages, by speaker.
    pub messages: BTreeMap<String, u64>,
    pub tool_calls: Vec<ToolCall>,
    pub delegations: Vec<Delegation>,
    pub provenance: BTreeSet<Origin>,
    pub total: Spent,
    pub by_phase: BTreeMap<String, Spent>,
    pub by_role: BTreeMap<String, Spent>,
    pub by_model: BTreeMap<String, Spent>,
    /// Missing or inconsistent data.
    pub warnings: Vec<String>,
}

/// A record that was read.
#[derive(Debug, Serialize)]
pub struct Source {
    pub name: String,
    /// `run`, `chat`, `claude`, `codex` or `pi`.
    pub format: &'static str,
}

/// A call, with its result.
#[derive(Debug, Serialize)]
pub struct ToolCall {
    pub source: String,
    pub id: String,
    pub tool: String,
    pub status: Status,
    /// The start of the error message.
    pub failure: Option<String>,
}

/// What became of a [`ToolCall`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    /// No result is recorded.
    Unknown,
}

/// How often one agent delegated work to another.
#[derive(Debug, Serialize)]
pub struct Delegation {
    pub from: String,
    pub to: String,
    pub calls: u64,
}

/// A provenance edge: `of` was derived from `from`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    pub of: String,
    pub from: String,
}

/// Gathers records into an [`Analysis`]. An inference that appears in several records is counted once.
#[derive(Default)]
pub struct Analyzer {
    analysis: Analysis,
    ledger: Ledger,
    delegations: BTreeMap<(String, String), u64>,
    /// The current source's calls that have no result yet, by id. Calls that share an id are matched with
    /// results in order.
    open_calls: BTreeMap<String, VecDeque<usize>>,
    read: BTreeSet<PathBuf>,
    events: gatefold::internal::CountedEvents,
    /// Subagent transcripts that are still to be read, each with its role.
    children: VecDeque<(PathBuf, String)>,
    /// Job references that are still to be followed, each with the file that has it.
    jobs: VecDeque<(String, PathBuf)>,
    job_folders: Vec<PathBuf>,
    missing_jobs: BTreeSet<String>,
}

impl Analyzer {
    /// Reads a scout-ai chat, with the jobs behind it, or an agent's transcript with any subagent transcripts that still
    /// exist.
    pub fn add_file(&mut self, path: &Path, limits: &Limits) -> Result<()> {
        self.add_one(path, None, limits)?;
        while let Some((child, role)) = self.children.pop_front() {
            if let Err(error) = self.add_one(&child, Some(&role), limits) {
                self.warn(format!("a subagent's own transcript is left out: {error}"));
            }
        }
        self.follow_jobs(limits);
        Ok(())
    }

    /// The files under `folder` that may be such records, in order.
    pub fn files_in(folder: &Path) -> Vec<PathBuf> {
        let files = walkdir::WalkDir::new(folder)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .map(walkdir::DirEntry::into_path);
        files
            .filter(|path| {
                path.is_file()
                    && path.extension().is_some_and(|kind| {
                        ["chat", "jsonl"]
                            .iter()
                            .any(|known| kind.eq_ignore_ascii_case(known))
                    })
            })
            .collect()
    }

    fn add_one(&mut self, path: &Path, role: Option<&str>, limits: &Limits) -> Result<()> {
        // A transcript could name a FIFO, and opening that would block forever.
        if role.is_some() && !path.is_file() {
            return Err(AdapterError::Unreadable(path.to_owned(), "it is not there"));
        }
        if !self
            .read
            .insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
        {
            return Ok(());
        }
        let text = File::open(path)
            .and_then(|file| read_text(file, limits, Limit::Text))
            .at(path)?;
        self.add_text(path, role, &text)
    }

    /// Like [`add_file`](Self::add_file) for text in memory, but does not read subagent transcripts.
    pub fn add_text(&mut self, path: &Path, role: Option<&str>, text: &str) -> Result<()> {
        if path
            .extension()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("chat"))
        {
            chat::read(self.begin(path.display(), "chat"), path, text);
            return Ok(());
        }
        let lines = || text.lines().filter(|line| !line.trim().is_empty());
        let rows: Vec<Value> = lines().flat_map(serde_json::from_str).collect();
        if rows.iter().any(has_unreadable_usage) {
            return Err(AdapterError::Unreadable(
                path.to_owned(),
                "a reply's usage is in a form that is not known, so any sum would be wrong",
            ));
        }
        match rows.first() {
            Some(first) if first["type"] == "session_meta" => {
                codex::read(self.begin(path.display(), "codex"), path, &rows)
            }
            // The output of pi's JSON mode also starts with a `session` row, but has `agent_start` rows.
            Some(first)
                if first["type"] == "session" && rows.iter().all(|row| row["type"] != "agent_start") =>
            {
                pi::read(self.begin(path.display(), "pi"), role, &rows)
            }
            _ if rows.iter().any(|row| row["sessionId"].is_string()) => {
                claude::read(self.begin(path.display(), "claude"), path, role, &rows)
            }
            _ => {
                return Err(AdapterError::Unreadable(
                    path.to_owned(),
                    "it is no export, .chat file, or transcript of Claude Code, Codex or pi",
                ));
            }
        }
        if let broken @ 1.. = lines().count() - rows.len() {
            self.warn(format!("{broken} of its lines are not JSON, and are left out"));
        }
        Ok(())
    }

    pub fn finish(self) -> Analysis {
        let Self {
            mut analysis,
            ledger,
            delegations,
            missing_jobs,
            ..
        } = self;
        analysis.warnings.extend(missing_jobs);
        analysis.delegations = delegations
            .into_iter()
            .map(|((from, to), calls)| Delegation { from, to, calls })
            .collect();
        ledger.sum_into(&mut analysis);
        analysis
    }

    fn begin(&mut self, name: impl ToString, format: &'static str) -> &mut Self {
        self.analysis.sources.push(Source {
            name: name.to_string(),
            format,
        });
        self.open_calls.clear();
        self
    }

    fn source(&self) -> String {
        self.analysis
            .sources
            .last()
            .map(|source| source.name.clone())
            .unwrap_or_default()
    }

    fn warn(&mut self, what: String) {
        self.analysis.warnings.push(format!("{}: {what}", self.source()));
    }

    fn message(&mut self, speaker: &str) {
        *self.analysis.messages.entry(speaker.to_owned()).or_default() += 1;
    }

    fn call(&mut self, id: &str, tool: &str) {
        self.open_calls
            .entry(id.to_owned())
            .or_default()
            .push_back(self.analysis.tool_calls.len());
        let source = self.source();
        let id = id.to_owned();
        let tool = tool.to_owned();
        self.analysis.tool_calls.push(ToolCall {
            source,
            id,
            tool,
            status: Status::Unknown,
            failure: None,
        });
    }

    /// `failure` is None for a success. A result without a call is ignored.
    fn result(&mut self, id: &str, failure: Option<&str>) {
        let Some(position) = self.open_calls.get_mut(id).and_then(VecDeque::pop_front) else {
            return;
        };
        let call = &mut self.analysis.tool_calls[position];
        call.status = if failure.is_some() {
            Status::Failed
        } else {
            Status::Succeeded
        };
        call.failure = failure.map(|why| why.chars().take(FAILURE_CHARS).collect());
    }

    fn delegated(&mut self, from: &str, to: &str) {
        *self
            .delegations
            .entry((from.to_owned(), to.to_owned()))
            .or_default() += 1;
    }

    fn origin(&mut self, of: impl ToString, from: impl ToString) {
        self.analysis.provenance.insert(Origin {
            of: of.to_string(),
            from: from.to_string(),
        });
    }

    fn infer(&mut self, inference: Inference) {
        if let Some(identity) = self.ledger.add(inference) {
            self.warn(format!(
                "its copy of the inference {identity:.60} has other token counts; only one is counted"
            ));
        }
    }
}

/// Whether the row has usage that no reader would count.
fn has_unreadable_usage(row: &Value) -> bool {
    let Some(usage) = row["message"]["usage"]
        .as_object()
        .or(row["payload"]["usage"].as_object())
    else {
        return false;
    };
    let counts = Vec::from_iter(
        ["input_tokens", "output_tokens", "input", "output"]
            .iter()
            .filter_map(|key| usage.get(*key)),
    );
    let is_of_known_row = ["assistant", "message", "token_usage_record", "event_msg"]
        .iter()
        .any(|kind| row["type"] == *kind);
    !usage.is_empty()
        && (!is_of_known_row
            || counts.is_empty()
            || counts.iter().any(|count| !count.is_u64() && !count.is_null()))
}
