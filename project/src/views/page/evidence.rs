//! What a decision rests on: the verdicts so far, the rounds of work, and the plan.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{Address, Decision, Fact, Hash, WaitId, WaitKind, plan_artifact};
use serde::Serialize;

use super::diagram::CallChanges;
use super::review::worktree_key;
use super::{Badge, Content, Trees, View, WorktreeKey};
use crate::Result;
use crate::text::truncate;
use crate::views::record::{Reached, Record, Source};

/// Beyond this many of the newest, only standing objections are listed.
const MOST_RESULTS: usize = 300;
const MOST_ROUNDS: usize = 100;

#[derive(Serialize)]
struct EvidenceView {
    results: Vec<ResultView>,
    left_out: usize,
    rounds: Vec<(String, Trees)>,
    /// The tree that a person last decided on.
    decided: Option<String>,
}

#[derive(Serialize)]
struct ResultView {
    event: u64,
    label: String,
    /// The command or the person, or else what kind of agent it was.
    source: String,
    badge: Badge,
    round: Option<u32>,
    /// Whether it is a verdict on files, and on which.
    judges: bool,
    tree: Option<String>,
    /// False if its phase has had a result since.
    is_latest: bool,
    text: Option<Hash>,
    is_markdown: bool,
}

impl ResultView {
    fn of(result: &Reached, is_latest: bool) -> Self {
        Self {
            event: result.seq,
            label: label_within(result.worktree.as_ref(), &result.at),
            source: match &result.source {
                Source::Builder => "the builder's report".to_owned(),
                Source::Reader { has_gate: true } => "an agent's verdict".to_owned(),
                Source::Reader { has_gate: false } => "an agent's reply".to_owned(),
                Source::Check { command, .. } => format!("$ {}", truncate(command, 200)),
                Source::Publisher => "a command that acts as you".to_owned(),
                Source::Person { by, .. } => format!("by {}", truncate(by, 80)),
            },
            badge: Badge::of(&result.outcome),
            round: result.outcome.round,
            judges: result.outcome.judges_files() && !matches!(result.source, Source::Publisher),
            tree: result.outcome.git_tree().map(str::to_owned),
            is_latest,
            text: result.outcome.text,
            is_markdown: !matches!(result.source, Source::Check { .. } | Source::Publisher),
        }
    }
}

/// Leaves out the worktree's own label, which all its visits begin with.
fn label_within(worktree: Option<&Address>, at: &Address) -> String {
    let label = at.label();
    let rest = worktree.and_then(|key| label.strip_prefix(&key.label())?.strip_prefix('/'));
    rest.unwrap_or(&label).to_owned()
}

pub(super) fn view(record: &Record, key: &WorktreeKey) -> Result<Content> {
    let key = worktree_key(record.state(), key)?;
    let own = || {
        record
            .results
            .iter()
            .rev()
            .filter(|result| result.worktree.as_ref() == key)
    };
    let (mut labels, mut results) = (BTreeSet::new(), Vec::new());
    for result in own() {
        let is_latest = labels.insert(result.at.label());
        if results.len() < MOST_RESULTS || (is_latest && !result.outcome.passed) {
            results.push(ResultView::of(result, is_latest));
        }
    }
    results.reverse();
    let decided =
        own().find(|result| matches!(result.source, Source::Person { .. }) && result.outcome.judges_files());
    let decided = decided
        .and_then(|result| result.outcome.git_tree())
        .map(str::to_owned);
    let rounds = rounds(record, key);
    let latest = rounds.last().map(|(_, (_, to))| to.clone());
    let changes = rounds
        .iter()
        .map(|(_, trees)| trees.clone())
        .chain(decided.clone().zip(latest));
    let texts = results
        .iter()
        .filter_map(|result| Some(View::of_text(result.text?, result.is_markdown)));
    let links = Vec::from_iter(changes.map(View::Files).chain(texts));
    Ok(Content::new(
        EvidenceView {
            left_out: own().count() - results.len(),
            results,
            rounds,
            decided,
        },
        links,
    ))
}

/// What each visit with write tools has done, over all its attempts.
fn rounds(record: &Record, key: Option<&Address>) -> Vec<(String, Trees)> {
    let (mut changes, mut positions) = (CallChanges::default(), BTreeMap::new());
    let mut rounds = Vec::<(String, Trees)>::new();
    for entry in &record.history {
        let Some(call) = changes.after(&entry.event.fact) else {
            continue;
        };
        if call.writes && record.state().worktree_key(call.at) == key {
            let position = *positions.entry(call.at).or_insert_with(|| {
                rounds.push((
                    format!("{}, round {}", label_within(key, call.at), call.round),
                    call.trees.clone(),
                ));
                rounds.len() - 1
            });
            rounds[position].1.1 = call.trees.1;
        }
    }
    rounds.split_off(rounds.len().saturating_sub(MOST_ROUNDS))
}

/// The name and the text of the artifact that a person may edit before they let the run go on.
pub(super) fn plan(record: &Record, wait: WaitId) -> Content {
    let state = record.state();
    let plan = state.waits.get(&wait).and_then(|wait| {
        let mut written = record
            .history
            .iter()
            .rev()
            .filter_map(|entry| match &entry.event.fact {
                Fact::Decided(Decision::ArtifactWritten { at, name, .. }) => Some((at, name.clone())),
                _ => None,
            });
        let has_built = || {
            record
                .results
                .iter()
                .any(|result| matches!(result.source, Source::Builder))
        };
        let name = match (wait.kind, wait.at.task()) {
            (WaitKind::Checkpoint, _) => written.find(|(at, _)| wait.at.contains(at))?.1,
            (WaitKind::Approval, Some(task)) => plan_artifact(task),
            (WaitKind::Approval, None) if !has_built() => written.next()?.1,
            _ => return None,
        };
        let text = *state
            .artifacts
            .get(&name)
            .filter(|_| !state.binary_artifacts.contains(&name))?;
        Some((name, text))
    });
    Content::new(&plan, plan.iter().map(|(_, text)| View::Markdown(*text)))
}
