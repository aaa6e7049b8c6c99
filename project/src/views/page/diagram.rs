//! A mode's phases and routes, and where a run stood in them at each event.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold::internal::Run;
use gatefold_core::{Address, Decision, Fact, Kind, Mode, Observation, Origin, Phase, Route, Tree};
use serde::Serialize;

use super::events::{self, PAGE_EVENTS};
use super::{Badge, Content, Tone, Trees, View};
use crate::Result;
use crate::context::Project;
use crate::views::phase::describe_phase;

#[derive(Serialize)]
struct ModesView<'w> {
    root: &'w str,
    modes: BTreeMap<&'w str, Vec<Node>>,
    has_items: bool,
    has_tasks: bool,
    page_events: u64,
}

#[derive(Serialize)]
struct Node {
    name: String,
    kind: String,
    mode: Option<String>,
    branches: Vec<Node>,
    /// The outcomes, grouped by the phase that they lead to.
    routes: BTreeMap<String, Vec<String>>,
}

pub(super) async fn modes(project: &Project, run: &Run) -> Result<Content> {
    let workflow = project.engine.workflow(run).await?;
    let nodes = |mode: &Mode| mode.phases.iter().map(|phase| Node::of(mode, phase)).collect();
    let view = ModesView {
        root: &workflow.root().key,
        modes: workflow
            .modes()
            .map(|mode| (mode.key.as_str(), nodes(mode)))
            .collect(),
        has_items: workflow
            .modes()
            .flat_map(Mode::all_phases)
            .any(|phase| phase.is_for_each() || phase.worktree),
        has_tasks: workflow.is_function() || workflow.rights().next().is_some(),
        page_events: PAGE_EVENTS,
    };
    Ok(Content::new(view, events::pages_of(run)))
}

impl Node {
    fn of(mode: &Mode, phase: &Phase) -> Self {
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for (outcome, route) in mode.routes(phase) {
            if let Route::To(next) = route {
                routes
                    .entry(next.name.clone())
                    .or_default()
                    .push(outcome.to_owned());
            }
        }
        Self {
            name: phase.name.clone(),
            kind: describe_phase(phase),
            mode: if let Kind::Mode { key, .. } = &phase.kind {
                Some(key.clone())
            } else {
                None
            },
            branches: mode
                .branches(phase)
                .chain(mode.tasks(phase).filter(|_| !phase.is_task))
                .map(|branch| Self::of(mode, branch))
                .collect(),
            routes,
        }
    }
}

/// The run during one page of its events. Phases go by their paths.
#[derive(Default, Serialize)]
struct DiagramView {
    /// Each badge that a phase has had, with the event from which it has had it.
    phases: BTreeMap<String, Vec<(u64, Badge)>>,
    /// The event at which the run first went each way, which is written as `FROM TO`.
    taken: BTreeMap<String, u64>,
    /// What the calls that end at these events did to the files.
    changes: BTreeMap<u64, Trees>,
}

#[derive(Default)]
struct PhaseState {
    working: usize,
    waiting: usize,
    latest: Option<Badge>,
}

#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Working,
    Waiting,
    Nothing,
}

#[derive(Default)]
struct Fold<'h> {
    view: DiagramView,
    /// Earlier badges than this event's are not kept.
    first: u64,
    visits: BTreeMap<&'h Address, Doing>,
    phases: BTreeMap<String, PhaseState>,
    /// Set if the event before was the end of this visit.
    left: Option<&'h Address>,
}

/// Makes the views of pages in ascending order, folding each event once.
pub(super) struct Pages<'h> {
    rest: &'h [Entry],
    fold: Fold<'h>,
    changes: CallChanges<'h>,
}

impl<'h> Pages<'h> {
    pub(super) fn of(history: &'h [Entry]) -> Self {
        Self {
            rest: history,
            fold: Fold::default(),
            changes: CallChanges::default(),
        }
    }

    pub(super) fn view(&mut self, page: u64) -> Content {
        let (before, fold) = (page.saturating_mul(PAGE_EVENTS), &mut self.fold);
        fold.first = before;
        fold.view.changes.clear();
        for badges in fold.view.phases.values_mut() {
            badges.drain(..badges.len().saturating_sub(1));
        }
        while let [entry, rest @ ..] = self.rest
            && entry.head.seq <= before.saturating_add(PAGE_EVENTS)
        {
            self.rest = rest;
            let (seq, fact) = (entry.head.seq, &entry.event.fact);
            fold.add(seq, fact);
            let change = self.changes.after(fact).filter(|_| seq > before);
            fold.view.changes.extend(change.map(|call| (seq, call.trees)));
        }
        Content::new(&fold.view, fold.view.changes.values().cloned().map(View::Files))
    }
}

