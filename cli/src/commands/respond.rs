//! `approve`, `reject`, `answer`, `extend`, `retry` and `settle`. They only record; `resume` goes on.

use gatefold::machine::{Observation, Response, Texts, WaitId, outcome};
use gatefold::{Run, Workspace};

use crate::Options;
use crate::failure::{Exit, Failure, Ran};
use crate::output;
use crate::session::{Session, command, refuse_inside_call};
use crate::setup::Setup;
use crate::summary::Summary;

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
        #[arg(long)]
        reason: Option<String>,
    },
    /// Reject what a run asks about
    Reject {
        #[command(flatten)]
        target: Target,
        /// Why. It is the feedback for the phase that the run goes to
        #[arg(long)]
        reason: String,
    },
    /// Answer a run's question
    #[command(override_usage = "gatefold answer [OPTIONS] <RUN> [ID] <TEXT>")]
    Answer {
        run: String,
        /// The answer, after the wait's id if there are several questions
        #[arg(required = true, num_args = 1..=2, value_name = "TEXT")]
        words: Vec<String>,
        #[command(flatten)]
        person: Person,
    },
    /// Give more rounds to a phase that has used its own
    Extend {
        #[command(flatten)]
        target: Target,
        /// How many more
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
    },
    /// Run a paused phase again
    Retry {
        #[command(flatten)]
        target: Target,
    },
    /// Give a waiting phase an outcome by override. It never satisfies `requires`
    Settle {
        #[command(flatten)]
        target: Target,
        /// One of the phase's outcomes
        #[arg(long)]
        outcome: String,
        /// Why. It becomes the phase's text
        #[arg(long)]
        reason: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Target {
    run: String,
    /// The wait's id from `status`, such as w1; needed only if there are several
    id: Option<WaitId>,
    #[command(flatten)]
    person: Person,
}

#[derive(clap::Args)]
pub(crate) struct Person {
    /// The name to record [default: git's user.name, or else the login]
    #[arg(long = "as", value_name = "NAME")]
    pub(super) name: Option<String>,
}

impl Command {
    fn into_parts(self) -> Result<(Target, Response, Option<String>), Failure> {
        Ok(match self {
            Self::Approve { target, choice, reason } => (
                target,
                Response::Decide { outcome: choice.unwrap_or_else(|| outcome::APPROVED.into()) },
                reason,
            ),
            Self::Reject { target, reason } => {
                (target, Response::Decide { outcome: outcome::REJECTED.into() }, Some(reason))
            }
            Self::Answer { run, mut words, person } => {
                let text = words.pop();
                let id = words.pop().map(|id| id.parse()).transpose();
                let id = id.map_err(|error| Failure::usage(error, "put the whole answer in quotes"))?;
                (Target { run, id, person }, Response::Answer, text)
            }
            Self::Extend { target, rounds } => (target, Response::Extend { rounds }, None),
            Self::Retry { target } => (target, Response::Retry, None),
            Self::Settle { target, outcome, reason } => (target, Response::Settle { outcome }, Some(reason)),
        })
    }
}

pub(super) async fn run(given: Command, options: &Options) -> Ran {
    refuse_inside_call()?;
    let (target, response, text) = given.into_parts()?;
    if text.as_ref().is_some_and(|text| text.trim().is_empty()) {
        return Err(Failure::usage("the text is empty", "say something in it"));
    }
    let session = Session::open(options).await?;
    let run = session.engine.load(&session.find(&target.run).await?).await?;
    let see_status = format!("see what the run waits for with `{}`", command(&format!("status {}", run.id)));
    let waits = match target.id {
        Some(id) => vec![id],
        None => meant_waits(&run, &response).map_err(|cause| Failure::refused(cause, &see_status))?,
    };
    let by = session.person(target.person.name.as_deref());
    for wait in waits {
        let recorded = record(&session, &run, wait, by.clone(), response.clone(), text.clone()).await;
        output::result(&match recorded.map_err(|failure| failure.or_next(see_status.clone()))? {
            true => format!("Recorded for {wait} of run {}.", run.id),
            false => format!("{wait} of run {} already has this response, so nothing was recorded.", run.id),
        })?;
    }
    Summary::load(&session, &run.id).await?.print_next()?;
    Ok(Exit::Done)
}

/// The waits that a response without an id is for. A decision is never guessed among several.
fn meant_waits(run: &Run, response: &Response) -> Result<Vec<WaitId>, String> {
    let open: Vec<_> =
        run.state.waits.iter().filter(|(_, wait)| response.fits(wait.kind)).map(|(id, _)| *id).collect();
    // With nothing open, the command is most likely a repeat, and the machine can tell.
    let just_closed =
        run.state.closed_waits.last_key_value().filter(|(_, closed)| response.fits(closed.kind));
    match (&open[..], just_closed, response) {
        ([_], ..) | ([_, ..], _, Response::Retry | Response::Extend { .. }) => Ok(open),
        ([], Some((id, _)), Response::Decide { .. } | Response::Answer) if run.state.waits.is_empty() => {
            Ok(vec![*id])
        }
        ([], ..) => Err(format!("run {} does not wait for that", run.id)),
        _ => Err(format!("run {} has {} such waits, so name one by its id", run.id, open.len())),
    }
}

/// Returns false if the wait had this response already.
pub(crate) async fn record(
    session: &Session,
    run: &Run,
    wait: WaitId,
    by: String,
    response: Response,
    text: Option<String>,
) -> Result<bool, Failure> {
    let mut texts = Texts::default();
    let text = text.map(|text| texts.add(text));
    let tree = if run.state.waits.contains_key(&wait) { present_tree(session, run).await } else { None };
    let responded = Observation::PersonResponded { wait, by, response, text, tree };
    Ok(!session.engine.submit(&run.id, &responded, texts).await?.1.is_empty())
}

/// It is only for the record, so a workspace that is out of reach does not stand in the way of a decision.
async fn present_tree(session: &Session, run: &Run) -> Option<String> {
    let project = Setup::of(session, run).await.ok()?.project(session).ok()?;
    project.workspace(&run.id, &session.store_path).look().await.ok()?.tree
}
