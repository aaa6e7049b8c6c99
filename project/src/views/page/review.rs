//! The files that a decision is about.

use gatefold::internal::Run;
use gatefold_core::{Address, State, Tree, Wait, WaitId, WaitKind};
use serde::{Deserialize, Serialize};

use super::{Content, Trees, View, WorktreeKey};
use crate::config::RunConfig;
use crate::context::Project;
use crate::views::change::RunFiles;
use crate::{Error, Result};

/// The trees that a review shows. A decision sends them back, and is refused if they no longer hold.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    /// The tree that a person was asked about, or else the latest one.
    tree: Option<String>,
    /// The files as they are now, if they were edited after the question.
    edited: Option<String>,
}

#[derive(Serialize)]
struct ReviewView<'s> {
    worktree: WorktreeKey,
    /// The id of the item or the task that has the worktree.
    item: Option<&'s str>,
    shown: Shown,
    change: Option<Trees>,
    protected: Vec<&'s String>,
    weakened_tests: &'s [String],
}

pub(crate) fn find_worktree<'s>(state: &'s State, key: &str) -> Result<&'s Address> {
    let found = state.worktrees.keys().find(|own| own.to_string() == key);
    found.ok_or_else(|| Error::refused("the run has no such item", "choose one of its items"))
}

pub(super) fn worktree_key<'s>(state: &'s State, key: &WorktreeKey) -> Result<Option<&'s Address>> {
    key.as_ref().map(|key| find_worktree(state, key)).transpose()
}

pub(super) async fn view(
    project: &Project,
    run: &Run,
    wait: Option<WaitId>,
    key: &WorktreeKey,
) -> Result<Content> {
    let state = &run.state;
    let wait = wait.and_then(|wait| state.waits.get(&wait));
    let key = match wait {
        Some(wait) => state.worktree_key(&wait.at),
        None => worktree_key(state, key)?,
    };
    let config = RunConfig::find(project, run)
        .await?
        .filter(|_| project.file.is_none());
    let shown = Shown::of(project, config.as_ref(), run, wait, key);
    let change = shown
        .tree
        .as_ref()
        .and_then(|tree| own_change(project, config.as_ref(), run, key, tree));
    let change = change.filter(|(from, to)| from != to);
    let inspection = &key.map_or(&state.sandbox, |key| state.sandbox_at(key)).inspection;
    let held = wait.and_then(|wait| state.visits.get(&wait.at)?.held.as_ref());
    let worktree = key.map(Address::to_string);
    let edits = shown.tree.clone().zip(shown.edited.clone());
    let links = change
        .iter()
        .cloned()
        .chain(edits)
        .map(View::Files)
        .chain([View::Evidence(worktree.clone())]);
    let links = Vec::from_iter(links);
    let view = ReviewView {
        worktree,
        item: key.and_then(|key| key.task().or(key.item())),
        shown,
        change,
        protected: inspection
            .protected
            .keys()
            .chain(held.into_iter().flat_map(|(_, files)| files.keys()))
            .collect(),
        weakened_tests: &inspection.weakened_tests,
    };
    Ok(Content::new(view, links))
}

impl Shown {
    fn of(
        project: &Project,
        config: Option<&RunConfig>,
        run: &Run,
        wait: Option<&Wait>,
        key: Option<&Address>,
    ) -> Self {
        let state = &run.state;
        let worktree = key.map(|key| &state.worktrees[key]);
        // Files that a call may be changing are shown as the last call left them.
        let is_busy = state.calls().any(|call| state.worktree_key(&call.at) == key);
        let on_disk = config.filter(|_| !is_busy).and_then(|config| match worktree {
            None if config.worktree && wait.is_none() => Some(RunFiles::of(project, config, run).ok()?.tree),
            _ if wait.is_none() => None,
            _ => config
                .workspace(project, &run.id)
                .ok()?
                .of_part(worktree.map(|own| &*own.name))
                .ok()?
                .tree()
                .ok(),
        });
        let recorded = match worktree {
            Some(worktree) => worktree.change().map(|(_, to)| to),
            None => state.final_tree(),
        };
        let asked = wait
            .filter(|wait| wait.kind == WaitKind::Approval)
            .and_then(|wait| match &wait.tree {
                Some(Tree::Git(tree)) => Some(tree.as_str()),
                _ => None,
            });
        // In the user's checkout, what has changed since the run's last look is the user's own work.
        let is_shared = worktree.is_none() && config.is_some_and(|config| !config.worktree);
        let latest = on_disk.as_deref().filter(|_| !is_shared).or(recorded);
        let tree = asked.or(latest).map(str::to_owned);
        Self {
            edited: on_disk.filter(|now| tree.as_ref().is_some_and(|tree| tree != now)),
            tree,
        }
    }

    /// Refuses if a review of the wait, or else of the run, would now show other files.
    pub(crate) async fn check(&self, project: &Project, run: &Run, wait: Option<&Wait>) -> Result<()> {
        let config = RunConfig::find(project, run).await?;
        let key = wait.and_then(|wait| run.state.worktree_key(&wait.at));
        if Self::of(project, config.as_ref(), run, wait, key) == *self {
            return Ok(());
        }
        Err(Error::refused(
            "the files have changed since the page showed them, so nothing was recorded",
            "look at them again, and then decide",
        ))
    }
}

/// If the run's snapshots are not on this machine, its first tree and `tree`.
fn own_change(
    project: &Project,
    config: Option<&RunConfig>,
    run: &Run,
    key: Option<&Address>,
    tree: &str,
) -> Option<Trees> {
    let state = &run.state;
    if let Some(key) = key {
        return Some((state.worktrees[key].change()?.0.to_owned(), tree.to_owned()));
    }
    let files = config.and_then(|config| {
        let baseline = state.baseline()?;
        let baseline = if config.worktree {
            baseline.without_outside_edits()
        } else {
            baseline
        };
        config
            .checkout_workspace(project, &run.id)
            .ok()?
            .own_change(&baseline, tree)
            .ok()
    });
    match (files, &state.delivery.behind, &state.delivery.branch) {
        // The run's own files lack what its parts have landed.
        (_, Some(behind), Some(tip)) => Some((behind.tree.clone(), tip.tree.clone())),
        (Some(change), ..) => Some((change.from, change.to)),
        _ => Some((state.baseline()?.tree, tree.to_owned())),
    }
}