impl<'h> Fold<'h> {
    fn add(&mut self, seq: u64, fact: &'h Fact) {
        let left = self.left.take();
        match fact {
            Fact::Decided(Decision::PhaseEntered { at, origin, .. }) => {
                if let Some(left) =
                    left.filter(|left| !matches!(origin, Origin::Part(_)) && left.scope() == at.scope())
                {
                    self.view
                        .taken
                        .entry(format!("{} {}", left.path(), at.path()))
                        .or_insert(seq);
                }
                self.set(seq, at, Doing::Working);
            }
            Fact::Observed(Observation::TaskAsked { at, .. })
            | Fact::Decided(Decision::TaskOpened { at, .. }) => self.set(seq, at, Doing::Working),
            Fact::Decided(Decision::OutcomeReached { at, outcome }) => {
                let mut badge = Badge::of(outcome);
                if let Some((round, cap)) = outcome.round.zip(outcome.cap) {
                    badge.word += &format!(" {round}/{cap}");
                }
                self.phases.entry(at.path()).or_default().latest = Some(badge);
                self.set(seq, at, Doing::Nothing);
            }
            Fact::Decided(
                Decision::PhaseLeft { at } | Decision::TaskEnded { at } | Decision::PartEnded { at },
            ) => {
                self.left = Some(at);
                self.set(seq, at, Doing::Nothing);
            }
            Fact::Decided(Decision::WaitOpened { at, .. }) => self.set(seq, at, Doing::Waiting),
            Fact::Decided(Decision::RunEnded { .. }) => {
                for at in Vec::from_iter(self.visits.keys().copied()) {
                    self.set(seq, at, Doing::Nothing);
                }
            }
            // Whatever else is decided about a visit that waits ends its wait.
            Fact::Decided(_)
                if let Some(at) = fact
                    .address()
                    .filter(|at| self.visits.get(at) == Some(&Doing::Waiting)) =>
            {
                self.set(seq, at, Doing::Working)
            }
            _ => {}
        }
    }

    fn set(&mut self, seq: u64, at: &'h Address, now: Doing) {
        let was = if now == Doing::Nothing {
            self.visits.remove(at)
        } else {
            self.visits.insert(at, now)
        };
        let path = at.path();
        let phase = self.phases.entry(path.clone()).or_default();
        for (doing, count) in [
            (Doing::Working, &mut phase.working),
            (Doing::Waiting, &mut phase.waiting),
        ] {
            *count = *count + usize::from(now == doing) - usize::from(was == Some(doing));
        }
        let badge = match (phase.waiting, phase.working) {
            (0, 0) => phase.latest.clone().unwrap_or(Badge::new("", Tone::Idle)),
            (0, _) => Badge::new("at work", Tone::Running),
            (1, _) => Badge::new("waiting", Tone::Waiting),
            (several, _) => Badge::new(format!("{several} waiting"), Tone::Waiting),
        };
        let badges = self.view.phases.entry(path).or_default();
        if badges.last().is_none_or(|(_, last)| *last != badge) {
            if seq <= self.first {
                badges.clear();
            }
            badges.push((seq, badge));
        }
    }
}

/// Pairs each call's end with its start.
#[derive(Default)]
pub(super) struct CallChanges<'h>(BTreeMap<&'h Address, (&'h String, u32, bool)>);

/// A call during which the files have changed.
pub(super) struct CallChange<'h> {
    pub(super) at: &'h Address,
    pub(super) round: u32,
    pub(super) writes: bool,
    pub(super) trees: Trees,
}

impl<'h> CallChanges<'h> {
    pub(super) fn after(&mut self, fact: &'h Fact) -> Option<CallChange<'h>> {
        match fact {
            Fact::Decided(Decision::CallStarted {
                attempt,
                tree: Tree::Git(tree),
                round,
                writes,
                ..
            }) => {
                self.0.insert(&attempt.at, (tree, *round, *writes));
                None
            }
            Fact::Observed(Observation::CallEnded { attempt, tree, .. }) => {
                let (from, round, writes) = self.0.remove(&attempt.at)?;
                let to = tree.as_ref().filter(|to| *to != from)?;
                Some(CallChange {
                    at: &attempt.at,
                    round,
                    writes,
                    trees: (from.clone(), to.clone()),
                })
            }
            _ => None,
        }
    }
}
