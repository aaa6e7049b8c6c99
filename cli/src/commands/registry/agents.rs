use gatefold_core::{RunId, Texts};
use gatefold_project::context::{Person, Project};
use gatefold_project::ops::agents::{AGENT_PREFIX, installed, remove, roll_back};
use gatefold_project::ops::draft::StartRequest;
use gatefold_project::ops::start::{DrivenRequest, start};
use gatefold_project::text::local_date_and_time;
use gatefold_project::views::registry::{agent_rows, revision_rows, revision_to_json};
use gatefold_project::{Error, Result};
use serde_json::json;

use crate::commands::args::{DriveFlags, Options};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::foreground::Prints;
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the agents. This is the default
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show what an agent is allowed, and its revisions
    Show {
        #[arg(value_parser = lower_case)]
        name: String,
        /// Print this file of the revision instead
        file: Option<String>,
        /// The start of a revision's id [default: the installed one]
        #[arg(long, value_name = "ID")]
        revision: Option<String>,
        /// Print JSON
        #[arg(long, conflicts_with = "file")]
        json: bool,
    },
    /// Run an agent, and print its reply
    Run {
        name: String,
        /// JSON for a script [default: {}]
        message: Option<String>,
        /// A name for the run [default: random]
        #[arg(long)]
        id: Option<RunId>,
        /// Work in a separate git worktree, which starts as a copy of your files
        #[arg(long)]
        worktree: bool,
        #[command(flatten)]
        driving: Box<DriveFlags>,
    },
    /// Go back to a revision that was installed before
    Rollback {
        #[arg(value_parser = lower_case)]
        name: String,
        /// The start of its id [default: the one before the installed one]
        #[arg(long, value_name = "ID")]
        to: Option<String>,
    },
    /// Uninstall an agent, and remove its schedules. `rollback` installs it again
    Remove {
        #[arg(value_parser = lower_case)]
        name: String,
    },
    /// Print every event of the registry
    Log {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
}

fn lower_case(name: &str) -> std::result::Result<String, std::convert::Infallible> {
    Ok(name.to_ascii_lowercase())
}

pub(crate) async fn run(Arguments { command }: Arguments, options: &Options) -> CommandResult {
    let project = options.open().await?;
    match command.unwrap_or(Command::List { json: false }) {
        Command::List { json } => list(&project, json).await?,
        Command::Show {
            name,
            file,
            revision,
            json,
        } => show(&project, &name, revision.as_deref(), file.as_deref(), json).await?,
        Command::Run {
            name,
            message,
            id,
            worktree,
            driving,
        } => {
            installed(&project, &name).await?;
            drop(project);
            let request = StartRequest {
                mode: format!("{AGENT_PREFIX}{name}"),
                goal: message.or(Some("{}".into())),
                id,
                ..StartRequest::default()
            };
            let driven = DrivenRequest {
                agents: driving.agents.choice(),
                sandbox: driving.sandbox,
                worktree,
                ..DrivenRequest::default()
            };
            let (project, leased) = start(options.locate()?, &request, &driven).await?;
            return driving.drive_printing(&project, leased, Prints::Reply).await;
        }
        Command::Rollback { name, to } => {
            let id = roll_back(&project, &Person::identify(None)?, &name, to.as_deref()).await?;
            output::result(&format!(
                "{name} is at {id}. Runs that have used it keep their revision."
            ))?;
        }
        Command::Remove { name } => {
            let left = remove(&project, &Person::identify(None)?, &name).await?;
            output::result(&format!(
                "{name} is removed, with the schedules that roles asked for."
            ))?;
            for schedule in left {
                let command = project.command(&format!("schedule remove {schedule}"));
                output::result(&format!(
                    "Your own schedule {schedule} still names it. To end that: {command}"
                ))?;
            }
        }
        Command::Log { json } => {
            for (head, entry) in project.engine.registry_history().await? {
                if json {
                    output::json(
                        &json!({ "seq": head.seq, "time": entry.time.to_string(), "by": entry.by, "change": entry.change, "hash": head.hash }),
                    )?;
                } else {
                    output::result(&format!(
                        "{:>4}  {}  {} (by {})",
                        head.seq,
                        local_date_and_time(entry.time),
                        entry.change,
                        entry.by
                    ))?;
                }
            }
        }
    }
    Ok(Exit::Done)
}

async fn list(project: &Project, as_json: bool) -> Result<()> {
    let registry = project.engine.registry().await?;
    if as_json {
        return output::json(&Vec::from_iter(
            registry.all_installed().map(gatefold_core::Revision::to_json),
        ));
    }
    if registry.agents.is_empty() {
        output::remark("No agent is installed. `gatefold modes` lists a mode that builds one.");
        return Ok(());
    }
    output::result(&output::table(&agent_rows(&registry)))
}

async fn show(
    project: &Project,
    name: &str,
    prefix: Option<&str>,
    file: Option<&str>,
    as_json: bool,
) -> Result<()> {
    let registry = project.engine.registry().await?;
    let refused = |why: String| Error::refused(why, format!("see `{}`", project.command("agents list")));
    let history = registry.history(name).map_err(refused)?;
    let latest = || {
        history
            .revisions
            .values()
            .max_by_key(|own| own.time)
            .map(|own| &own.value)
    };
    let revision = prefix.map_or_else(
        || history.installed().or_else(latest),
        |prefix| history.find(prefix),
    );
    let revision = revision.ok_or_else(|| {
        refused(format!(
            "no one revision of {name} begins with {:?}",
            prefix.unwrap_or_default()
        ))
    })?;
    if let Some(wanted) = file {
        let file = revision.files.iter().find(|file| file.name == wanted);
        let file = file.ok_or_else(|| {
            Error::refused(
                format!("{name} has no file {wanted:?}"),
                "leave out the file to list them",
            )
        })?;
        let mut texts = Texts::default();
        project
            .engine
            .fetch_from_registry([file.text], &mut texts)
            .await?;
        if file.binary {
            output::remark("It is not text, so this is Base64.");
        }
        return output::exact(texts.get(file.text).map_or("", |text| text.as_str()).as_bytes());
    }
    if as_json {
        return output::json(&revision_to_json(history, revision));
    }
    output::result(&format!(
        "{}\n{}",
        revision.in_words(),
        output::table(&revision_rows(history))
    ))
}
