//! What has become of each part that has a worktree: the table for the morning.

use std::collections::BTreeMap;

use gatefold::internal::Run;
use gatefold_core::{Address, Item, Stage, Worktree, WorktreeStage};
use serde::Serialize;

use super::markdown::span;
use super::spending::Usage;
use super::status::WaitView;
use crate::Result;
use crate::context::Project;
use crate::text::truncate;

#[derive(Serialize)]
pub struct ItemView {
    #[serde(skip)]
    pub(super) at: Address,
    phase: String,
    item: String,
    /// A task's goal.
    goal: Option<String>,
    pub(super) state: ItemState,
    commit: Option<String>,
    /// Why it is blocked, or the outcome that it has failed with.
    reason: Option<String>,
    /// The items that it waits for, and that are not done.
    held_by: Vec<String>,
    pub(super) usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ItemState {
    Landed,
    /// It passed with no change to commit.
    Unchanged,
    Taken,
    Passed,
    Failed,
    Blocked,
    Held,
    Queued,
    Working,
    Dropped,
    /// The run ended first.
    Unfinished,
}

impl std::fmt::Display for ItemState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl ItemView {
    /// `waits` are those of the run, in order.
    pub(crate) async fn all(project: &Project, run: &Run, waits: &[WaitView]) -> Result<Vec<Self>> {
        let state = &run.state;
        let mut reasons = BTreeMap::new();
        for (wait, view) in state.waits.values().zip(waits) {
            let reason = format!("{} {}", wait.at.phase(), view.reason);
            reasons.extend(
                state
                    .worktrees_around(&wait.at)
                    .map(|(key, _)| (key, reason.clone())),
            );
        }
        let by_key = BTreeMap::from_iter(
            state
                .worktrees
                .iter()
                .map(|(at, own)| ((at.whole(), at.item()), own)),
        );
        let mut items = Vec::from_iter(state.worktrees.iter().filter(|(at, _)| at.is_item()));
        items.sort_by_key(|(at, worktree)| (at.whole(), worktree.position));
        let mut values = BTreeMap::new();
        let mut views = Vec::new();
        for (at, worktree) in items {
            let mut goal = None;
            if let Some((text, place)) = worktree.value.clone() {
                if let std::collections::btree_map::Entry::Vacant(entry) = values.entry(text) {
                    entry.insert(project.text(&run.id, text).await?);
                }
                goal = Item::read(&values[&text], place)
                    .and_then(|item| Some(item.value["goal"].as_str()?.to_owned()));
            }
            let is_missing = |key: &&String| {
                by_key
                    .get(&(at.whole(), Some(key.as_str())))
                    .is_some_and(|needed| !needed.has_delivered())
            };
            let needed = worktree
                .after
                .iter()
                .filter(|_| worktree.stage == WorktreeStage::Pending);
            let held_by = needed.filter(is_missing).cloned().collect();
            let has_ended = matches!(state.stage, Stage::Ended(_));
            views.push(Self {
                goal,
                ..Self::of(at, worktree, held_by, reasons.remove(at), has_ended)
            });
        }
        Ok(views)
    }

    fn of(
        at: &Address,
        worktree: &Worktree,
        held_by: Vec<String>,
        blocked: Option<String>,
        has_ended: bool,
    ) -> Self {
        let state = match worktree.stage {
            _ if !worktree.commits.is_empty() => ItemState::Landed,
            _ if worktree.has_landed => ItemState::Unchanged,
            _ if worktree.is_taken => ItemState::Taken,
            _ if worktree.has_delivered() => ItemState::Passed,
            WorktreeStage::Ended => ItemState::Failed,
            WorktreeStage::Dropping | WorktreeStage::Dropped => ItemState::Dropped,
            _ if has_ended => ItemState::Unfinished,
            _ if blocked.is_some() => ItemState::Blocked,
            WorktreeStage::Open => ItemState::Working,
            WorktreeStage::Pending if held_by.is_empty() => ItemState::Queued,
            WorktreeStage::Pending => ItemState::Held,
        };
        let failure = worktree.outcome.as_ref().filter(|_| state == ItemState::Failed);
        let failure = failure.map(|last| {
            if last.overridden {
                "ended by an override".to_owned()
            } else {
                format!("gave `{}`", last.name)
            }
        });
        Self {
            at: at.clone(),
            phase: at.path(),
            item: at.item().unwrap_or_default().to_owned(),
            goal: None,
            state,
            commit: worktree.commits.last().cloned(),
            reason: blocked.or(failure),
            held_by,
            usage: Usage::of(worktree.usage),
        }
    }

    fn detail(&self) -> String {
        match (&self.commit, &self.reason) {
            (Some(commit), _) => format!("{commit:.12}"),
            (_, Some(reason)) => truncate(reason.split(';').next().unwrap_or_default(), 100),
            _ if self.held_by.is_empty() => String::new(),
            _ => truncate(&format!("needs {}", self.held_by.join(", ")), 100),
        }
    }

    /// A line for each item, and a line that counts them.
    pub(crate) fn lines(items: &[Self]) -> Vec<String> {
        let width = items
            .iter()
            .map(|item| truncate(&item.item, 40).chars().count())
            .max()
            .unwrap_or(0);
        let line = |item: &Self| {
            let details = [item.detail(), item.usage.in_brief()]
                .into_iter()
                .filter(|text| !text.is_empty());
            let line = format!(
                "{:width$}  {:10}  {}",
                truncate(&item.item, 40),
                item.state.to_string(),
                Vec::from_iter(details).join("; ")
            );
            line.trim_end().to_owned()
        };
        [Self::counts(items)]
            .into_iter()
            .filter(|_| !items.is_empty())
            .chain(items.iter().map(line))
            .collect()
    }

    /// Such as `3 landed, 1 blocked`.
    fn counts(items: &[Self]) -> String {
        let mut counts = BTreeMap::new();
        for item in items {
            counts.entry(item.state as u8).or_insert((0, item.state)).0 += 1;
        }
        Vec::from_iter(counts.values().map(|(count, state)| format!("{count} {state}"))).join(", ")
    }

    /// With more than `most` items, those that have landed are the first to be left out.
    pub(crate) fn markdown(items: &[Self], most: usize) -> String {
        if items.is_empty() {
            return String::new();
        }
        let mut shown = Vec::from_iter(items);
        if shown.len() > most {
            shown.sort_by_key(|item| item.state == ItemState::Landed);
        }
        // A bar ends a cell even inside code.
        let cell = |text: &str| {
            if text.is_empty() {
                String::new()
            } else {
                span(text).replace('|', "¦")
            }
        };
        let row = |item: &&Self| {
            let goal = item
                .goal
                .as_deref()
                .and_then(|goal| goal.lines().next())
                .unwrap_or_default();
            format!(
                "| {} | {} | {} | {} | {} |\n",
                cell(&item.item),
                cell(goal),
                item.state,
                cell(&item.detail()),
                item.usage.in_brief()
            )
        };
        let rows = String::from_iter(shown.iter().take(most).map(row));
        let more = if items.len() > most {
            format!("\nAnd {} more.\n", items.len() - most)
        } else {
            String::new()
        };
        format!(
            "{}.\n\n| Id | Goal | State | Commit or reason | Cost |\n|---|---|---|---|---|\n{rows}{more}",
            Self::counts(items)
        )
    }
}
