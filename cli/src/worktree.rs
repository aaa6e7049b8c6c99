//! Giving a run a worktree, restoring one that is gone, and clearing away what a killed start has left.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gatefold::{Error, Run};
use gatefold_adapters::{Project, TrashFolder};
use gatefold_core::{RunId, Stage};
use gatefold_store::ProcessLock;

use crate::failure::Failure;
use crate::output;
use crate::session::Session;
use crate::setup::Setup;

const STARTS: &str = "starting";

/// The right to make the files of a run that is not recorded yet. Its file outlives only a process that is killed.
pub(crate) struct Claim {
    path: PathBuf,
    _lock: ProcessLock,
}

impl Claim {
    /// Refuses an id that is taken.
    pub(crate) async fn take(session: &Session, id: &RunId, has_worktree: bool) -> Result<Self, Failure> {
        clear_killed_starts(session).await?;
        let (folder, worktree) =
            (session.store_path.join(STARTS), Project::worktree_in(session.project.root(), id));
        // One that is there already is not ours to clear away.
        let note = if has_worktree && !worktree.exists() { worktree.to_string_lossy() } else { "".into() };
        let path = folder.join(id.as_str());
        fs::create_dir_all(&folder)?;
        let lock = ProcessLock::take(&path, &note)?.map_err(|_| Error::RunExists(id.clone()))?;
        let claim = Self { path, _lock: lock };
        if session.engine.store().head(id).await?.seq > 0 {
            return Err(Error::RunExists(id.clone()).into());
        }
        // A program may have deleted a run of this id, and knows nothing of these.
        session.workspace(session.project.clone(), id).remove_snapshots()?;
        Ok(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub(crate) async fn clear_killed_starts(session: &Session) -> Result<(), Failure> {
    for entry in fs::read_dir(session.store_path.join(STARTS)).into_iter().flatten().flatten() {
        let (path, Ok(id)) = (entry.path(), entry.file_name().to_string_lossy().parse::<RunId>()) else {
            continue;
        };
        let worktree = fs::read_to_string(&path).unwrap_or_default();
        let is_here = worktree == Project::worktree_in(session.project.root(), &id).to_string_lossy();
        // A worktree is cleared away from the checkout that it is in.
        if !is_here && !worktree.is_empty() {
            continue;
        }
        let Ok(_lock) = ProcessLock::take(&path, &worktree)? else { continue };
        if session.engine.store().head(&id).await?.seq == 0 {
            let workspace = session.workspace(session.project.clone(), &id);
            if is_here {
                workspace.trash_worktree(&TrashFolder::new(&session.project, &id, "start"))?;
            }
            workspace.remove_snapshots()?;
            crate::environment::remove(session, &id)?;
        }
        let _ = fs::remove_file(&path);
    }
    Ok(())
}

/// It has the files of `tree`, or else the committed ones. What the set-up command does is there before the run
/// begins, so it is no part of the run's changes.
pub(crate) fn make(
    session: &Session,
    id: &RunId,
    tree: Option<&str>,
    check: impl FnOnce(&Path) -> Result<(), Failure>,
) -> Result<Project, Failure> {
    let (checkout, config) = (session.workspace(session.project.clone(), id), session.config()?);
    let worktree = checkout.add_worktree(tree)?;
    output::remark(&format!("worktree: {}", worktree.display()));
    let set_up = |command: &String| {
        let mut shell = Command::new("/bin/sh");
        Project::isolate_git(&worktree, &mut shell);
        shell.args(["-c", command]).current_dir(&worktree).env("GATEFOLD_CHECKOUT", session.project.root());
        match shell.stdin(Stdio::null()).stdout(std::io::stderr()).status()? {
            status if status.success() => Ok(()),
            status => Err(Failure::refused(
                format!("`worktree_setup` failed ({status}), so no run was started"),
                "mend it in gatefold.toml",
            )),
        }
    };
    // A program that git ignores is in the checkout, but not here.
    let not_there = |failure: Failure| {
        Failure::usage(
            format!("in the worktree, {}", failure.cause),
            "name it by its whole path, or copy it in `worktree_setup`",
        )
    };
    let is_ready =
        config.worktree_setup.iter().try_for_each(set_up).and_then(|()| check(&worktree).map_err(not_there));
    if let Err(failure) = is_ready {
        checkout.discard_worktree()?;
        return Err(failure);
    }
    Ok(checkout.finish_worktree()?)
}

/// Makes the worktree of a run under way again from its last snapshot, if it is gone or broken. The caller must be
/// the run's driver.
pub(crate) fn restore(session: &Session, setup: &Setup, run: &Run) -> Result<(), Failure> {
    if !setup.worktree || run.state.stage != Stage::Active {
        return Ok(());
    }
    let there = Session { project: setup.checkout(session)?, ..session.clone() };
    let (workspace, id) = (there.workspace(there.project.clone(), &run.id), &run.id);
    if there.project.worktree_of(id).is_ok() {
        return Ok(());
    }
    let recorded = run.state.latest_tree.clone().or(run.state.base_tree.clone());
    let (tree, trash) =
        (workspace.last_worktree_tree().or(recorded), TrashFolder::new(&there.project, id, "restore"));
    workspace.trash_worktree(&trash)?;
    output::remark("The run's worktree is not there as it was, so it is made again from its last snapshot.");
    trash.path().inspect(|path| output::remark(&format!("What was left of it is in {}.", path.display())));
    make(&there, id, tree.as_deref(), |_| Ok(())).map(drop)
}
