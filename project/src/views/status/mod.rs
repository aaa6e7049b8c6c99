//! Where a run stands and what to type next. Its JSON is that of `status --json`.

mod text;
pub mod visits;
mod waits;

use std::collections::BTreeMap;
use std::sync::Arc;

use gatefold::internal::Run;
use gatefold_adapters::Checkout;
use gatefold_core::{
    Activity, Address, Conversation, Delay, Hash, RunEnd, RunId, RunStatus, Stage, State, Time, Visit,
};
use gatefold_store::Holder;
use serde::Serialize;
use serde_json::{Value, json};
pub use waits::WaitView;

use crate::Result;
use crate::config::RunConfig;
use crate::context::{Project, machine};
use crate::views::activity::ActivityTail;
use crate::views::confinement::ConfinementView;
use crate::views::items::ItemView;
use crate::views::spending::Spending;

pub const UNREADABLE: &str = "unreadable";

/// A run's [`RunStatus`], together with what only the store knows: whether it has a driver, or was imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ended(RunEnd),
    /// All phases have passed, and a driver has yet to end the run.
    Ready,
    /// All phases have passed, and the host has yet to end the run.
    ReadyInHost,
    /// Waiting for a person, or for something that a function awaits.
    Waiting,
    /// In back-off, with no driver to retry.
    Delayed,
    Imported,
    Running,
    Interrupted,
    Queued,
}

impl Status {
    /// Whether it goes on only once somebody resumes it, or a worker claims it.
    pub fn needs_driver(self) -> bool {
        matches!(
            self,
            Self::Ready | Self::Delayed | Self::Imported | Self::Interrupted | Self::Queued
        )
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Ended(end) => return end.fmt(f),
            Self::Ready | Self::ReadyInHost => "ready",
            Self::Waiting | Self::Delayed => "waiting",
            Self::Imported => "imported",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Queued => "queued",
        })
    }
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
pub struct StatusView {
    pub run: RunId,
    pub mode: String,
    pub goal: String,
    pub status: Status,
    pub phase: Option<String>,
    round: Option<u32>,
    rounds: BTreeMap<String, u32>,
    outcome: Option<String>,
    /// What a function returned, or its error.
    result: Option<Value>,
    pub waiting: Vec<WaitView>,
    tree: Vec<visits::Node>,
    /// The parts that have worktrees.
    items: Vec<ItemView>,
    delays: Vec<Delayed>,
    /// The named queue that the run was started in.
    queue: Option<String>,
    labels: BTreeMap<String, String>,
    /// How many signals of each name no task has taken.
    unread_signals: BTreeMap<String, u64>,
    branch: Option<BranchView>,
    follows: Option<RunId>,
    follow_ups: Vec<RunId>,
    /// Whether the run is done only because a person has settled a phase.
    overridden: bool,
    grants: Vec<String>,
    sandbox: ConfinementView,
    #[serde(flatten)]
    pub(super) spending: Spending,
    pub(super) activity: Option<String>,
    worktree: Option<String>,
    artifacts: Option<String>,
    head: Hash,
    events: u64,
    started: String,
    updated: String,
    driver: Option<Holder>,
    /// The machine that has the run's files.
    machine: Option<String>,
    /// The `name@version` that a program must have registered to drive the run.
    handler: Option<String>,
    host: Option<Conversation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    next: Vec<String>,
    #[serde(skip)]
    pub updated_at: Time,
    #[serde(skip)]
    resume_command: String,
    #[serde(skip)]
    is_in_database: bool,
    /// Whether the view was built from the log alone, without live state.
    #[serde(skip)]
    is_from_log: bool,
    #[serde(skip)]
    is_inert: bool,
    #[serde(skip)]
    awaits_admission: bool,
    /// Why what has passed is not fit for a commit.
    #[serde(skip)]
    objection: Option<String>,
    /// What the latest commit of a run without a branch has left out.
    #[serde(skip)]
    left_out: Vec<String>,
}

#[derive(Serialize)]
struct BranchView {
    name: String,
    /// The run's latest commit, or the one before it if the run has changed nothing.
    commit: Option<String>,
    has_change: bool,
    left_out: Vec<String>,
}

impl BranchView {
    fn of(delivery: &gatefold_core::Delivery) -> Option<Self> {
        let (branch, last) = (delivery.branch.as_ref()?, delivery.commits.last());
        Some(Self {
            name: branch.name.clone(),
            commit: last.filter(|_| branch.exists).map(|last| last.commit.clone()),
            has_change: delivery
                .branch_at_start
                .as_ref()
                .is_some_and(|start| start.commit != branch.commit),
            left_out: last.map(|last| last.left_out.clone()).unwrap_or_default(),
        })
    }
}

#[derive(Serialize)]
struct Delayed {
    phase: String,
    kind: Delay,
    until: String,
    #[serde(skip)]
    ends_at: Time,
    /// The other agents, which only a person can make usable.
    #[serde(skip)]
    unusable: Vec<String>,
}

