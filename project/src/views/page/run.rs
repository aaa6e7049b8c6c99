//! Where a run stands, what it waits for, and what a person can do with it.

use gatefold::internal::Run;
use gatefold_core::{Hash, RunEnd, RunId, Stage, State, WaitKind};
use serde::Serialize;

use super::cost::Spent;
use super::{Badge, Content, Reader, Tone, View};
use crate::Result;
use crate::config::RunConfig;
use crate::context::{Project, machine};
use crate::views::spending::suggested_budget;
use crate::views::status::{Status, StatusView, WaitView};

#[derive(Serialize)]
pub(super) struct RunView {
    run: RunId,
    mode: String,
    pub(super) goal: String,
    badge: Badge,
    phase: Option<String>,
    has_ended: bool,
    /// What a person must know beyond the badge.
    warnings: Vec<String>,
    /// Why this server could not drive the run.
    needs: Option<String>,
    spent: Spent,
    budgets: Vec<String>,
    activity: Option<String>,
    pub(super) waits: Vec<WaitCard>,
    pub(super) wait_count: usize,
    pub(super) actions: Vec<&'static str>,
    branch: Option<String>,
    follows: Option<RunId>,
    follow_ups: Vec<RunId>,
    has_files: bool,
    head: Hash,
    events: u64,
    started: String,
    updated: String,
}

#[derive(Serialize)]
pub(super) struct WaitCard {
    #[serde(flatten)]
    pub(super) wait: WaitView,
    label: String,
    /// The commands that resolve it, such as `approve`.
    verbs: Vec<String>,
    /// Set if its text is a question, which is read as Markdown.
    question: Option<Hash>,
    /// A likely value for `extend --budget`.
    budget: Option<String>,
    worktree: Option<String>,
}

pub(super) async fn view(project: &Project, id: &RunId, reader: Reader) -> Result<Content> {
    let view = RunView::load(project, id, reader).await?;
    let of_waits = view.waits.iter().flat_map(|card| {
        let id = card.wait.id;
        [View::Review(Some(id), None), View::Plan(id)]
            .into_iter()
            .chain(card.question.map(View::Markdown))
    });
    let always = [
        View::Mode,
        View::Review(None, None),
        View::Items,
        View::Tasks(0),
        View::Artifacts,
        View::Cost,
        View::Summary,
    ];
    Ok(Content::new(&view, of_waits.chain(always)))
}

impl RunView {
    pub(super) async fn load(project: &Project, id: &RunId, reader: Reader) -> Result<Self> {
        let is_copy = reader == Reader::Anybody || project.file.is_some();
        // The driver is read first, so that a run which ends in between is not taken for an interrupted one.
        let driver = if is_copy {
            None
        } else {
            project.engine.store().driver(id).await?
        };
        let run = &project.engine.load(id).await?;
        let status = if is_copy {
            StatusView::from_log(project, run).await?
        } else {
            StatusView::of(project, run, driver).await?
        };
        let config = RunConfig::find(project, run).await?;
        let state = &run.state;
        let has_ended = matches!(state.stage, Stage::Ended(_));
        Ok(Self {
            run: id.clone(),
            badge: badge(&status, state),
            has_ended,
            warnings: warnings(&status, state),
            needs: config
                .as_ref()
                .filter(|_| !is_copy && !has_ended)
                .and_then(|config| needs(project, config, run).err())
                .map(|error| error.describe()),
            budgets: status.spending.budgets().collect(),
            actions: if is_copy {
                Vec::new()
            } else {
                actions(status.status, state, config.as_ref())
            },
            branch: state.delivery.branch.as_ref().map(|branch| branch.name.clone()),
            follows: state.delivery.follows.as_ref().map(|earlier| earlier.run.clone()),
            follow_ups: state.delivery.follow_ups.clone(),
            has_files: state.final_tree().is_some(),
            head: run.head.hash,
            events: run.head.seq,
            started: state.started.to_string(),
            updated: state.updated.to_string(),
            wait_count: status.waiting.len(),
            waits: status
                .waiting
                .into_iter()
                .map(|wait| WaitCard::of(state, wait, is_copy))
                .collect(),
            spent: Spent::new(status.spending.usage),
            mode: status.mode,
            goal: status.goal,
            phase: status.phase,
            activity: status.activity.filter(|_| status.status == Status::Running),
        })
    }
}

