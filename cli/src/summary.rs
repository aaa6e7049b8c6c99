//! Where a run stands and what to type next, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use gatefold::Run;
use gatefold::machine::{Activity, Delay, Hash, RunEnd, RunId, Stage, UsageTotal, Wait, WaitId, WaitKind};
use gatefold::store::Holder;
use gatefold_adapters::Project;
use serde::Serialize;

use crate::failure::{Exit, Failure};
use crate::output::{self, counted, gist};
use crate::session::{Session, command};
use crate::setup::Setup;
use crate::story;

/// A long text is cut to this many lines on the screen. JSON has all of it.
const SHOWN_LINES: usize = 60;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub(crate) run: RunId,
    pub(crate) mode: String,
    pub(crate) goal: String,
    pub(crate) status: String,
    pub(crate) phase: Option<String>,
    round: Option<u32>,
    rounds: BTreeMap<String, u32>,
    outcome: Option<String>,
    pub(crate) waiting: Vec<Waiting>,
    delays: Vec<Delayed>,
    usage: Usage,
    artifacts: Option<String>,
    head: Hash,
    events: u64,
    started: String,
    updated: String,
    driver: Option<Holder>,
    next: Vec<String>,
    #[serde(skip)]
    pub(crate) exit: Exit,
    #[serde(skip)]
    pub(crate) updated_locally: String,
}

#[derive(Serialize)]
pub(crate) struct Waiting {
    pub(crate) id: WaitId,
    pub(crate) kind: WaitKind,
    phase: String,
    reason: String,
    text: Option<String>,
    deadline: Option<String>,
    next: Vec<String>,
}

#[derive(Serialize)]
struct Delayed {
    phase: String,
    kind: Delay,
    until: String,
    #[serde(skip)]
    until_locally: String,
}

#[derive(Serialize)]
struct Usage {
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    /// Null unless every attempt reported its cost.
    cost_usd: Option<f64>,
    reported_cost_usd: f64,
    attempts: u64,
    attempts_without_cost: u64,
}

impl From<UsageTotal> for Usage {
    fn from(total: UsageTotal) -> Self {
        let reported_cost_usd = total.reported.cost_micros.unwrap_or(0) as f64 / 1e6;
        Self {
            input_tokens: total.reported.input_tokens,
            cached_tokens: total.reported.cached_tokens,
            output_tokens: total.reported.output_tokens,
            cost_usd: (total.attempts_without_cost == 0).then_some(reported_cost_usd),
            reported_cost_usd,
            attempts: total.agent_attempts,
            attempts_without_cost: total.attempts_without_cost,
        }
    }
}

impl Summary {
    pub(crate) async fn load(session: &Session, id: &RunId) -> Result<Self, Failure> {
        // In this order, a run that ends in between is not taken for an interrupted one.
        let driver = session.engine.store().driver(id).await?;
        Self::of(session, &session.engine.load(id).await?, driver).await
    }

    pub(crate) async fn of(session: &Session, run: &Run, driver: Option<Holder>) -> Result<Self, Failure> {
        let (id, state) = (&run.id, &run.state);
        let (status, exit, next) = match state.stage {
            Stage::Ended(end) => {
                (end.to_string(), if end == RunEnd::Completed { Exit::Done } else { Exit::Failed }, None)
            }
            Stage::Ready => ("ready".into(), Exit::Interrupted, Some(format!("resume {id}"))),
            _ if state.waits_for_person(session.engine.now()) => ("waiting".into(), Exit::Waiting, None),
            _ if driver.is_some() => ("running".into(), Exit::Done, Some(format!("log {id} --follow"))),
            _ => ("interrupted".into(), Exit::Interrupted, Some(format!("resume {id}"))),
        };
        let mut waiting = Vec::new();
        for (wait_id, wait) in &state.waits {
            waiting.push(Waiting::of(session, run, *wait_id, wait).await?);
        }
        let delays = state.visits.iter().filter_map(|(at, visit)| match visit.activity {
            Activity::Sleeping { delay: kind, until } => {
                let until_locally = output::local_date_and_time(until);
                Some(Delayed { phase: at.path(), kind, until: output::rfc3339(until), until_locally })
            }
            _ => None,
        });
        let root = Setup::of(session, run).await.ok().map(|setup| setup.root(session));
        let is_finished = matches!(state.stage, Stage::Ready | Stage::Ended(RunEnd::Completed));
        let is_at_work = state
            .visits
            .get(&state.latest)
            .is_some_and(|visit| !matches!(visit.activity, Activity::Waiting(_)));
        Ok(Self {
            run: id.clone(),
            mode: state.mode.clone(),
            goal: session.text(id, state.goal).await?,
            status,
            phase: (!is_finished).then(|| state.latest.path()),
            round: state.progress(&state.latest).filter(|_| is_at_work).map(|progress| progress.rounds + 1),
            rounds: state.rounds.clone(),
            outcome: state.outcome.clone(),
            delays: delays.collect(),
            usage: state.usage.into(),
            artifacts: root.map(|root| Project::artifacts_in(&root, id).display().to_string()),
            head: run.head.hash,
            events: run.head.seq,
            started: output::rfc3339(state.started),
            updated: output::rfc3339(state.updated),
            driver,
            next: match next {
                Some(next) => vec![command(&next)],
                None => waiting.iter().flat_map(|wait| wait.next.clone()).collect(),
            },
            waiting,
            exit,
            updated_locally: output::local_date_and_time(state.updated),
        })
    }

    pub(crate) fn print(&self, as_json: bool) -> Result<(), Failure> {
        if as_json { output::json(self) } else { output::result(&self.to_text()) }
    }