impl StatusView {
    pub async fn load(project: &Project, id: &RunId) -> Result<Self> {
        if project.file.is_some() {
            return Self::from_log(project, &project.engine.load(id).await?).await;
        }
        // The driver is read first, so that a run which ends in between is not taken for an interrupted one.
        let driver = project.engine.store().driver(id).await?;
        Self::of(project, &project.engine.load(id).await?, driver).await
    }

    /// Every run, the latest first. One that cannot be read does not hide the others.
    pub async fn all(project: &Project) -> Result<Vec<(RunId, Result<Self>)>> {
        let mut views = Vec::new();
        for id in project.engine.runs().await?.into_iter().rev() {
            views.push((id.clone(), Self::load(project, &id).await));
        }
        Ok(views)
    }

    pub async fn all_as_json(project: &Project) -> Result<Vec<Value>> {
        let object = |(id, view): (RunId, Result<Self>)| match view {
            Ok(view) => json!(view),
            Err(error) => json!({ "run": id, "status": UNREADABLE, "error": error.cause }),
        };
        Ok(Self::all(project).await?.into_iter().map(object).collect())
    }

    /// A view from the log alone, without live state or suggested commands.
    pub async fn from_log(project: &Project, run: &Run) -> Result<Self> {
        let state = &run.state;
        let mut view = Self::of(project, run, None).await?;
        if matches!(state.stage, Stage::Active | Stage::Cancelling) {
            // Between an observation and its decisions nothing is running, but no wait is open yet either.
            let is_waiting =
                state.status(state.updated) == RunStatus::WaitingForPerson && !state.waits.is_empty();
            view.status = if is_waiting {
                Status::Waiting
            } else {
                Status::Running
            };
        }
        for wait in &mut view.waiting {
            wait.next.clear();
        }
        if project.file.is_some() {
            view.artifacts = None;
        }
        Ok(Self {
            spending: Spending::of(state, []),
            activity: None,
            next: Vec::new(),
            is_from_log: true,
            ..view
        })
    }

    pub async fn of(project: &Project, run: &Run, driver: Option<Holder>) -> Result<Self> {
        let Run { id, state, head, .. } = run;
        let handler = machine::handler_of(state);
        let has_ended = matches!(state.stage, Stage::Ended(_));
        let is_inert = driver.is_none() && !has_ended && project.engine.is_inert(id).await?;
        let status = match state.status(project.engine.now()) {
            RunStatus::Ended(end) => Status::Ended(end),
            RunStatus::Ready if state.is_hosted() => Status::ReadyInHost,
            RunStatus::Ready => Status::Ready,
            RunStatus::WaitingForPerson => Status::Waiting,
            _ if state.awaits_admission() => Status::Queued,
            RunStatus::Idle if handler.is_some() => Status::Waiting,
            _ if is_inert => Status::Imported,
            // There is no way to know whether a host is still there.
            _ if state.is_hosted() || driver.is_some() => Status::Running,
            RunStatus::Idle => Status::Delayed,
            RunStatus::Interrupted => Status::Interrupted,
            RunStatus::Runnable => Status::Queued,
        };
        let waiting = WaitView::all(project, run).await?;
        let config = RunConfig::find(project, run).await?;
        let root = config.as_ref().map(|config| config.root(project, id));
        let has_worktree = config.is_some_and(|config| config.worktree);
        let branch = BranchView::of(&state.delivery);
        let failed_alone = state
            .delivery
            .failed_alone()
            .map(|at| format!("{} fails on the commit's files alone", at.label()));
        let objection = failed_alone
            .or(state
                .delivery
                .broken_rule
                .as_ref()
                .map(|rule| format!("this rule does not hold: {rule}")))
            .or_else(|| why_uncommitted(state));
        let next = match next_step(project, run, status) {
            Some(step) => vec![project.command(&step)],
            None if let Some(BranchView {
                name,
                has_change: true,
                ..
            }) = branch.as_ref().filter(|_| waiting.is_empty()) =>
            {
                let verify = format!("verify --commit {}", crate::text::shell_word(name.as_ref()));
                [format!("summary {id}"), format!("continue {id} TEXT"), verify]
                    .map(|words| project.command(&words))
                    .to_vec()
            }
            None if waiting.is_empty() && has_worktree => ["diff", "apply", "delete"]
                .map(|verb| project.command(&format!("{verb} {id}")))
                .to_vec(),
            None => waiting.iter().flat_map(|wait| wait.next.clone()).collect(),
        };
        let spool = project.workspace(project.checkout.clone(), id);
        let mut tail = ActivityTail::default();
        tail.look(project, run);
        let phase = state.focus().path();
        let is_finished = matches!(state.stage, Stage::Ready | Stage::Ended(RunEnd::Completed));
        Ok(Self {
            run: id.clone(),
            mode: state.mode.clone(),
            goal: project.text(id, state.goal).await?,
            status,
            phase: (!is_finished && !phase.is_empty()).then_some(phase),
            round: round_under_way(state),
            rounds: state.rounds.clone(),
            outcome: state.outcome.clone(),
            result: function_result(project, run).await?,
            items: ItemView::all(project, run, &waiting).await?,
            waiting,
            tree: visits::nodes(state),
            delays: delays(state),
            queue: state.admission.as_ref().map(|admission| admission.queue.clone()),
            labels: state.labels.clone(),
            unread_signals: state.unread_signals().into_iter().fold(
                BTreeMap::new(),
                |mut counts, (name, _)| {
                    *counts.entry(name.to_owned()).or_default() += 1;
                    counts
                },
            ),
            branch,
            follows: state.delivery.follows.as_ref().map(|earlier| earlier.run.clone()),
            follow_ups: state.delivery.follow_ups.clone(),
            overridden: state.delivery.is_overridden,
            sandbox: ConfinementView::of(&state.sandbox),
            grants: state.grants().map(ToString::to_string).collect(),
            spending: Spending::of(
                state,
                state.calls().filter_map(|attempt| spool.report_so_far(&attempt)),
            ),
            activity: tail.latest,
            worktree: if has_worktree {
                root.as_ref().map(|root| root.display().to_string())
            } else {
                None
            },
            artifacts: root.map(|root| Checkout::artifacts_in(&root, id).display().to_string()),
            head: head.hash,
            events: head.seq,
            started: state.started.to_string(),
            updated: state.updated.to_string(),
            driver,
            machine: machine::of(state).map(str::to_owned),
            handler: handler.map(str::to_owned),
            host: state.hosting.conversation.clone(),
            instructions: None,
            next,
            updated_at: state.updated,
            resume_command: project.command(&format!("resume {id}")),
            is_in_database: project.store.database.is_some(),
            is_from_log: false,
            is_inert,
            objection,
            left_out: state
                .delivery
                .check
                .iter()
                .filter(|_| state.delivery.branch.is_none())
                .flat_map(|check| check.left_out.clone())
                .collect(),
            awaits_admission: state.awaits_admission(),
        })
    }
}

