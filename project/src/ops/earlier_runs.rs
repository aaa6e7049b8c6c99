//! The earlier runs whose changes a follow-up includes. Its `apply` goes on from the nearest one that has been applied.
//!
//! The list is kept with the follow-up's snapshots, so that it outlasts the deletion of any run in it.

use gatefold::internal::Run;
use gatefold_adapters::RunWorkspace;
use gatefold_core::{Apply, RunId, Time};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::context::Project;

#[derive(Serialize, Deserialize)]
struct Earlier {
    id: RunId,
    /// A later run may have the same id.
    started: Time,
    /// Set when the run is deleted, or if it has worked in the user's files.
    applied: Option<Apply>,
    /// Its last tree, and the tree that its follow-up began on, if that has another base.
    #[serde(default)]
    moved: Option<[String; 2]>,
}

impl Earlier {
    fn of(run: &Run) -> Self {
        Self {
            id: run.id.clone(),
            started: run.state.started,
            applied: None,
            moved: None,
        }
    }

    fn is(&self, run: &Run) -> bool {
        self.id == run.id && self.started == run.state.started
    }
}

/// The run that `run` follows, unless that has been deleted.
pub(super) async fn followed_by(project: &Project, run: &Run) -> Option<Run> {
    let earlier = project
        .engine
        .load(&run.state.delivery.follows.as_ref()?.run)
        .await
        .ok()?;
    earlier
        .state
        .delivery
        .follow_ups
        .contains(&run.id)
        .then_some(earlier)
}

fn workspace(project: &Project, id: &RunId) -> RunWorkspace {
    project.workspace(project.checkout.clone(), id)
}

/// The nearest first.
fn read(project: &Project, id: &RunId) -> Option<Vec<Earlier>> {
    serde_json::from_str(&workspace(project, id).earlier_runs()?).ok()
}

fn write(project: &Project, id: &RunId, runs: &[Earlier]) -> Result<()> {
    Ok(workspace(project, id).note_earlier_runs(&serde_json::json!(runs).to_string())?)
}

fn copy_trees(project: &Project, apply: &Apply, from: &RunId, to: &RunId) -> Result<()> {
    let trees = [&apply.of, &apply.before, &apply.after].map(String::clone);
    Ok(workspace(project, to).borrow_trees(&workspace(project, from), &trees)?)
}

/// A follow-up's state begins with the last apply of the run that it follows.
fn own_apply(run: &Run) -> Option<&Apply> {
    let follows = run.state.delivery.follows.as_ref();
    let inherited = follows.and_then(|follows| follows.applied.as_ref());
    run.state.last_apply().filter(|last| Some(*last) != inherited)
}

/// Call when `follow_up` takes over the change of `earlier`.
pub(super) fn note(
    project: &Project,
    earlier: &Run,
    follow_up: &RunId,
    (moved, applied): (Option<[String; 2]>, Option<Apply>),
) -> Result<()> {
    let mut runs = read(project, &earlier.id).unwrap_or_default();
    for apply in runs.iter().filter_map(|run| run.applied.as_ref()) {
        copy_trees(project, apply, &earlier.id, follow_up)?;
    }
    for trees in runs.iter().filter_map(|run| run.moved.as_ref()) {
        workspace(project, follow_up).borrow_trees(&workspace(project, &earlier.id), trees)?;
    }
    runs.insert(
        0,
        Earlier {
            moved,
            applied,
            ..Earlier::of(earlier)
        },
    );
    write(project, follow_up, &runs)
}

/// The run's last apply, or else that of the nearest earlier run. That may have come after the run began.
pub(super) async fn last_apply(project: &Project, run: &Run) -> Result<Option<Apply>> {
    let follows = run.state.delivery.follows.as_ref();
    if own_apply(run).is_some() || follows.is_none_or(|follows| follows.base.is_none()) {
        return Ok(run.state.last_apply().cloned());
    }
    let runs = match read(project, &run.id) {
        Some(runs) => runs,
        // An import has no list, so on a branch its base cannot be compared with the earlier run's.
        None if run.state.delivery.branch.is_some() => Vec::new(),
        None => Vec::from_iter(followed_by(project, run).await.as_ref().map(Earlier::of)),
    };
    for (distance, earlier) in runs.iter().enumerate() {
        let stored = project.engine.load(&earlier.id).await.ok();
        let own = stored
            .as_ref()
            .filter(|stored| earlier.is(stored))
            .and_then(own_apply);
        if let Some(apply) = own {
            copy_trees(project, apply, &earlier.id, &run.id)?;
        }
        if let Some(apply) = own.or(earlier.applied.as_ref()) {
            return on_own_base(project, &run.id, apply.clone(), &runs[..=distance]);
        }
    }
    Ok(run.state.last_apply().cloned())
}

/// The apply as if it had been made on the base of the run `id`. Otherwise all that the bases differ in, such as the user's
/// uncommitted work, would count as that run's change. None if it does not fit there.
fn on_own_base(
    project: &Project,
    id: &RunId,
    mut apply: Apply,
    between: &[Earlier],
) -> Result<Option<Apply>> {
    for moved in between.iter().rev().filter_map(|earlier| earlier.moved.as_ref()) {
        match workspace(project, id).carry_over(moved, &apply.of)? {
            Some(tree) => apply.of = tree,
            None => return Ok(None),
        }
    }
    Ok(Some(apply))
}

/// Gives the last apply of a run that is about to be deleted to the runs that include its change.
pub(super) async fn hand_on_apply(project: &Project, run: &Run) -> Result<()> {
    let Some(apply) = own_apply(run).filter(|_| !run.state.delivery.follow_ups.is_empty()) else {
        return Ok(());
    };
    for id in project.engine.runs().await? {
        let mut runs = read(project, &id).unwrap_or_default();
        if let Some(own) = runs.iter_mut().find(|earlier| earlier.is(run)) {
            copy_trees(project, apply, &run.id, &id)?;
            own.applied = Some(apply.clone());
            write(project, &id, &runs)?;
        }
    }
    Ok(())
}
