//! `approve`, `reject`, `answer`, `extend`, `retry` and `settle`. They only record; `resume` goes on.

use gatefold::internal::WaitSelector;
use gatefold_core::{Budget, Response, WaitId, outcome};
use gatefold_project::ops::respond::{RespondRequest, respond};
use gatefold_project::ops::steer;
use gatefold_project::views::status::StatusView;
use gatefold_project::{Error, Result};

use crate::commands::args::{Options, PersonFlag, SignFlag, checked_text};
use crate::terminal::exit::{CommandResult, Exit};
use crate::terminal::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Approve what a run asks about
    Approve {
        #[command(flatten)]
        target: Target,
        /// Take one of the phase's other choices instead
        #[arg(long)]
        choice: Option<String>,
        /// A remark, which becomes the phase's text
        #[arg(long, value_parser = checked_text)]
        reason: Option<String>,
        #[command(flatten)]
        sign: SignFlag,
    },
    /// Reject what a run asks about
    Reject {
        #[command(flatten)]
        target: Target,
        /// The reason, which becomes the feedback for the next phase
        #[arg(long, value_parser = checked_text)]
        reason: String,
    },
    /// Answer a run's question
    #[command(override_usage = "gatefold answer [OPTIONS] <RUN> [ID] <TEXT>")]
    Answer {
        /// The run's id, or a prefix of it
        run: String,
        /// The answer, after the wait's id if there are several questions
        #[arg(required = true, num_args = 1..=2, value_name = "TEXT", value_parser = checked_text)]
        words: Vec<String>,
        #[command(flatten)]
        person: PersonFlag,
    },
    /// Give a run more rounds or a larger budget
    #[command(group = clap::ArgGroup::new("more").required(true).multiple(true))]
    Extend {
        #[command(flatten)]
        target: Target,
        /// Add this many rounds to a phase that has used all of its rounds
        #[arg(long, group = "more", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: Option<u32>,
        /// Add this much to the run's budget, or to that of the items that have used their own
        #[arg(long, group = "more", value_name = "usd=5,tokens=2M,time=8h")]
        budget: Option<Budget>,
    },
    /// Run a paused phase again, or end the delay before its next attempt
    Retry {
        #[command(flatten)]
        target: Target,
    },
    /// Override a waiting phase's outcome. An override never satisfies `requires`
    Settle {
        #[command(flatten)]
        target: Target,
        /// One of the phase's outcomes
        #[arg(long)]
        outcome: String,
        /// The reason, which becomes the phase's text
        #[arg(long, value_parser = checked_text)]
        reason: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The run's id, or a prefix of it
    run: String,
    /// The wait's id from `status`, such as w1; needed only if there are several
    id: Option<WaitId>,
    #[command(flatten)]
    person: PersonFlag,
}

impl Command {
    /// The target run and wait, the response if any, and its text.
    fn into_parts(self) -> Result<(Target, Option<Response>, Option<String>)> {
        let decide = |outcome: &str| {
            Some(Response::Decide {
                outcome: outcome.to_owned(),
            })
        };
        Ok(match self {
            Self::Approve {
                target,
                choice,
                reason,
                ..
            } => (
                target,
                decide(choice.as_deref().unwrap_or(outcome::APPROVED)),
                reason,
            ),
            Self::Reject { target, reason } => (target, decide(outcome::REJECTED), Some(reason)),
            Self::Answer {
                run,
                mut words,
                person,
            } => {
                if matches!(&words[..], [only] if only.parse::<WaitId>().is_ok()) {
                    let next = "give the answer after the id, also if it looks like one";
                    return Err(Error::usage(
                        format!("the answer to {} is missing", words[0]),
                        next,
                    ));
                }
                let text = words.pop();
                let id = words.pop().map(|id| id.parse()).transpose();
                let id = id.map_err(|error| Error::usage(error, "put the whole answer in quotes"))?;
                (Target { run, id, person }, Some(Response::Answer), text)
            }
            Self::Extend { target, rounds, .. } => {
                (target, rounds.map(|rounds| Response::Extend { rounds }), None)
            }
            Self::Retry { target } => (target, Some(Response::Retry), None),
            Self::Settle {
                target,
                outcome,
                reason,
            } => (target, Some(Response::Settle { outcome }), Some(reason)),
        })
    }
}

pub(crate) async fn run(given: Command, options: &Options) -> CommandResult {
    let more_budget = if let Command::Extend { budget, .. } = given {
        budget
    } else {
        None
    };
    let key = if let Command::Approve { sign, .. } = &given {
        sign.key()
    } else {
        None
    };
    let (target, mut response, text) = given.into_parts()?;
    let person = target.person.identify()?.signing_with(key);
    let project = options.open().await?;
    let run = project.load(&target.run).await?;
    let id = &run.id;
    let selector = target.id.map_or(WaitSelector::Fitting, WaitSelector::Id);
    let with_hint = |error: Error| error.or_hint(project.see_status(id));
    let is_retry = response == Some(Response::Retry) && target.id.is_none();
    if is_retry
        && steer::retry_function(&project, &person, &run)
            .await
            .map_err(with_hint)?
    {
        output::result(&format!(
            "Run {id} is open again, for a worker that has `{}`.",
            run.state.queue
        ))?;
        return Ok(Exit::Done);
    }
    if is_retry && steer::end_delays(&project, &person, &run).await? {
        output::result(&format!("Run {id} no longer waits before its next attempt."))?;
        response.take_if(|retry| run.select_waits(selector, retry).is_err());
    }
    // A response that fits no wait must not leave the budget raised.
    if let Some(response) = &response {
        run.select_waits(selector, response)
            .map_err(|error| with_hint(error.into()))?;
    }
    if let Some(more) = more_budget {
        output::result(
            &steer::extend_budget(&project, &person, &run, target.id, more)
                .await
                .map_err(with_hint)?,
        )?;
    }
    if let Some(response) = response {
        let responded = respond(
            &project,
            &person,
            &run,
            RespondRequest {
                selector,
                response,
                text,
            },
        )
        .await
        .map_err(with_hint)?;
        output::result(&responded.describe(id))?;
    }
    let next_steps = StatusView::load(&project, id).await?.next_steps();
    if !next_steps.is_empty() {
        output::result(next_steps.trim_start())?;
    }
    Ok(Exit::Done)
}
