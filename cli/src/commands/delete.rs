use gatefold::Run;
use gatefold_adapters::TrashFolder;

use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::Setup;
use crate::{Options, environment, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The whole id: a prefix could come to mean another run
    run: String,
    /// Delete it even if somebody has edited its worktree
    #[arg(long)]
    force: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let id = session.find(&arguments.run).await?;
    if id.as_str() != arguments.run {
        let cause = format!("there is no run {:?}, and `delete` takes no prefix", arguments.run);
        return Err(Failure::refused(
            cause,
            format!("if you mean {id}, type `{}`", command(&format!("delete {id}"))),
        ));
    }
    let _lease = session.engine.store().lease(&id).await?;
    // A run that cannot be read can be deleted all the same. Its files are most likely in this project.
    let (mut checkout, mut known) = (session.project.clone(), None);
    if let Ok(run) = session.engine.load(&id).await {
        refuse_with_call_under_way(&run)?;
        if let Some((parent, _)) = &run.state.parent {
            return Err(Failure::refused(
                format!("run {parent} waits for run {id}"),
                format!("first `{}`", command(&format!("cancel {id}"))),
            ));
        }
        if let Ok(setup) = Setup::of(&session, &run).await
            && let Ok(own) = setup.checkout(&session)
        {
            checkout = own;
            session.release_conversations(&setup, &id)?;
            if setup.worktree {
                check_worktree(&session, &setup, &run, arguments.force)?;
            }
            known = Some((setup.worktree, run.state.baseline()));
        }
    }
    let (trash, workspace) = (TrashFolder::new(&checkout, &id, "delete"), session.workspace(checkout, &id));
    match known {
        Some((true, _)) => workspace.trash_worktree(&trash)?,
        Some((false, Some(baseline))) => workspace.trash_replaced_work(&baseline, &trash)?,
        _ => {}
    }
    workspace.trash_artifacts(&trash)?;
    // The record goes last, so that a crash in between leaves a run that can be deleted again.
    workspace.remove_snapshots().and_then(|()| workspace.remove_refs())?;
    environment::remove(&session, &id)?;
    session.engine.store().delete(&id).await?;
    let gc = command("gc");
    output::result(&match trash.path() {
        Some(path) => format!(
            "Run {id} is deleted. Its files are in the trash, {}. `{gc}` erases them, and its texts in the store.",
            path.display()
        ),
        None => format!("Run {id} is deleted. `{gc}` erases its texts from the store."),
    })?;
    Ok(Exit::Done)
}

/// Throwing the run's work away is what was asked for. A person's own work in its worktree is not.
fn check_worktree(session: &Session, setup: &Setup, run: &Run, force: bool) -> Result<(), Failure> {
    let (id, root) = (&run.id, setup.root(session, &run.id));
    let now = || setup.workspace(session, id).and_then(|worktree| Ok(worktree.tree()?));
    let left = run.state.latest_tree.as_ref().or(run.state.base_tree.as_ref());
    if !force && root.exists() && left.is_some() && now().ok().as_ref() != left {
        let cause = format!("{} may have edits that are not the run's", root.display());
        let [apply, delete] =
            [format!("apply {id}"), format!("delete {id} --force")].map(|words| command(&words));
        return Err(Failure::refused(
            cause,
            format!("keep what you want, as with `{apply}`, then `{delete}`"),
        ));
    }
    if let Some(commit) = setup.project(session, id).ok().and_then(|worktree| worktree.loose_head()) {
        output::remark(&format!(
            "The worktree's commits are on no branch. `git branch NAME {commit:.12}` still keeps them."
        ));
    }
    Ok(())
}

/// A call goes on without its driver, so the lease alone does not show that the run is at rest.
pub(super) fn refuse_with_call_under_way(run: &Run) -> Result<(), Failure> {
    if run.state.calls().next().is_none() {
        return Ok(());
    }
    let [resume, cancel] = ["resume", "cancel"].map(|verb| command(&format!("{verb} {}", run.id)));
    Err(Failure::refused(
        format!("run {} has a call that may still be running", run.id),
        format!("first `{resume}` or `{cancel}`"),
    ))
}
