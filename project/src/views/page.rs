//! The data that the web page shows for one run.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold_core::{Decision, Fact, Hash, Kind, Mode, Observation, Phase, Route, RunId, Tree};
use serde::Serialize;

use crate::config::RunConfig;
use crate::context::Project;
use crate::views::phase::describe_phase;
use crate::views::status::StatusView;
use crate::views::tasks;
use crate::views::timeline::{EventFormatter, main_text};
use crate::{Error, Result};

type Trees = (String, String);

#[derive(Serialize)]
pub struct PageView {
    pub summary: StatusView,
    /// Sent only in the first response, when `after` is 0.
    modes: BTreeMap<String, Vec<Node>>,
    pub steps: Vec<Step>,
    /// All tasks, or `None` if there are no new steps.
    tasks: Option<Vec<tasks::Task>>,
    /// From the run's first files to its latest.
    pub change: Option<Trees>,
}

#[derive(Serialize)]
pub struct Step {
    event: Entry,
    label: String,
    /// The event's description. `None` for a bookkeeping event.
    words: Option<String>,
    pub text: Option<Hash>,
    /// What a call did to the files.
    pub change: Option<Trees>,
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

impl PageView {
    /// The view with the events after number `after`.
    pub async fn of(project: &Project, id: &RunId, after: u64) -> Result<Self> {
        let summary = StatusView::load(project, id).await?;
        let run = project.engine.load(id).await?;
        let mut modes = BTreeMap::new();
        if after == 0 {
            let nodes = |mode: &Mode| {
                (
                    mode.key.clone(),
                    mode.phases.iter().map(|phase| Node::of(mode, phase)).collect(),
                )
            };
            modes = project.engine.workflow(&run).await?.modes().map(nodes).collect();
        }
        let history = if run.head.seq > after {
            project.engine.history(id).await?
        } else {
            Vec::new()
        };
        let tasks = if history.is_empty() {
            None
        } else {
            Some(tasks::tasks(project, id, &history).await?)
        };
        let steps = steps(project, id, history, after).await?;
        let change = own_change(project, &run).await.filter(|(from, to)| from != to);
        Ok(Self {
            summary,
            modes,
            steps,
            tasks,
            change,
        })
    }
}

/// The trees of the run's own change. If its snapshots are not on this machine, its first and last trees.
async fn own_change(project: &Project, run: &gatefold::internal::Run) -> Option<(String, String)> {
    if let (Some(behind), Some(tip)) = (&run.state.delivery.behind, &run.state.delivery.branch) {
        return Some((behind.tree.clone(), tip.tree.clone()));
    }
    let baseline = run.state.baseline()?;
    let tree = run.state.final_tree()?;
    let config = RunConfig::of(project, run).await.ok()?;
    let baseline = if config.worktree {
        baseline.without_outside_edits()
    } else {
        baseline
    };
    let checkout = config.checkout_workspace(project, &run.id).ok();
    let change = match checkout {
        Some(checkout) if project.file.is_none() => checkout.own_change(&baseline, tree).ok(),
        _ => None,
    };
    Some(change.map_or((baseline.tree, tree.to_owned()), |change| {
        (change.from, change.to)
    }))
}

async fn steps(project: &Project, id: &RunId, history: Vec<Entry>, after: u64) -> Result<Vec<Step>> {
    let mut formatter = EventFormatter::new(project, id.clone());
    let mut began_on = BTreeMap::new();
    let mut steps = Vec::new();
    for entry in history {
        let sentence = formatter.sentence(&entry);
        let fact = &entry.event.fact;
        if let Fact::Decided(Decision::CallStarted {
            attempt,
            tree: Tree::Git(tree),
            ..
        }) = fact
        {
            began_on.insert(attempt.clone(), tree.clone());
        }
        let change = match fact {
            Fact::Observed(Observation::CallEnded { attempt, tree, .. }) => {
                began_on.remove(attempt).zip(tree.clone())
            }
            _ => None,
        };
        if entry.head.seq > after {
            steps.push(Step {
                label: sentence
                    .as_ref()
                    .and_then(|sentence| sentence.at.as_ref())
                    .map(|at| at.label())
                    .unwrap_or_default(),
                words: if let Some(sentence) = &sentence {
                    Some(formatter.in_full(sentence).await?)
                } else {
                    None
                },
                text: if sentence.is_some() { main_text(fact) } else { None },
                change: change.filter(|(from, to)| from != to),
                event: entry,
            });
        }
    }
    Ok(steps)
}

/// Diffs are not in the log. They come from the run's snapshots, with its secrets masked.
pub async fn diff(project: &Project, id: &RunId, from: &str, to: &str) -> Result<String> {
    let config = RunConfig::of(project, &project.engine.load(id).await?).await?;
    config.check_secrets(&project.store, [])?;
    let checkout = config
        .checkout(project)
        .unwrap_or_else(|_| project.checkout.clone());
    let diff = project
        .workspace(checkout, id)
        .diff(from, to, &["--patch"])
        .map_err(|_| {
            Error::refused(
                "these files are not on this machine",
                "see the run where it was made",
            )
        })?;
    Ok(config
        .secrets(&project.store)
        .mask(&String::from_utf8_lossy(&diff))
        .into_owned())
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
