use gatefold_project::Error;
use gatefold_project::ops::apply::{ApplyRequest, apply};
use gatefold_project::ops::branch::put_on_branch;
use gatefold_project::text::list_paths;

use crate::commands::args::{Options, PersonFlag};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::foreground::until_ctrl_c;
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run's id, or a prefix of it
    run: String,
    /// Commit what has passed on this branch, and leave your files alone
    #[arg(long, value_name = "NAME", conflicts_with_all = ["with_conflicts", "force", "again"])]
    branch: Option<String>,
    /// Commit despite the question that the last `apply --branch` has asked
    #[arg(long, requires = "branch")]
    confirm: bool,
    /// Apply despite conflicts, and write conflict markers into the files
    #[arg(long)]
    with_conflicts: bool,
    /// Also replace files with content that git filters out, such as a notebook's output. The old files go to
    /// the trash
    #[arg(long)]
    force: bool,
    /// Apply the whole change, even if it was applied before
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    person: PersonFlag,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let id = project.find(&arguments.run).await?;
    if let Some(name) = &arguments.branch {
        return until_ctrl_c(async |interrupt| {
            let put = put_on_branch(&project, &person, &id, name, arguments.confirm, interrupt).await?;
            output::result(&put.describe(&project, &id, name))?;
            Ok(Exit::Done)
        })
        .await;
    }
    let Arguments {
        with_conflicts,
        force,
        again,
        ..
    } = arguments;
    let applied = apply(
        &project,
        &person,
        &id,
        &ApplyRequest {
            with_conflicts,
            force,
            again,
        },
    )
    .await?;
    for told in applied.describe() {
        output::result(told)?;
    }
    if !applied.conflicts.is_empty() {
        return Err(Error::refused(
            format!("there are conflicts in {}", list_paths(&applied.conflicts)),
            "resolve them",
        ));
    }
    if applied.has_worktree {
        let delete = project.command(&format!("delete {id}"));
        output::result(&format!(
            "\nNothing is staged or committed. Remove the worktree with: {delete}"
        ))?;
    }
    Ok(Exit::Done)
}
