//! `start`, `write` and `end`: a hosted run's own steps, for a harness that has no slash commands or tools.

use std::path::Path;

use gatefold_adapters::hosts::{Host, call_id};
use gatefold_core::Refusal;
use gatefold_project::context::{Person, read_file_or_stdin};
use gatefold_project::hosting::HostedRun;
use gatefold_project::{Error, hosting};

use crate::commands::args::{Options, StartFlags, checked_text, conversation_of, host_parser};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start a run that a host's conversation leads, and print its first step
    Start {
        #[command(flatten)]
        starting: Box<StartFlags>,
        /// The conversation's id, as the host passes it to hooks
        #[arg(long, value_name = "ID", value_parser = checked_text)]
        session: String,
        /// The host that runs the conversation. Give it after `gatefold install`, so that steps name the
        /// installed subagents
        #[arg(long, value_parser = host_parser())]
        host: Option<Host>,
        /// Print the status as JSON, with the step as `instructions`
        #[arg(long)]
        json: bool,
    },
    /// Submit the text of a hosted run's current phase, from stdin
    Write {
        /// The run's id, or a prefix of it
        run: String,
    },
    /// Complete a run whose phases have all passed
    End {
        /// The run's id, or a prefix of it
        run: String,
    },
}

pub(crate) async fn run(given: Command, options: &Options) -> CommandResult {
    let person = Person::identify(None)?;
    let (run, text) = match given {
        Command::Start {
            starting,
            session,
            host,
            json,
        } => {
            let hosted = hosting::start(
                options.locate()?,
                &person,
                &starting.request(),
                conversation_of(session, host),
            )
            .await?;
            return output::briefing(&hosted, json).await;
        }
        Command::Write { run } => (run, Some(read_file_or_stdin(Path::new("-"), &options.limits())?)),
        Command::End { run } => (run, None),
    };
    let project = options.open().await?;
    let id = project.find(&run).await?;
    let mut hosted = HostedRun::of(project.clone(), &id).await?;
    if text.is_some() && !hosted.run().state.is_hosted() && !hosted.run().state.wants().is_empty() {
        return Err(Error::refused(
            Refusal::NotHosted,
            format!(
                "bind it with `{}`",
                project.command(&format!("resume {id} --session ID"))
            ),
        ));
    }
    let told = match text {
        Some(text) => hosted.write(call_id(""), &text).await?,
        None => hosted.end().await?,
    };
    match told {
        Ok(told) => {
            output::result(&told)?;
            Ok(Exit::Done)
        }
        Err(told) => {
            output::remark(&told);
            Ok(Exit::Failed)
        }
    }
}
