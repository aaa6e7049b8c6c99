use gatefold::Error as EngineError;
use gatefold::internal::{Milestone, Variation, WhatIf};
use gatefold_core::{Address, RunId, Stage, State};
use gatefold_project::context::{Project, source};
use gatefold_project::text::{counted, truncate};
use gatefold_project::views::spending::Usage;
use gatefold_project::{Error, Result};
use serde::Serialize;

use crate::commands::args::{Options, VariationFlags};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Runs, or exported files
    #[arg(
        value_name = "RUN|FILE",
        required_unless_present = "all",
        conflicts_with = "all"
    )]
    runs: Vec<String>,
    /// Replay every run in the store. With --mode, only the runs of a mode with that name
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    variation: VariationFlags,
    /// Print a JSON list with an object for each run
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    run: RunId,
    /// The first event at which the replay differs.
    differs_at: Option<u64>,
    recorded: Option<String>,
    instead: Option<String>,
    result: Standing,
    /// The phase at which the replay stops.
    phase: Option<String>,
    /// The usage of the recorded calls that the replay did not need.
    saved: Usage,
    reworded: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    Same,
    Paused,
    Completed,
    Failed,
    /// The replay needs a call that was never made.
    Unknown,
}

pub(crate) async fn run(arguments: Arguments, options: &Options) -> CommandResult {
    let project = options.open().await?;
    let variation = arguments.variation.load(&project)?;
    let (mut findings, mut saved) = (Vec::new(), Default::default());
    for given in &arguments.runs {
        let (project, id) = source::open(&project, given).await?;
        findings.push(Finding::of(
            &id,
            project.engine.what_if(&id, &variation, &mut saved).await?,
        ));
    }
    if arguments.all {
        findings = of_all(&project, &variation).await?;
    }
    if arguments.json {
        output::json(&findings)?;
        return Ok(Exit::Done);
    }
    findings
        .iter()
        .try_for_each(|finding| output::result(&finding.to_text()))?;
    if findings.len() > 1 {
        let differing = findings
            .iter()
            .filter(|finding| finding.result != Standing::Same)
            .count();
        output::result(&format!(
            "\n{differing} of {} runs would go another way.",
            findings.len()
        ))?;
    }
    Ok(Exit::Done)
}

async fn of_all(project: &Project, variation: &Variation) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    let (mut left_out, mut saved) = (0u64, Default::default());
    for id in project.engine.runs().await? {
        let is_of_mode = |state: &State| {
            variation
                .workflow
                .as_ref()
                .is_none_or(|workflow| workflow.root().key == state.mode)
        };
        let found = match project.engine.load(&id).await {
            Ok(run) if !is_of_mode(&run.state) => {
                left_out += 1;
                continue;
            }
            _ => project.engine.what_if(&id, variation, &mut saved).await,
        };
        match found {
            Ok(found) => findings.push(Finding::of(&id, found)),
            Err(error @ EngineError::Input(_)) if variation.workflow.is_some() => return Err(error.into()),
            Err(error) => output::remark(&format!("warning: run {id} is left out: {error}")),
        }
    }
    let others = counted(left_out, "run");
    if findings.is_empty() {
        return Err(Error::refused(
            format!("there is no run that this fits, and {others} of other modes"),
            "name the runs",
        ));
    } else if left_out > 0 {
        output::remark(&format!(
            "Left out: {others} of other modes. Name a run to try it anyway."
        ));
    }
    Ok(findings)
}

fn in_words((at, milestone): &(Address, Milestone)) -> String {
    let phase = truncate(&at.label(), 100);
    match milestone {
        Milestone::Call {
            role, round, turn, ..
        } => {
            let what = role
                .as_ref()
                .map_or("the command".to_owned(), |role| format!("the {role}"));
            format!(
                "{phase} calls {what}{}",
                if *turn > 1 {
                    " for a repair".to_owned()
                } else {
                    format!(" in round {round}")
                }
            )
        }
        Milestone::Outcome(name) => format!("{phase} gives `{name}`"),
        Milestone::Wait(kind) => format!("{phase} waits for a person ({kind})"),
        Milestone::End(outcome) => format!("the run ends as `{outcome}`"),
    }
}

impl Finding {
    fn of(
        id: &RunId,
        WhatIf {
            difference,
            state,
            unused,
            reworded,
            ..
        }: WhatIf,
    ) -> Self {
        let result = match (state.stage, state.outcome.as_deref()) {
            _ if difference.is_none() => Standing::Same,
            (Stage::Ended(_), Some(gatefold_core::outcome::FAILED)) => Standing::Failed,
            (Stage::Ready | Stage::Ended(_), Some(_)) => Standing::Completed,
            _ if state.waits_for_person(state.updated) => Standing::Paused,
            _ => Standing::Unknown,
        };
        Self {
            run: id.clone(),
            differs_at: difference.as_ref().map(|difference| difference.seq),
            recorded: difference
                .as_ref()
                .and_then(|difference| difference.recorded.as_ref())
                .map(in_words),
            instead: difference
                .as_ref()
                .and_then(|difference| difference.instead.as_ref())
                .map(in_words),
            result,
            phase: matches!(result, Standing::Paused | Standing::Unknown).then(|| state.focus().path()),
            saved: Usage::of(unused),
            reworded,
        }
    }

    fn to_text(&self) -> String {
        let phase = self.phase.as_deref().unwrap_or_default();
        let headline = match self.result {
            Standing::Same => "the same".to_owned(),
            Standing::Paused => format!("paused in {phase}"),
            Standing::Completed => "completed another way".to_owned(),
            Standing::Failed => "failed".to_owned(),
            Standing::Unknown => format!("unknown from {phase} on"),
        };
        let mut rows = Vec::from_iter(
            self.differs_at
                .map(|seq| ("differs", format!("from event {seq}"))),
        );
        if let Some(step) = &self.recorded {
            rows.push(("it was", step.clone()));
        }
        if let Some(step) = &self.instead {
            rows.push(("instead", step.clone()));
        }
        let calls = format!("{}, {}", self.saved.to_text(), self.saved.time());
        match self.result {
            Standing::Same => {}
            Standing::Unknown => rows.extend([
                ("unused", calls),
                (
                    "then",
                    "it needs a call that the record lacks, so the rest is unknown".into(),
                ),
            ]),
            Standing::Paused => rows.extend([
                ("saved", calls),
                (
                    "then",
                    "a person would have to respond, so the rest is unknown".into(),
                ),
            ]),
            _ => rows.push(("saved", calls)),
        }
        if let Some(first) = self.reworded.first() {
            let count = counted(self.reworded.len() as u64, "result");
            let assumption = format!(
                "{count} would be the same under another prompt, command or question, first in event {first}"
            );
            rows.push(("assumed", assumption));
        }
        rows.iter()
            .fold(format!("Run {}: {headline}", self.run), |text, (name, value)| {
                format!("{text}\n  {name:<9}{value}")
            })
    }
}
