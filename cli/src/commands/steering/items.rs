//! `add` and `drop`.

use gatefold_core::RunId;
use gatefold_project::context::Project;
use gatefold_project::ops::items;
use gatefold_project::views::status::StatusView;

use crate::commands::args::{Options, PersonFlag, checked_text};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Add {
    /// The run's id, or a prefix of it
    run: String,
    /// What to do, in plain words
    #[arg(value_parser = checked_text, allow_hyphen_values = true)]
    goal: String,
    /// A name for the task [default: the next number]
    #[arg(long)]
    id: Option<String>,
    /// The tasks that must land first
    #[arg(long, value_name = "ID,…", value_delimiter = ',')]
    after: Vec<String>,
    #[command(flatten)]
    person: PersonFlag,
}

#[derive(clap::Args)]
pub(crate) struct Drop {
    /// The run's id, or a prefix of it
    run: String,
    /// The ids of the tasks, and of all that wait for them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    person: PersonFlag,
}

pub(crate) async fn add(arguments: Add, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let run = project.load(&arguments.run).await?;
    let added = items::add(
        &project,
        &person,
        &run,
        arguments.id,
        &arguments.goal,
        arguments.after,
    )
    .await;
    let id = added.map_err(|error| error.or_hint(project.see_status(&run.id)))?;
    report(&project, &run.id, &format!("Run {} has the task {id}.", run.id)).await
}

pub(crate) async fn drop(arguments: Drop, options: &Options) -> CommandResult {
    let person = arguments.person.identify()?;
    let project = options.open().await?;
    let run = project.load(&arguments.run).await?;
    let dropped = items::drop_items(&project, &person, &run, arguments.ids).await;
    dropped.map_err(|error| error.or_hint(project.see_status(&run.id)))?;
    let diff = project.command(&format!("diff {} --item ID", run.id));
    report(
        &project,
        &run.id,
        &format!("Dropped. `{diff}` still shows what was built."),
    )
    .await
}

async fn report(project: &Project, run: &RunId, done: &str) -> CommandResult {
    let next_steps = StatusView::load(project, run).await?.next_steps();
    output::result(format!("{done}\n{next_steps}").trim_end())?;
    Ok(Exit::Done)
}
