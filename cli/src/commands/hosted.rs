//! `start`, `write` and `end`: a hosted run's own steps, for a harness that has no slash commands or tools.

use std::path::Path;

use gatefold_adapters::hosts::{Host, call_id};
use gatefold_core::{Conversation, Refusal};

use super::hook::host_parser;
use crate::failure::{Exit, Failure, Ran};
use crate::hosting::{Seat, person};
use crate::session::{Session, command, refuse_inside_call};
use crate::starting::{Starting, read_file_or_stdin};
use crate::summary::Summary;
use crate::{Options, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Start a run that a host's conversation leads, and print its first step
    Start {
        #[command(flatten)]
        starting: Starting,
        /// The conversation's id, as its hooks give it
        #[arg(long, value_name = "ID", value_parser = super::respond::checked_text)]
        session: String,
        /// The host, if it has our subagents installed
        #[arg(long, value_parser = host_parser())]
        host: Option<Host>,
        /// Print the status as JSON, with the step as `instructions`
        #[arg(long)]
        json: bool,
    },
    /// Hand in, on stdin, the text of a phase that a hosted run's parent owns
    Write { run: String },
    /// Complete a run that is ready
    End { run: String },
}

pub(super) fn conversation(session: String, host: Option<Host>) -> Conversation {
    Conversation { host: host.map_or("other", Host::name).to_owned(), session }
}

pub(super) async fn run(given: Command, options: &Options) -> Ran {
    refuse_inside_call()?;
    let (run, text) = match given {
        Command::Start { starting, session, host, json } => {
            let seat =
                person::start(Session::locate(options)?, &starting, conversation(session, host)).await?;
            return print_briefing(&seat, json).await;
        }
        Command::Write { run } => (run, Some(read_file_or_stdin(Path::new("-"), &options.limits())?)),
        Command::End { run } => (run, None),
    };
    let session = Session::open(options).await?;
    let id = session.find(&run).await?;
    let mut seat = Seat::of(session, &id).await?;
    if text.is_some() && !seat.run().state.is_hosted() && !seat.run().state.wants().is_empty() {
        return Err(Failure::refused(
            Refusal::NotHosted,
            format!("bind it with `{}`", command(&format!("resume {id} --session ID"))),
        ));
    }
    let told = match text {
        Some(text) => seat.write(call_id(""), &text).await?,
        None => seat.end().await?,
    };
    match told {
        Ok(told) => output::result(&told).map(|()| Exit::Done),
        Err(told) => {
            output::remark(&told);
            Ok(Exit::Failed)
        }
    }
}

pub(super) async fn print_briefing(seat: &Seat, as_json: bool) -> Ran {
    let briefing = seat.briefing().await?;
    if as_json {
        let mut summary = Summary::load(&seat.session, &seat.run().id).await?;
        summary.instructions = Some(briefing);
        summary.print(true)?;
    } else {
        output::result(&briefing)?;
    }
    Ok(Exit::Done)
}
