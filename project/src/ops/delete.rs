//! Deleting a run, and erasing what deleted runs have left.

use std::path::{Path, PathBuf};

use gatefold::internal::{DeleteObstacle, DeletePolicy, Run};
use gatefold_adapters::TrashFolder;
use gatefold_core::RunId;
use gatefold_store::StoreError;

use crate::config::RunConfig;
use crate::context::{Person, Project, environment};
use crate::ops::worktree;
use crate::{Error, Result};

/// Deletes a run. Returns the trash folder with its files, if it had any. `force` also deletes a worktree
/// that somebody has edited.
pub async fn delete(project: &Project, _: &Person, id: &RunId, force: bool) -> Result<Option<PathBuf>> {
    let _lease = project.engine.store().lease(id).await?;
    // A run that cannot be read can be deleted all the same. Its files are most likely in this checkout.
    let mut checkout = project.checkout.clone();
    let mut known = None;
    if let Ok(run) = project.engine.load(id).await {
        match run.obstacle_to_deleting(DeletePolicy::AtRest) {
            None => {}
            Some(DeleteObstacle::Parent(parent)) => {
                let hint = format!("first `{}`", project.command(&format!("cancel {id}")));
                return Err(Error::refused(format!("run {parent} waits for run {id}"), hint));
            }
            Some(DeleteObstacle::CallUnderWay | DeleteObstacle::NotEnded) => {
                return Err(call_under_way(project, id));
            }
        }
        if let Ok(config) = RunConfig::of(project, &run).await
            && let Ok(own) = config.checkout(project)
        {
            checkout = own;
            project.release_conversations(&config, id)?;
            if config.worktree {
                check_worktree(project, &config, &run, force)?;
            }
            super::earlier_runs::hand_on_apply(&project.at(checkout.clone()), &run).await?;
            known = Some((config, run));
        }
    }
    let trash = TrashFolder::new(&checkout, id, "delete");
    let workspace = project.workspace(checkout, id);
    if let Some((config, run)) = known {
        if config.worktree {
            workspace.trash_worktree(&trash)?;
        } else if let Some(baseline) = run.state.baseline() {
            workspace.trash_replaced_work(&baseline, &trash)?;
        }
    }
    workspace.release_ignored_files()?;
    workspace.trash_parts(&trash)?;
    workspace.trash_artifacts(&trash)?;
    workspace.remove_snapshots()?;
    workspace.remove_refs()?;
    crate::ops::drive::notify::forget(project, id);
    environment::remove(project, id)?;
    // The record goes last, so that a crash before this leaves a run that can be deleted again.
    project.engine.delete_log(id).await?;
    Ok(trash.path().map(Path::to_owned))
}

/// Refuses to delete a worktree that may contain a person's own edits, unless `force` is set.
fn check_worktree(project: &Project, config: &RunConfig, run: &Run, force: bool) -> Result<()> {
    let id = &run.id;
    let root = config.root(project, &run.id);
    let now = || {
        config
            .workspace(project, id)
            .and_then(|worktree| Ok(worktree.tree()?))
    };
    let left = run.state.latest_tree.as_ref().or(run.state.base_tree.as_ref());
    if !force && root.exists() && left.is_some() && now().ok().as_ref() != left {
        let cause = format!("{} may have edits that are not the run's", root.display());
        let [apply, delete] =
            [format!("apply {id}"), format!("delete {id} --force")].map(|words| project.command(&words));
        return Err(Error::refused(
            cause,
            format!("keep what you want, as with `{apply}`, then `{delete}`"),
        ));
    }
    if let Some(commit) = config
        .workdir(project, id)
        .ok()
        .and_then(|worktree| worktree.loose_head())
    {
        project.remark(&format!(
            "The worktree's commits are on no branch. `git branch NAME {commit:.12}` still keeps them."
        ));
    }
    Ok(())
}

pub(crate) fn call_under_way(project: &Project, id: &RunId) -> Error {
    let [resume, cancel] = ["resume", "cancel"].map(|verb| project.command(&format!("{verb} {id}")));
    Error::refused(
        format!("run {id} has a call that may still be running"),
        format!("first `{resume}` or `{cancel}`"),
    )
}

pub struct Collected {
    /// The bytes that the store has shrunk by.
    pub freed: u64,
    pub trash_folders: usize,
}

/// Erases deleted runs from the store, and empties the checkout's trash.
pub async fn collect_garbage(project: &Project, _: &Person) -> Result<Collected> {
    let freed = project
        .engine
        .store()
        .compact()
        .await
        .map_err(|error| match &error {
            StoreError::Damaged { run, .. } => {
                let next = format!(
                    "restore the journal from a backup, or give the run up with `{}`",
                    project.command(&format!("delete {run}"))
                );
                Error::refused(format!("nothing was erased, since {error}"), next)
            }
            _ => error.into(),
        })?;
    worktree::clear_killed_starts(project).await?;
    Ok(Collected {
        freed,
        trash_folders: project.checkout.empty_trash()?,
    })
}
