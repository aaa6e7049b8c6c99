use gatefold_core::{RunEnd, Stage};

use super::diff::whole_change;
use crate::failure::{Exit, Failure, Ran};
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::Setup;
use crate::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    run: String,
    /// Apply it in spite of conflicts, and leave them in the files between markers
    #[arg(long)]
    with_conflicts: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options) -> Ran {
    refuse_inside_call()?;
    let session = Session::open(options).await?;
    let id = session.find(&arguments.run).await?;
    let _lease = session.engine.store().lease(&id).await?;
    let run = session.engine.load(&id).await?;
    super::delete::refuse_with_call_under_way(&run)?;
    let setup = Setup::of(&session, &run).await?;
    if !setup.worktree {
        let next = format!("see them with `{}`", command(&format!("diff {id}")));
        return Err(Failure::refused(
            format!("run {id} had no worktree, so its changes are in your files already"),
            next,
        ));
    }
    let (checkout, (base, changed)) = (setup.checkout(&session)?, whole_change(&session, &setup, &run)?);
    let _reserved = checkout.reserve_for(&id)?;
    let applied = session.workspace(checkout, &id).apply(&base, &changed, arguments.with_conflicts)?;

    let conflicts = applied.conflicts.join(", ");
    if !conflicts.is_empty() && !arguments.with_conflicts {
        let next = format!(
            "`{}` writes both sides into those files",
            command(&format!("apply {id} --with-conflicts"))
        );
        return Err(Failure::refused(
            format!("you and run {id} both changed {conflicts}, so nothing was applied"),
            next,
        ));
    }
    if run.state.stage != Stage::Ended(RunEnd::Completed) {
        output::remark(&format!(
            "warning: run {id} has not completed, so these changes have not passed all its gates"
        ));
    } else if run.state.latest_tree.is_some_and(|tree| tree != changed) {
        output::remark(
            "warning: the worktree was edited after the run's last call, and no gate has seen those edits",
        );
    }
    let summary = if applied.summary.is_empty() {
        "Your files have these changes already.\n"
    } else {
        &applied.summary
    };
    output::result(summary)?;
    if let Some(commit) = setup.project(&session, &id).ok().and_then(|worktree| worktree.loose_head()) {
        output::remark(&format!("Only the files were applied. The worktree's commits end at {commit:.12}."));
    }
    if !applied.submodules.is_empty() {
        let cause = format!(
            "the run also changed the submodules {}, which were left as they are",
            applied.submodules.join(", ")
        );
        return Err(Failure::refused(
            cause,
            format!(
                "fetch their commits from {} before you delete the run",
                setup.root(&session, &id).display()
            ),
        ));
    }
    if !conflicts.is_empty() {
        let next = format!("resolve them; your files as they were are the git tree {}", applied.before);
        return Err(Failure::refused(format!("there are conflicts in {conflicts}"), next));
    }
    output::result(&format!(
        "\nNothing is staged or committed. Remove the worktree with: {}",
        command(&format!("delete {id}"))
    ))?;
    Ok(Exit::Done)
}
