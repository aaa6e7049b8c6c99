use std::time::Duration;

use clap::{Args, FromArgMatches};
use gatefold_project::context::{Person, Project};
use gatefold_project::ops::schedule::{Schedule, add, list, remove};
use gatefold_project::text::{local_date_and_time, truncate};
use gatefold_project::{Error, Result};

use super::run;
use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a schedule, or replace the one with this name
    Add {
        /// Its runs get the id NAME-TIME
        name: String,
        /// The minute, hour, day, month and weekday, as in "0 2 * * *"
        cron: String,
        /// A time zone such as Europe/Oslo [default: this machine's]
        #[arg(long)]
        zone: Option<String>,
        /// Also start the runs that were missed in this much time before a worker starts
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        catch_up: Option<Duration>,
        /// What you would give to `gatefold run`
        #[arg(last = true, required = true, value_name = "MODE GOAL")]
        run: Vec<String>,
    },
    /// List the schedules, and when each is next due
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a schedule. Its runs stay
    Remove { name: String },
}

pub(crate) async fn run(command: Command, options: &Options) -> CommandResult {
    match command {
        Command::Add {
            name,
            cron,
            zone,
            catch_up,
            run,
        } => {
            let person = Person::identify(None)?;
            let (request, driven) = parse(&run)?.for_schedule()?;
            let schedule = Schedule::new(name, cron, zone, catch_up, run)?;
            let project = add(options.locate()?, &person, schedule.clone(), &request, &driven).await?;
            output::result(&describe(&project, &schedule)?)?;
            output::remark(&format!(
                "It starts its runs while `{}` is running.",
                project.command("worker")
            ));
        }
        Command::List { json: true } => output::json(&list(&options.open().await?).await?)?,
        Command::List { json: false } => {
            let project = options.open().await?;
            for schedule in list(&project).await? {
                output::result(&describe(&project, &schedule)?)?;
            }
        }
        Command::Remove { name } => {
            remove(&options.open().await?, &Person::identify(None)?, &name).await?;
            output::result(&format!("The schedule {name} is removed."))?;
        }
    }
    Ok(Exit::Done)
}

fn parse(words: &[String]) -> Result<run::Arguments> {
    let parser = run::Arguments::augment_args(clap::Command::new("gatefold run").no_binary_name(true));
    let parsed = parser
        .try_get_matches_from(words)
        .and_then(|matches| run::Arguments::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let message = error.to_string();
        let cause = message
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        Error::usage(cause, "after `--`, write what you would give to `gatefold run`")
    })
}

fn describe(project: &Project, schedule: &Schedule) -> Result<String> {
    let next = schedule
        .times()?
        .next_after(project.engine.now())
        .map_or("never".into(), local_date_and_time);
    let Schedule {
        name,
        cron,
        zone,
        arguments,
        ..
    } = schedule;
    Ok(format!(
        "{name}: \"{cron}\" in {zone}, next at {next}: run {}",
        truncate(&arguments.join(" "), 200)
    ))
}