/// Why the branch lacks the files that the run is done with.
fn why_uncommitted(state: &gatefold_core::State) -> Option<String> {
    let is_done = state.outcome.as_deref() == Some(gatefold_core::outcome::DONE);
    let (delivery, last) = (&state.delivery, state.final_tree()?);
    let is_landed = delivery.has_committed(last)
        || [&delivery.branch.as_ref()?.tree, state.base_tree.as_ref()?].contains(&&last.to_owned());
    // Parts commit their own files, which the run's only follow.
    let has_parts = state.worktrees.values().any(|part| part.has_landed);
    (is_done && !is_landed && !has_parts).then(|| {
        state.why_not_passed().unwrap_or_else(|| {
            "the last files have passed, but no phase with `commit` came after that".into()
        })
    })
}

/// The words of the one command to type next, if there is one.
fn next_step(project: &Project, Run { id, state, .. }: &Run, status: Status) -> Option<String> {
    match status {
        Status::ReadyInHost => Some(format!("end {id}")),
        Status::Running if state.is_hosted() => Some(format!("resume {id} --agent NAME")),
        Status::Running => Some(format!("watch {id}")),
        _ if !status.needs_driver() || machine::handler_of(state).is_some() => None,
        _ if machine::elsewhere(project, state).is_some() => Some(format!("resume {id} --here")),
        _ => Some(format!("resume {id}")),
    }
}

fn round_under_way(state: &State) -> Option<u32> {
    if matches!(state.visits.get(state.focus())?.activity, Activity::Waiting(_)) {
        return None;
    }
    Some(state.progress(state.focus())?.rounds + 1)
}

fn delays(state: &State) -> Vec<Delayed> {
    let delayed = |(at, visit): (&Address, &Arc<Visit>)| match visit.activity {
        Activity::Sleeping { delay, until } => Some(Delayed {
            phase: at.path(),
            kind: delay,
            until: until.to_string(),
            ends_at: until,
            unusable: state.unusable_agents.iter().cloned().collect(),
        }),
        _ => None,
    };
    state.visits.iter().filter_map(delayed).collect()
}

/// A function's value as JSON, or its error as a string.
async fn function_result(project: &Project, Run { id, state, .. }: &Run) -> Result<Option<Value>> {
    let Some(output) = state.output else {
        return Ok(None);
    };
    if !state.mode.contains('@') {
        return Ok(None);
    }
    let text = project.text(id, output).await?;
    if state.stage == Stage::Ended(RunEnd::Failed) {
        return Ok(Some(text.into()));
    }
    Ok(Some(serde_json::from_str(&text).unwrap_or(text.into())))
}
