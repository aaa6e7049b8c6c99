use gatefold::Entry;
use gatefold_core::{Decision, Fact, RunId, suggest};
use gatefold_project::context::source;
use gatefold_project::views::why::WhyView;
use gatefold_project::{Error, Result};

use crate::commands::args::Options;
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A run, or an exported file
    #[arg(value_name = "RUN|FILE")]
    run: String,
    /// A phase, such as review or loop/review, or an event's number from `log` [default: the latest event]
    #[arg(value_name = "PHASE|EVENT")]
    subject: Option<String>,
    /// Print JSON, including every cause
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let (project, id) = source::open(&options.open().await?, &arguments.run).await?;
    let history = project.engine.history(&id).await?;
    let seq = match &arguments.subject {
        None => history.len() as u64,
        Some(subject) => subject
            .parse()
            .or_else(|_| latest_of_phase(&id, &history, subject))?,
    };
    let view = WhyView::of(&project, &id, &history, seq).await?;
    if arguments.json {
        output::json(&view)?;
    } else {
        output::result(&view.to_text())?;
    }
    Ok(Exit::Done)
}

/// The number of the phase's latest significant event. A bare name also matches in a nested mode.
fn latest_of_phase(id: &RunId, history: &[Entry], phase: &str) -> Result<u64> {
    let telling = || {
        history
            .iter()
            .rev()
            .filter(|entry| {
                use Decision::*;
                matches!(
                    entry.event.fact,
                    Fact::Decided(
                        PhaseEntered { .. }
                            | CallStarted { .. }
                            | OutcomeReached { .. }
                            | WaitOpened { .. }
                            | EvidenceRefused { .. }
                            | RoundsExhausted { .. }
                    )
                )
            })
            .filter_map(|entry| Some((entry.head.seq, entry.event.fact.address()?)))
    };
    let found = telling()
        .find(|(_, at)| at.label() == phase || at.path() == phase)
        .or_else(|| telling().find(|(_, at)| at.phase() == phase || at.task() == Some(phase)));
    found.map(|(seq, _)| seq).ok_or_else(|| {
        let entered: std::collections::BTreeSet<_> = telling().map(|(_, at)| at.path()).collect();
        let next = format!(
            "{}; without a phase, `why` says why the run stands where it does",
            suggest(phase, &entered)
        );
        Error::usage(format!("run {id} never entered a phase {phase:?}"), next)
    })
}
