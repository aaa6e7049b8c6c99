//! Giving a run a worktree, restoring one that is gone, and clearing away what a killed start has left.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gatefold::Error as EngineError;
use gatefold::internal::Run;
use gatefold_adapters::{Checkout, TrashFolder};
use gatefold_core::{RunId, Stage};
use gatefold_store::ProcessLock;

use crate::config::RunConfig;
use crate::context::{Project, environment};
use crate::{Error, Result};

const STARTS: &str = "starting";

/// The right to make the files of a run that is not recorded yet. Its file outlives only a process that is killed.
pub(crate) struct Claim {
    path: PathBuf,
    _lock: ProcessLock,
}

impl Claim {
    /// Refuses an id that is taken.
    pub(crate) async fn take(project: &Project, id: &RunId, has_worktree: bool) -> Result<Self> {
        clear_killed_starts(project).await?;
        let (folder, worktree) = (
            project.store.path.join(STARTS),
            Checkout::worktree_in(project.checkout.root(), id),
        );
        // One that is there already is not ours to clear away.
        let note = if has_worktree && !worktree.exists() {
            worktree.to_string_lossy()
        } else {
            "".into()
        };
        let path = folder.join(id.as_str());
        fs::create_dir_all(&folder)?;
        let lock = ProcessLock::take(&path, &note)?.map_err(|_| EngineError::RunExists(id.clone()))?;
        let claim = Self { path, _lock: lock };
        if project.engine.store().head(id).await?.seq > 0 {
            return Err(EngineError::RunExists(id.clone()).into());
        }
        // A program may have deleted a run of this id, and knows nothing of these.
        project
            .workspace(project.checkout.clone(), id)
            .remove_snapshots()?;
        Ok(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub(crate) async fn clear_killed_starts(project: &Project) -> Result<()> {
    for entry in fs::read_dir(project.store.path.join(STARTS))
        .into_iter()
        .flatten()
        .flatten()
    {
        let (path, Ok(id)) = (entry.path(), entry.file_name().to_string_lossy().parse::<RunId>()) else {
            continue;
        };
        let worktree = fs::read_to_string(&path).unwrap_or_default();
        let is_here = worktree == Checkout::worktree_in(project.checkout.root(), &id).to_string_lossy();
        // A worktree is cleared away from the checkout that it is in.
        if !is_here && !worktree.is_empty() {
            continue;
        }
        let Ok(_lock) = ProcessLock::take(&path, &worktree)? else {
            continue;
        };
        if project.engine.store().head(&id).await?.seq == 0 {
            let workspace = project.workspace(project.checkout.clone(), &id);
            if is_here {
                workspace.trash_worktree(&TrashFolder::new(&project.checkout, &id, "start"))?;
            }
            workspace.remove_snapshots()?;
            environment::remove(project, &id)?;
        }
        let _ = fs::remove_file(&path);
    }
    Ok(())
}

/// It has the files of `tree`, or else the committed ones. What the set-up command does is there before the run
/// begins, so it is no part of the run's changes.
pub(crate) fn make(
    project: &Project,
    id: &RunId,
    tree: Option<&str>,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<Checkout> {
    let (checkout, settings) = (
        project.workspace(project.checkout.clone(), id),
        project.unopened().settings()?,
    );
    let worktree = checkout.add_worktree(tree)?;
    project.remark(&format!("worktree: {}", worktree.display()));
    let set_up = |command: &String| {
        let mut shell = Command::new("/bin/sh");
        Checkout::isolate_git(&worktree, &mut shell);
        shell
            .args(["-c", command])
            .current_dir(&worktree)
            .env("GATEFOLD_CHECKOUT", project.checkout.root());
        match shell.stdin(Stdio::null()).stdout(std::io::stderr()).status()? {
            status if status.success() => Ok(()),
            status => Err(Error::refused(
                format!("`worktree_setup` failed ({status}), so no run was started"),
                "fix it in gatefold.toml",
            )),
        }
    };
    // A program that git ignores is in the checkout, but not here.
    let not_there = |error: Error| {
        Error::usage(
            format!("in the worktree, {}", error.cause),
            "name it by its whole path, or copy it in `worktree_setup`",
        )
    };
    let is_ready = settings
        .worktree_setup
        .iter()
        .try_for_each(set_up)
        .and_then(|()| check(&worktree).map_err(not_there));
    if let Err(error) = is_ready {
        checkout.discard_worktree()?;
        return Err(error);
    }
    Ok(checkout.finish_worktree()?)
}

/// Makes the worktree of a run under way again from its last snapshot, if it is gone or broken. The caller must be
/// the run's driver.
pub(crate) fn restore(project: &Project, config: &RunConfig, run: &Run) -> Result<()> {
    if !config.worktree || run.state.stage != Stage::Active {
        return Ok(());
    }
    let there = project.at(config.checkout(project)?);
    let (workspace, id) = (there.workspace(there.checkout.clone(), &run.id), &run.id);
    if there.checkout.worktree_of(id).is_ok() {
        return Ok(());
    }
    let recorded = run.state.latest_tree.clone().or(run.state.base_tree.clone());
    let (tree, trash) = (
        workspace.last_worktree_tree().or(recorded),
        TrashFolder::new(&there.checkout, id, "restore"),
    );
    workspace.trash_worktree(&trash)?;
    project.remark("The run's worktree is not there as it was, so it is made again from its last snapshot.");
    trash
        .path()
        .inspect(|path| project.remark(&format!("What was left of it is in {}.", path.display())));
    make(&there, id, tree.as_deref(), |_| Ok(())).map(drop)
}
