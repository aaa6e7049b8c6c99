//! Where a run stands and what to type next, for people and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use gatefold::Run;
use gatefold_adapters::Project;
use gatefold_core::{Activity, Conversation, Delay, Due, Hash, RunEnd, RunId, Stage, WaitKind};
use gatefold_store::Holder;
use serde::Serialize;

use crate::failure::{Exit, Failure};
use crate::hosting::slash::COMMAND;
use crate::output::{self, gist};
use crate::progress::Onlooker;
use crate::session::{Session, command};
use crate::setup::Setup;
use crate::spending::Spending;
use crate::waiting::Waiting;
use crate::{machine, tree};

const SHOWN_WAITS: usize = 10;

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
    /// What a function returned, or its error.
    result: Option<serde_json::Value>,
    pub(crate) waiting: Vec<Waiting>,
    tree: Vec<tree::Node>,
    delays: Vec<Delayed>,
    grants: Vec<String>,
    #[serde(flatten)]
    spending: Spending,
    activity: Option<String>,
    worktree: Option<String>,
    artifacts: Option<String>,
    head: Hash,
    events: u64,
    started: String,
    updated: String,
    driver: Option<Holder>,
    /// The one that has its files.
    machine: Option<String>,
    /// The `name@version` that a program must have registered to drive it.
    handler: Option<String>,
    #[serde(skip)]
    is_shared: bool,
    host: Option<Conversation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) instructions: Option<String>,
    next: Vec<String>,
    #[serde(skip)]
    is_past: bool,
    #[serde(skip)]
    is_inert: bool,
    #[serde(skip)]
    pub(crate) exit: Exit,
    #[serde(skip)]
    pub(crate) updated_locally: String,
}

#[derive(Serialize)]
struct Delayed {
    phase: String,
    kind: Delay,
    until: String,
    #[serde(skip)]
    until_locally: String,
}

impl Summary {
    pub(crate) async fn load(session: &Session, id: &RunId) -> Result<Self, Failure> {
        if session.file.is_some() {
            return Self::of_the_past(session, &session.engine.load(id).await?).await;
        }
        // In this order, a run that ends in between is not taken for an interrupted one.
        let driver = session.engine.store().driver(id).await?;
        Self::of(session, &session.engine.load(id).await?, driver).await
    }

    /// Only what the log says, with nothing of the present and nothing to type.
    pub(crate) async fn of_the_past(session: &Session, run: &Run) -> Result<Self, Failure> {
        let (state, mut summary) = (&run.state, Self::of(session, run, None).await?);
        // Between an observation and its decisions nothing is busy, and nobody has been asked either.
        let is_waiting = state.waits_for_person(state.updated) && !state.waits.is_empty();
        if matches!(state.stage, Stage::Active | Stage::Cancelling) {
            summary.status = if is_waiting { "waiting" } else { "running" }.into();
        }
        summary.waiting.iter_mut().for_each(|wait| wait.next.clear());
        let artifacts = summary.artifacts.filter(|_| session.file.is_none());
        Ok(Self {
            spending: Spending::of(state, []),
            activity: None,
            artifacts,
            next: Vec::new(),
            is_past: true,
            ..summary
        })
    }

