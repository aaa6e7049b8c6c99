//! Creates and restores a run's worktree, and cleans up after a start that was killed.

use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gatefold::Error as EngineError;
use gatefold::internal::Run;
use gatefold_adapters::sandbox::Sandbox;
use gatefold_adapters::{Checkout, Environment, ForCall, TrashFolder};
use gatefold_core::{RunId, Stage, Workflow};
use gatefold_store::ProcessLock;

use crate::config::RunConfig;
use crate::context::{Project, environment};
use crate::{Error, Result};

const STARTS: &str = "starting";

/// A lock on a run id, held while the run's files are created and before it is recorded. A leftover lock file
/// means that the start was killed.
pub(crate) struct Claim {
    path: PathBuf,
    _lock: ProcessLock,
}

impl Claim {
    /// Refuses an id that is taken.
    pub(crate) async fn take(project: &Project, id: &RunId, has_worktree: bool) -> Result<Self> {
        check_plain(id)?;
        clear_killed_starts(project).await?;
        let folder = project.store.path.join(STARTS);
        let worktree = Checkout::worktree_in(project.checkout.root(), id);
        // Note the worktree for cleanup only if this start creates it.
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
        // On macOS the two would share their folders.
        let mut runs = project.engine.runs().await?.into_iter();
        if let Some(twin) = runs.find(|run| run.as_str().eq_ignore_ascii_case(id.as_str())) {
            let cause = format!("run {twin} exists, and ids must differ by more than their case");
            return Err(Error::refused(cause, "choose another --id"));
        }
        // An embedding program may have deleted a run with this id, which leaves its snapshots behind.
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

/// Tools put a worktree's path into lists that a colon separates.
pub(crate) fn check_plain(id: &RunId) -> Result<()> {
    if id.is_plain() {
        return Ok(());
    }
    Err(Error::usage(
        format!("{:?} cannot be the id of a run that has files", id.as_str()),
        "use up to 64 letters, digits, '-', '_' and inner dots, such as fix-42",
    ))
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
        // Leave another checkout's worktree for that checkout to clean up.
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

/// The files that a new worktree is to have.
#[derive(Clone, Copy)]
pub(crate) enum Files<'a> {
    Committed,
    /// A snapshot of the user's checkout.
    OfCheckout(&'a str),
    /// A snapshot of a worktree, which has the set-up's edits already.
    Recorded(&'a str),
}

/// `worktree_setup` runs before the run starts, so its output is not part of the run's change.
pub(crate) fn make(
    project: &Project,
    id: &RunId,
    files: Files,
    sandbox: Option<Sandbox>,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<Checkout> {
    let (tree, recorded) = match files {
        Files::Committed => (None, None),
        Files::OfCheckout(tree) => (Some(tree), None),
        Files::Recorded(tree) => (Some(tree), Some(tree)),
    };
    let checkout = project.workspace(project.checkout.clone(), id);
    let worktree = checkout.add_worktree(tree)?;
    project.remark(&format!("worktree: {}", worktree.display()));
    // A git-ignored program exists in the checkout, but not in the worktree.
    let not_there = |error: Error| {
        Error::usage(
            format!("in the worktree, {}", error.cause),
            "name it by its whole path, or copy it in `worktree_setup`",
        )
    };
    let is_ready = set_up(project, sandbox.as_ref(), &worktree, None)
        .map_err(|mut error| {
            error.cause += ", so no run was started";
            error
        })
        .and_then(|()| check(&worktree).map_err(not_there));
    if let Err(error) = is_ready {
        checkout.discard_worktree()?;
        return Err(error);
    }
    Ok(checkout.finish_worktree(recorded)?)
}

/// Runs `worktree_setup`, if the settings have it. Its output goes to stderr, unless it is for a call.
pub(crate) fn set_up(
    project: &Project,
    sandbox: Option<&Sandbox>,
    worktree: &Path,
    call: Option<&ForCall>,
) -> Result<()> {
    let Some(command) = &project.unopened().settings()?.worktree_setup else {
        return Ok(());
    };
    let mut shell = Command::new("/bin/sh");
    Environment::apply_or_inherit(None, &mut shell, &Default::default());
    Checkout::isolate_git(worktree, &mut shell);
    shell
        .args(["-c", command])
        .current_dir(worktree)
        .env("GATEFOLD_CHECKOUT", project.checkout.root());
    let output = match call {
        Some(call) => call.adopt(&mut shell)?,
        None => std::io::stderr().as_fd().try_clone_to_owned()?.into(),
    };
    let (status, hint) = match sandbox.cloned() {
        Some(sandbox) => (
            sandbox.run_setup(
                &shell,
                worktree,
                project.checkout.git_folders(),
                project.store.as_os_str(),
                output,
            )?,
            "fix it in gatefold.toml; if the sandbox refused a path, add that to `allow.write` or `allow.read`. It cannot \
                 change git's settings or hooks, so skip a step that installs them, as with HUSKY=0",
        ),
        None => (
            Some(
                shell
                    .stdin(Stdio::null())
                    .stdout(output.try_clone()?)
                    .stderr(output)
                    .status()?,
            ),
            "fix it in gatefold.toml",
        ),
    };
    match status {
        Some(status) if status.success() => Ok(()),
        _ => {
            let how = status.map_or("it was killed".to_owned(), |status| status.to_string());
            Err(Error::refused(format!("`worktree_setup` failed ({how})"), hint))
        }
    }
}

/// Creates a worktree with exactly the files of `commit`.
pub(crate) fn make_at(
    project: &Project,
    id: &RunId,
    commit: &str,
    sandbox: Option<Sandbox>,
    check: impl FnOnce(&Path) -> Result<()>,
) -> Result<Checkout> {
    project.workspace(project.checkout.clone(), id).begin_at(commit)?;
    make(project, id, Files::Committed, sandbox, check)
}

/// Recreates an active run's missing or broken worktree from its last snapshot. The caller must be the run's
/// driver.
pub(crate) fn restore(project: &Project, config: &RunConfig, run: &Run, workflow: &Workflow) -> Result<()> {
    if !config.worktree || !matches!(run.state.stage, Stage::Active | Stage::Ready) {
        return Ok(());
    }
    let there = project.at(config.checkout(project)?);
    let workspace = there.workspace(there.checkout.clone(), &run.id);
    let id = &run.id;
    if there.checkout.worktree_of(id).is_ok() {
        return Ok(());
    }
    let sandbox = config.sandbox(&there.unopened(), &there.checkout, workflow)?;
    let recorded = run.state.latest_tree.clone().or(run.state.base_tree.clone());
    let tree = workspace.last_worktree_tree().or(recorded);
    let trash = TrashFolder::new(&there.checkout, id, "restore");
    workspace.trash_worktree(&trash)?;
    project.remark("The run's worktree is not there as it was, so it is made again from its last snapshot.");
    if let Some(path) = trash.path() {
        project.remark(&format!("What was left of it is in {}.", path.display()));
    }
    make(
        &there,
        id,
        tree.as_deref().map_or(Files::Committed, Files::Recorded),
        sandbox,
        |_| Ok(()),
    )
    .map(drop)
}