impl WaitCard {
    fn of(state: &State, wait: WaitView, is_copy: bool) -> Self {
        let own = &state.waits[&wait.id];
        let is_about_budget = matches!(own.kind, WaitKind::Budget | WaitKind::ItemBudget);
        Self {
            label: own.at.label(),
            verbs: if is_copy { Vec::new() } else { wait.verbs.clone() },
            question: own.text.filter(|_| {
                matches!(
                    own.kind,
                    WaitKind::Approval | WaitKind::Question | WaitKind::Exhausted | WaitKind::Checkpoint
                )
            }),
            budget: is_about_budget.then(|| suggested_budget(state, own)),
            worktree: state.worktree_key(&own.at).map(ToString::to_string),
            wait,
        }
    }
}

/// Green is kept for a run whose mode has returned `done` by its own rules.
fn badge(view: &StatusView, state: &State) -> Badge {
    match (view.status, view.notable_outcome()) {
        (Status::Ended(RunEnd::Cancelled), _) => Badge::new(view.status, Tone::Idle),
        (Status::Ended(RunEnd::Completed) | Status::Ready | Status::ReadyInHost, Some(outcome)) => {
            Badge::new(outcome, Tone::Failed)
        }
        (Status::Ended(RunEnd::Completed), None) if state.delivery.is_overridden => {
            Badge::new("overridden", Tone::Waiting)
        }
        (Status::Ended(RunEnd::Completed), None) if state.delivery.broken_rule.is_some() => {
            Badge::new("rule broken", Tone::Failed)
        }
        (Status::Ended(RunEnd::Completed), None) => Badge::new(view.status, Tone::Passed),
        (Status::Ended(_), _) => Badge::new(view.status, Tone::Failed),
        (Status::Running, _) => Badge::new(view.status, Tone::Running),
        _ => Badge::new(view.status, Tone::Waiting),
    }
}

fn warnings(view: &StatusView, state: &State) -> Vec<String> {
    let overridden = state
        .delivery
        .is_overridden
        .then(|| "It is done only because a person overrode a gate.".to_owned());
    let broken = state
        .delivery
        .broken_rule
        .as_ref()
        .map(|rule| format!("Its last files break the rule: {rule}"));
    overridden
        .into_iter()
        .chain(broken)
        .chain(view.delays_in_words().map(|delay| format!("Delayed: {delay}.")))
        .collect()
}

fn needs(project: &Project, config: &RunConfig, run: &Run) -> Result<()> {
    machine::check_is_here(project, run)?;
    let has_variables = config
        .check_secrets(&project.store, [])
        .and_then(|()| config.check_environment(project, &run.id));
    has_variables.map_err(|error| {
        crate::Error::refused(
            error.cause,
            "start `gatefold ui` in a shell that has that variable",
        )
    })
}

/// The names of the actions that make sense now.
fn actions(status: Status, state: &State, config: Option<&RunConfig>) -> Vec<&'static str> {
    let (is_active, has_ended) = (
        state.stage == Stage::Active,
        matches!(state.stage, Stage::Ended(_)),
    );
    let has_change = state.final_tree() != state.base_tree.as_deref() && state.calls().next().is_none();
    let has_list = state.fans.keys().any(|fan| {
        state
            .worktrees
            .iter()
            .any(|(at, own)| own.lands && fan.contains(at))
    });
    let all = [
        ("resume", status.needs_driver() && config.is_some()),
        ("end_delays", is_active && state.delayed().next().is_some()),
        ("tell", is_active && config.is_some()),
        ("budget", is_active && state.budget.amounts().next().is_some()),
        ("add_item", is_active && has_list),
        ("cancel", !has_ended),
        ("follow_up", has_ended && config.is_some()),
        (
            "apply",
            has_ended && has_change && config.is_some_and(|config| config.worktree),
        ),
        (
            "commit",
            has_ended
                && has_change
                && state.delivery.passed.is_some()
                && state.delivery.branch.is_none()
                && config.is_some(),
        ),
    ];
    all.into_iter()
        .filter_map(|(name, is_offered)| is_offered.then_some(name))
        .collect()
}

#[derive(Serialize)]
struct Artifact<'s> {
    name: &'s str,
    /// None if it is not text.
    text: Option<Hash>,
    is_markdown: bool,
}

pub(super) fn artifacts(state: &State) -> Content {
    let artifact = |(name, text): (_, &Hash)| {
        let name: &String = name;
        let extension = std::path::Path::new(name)
            .extension()
            .map(|own| own.to_ascii_lowercase());
        Artifact {
            name,
            text: (!state.binary_artifacts.contains(name)).then_some(*text),
            is_markdown: extension.is_none_or(|own| own == "md" || own == "json"),
        }
    };
    let all = Vec::from_iter(state.artifacts.iter().map(artifact));
    let links = all
        .iter()
        .filter_map(|own| Some(View::of_text(own.text?, own.is_markdown)));
    Content::new(&all, links)
}