    pub(crate) async fn of(session: &Session, run: &Run, driver: Option<Holder>) -> Result<Self, Failure> {
        let (id, state) = (&run.id, &run.state);
        let (machine, elsewhere) = (machine::of(state), machine::elsewhere(session, state));
        let handler = Some(state.queue.clone()).filter(|queue| machine.is_none() && !queue.is_empty());
        let resume = format!("resume {id}{}", if elsewhere.is_some() { " --here" } else { "" });
        let resume = handler.is_none().then_some(resume);
        let is_delayed = state.due() > Due::At(session.engine.now());
        let is_inert = driver.is_none()
            && !matches!(state.stage, Stage::Ended(_))
            && session.engine.is_inert(id).await?;
        let (status, exit, next) = match state.stage {
            Stage::Ended(end) => {
                (end.to_string(), if end == RunEnd::Completed { Exit::Done } else { Exit::Failed }, None)
            }
            Stage::Ready if state.is_hosted() => ("ready".into(), Exit::Done, Some(format!("end {id}"))),
            Stage::Ready => ("ready".into(), Exit::Interrupted, resume),
            _ if (is_delayed && handler.is_some()) || state.waits_for_person(session.engine.now()) => {
                ("waiting".into(), Exit::Waiting, None)
            }
            _ if is_inert => ("imported".into(), Exit::Interrupted, resume),
            // Whether its host is still there cannot be known.
            _ if state.is_hosted() => {
                ("running".into(), Exit::Done, Some(format!("resume {id} --agent NAME")))
            }
            _ if driver.is_some() => ("running".into(), Exit::Done, Some(format!("watch {id}"))),
            _ if is_delayed => ("waiting".into(), Exit::Interrupted, resume),
            _ if state.was_interrupted() => ("interrupted".into(), Exit::Interrupted, resume),
            _ => ("queued".into(), Exit::Interrupted, resume),
        };
        let asks_approval = state.waits.values().any(|wait| wait.kind == WaitKind::Approval);
        let workflow = if asks_approval { session.engine.workflow(run).await.ok() } else { None };
        let mut waiting = Vec::new();
        for (wait_id, wait) in &state.waits {
            waiting.push(Waiting::of(session, run, workflow.as_ref(), *wait_id, wait).await?);
        }
        let delays = state.visits.iter().filter_map(|(at, visit)| match visit.activity {
            Activity::Sleeping { delay: kind, until } => {
                let until_locally = output::local_date_and_time(until);
                Some(Delayed { phase: at.path(), kind, until: until.to_string(), until_locally })
            }
            _ => None,
        });
        let setup = Setup::of(session, run).await.ok();
        let root = setup.as_ref().map(|setup| setup.root(session, id));
        let worktree = root
            .as_ref()
            .filter(|_| setup.is_some_and(|setup| setup.worktree))
            .map(|root| root.display().to_string());
        let next = match next {
            Some(next) => vec![command(&next)],
            None if waiting.is_empty() && worktree.is_some() => {
                ["diff", "apply", "delete"].map(|verb| command(&format!("{verb} {id}"))).to_vec()
            }
            None => waiting.iter().flat_map(|wait| wait.next.clone()).collect(),
        };
        let spool = session.workspace(session.project.clone(), id);

        let result = match state.output.filter(|_| state.mode.contains('@')) {
            Some(output) => Some(session.text(id, output).await?),
            None => None,
        };
        let result = result.map(|text| {
            serde_json::from_str(&text)
                .ok()
                .filter(|_| state.stage != Stage::Ended(RunEnd::Failed))
                .unwrap_or(text.into())
        });
        let mut onlooker = Onlooker::default();
        onlooker.look(session, run);
        let is_finished = matches!(state.stage, Stage::Ready | Stage::Ended(RunEnd::Completed));
        let is_at_work = state
            .visits
            .get(state.focus())
            .is_some_and(|visit| !matches!(visit.activity, Activity::Waiting(_)));
        Ok(Self {
            run: id.clone(),
            mode: state.mode.clone(),
            goal: session.text(id, state.goal).await?,
            status,
            phase: Some(state.focus().path()).filter(|path| !is_finished && !path.is_empty()),
            round: state.progress(state.focus()).filter(|_| is_at_work).map(|progress| progress.rounds + 1),
            rounds: state.rounds.clone(),
            outcome: state.outcome.clone(),
            result,
            machine: machine.map(str::to_owned),
            handler,
            is_shared: session.database.is_some(),
            tree: tree::nodes(state),
            delays: delays.collect(),
            grants: state.grants().map(ToString::to_string).collect(),
            spending: Spending::of(state, state.calls().filter_map(|attempt| spool.report_so_far(&attempt))),
            activity: onlooker.latest,
            worktree,
            artifacts: root.map(|root| Project::artifacts_in(&root, id).display().to_string()),
            head: run.head.hash,
            events: run.head.seq,
            started: state.started.to_string(),
            updated: state.updated.to_string(),
            driver,
            host: state.hosting.conversation.clone(),
            instructions: None,
            next,
            waiting,
            exit,
            is_past: false,
            is_inert,
            updated_locally: output::local_date_and_time(state.updated),
        })
    }

