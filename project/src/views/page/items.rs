//! A run's child work: the parts of its fan-outs, and its leads' tasks.

use std::collections::BTreeMap;

use gatefold_core::{Address, Decision, Fact, Hash, Item, Stage, WaitId};
use serde::Serialize;

use super::{Badge, Content, Tone, View};
use crate::Result;
use crate::context::Project;
use crate::text::truncate;
use crate::views::items::{ItemState, ItemView};
use crate::views::record::Record;
use crate::views::status::WaitView;
use crate::views::tasks::{self, Task};

const PAGE_TASKS: usize = 500;

#[derive(Serialize)]
struct ItemsView<'r> {
    cards: Vec<Card<'r>>,
    /// The items that have no worktrees.
    parts: Vec<Part>,
}

/// An item that has a worktree.
#[derive(Serialize)]
struct Card<'r> {
    #[serde(flatten)]
    item: ItemView,
    worktree: String,
    /// The same for the items of one fan-out.
    group: String,
    tone: Tone,
    lands: bool,
    after: &'r [String],
    /// Its place in the merge queue, counted from 0.
    turn: Option<usize>,
    wait: Option<WaitId>,
    spent: String,
}

#[derive(Serialize)]
struct Part {
    label: String,
    value: String,
    badge: Badge,
    /// The last event of its own.
    event: u64,
    wait: Option<WaitId>,
}

pub(super) async fn view(project: &Project, record: &Record) -> Result<Content> {
    let (run, state) = (&record.run, record.state());
    let mut waits = BTreeMap::new();
    for (id, wait) in state.waits.iter().rev() {
        waits.extend(
            wait.at
                .ancestors()
                .chain([wait.at.clone()])
                .filter(Address::is_item)
                .map(|at| (at.label(), *id)),
        );
    }
    let queue = BTreeMap::from_iter(state.merge_order().zip(0..));
    let items = ItemView::all(project, run, &WaitView::all(project, run).await?).await?;
    let card = |item: ItemView| {
        let (at, worktree) = state.worktrees.get_key_value(&item.at)?;
        let wait = waits.get(&at.label()).copied();
        Some(Card {
            worktree: at.to_string(),
            group: at.whole()?.to_string(),
            tone: tone_of(item.state),
            lands: worktree.lands,
            after: &worktree.after,
            turn: queue.get(at).copied(),
            wait,
            spent: item.usage.in_brief(),
            item,
        })
    };
    let cards = Vec::from_iter(items.into_iter().filter_map(card));
    let links = Vec::from_iter(
        cards
            .iter()
            .map(|card| View::Review(None, Some(card.worktree.clone()))),
    );
    Ok(Content::new(
        ItemsView {
            cards,
            parts: parts(project, record, &waits).await?,
        },
        links,
    ))
}

fn tone_of(state: ItemState) -> Tone {
    match state {
        ItemState::Landed | ItemState::Unchanged | ItemState::Taken | ItemState::Passed => Tone::Passed,
        ItemState::Failed => Tone::Failed,
        ItemState::Blocked => Tone::Waiting,
        ItemState::Working => Tone::Running,
        ItemState::Held | ItemState::Queued | ItemState::Dropped | ItemState::Unfinished => Tone::Idle,
    }
}

/// Those of each phase's latest fan-out.
async fn parts(project: &Project, record: &Record, waits: &BTreeMap<String, WaitId>) -> Result<Vec<Part>> {
    let mut fan_outs = BTreeMap::<String, (u64, &Address, Hash, &[(String, u64)])>::new();
    let mut latest = BTreeMap::new();
    for entry in &record.history {
        let seq = entry.head.seq;
        match &entry.event.fact {
            Fact::Decided(Decision::FannedOut {
                at,
                values: Some(values),
                parts,
                ..
            }) => {
                fan_outs.insert(at.label(), (seq, at, *values, parts));
            }
            Fact::Decided(Decision::WorktreesPlanned { at, .. }) => _ = fan_outs.remove(&at.label()),
            Fact::Decided(Decision::PhaseEntered { at, .. }) if at.is_item() => {
                _ = latest.insert((at.whole(), at.item()), (seq, None))
            }
            Fact::Decided(Decision::OutcomeReached { at, outcome }) if at.is_item() => {
                latest.insert((at.whole(), at.item()), (seq, Some(outcome)));
            }
            _ => {}
        }
    }
    let has_ended = matches!(record.state().stage, Stage::Ended(_));
    let mut parts = Vec::new();
    for (whole, (fanned_out, at, values, keys)) in fan_outs {
        let (values, mut end) = (project.text(&record.run.id, values).await?, 0usize);
        for (key, bytes) in keys {
            let start = end;
            end = start.saturating_add(*bytes as usize);
            let label = format!("{whole}[{key}]");
            let (own, wait) = (
                latest.get(&(Some(at.clone()), Some(key.as_str()))),
                waits.get(&label).copied(),
            );
            parts.push(Part {
                value: Item::read(&values, start..end)
                    .map(|item| truncate(&item.written(), 200))
                    .unwrap_or_default(),
                badge: match own {
                    _ if wait.is_some() => Badge::new("waiting", Tone::Waiting),
                    Some((_, Some(outcome))) => Badge::of(outcome),
                    _ if has_ended => Badge::new("unfinished", Tone::Idle),
                    Some(_) => Badge::new("working", Tone::Running),
                    None => Badge::new("queued", Tone::Idle),
                },
                event: own.map_or(fanned_out, |(seq, _)| *seq),
                label,
                wait,
            });
        }
    }
    Ok(parts)
}

#[derive(Serialize)]
struct TasksView {
    tasks: Vec<Task>,
    pages: usize,
}

pub(super) async fn tasks(project: &Project, record: &Record, page: usize) -> Result<Content> {
    let all = tasks::without_messages(&record.history);
    let pages = all.len().div_ceil(PAGE_TASKS);
    let own = all
        .into_iter()
        .skip(page.saturating_mul(PAGE_TASKS))
        .take(PAGE_TASKS);
    let tasks = tasks::with_messages(project, &record.run.id, own.collect()).await?;
    Ok(Content::new(
        TasksView { tasks, pages },
        (0..pages).map(View::Tasks),
    ))
}
