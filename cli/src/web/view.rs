//! What the page is told of one run.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold_core::{Decision, Fact, Hash, Kind, Mode, Observation, Phase, Route, RunId, Tree};
use serde::Serialize;

use crate::commands::graph::describe;
use crate::delegation;
use crate::failure::Failure;
use crate::session::Session;
use crate::setup::Setup;
use crate::story::{Narrator, main_text};
use crate::summary::Summary;

type Trees = (String, String);

#[derive(Serialize)]
pub(super) struct View {
    pub(super) summary: Summary,
    /// Only with the run's first event.
    modes: BTreeMap<String, Vec<Node>>,
    pub(super) steps: Vec<Step>,
    /// All of them, if there are any steps.
    tasks: Option<Vec<delegation::Task>>,
    /// From the run's first files to its latest.
    pub(super) change: Option<Trees>,
}

#[derive(Serialize)]
pub(super) struct Step {
    event: Entry,
    label: String,
    /// None for bookkeeping.
    words: Option<String>,
    pub(super) text: Option<Hash>,
    /// What a call did to the files.
    pub(super) change: Option<Trees>,
}

#[derive(Serialize)]
struct Node {
    name: String,
    kind: String,
    mode: Option<String>,
    branches: Vec<Node>,
    /// By the phase that they lead to.
    routes: BTreeMap<String, Vec<String>>,
}

impl View {
    /// With the events after number `after`.
    pub(super) async fn of(session: &Session, id: &RunId, after: u64) -> Result<Self, Failure> {
        let (summary, run) = (Summary::load(session, id).await?, session.engine.load(id).await?);
        let mut modes = BTreeMap::new();
        if after == 0 {
            let nodes = |mode: &Mode| {
                (mode.key.clone(), mode.phases.iter().map(|phase| Node::of(mode, phase)).collect())
            };
            modes = session.engine.workflow(&run).await?.modes().map(nodes).collect();
        }
        let history = if run.head.seq > after { session.engine.history(id).await? } else { Vec::new() };
        let tasks = Some(delegation::tasks(session, id, &history).await?).filter(|_| !history.is_empty());
        let steps = steps(session, id, history, after).await?;
        let change = own_change(session, &run).await.filter(|(from, to)| from != to);
        Ok(Self { summary, modes, steps, tasks, change })
    }
}

/// The trees of the run's own change as it is recorded. Where its files are not here, those of its start and its end.
async fn own_change(session: &Session, run: &gatefold::Run) -> Option<(String, String)> {
    let (baseline, tree) = run.state.baseline().zip(run.state.final_tree())?;
    let setup = Setup::of(session, run).await.ok()?;
    let baseline = if setup.worktree { baseline.without_outside_edits() } else { baseline };
    let checkout = setup.checkout_workspace(session, &run.id).ok().filter(|_| session.file.is_none());
    let change = checkout.and_then(|checkout| checkout.own_change(&baseline, tree).ok());
    Some(change.map_or((baseline.tree, tree.to_owned()), |change| (change.from, change.to)))
}

async fn steps(session: &Session, id: &RunId, history: Vec<Entry>, after: u64) -> Result<Vec<Step>, Failure> {
    let (mut narrator, mut began_on, mut steps) =
        (Narrator::new(session, id.clone()), BTreeMap::new(), Vec::new());
    for entry in history {
        let (sentence, fact) = (narrator.tell(&entry), &entry.event.fact);
        if let Fact::Decided(Decision::CallStarted { attempt, tree: Tree::Git(tree), .. }) = fact {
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
                    Some(narrator.in_full(sentence).await?)
                } else {
                    None
                },
                text: main_text(fact).filter(|_| sentence.is_some()),
                change: change.filter(|(from, to)| from != to),
                event: entry,
            });
        }
    }
    Ok(steps)
}

/// Diffs are not in the log. They come from the run's snapshots, with its secrets masked.
pub(super) async fn diff(session: &Session, id: &RunId, from: &str, to: &str) -> Result<String, Failure> {
    let setup = Setup::of(session, &session.engine.load(id).await?).await?;
    setup.check_secrets([])?;
    let project = setup.checkout(session).unwrap_or_else(|_| session.project.clone());
    let diff = session.workspace(project, id).diff(from, to, &["--patch"]).map_err(|_| {
        Failure::refused("these files are not on this machine", "see the run where it was made")
    })?;
    Ok(setup.secrets().mask(&String::from_utf8_lossy(&diff)).into_owned())
}

impl Node {
    fn of(mode: &Mode, phase: &Phase) -> Self {
        let mut routes = BTreeMap::<_, Vec<_>>::new();
        for (outcome, route) in mode.routes(phase) {
            if let Route::To(next) = route {
                routes.entry(next.name.clone()).or_default().push(outcome.to_owned());
            }
        }
        Self {
            name: phase.name.clone(),
            kind: describe(phase),
            mode: if let Kind::Mode { key, .. } = &phase.kind { Some(key.clone()) } else { None },
            branches: mode
                .branches(phase)
                .chain(mode.tasks(phase).filter(|_| !phase.is_task))
                .map(|branch| Self::of(mode, branch))
                .collect(),
            routes,
        }
    }
}