    fn to_text(&self) -> String {
        let mut text = format!("Run {} ({}): {}", self.run, self.mode, self.status);
        text.extend(self.phase.as_ref().map(|phase| format!(" in {phase}")));
        text.extend(self.round.filter(|round| *round > 1).map(|round| format!(", round {round}")));
        let is_news =
            |outcome: &&String| *outcome != gatefold::machine::outcome::DONE && **outcome != self.status;
        text.extend(
            self.outcome.as_ref().filter(is_news).map(|outcome| format!(", with the outcome `{outcome}`")),
        );
        text.push('\n');

        let mut row = |name: &str, value: &str| text.push_str(&format!("  {name:<10}{value}\n"));
        row("goal", &gist(&self.goal, 100));
        if !self.rounds.is_empty() {
            row(
                "rounds",
                &self
                    .rounds
                    .iter()
                    .map(|(path, count)| format!("{path} {count}"))
                    .collect::<Vec<_>>()
                    .join(", "),
            );
        }
        if self.usage.attempts > 0 {
            row("usage", &self.usage.to_text());
        }
        for Delayed { phase, kind, until_locally, .. } in &self.delays {
            let why = if *kind == Delay::RateLimit { "a rate limit" } else { "a failed attempt" };
            row("delayed", &format!("{phase}, until {until_locally}, after {why}"));
        }
        self.artifacts.iter().for_each(|folder| row("artifacts", folder));
        self.driver.iter().for_each(|driver| row("driver", &driver.to_string()));

        text + &self.next_steps()
    }

    pub(crate) fn print_next(&self) -> Result<(), Failure> {
        match self.next_steps().trim_start() {
            "" => Ok(()),
            steps => output::result(steps),
        }
    }

    fn next_steps(&self) -> String {
        let mut text = String::new();
        if self.exit == Exit::Waiting {
            text.extend(
                self.waiting
                    .iter()
                    .map(|wait| format!("\n{}\n  {}\n", wait.to_text(), wait.next.join("\n  "))),
            );
            let _ = writeln!(text, "\nThen go on with: {}", command(&format!("resume {}", self.run)));
        } else {
            text.extend(self.next.iter().map(|next| format!("\nNext: {next}\n")));
        }
        text
    }
}

impl Usage {
    fn to_text(&self) -> String {
        let tokens = match self.input_tokens | self.cached_tokens | self.output_tokens {
            0 => String::new(),
            _ => format!(
                ", tokens {} in, {} cached, {} out",
                self.input_tokens, self.cached_tokens, self.output_tokens
            ),
        };
        let cost = match self.attempts_without_cost {
            0 => format!("${:.4}", self.reported_cost_usd),
            all if all == self.attempts => "cost unknown".to_owned(),
            some => format!("${:.4} and {} of unknown cost", self.reported_cost_usd, counted(some, "call")),
        };
        format!("{}{tokens}, {cost}", counted(self.attempts, "agent call"))
    }
}

impl Waiting {
    async fn of(session: &Session, run: &Run, id: WaitId, wait: &Wait) -> Result<Self, Failure> {
        let (phase, progress) = (wait.at.path(), run.state.progress(&wait.at));
        let latest = progress.and_then(|progress| progress.outcome.as_ref());
        let settle = "settle {} --outcome OUTCOME --reason WHY";
        let (reason, next): (String, &[&str]) = match wait.kind {
            WaitKind::Approval => ("asks for approval".into(), &["approve {}", "reject {} --reason WHY"]),
            WaitKind::Question => ("asks".into(), &["answer {} TEXT"]),
            WaitKind::Exhausted => {
                let used = counted(progress.map_or(0, |progress| progress.rounds), "round");
                (format!("has used its {used}"), &["extend {} --rounds 1"])
            }
            WaitKind::InDoubt => {
                ("may or may not have had its effect; find out which".into(), &["retry {}", settle])
            }
            WaitKind::Login => ("needs its agent to be logged in".into(), &["retry {}"]),
            WaitKind::Stale => {
                ("keeps finding that what it requires does not hold for these files".into(), &["retry {}"])
            }
            _ => {
                let because =
                    latest.and_then(|outcome| story::cause(outcome.cause)).map(|cause| format!(" ({cause})"));
                let name = latest.map_or("", |outcome| &outcome.name);
                (format!("gave `{name}`{}", because.unwrap_or_default()), &["retry {}", settle])
            }
        };
        let text = match wait.text {
            Some(hash) => Some(session.text(&run.id, hash).await?),
            None => None,
        };
        let next =
            next.iter().map(|words| command(&words.replace("{}", &format!("{} {id}", run.id)))).collect();
        Ok(Self {
            id,
            kind: wait.kind,
            phase,
            reason,
            text,
            deadline: wait.deadline.map(output::rfc3339),
            next,
        })
    }

    pub(crate) fn to_text(&self) -> String {
        let mut told = format!("{}: {} {}", self.id, self.phase, self.reason);
        told.extend(self.deadline.as_ref().map(|deadline| format!(", by {deadline}")));
        // Nobody should approve or answer what they were shown only in part.
        let most = if matches!(self.kind, WaitKind::Approval | WaitKind::Question) {
            usize::MAX
        } else {
            SHOWN_LINES
        };
        let mut lines = self.text.iter().flat_map(|text| text.trim().lines());
        told.extend(lines.by_ref().take(most).map(|line| format!("\n  | {line}")));
        told.extend(lines.next().map(|_| "\n  | … (`status --json` has the rest)".to_owned()));
        told + "\n"
    }
}