    pub(crate) fn print(&self, as_json: bool) -> Result<(), Failure> {
        if as_json { output::json(self) } else { output::result(&self.to_text()) }
    }

    pub(crate) fn headline(&self) -> String {
        let mut text = format!("Run {} ({}): {}", self.run, self.mode, self.status);
        text.extend(self.phase.as_ref().map(|phase| format!(" in {phase}")));
        text.extend(self.round.filter(|round| *round > 1).map(|round| format!(", round {round}")));
        let is_news =
            |outcome: &&String| *outcome != gatefold_core::outcome::DONE && **outcome != self.status;
        text.extend(
            self.outcome.as_ref().filter(is_news).map(|outcome| format!(", with the outcome `{outcome}`")),
        );
        text
    }

    pub(crate) fn to_text(&self) -> String {
        let mut text = self.headline() + "\n";
        let mut row = |name: &str, value: &str| text.push_str(&format!("  {name:<10}{value}\n"));
        row("goal", &gist(&self.goal, 100));
        self.result.iter().for_each(|result| row("result", &gist(&result.to_string(), 200)));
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
        tree::lines(&self.tree)
            .iter()
            .enumerate()
            .for_each(|(index, line)| row(if index == 0 { "tree" } else { "" }, line));
        self.activity.iter().for_each(|doing| row("doing", &gist(doing, 100)));
        self.spending.rows().for_each(|(name, value)| row(name, &value));
        for Delayed { phase, kind, until_locally, .. } in &self.delays {
            let why = if *kind == Delay::RateLimit { "a rate limit" } else { "a failed attempt" };
            row("delayed", &format!("{phase}, until {until_locally}, after {why}"));
        }
        if !self.grants.is_empty() {
            row("grants", &self.grants.join(", "));
        }
        self.worktree.iter().for_each(|folder| row("worktree", folder));
        self.artifacts.iter().for_each(|folder| row("artifacts", folder));
        self.host
            .iter()
            .for_each(|its| row("host", &format!("{}, conversation {}", its.host, gist(&its.session, 60))));
        if let Some(machine) = self.machine.as_ref().filter(|_| self.is_shared) {
            row(
                "machine",
                &format!("{machine}, which has its files; it stays there unless a person moves it"),
            );
        }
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
        let (in_host, is_waiting) = (format!("/{COMMAND} resume {}", self.run), self.exit == Exit::Waiting);
        // A part of a fan-out may wait while the others go on.
        for wait in self.waiting.iter().take(SHOWN_WAITS) {
            let told = if self.host.is_some() { wait.to_hosted_text() } else { wait.to_text() };
            let _ = write!(
                text,
                "\n{told}{}",
                wait.next.iter().fold(String::new(), |lines, next| lines + "\n  " + next)
                    + if self.is_past { "" } else { "\n" }
            );
        }
        if let more @ 1.. = self.waiting.len().saturating_sub(SHOWN_WAITS) {
            let _ = writeln!(
                text,
                "\nAnd {more} more, which `status --json` lists. Without an id, `retry` is for all."
            );
        }
        let _ = match (&self.host, is_waiting) {
            _ if self.is_past => {
                writeln!(text, "\nThat is as of event {}, at {}.", self.events, self.updated_locally)
            }
            _ if self.is_inert && self.handler.is_some() => {
                writeln!(text, "\nNo worker claims it until: {}", command(&format!("resume {}", self.run)))
            }
            _ if self.exit == Exit::Interrupted
                && let Some(handler) = &self.handler =>
            {
                writeln!(
                    text,
                    "\nNo worker has claimed it. It needs a running program that has registered `{handler}`."
                )
            }
            _ if self.handler.is_some() && is_waiting => Ok(()),
            (Some(_), true) => {
                writeln!(text, "\nAfter a command in a terminal, go on in your agent with: {in_host}")
            }
            (Some(_), false) => {
                writeln!(text, "\nNext: in your agent, {in_host}\n      or here, {}", self.next.join(", "))
            }
            (None, true) => writeln!(text, "\nThen go on with: {}", command(&format!("resume {}", self.run))),
            (None, false) if self.next.is_empty() => Ok(()),
            (None, false) => writeln!(text, "\nNext: {}", self.next.join("\n      ")),
        };
        text
    }
}
