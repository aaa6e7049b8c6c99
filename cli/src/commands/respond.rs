//! `approve`, `reject`, `answer`, `extend`, `retry` and `settle`. They only record; `resume` goes on.

use gatefold::Run;
use gatefold_core::{Budget, Observation, Response, Texts, WaitId, outcome};

use crate::Options;
use crate::failure::{Exit, Failure, Ran};
use crate::output;
use crate::session::{Session, refuse_inside_call, see_status};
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
        #[arg(long, value_parser = checked_text)]
        reason: Option<String>,
    },
    /// Reject what a run asks about
    Reject {
        #[command(flatten)]
        target: Target,
        /// Why. It is the feedback for the phase that the run goes to
        #[arg(long, value_parser = checked_text)]
        reason: String,
    },
    /// Answer a run's question
    #[command(override_usage = "gatefold answer [OPTIONS] <RUN> [ID] <TEXT>")]
    Answer {
        run: String,
        /// The answer, after the wait's id if there are several questions
        #[arg(required = true, num_args = 1..=2, value_name = "TEXT", value_parser = checked_text)]
        words: Vec<String>,
        #[command(flatten)]
        person: Person,
    },
    /// Give a run more rounds or a larger budget
    #[command(group = clap::ArgGroup::new("more").required(true).multiple(true))]
    Extend {
        #[command(flatten)]
        target: Target,
        /// This many more, for a phase that has used its own
        #[arg(long, group = "more", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        rounds: Option<u32>,
        /// This much more, on top of the present limits
        #[arg(long, group = "more", value_name = "usd=5,tokens=2M,time=8h")]
        budget: Option<Budget>,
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
        #[arg(long, value_parser = checked_text)]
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

pub(super) fn checked_text(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

/// A rejection's reason is the feedback for whoever must do better.
pub(crate) fn check_reason(response: &Response, text: Option<&str>) -> Result<(), Failure> {
    match response {
        Response::Decide { outcome: name } if name == outcome::REJECTED && text.is_none() => {
            Err(Failure::usage("a rejection needs a reason", "say what is wrong"))
        }
        _ => Ok(()),
    }
}

impl Command {
    /// Whom it is for, the response if it has one, and its text.
    fn into_parts(self) -> Result<(Target, Option<Response>, Option<String>), Failure> {
        let decide = |outcome: &str| Some(Response::Decide { outcome: outcome.to_owned() });
        Ok(match self {
            Self::Approve { target, choice, reason } => {
                (target, decide(choice.as_deref().unwrap_or(outcome::APPROVED)), reason)
            }
            Self::Reject { target, reason } => (target, decide(outcome::REJECTED), Some(reason)),
            Self::Answer { run, mut words, person } => {
                if matches!(&words[..], [only] if only.parse::<WaitId>().is_ok()) {
                    let next = "give the answer after the id, also if it looks like one";
                    return Err(Failure::usage(format!("the answer to {} is missing", words[0]), next));
                }
                let text = words.pop();
                let id = words.pop().map(|id| id.parse()).transpose();
                let id = id.map_err(|error| Failure::usage(error, "put the whole answer in quotes"))?;
                (Target { run, id, person }, Some(Response::Answer), text)
            }
            Self::Extend { target, rounds, .. } => {
                (target, rounds.map(|rounds| Response::Extend { rounds }), None)
            }
            Self::Retry { target } => (target, Some(Response::Retry), None),
            Self::Settle { target, outcome, reason } => {
                (target, Some(Response::Settle { outcome }), Some(reason))
            }
        })
    }
}

pub(super) async fn run(given: Command, options: &Options) -> Ran {
    refuse_inside_call()?;
    let more_budget = if let Command::Extend { budget, .. } = given { budget } else { None };
    let (target, response, text) = given.into_parts()?;
    let session = Session::open(options).await?;
    let run = session.engine.load(&session.find(&target.run).await?).await?;
    let (id, by) = (&run.id, session.person(target.person.name.as_deref()));
    let waits = match (&response, target.id) {
        (None, _) => Vec::new(),
        (_, Some(wait)) => vec![wait],
        (Some(response), None) => {
            meant_waits(&run, response).map_err(|cause| Failure::refused(cause, see_status(id)))?
        }
    };
    if let Some(more) = more_budget {
        let raised = session
            .engine
            .submit(id, &Observation::BudgetRaised { by: by.clone(), more }, Texts::default())
            .await;
        let (run, _) = raised.map_err(|error| Failure::from(error).or_next(see_status(id)))?;
        output::result(&format!("The budget of run {id} is now {}.", run.state.budget))?;
    }
    if let Some(response) = response {
        let recorded = record(&session, &run, &waits, by, response, text).await;
        let which = if let [wait] = waits[..] { wait.to_string() } else { format!("{} waits", waits.len()) };
        output::result(&match recorded.map_err(|failure| failure.or_next(see_status(id)))? {
            true => format!("Recorded for {which} of run {id}."),
            false => format!("{which} of run {id} already has this response, so nothing was recorded."),
        })?;
    }
    Summary::load(&session, id).await?.print_next()?;
    Ok(Exit::Done)
}

/// The waits that a response without an id is for. A decision is never guessed among several.
pub(crate) fn meant_waits(run: &Run, response: &Response) -> Result<Vec<WaitId>, String> {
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
    waits: &[WaitId],
    by: String,
    response: Response,
    text: Option<String>,
) -> Result<bool, Failure> {
    let mut texts = Texts::default();
    let text = if let Some(text) = text { Some(texts.add(masked(session, run, &text).await?)) } else { None };
    let is_open = waits.iter().any(|wait| run.state.waits.contains_key(wait));
    if is_open && let Ok(setup) = Setup::of(session, run).await {
        crate::edits::adopt(session, &setup, run, &by).await?;
    }
    let tree = if is_open { present_tree(session, run).await } else { None };
    let responded = |wait: &WaitId| Observation::PersonResponded {
        wait: *wait,
        by: by.clone(),
        response: response.clone(),
        text,
        tree: tree.clone(),
    };
    let responses: Vec<_> = waits.iter().map(responded).collect();
    Ok(!session.engine.submit_all(&run.id, &responses, texts).await?.1.is_empty())
}

/// It is only for the record, so a workspace that is out of reach does not stand in the way of a decision.
async fn present_tree(session: &Session, run: &Run) -> Option<String> {
    Setup::of(session, run).await.ok()?.workspace(session, &run.id).ok()?.tree().ok()
}

/// A person's text without the run's secrets. It is refused if this process does not know them.
pub(crate) async fn masked(session: &Session, run: &Run, text: &str) -> Result<String, Failure> {
    let Ok(setup) = Setup::of(session, run).await else { return Ok(session.engine.masked(run, text).await?) };
    setup.check_secrets([])?;
    Ok(setup.secrets().mask(text).into_owned())
}
