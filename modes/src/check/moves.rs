//! All that can happen to a run next.

use std::collections::BTreeMap;
use std::fmt;

use gatefold_core::{
    Address, AttemptId, Committed, Ending, Explorer, Failure, Hash, Kind, Observation, Phase, Preparation,
    Reading, Response, Texts, Time, Tree, WaitId, WaitKind, Want, Workflow, WorkspaceView, outcome,
};
use serde::Serialize;

use super::Bounds;
use super::world::{World, tree};

/// One thing that happens on the way to a violation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The phase's path, with its items.
    pub phase: String,
    #[serde(flatten)]
    pub happening: Happening,
    /// The files change with it.
    pub changes_files: bool,
}

/// What happens in a [`Step`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "happens", content = "with", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Happening {
    Begins,
    Skipped,
    TemplateFails,
    FansOut(usize),
    /// With this verdict, if the phase has a gate.
    Replies(Option<String>),
    RepliesUnreadably,
    Exits(i32),
    Fails,
    TimesOut,
    NeedsLogin,
    Commits,
    CommitFails,
    DeadlinePasses,
    /// Somebody works on the files while the run waits.
    Edited,
    Decided(String),
    Answered,
    Extended,
    Retried,
}

impl Happening {
    pub(super) fn is_persons(&self) -> bool {
        matches!(self, Self::Edited | Self::Decided(_) | Self::Answered | Self::Extended | Self::Retried)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match &self.happening {
            Happening::Begins => "it goes on".into(),
            Happening::Skipped => "its condition is false, so it is skipped".into(),
            Happening::TemplateFails => "one of its templates fails".into(),
            Happening::FansOut(parts) => format!("it has {parts} of its items"),
            Happening::Replies(None) => "the agent replies".into(),
            Happening::Replies(Some(verdict)) => format!("the agent says `{verdict}`"),
            Happening::RepliesUnreadably => "the agent gives no verdict".into(),
            Happening::Exits(status) => format!("the command exits with {status}"),
            Happening::Fails => "an attempt fails".into(),
            Happening::TimesOut => "an attempt times out".into(),
            Happening::NeedsLogin => "the agent is not logged in".into(),
            Happening::Commits => "the files are committed".into(),
            Happening::CommitFails => "the commit fails".into(),
            Happening::DeadlinePasses => "nobody responds in time".into(),
            Happening::Edited => return write!(f, "{}: somebody edits the files while it waits", self.phase),
            Happening::Decided(outcome) => format!("a person decides `{outcome}`"),
            Happening::Answered => "a person answers".into(),
            Happening::Extended => "a person allows one more round".into(),
            Happening::Retried => "a person has it tried again".into(),
        };
        write!(
            f,
            "{}: {words}{}",
            self.phase,
            if self.changes_files { ", and the files have changed" } else { "" }
        )
    }
}

pub(super) struct Move {
    pub(super) step: Step,
    pub(super) observation: Option<Observation>,
    pub(super) not_before: Time,
}

impl Move {
    fn new(at: &Address, happening: Happening, observation: Observation) -> Self {
        Self {
            step: Step { phase: at.label(), happening, changes_files: false },
            observation: Some(observation),
            not_before: Time::default(),
        }
    }

    fn timer(attempt: AttemptId, due: Time, happening: Happening) -> Self {
        Self {
            not_before: due,
            ..Self::new(&attempt.at.clone(), happening, Observation::TimerFired { attempt })
        }
    }
}

/// The next move, if the driver makes it at once and it can go only one way.
pub(super) fn forced(explorer: &Explorer, world: &World, texts: &mut Texts) -> Option<Move> {
    match &world.state.work()[..] {
        [Want::Wake(attempt, due)] if world.state.waits.is_empty() => {
            Some(Move::timer(attempt.clone(), *due, Happening::Begins))
        }
        work => <[_; 1]>::try_from(preparations(explorer, world, work, 1, texts)).ok().map(|[only]| only),
    }
}

/// The driver prepares a phase before anything else can happen.
fn preparations(
    explorer: &Explorer,
    world: &World,
    work: &[Want],
    items: u32,
    texts: &mut Texts,
) -> Vec<Move> {
    let Some(attempt) =
        work.iter().find_map(|want| if let Want::Prepare(attempt) = want { Some(attempt) } else { None })
    else {
        return Vec::new();
    };
    let prepared = |preparation: Preparation| {
        let happening = match &preparation {
            Preparation::Skip => Happening::Skipped,
            Preparation::Failed { .. } => Happening::TemplateFails,
            Preparation::Parts { values: Some(_), parts } => Happening::FansOut(parts.len()),
            _ => Happening::Begins,
        };
        let view = WorkspaceView { tree: Some(tree(world.edits)), ..WorkspaceView::default() };
        Move::new(
            &attempt.at,
            happening,
            Observation::PhasePrepared { attempt: attempt.clone(), view, preparation },
        )
    };
    explorer.preparations(&world.state, &attempt.at, items, texts).into_iter().map(prepared).collect()
}

pub(super) fn possible(
    workflow: &Workflow,
    explorer: &Explorer,
    world: &World,
    bounds: &Bounds,
    texts: &mut Texts,
) -> Vec<Move> {
    let (state, wants) = (&world.state, world.state.wants());
    let mut moves = preparations(explorer, world, &wants, bounds.items, texts);
    if !moves.is_empty() {
        return moves;
    }
    for want in wants {
        match want {
            Want::Call(attempt) => moves.extend(
                workflow
                    .phase(state, &attempt.at)
                    .into_iter()
                    .flat_map(|phase| endings(explorer, world, &attempt, phase)),
            ),
            Want::Wake(attempt, due) => moves.push(Move::timer(attempt, due, Happening::Begins)),
            Want::Commit(attempt, text, passed) => {
                let made = if passed == Some(Tree::Git(tree(world.edits))) {
                    Committed::As(String::new())
                } else {
                    Committed::TreeChanged
                };
                for result in [made, Committed::Failed(text)] {
                    let happening = if matches!(result, Committed::As(_)) {
                        Happening::Commits
                    } else {
                        Happening::CommitFails
                    };
                    moves.push(Move::new(
                        &attempt.at,
                        happening,
                        Observation::CommitEnded { attempt: attempt.clone(), result },
                    ));
                }
            }
            Want::Person(wait, deadline) => {
                moves.extend(responses(workflow, world, wait, bounds));
                moves.extend(
                    deadline.map(|(attempt, due)| Move::timer(attempt, due, Happening::DeadlinePasses)),
                );
            }
            _ => {}
        }
    }
    moves
}

fn endings(explorer: &Explorer, world: &World, attempt: &AttemptId, phase: &Phase) -> Vec<Move> {
    let text = Hash::default();
    let failed = |happening, failure| (happening, Ending::Failed { failure, detail: text });
    let mut endings: Vec<_> = match &phase.kind {
        Kind::Run { exits, .. } => {
            // One status for each outcome.
            let usual = [(outcome::PASS, 0)].into_iter().chain(
                (1..=255).find(|status| !exits.contains_key(status)).map(|status| (outcome::FAIL, status)),
            );
            let statuses: BTreeMap<_, _> =
                usual.chain(exits.iter().map(|(status, name)| (name.as_str(), *status))).collect();
            statuses
                .into_values()
                .rev()
                .map(|status| (Happening::Exits(status), Ending::Exited { status, output: text }))
                .collect()
        }
        _ => {
            let replied = |reading: Reading| {
                let happening = match &reading {
                    Reading::Verdict { value, .. } => Happening::Replies(Some(value.clone())),
                    Reading::Ungated => Happening::Replies(None),
                    _ => Happening::RepliesUnreadably,
                };
                (happening, Ending::Replied { replies: vec![text], output: text, reading })
            };
            explorer
                .readings(&world.state, &attempt.at)
                .into_iter()
                .map(replied)
                .chain([failed(Happening::NeedsLogin, Failure::LoggedOut)])
                .collect()
        }
    };
    // The machine tells these two apart only for a call that must not be repeated.
    endings.push(failed(Happening::Fails, Failure::Error));
    endings.extend(phase.once.then(|| failed(Happening::TimesOut, Failure::Timeout)));
    // If a call that has promised not to write does, it does not matter how it ends.
    let changing = if phase.writes() { endings.len() } else { usize::from(phase.tools.is_some()) };
    let both = endings
        .iter()
        .map(|ending| (ending, false))
        .chain(endings[..changing].iter().map(|ending| (ending, true)));
    let ended = |((happening, ending), changes_files): (&(Happening, Ending), bool)| {
        let tree = Some(tree(world.edits + u32::from(changes_files)));
        let (attempt, ending) = (attempt.clone(), ending.clone());
        let step = Step { phase: attempt.at.label(), happening: happening.clone(), changes_files };
        let ended = Observation::CallEnded {
            attempt,
            ending,
            tree,
            usage: None,
            millis: 0,
            conversation: None,
            adopted: false,
            reused: None,
        };
        Move { step, observation: Some(ended), not_before: Time::default() }
    };
    both.map(ended).collect()
}

fn responses(workflow: &Workflow, world: &World, id: WaitId, bounds: &Bounds) -> Vec<Move> {
    let wait = &world.state.waits[&id];
    let responses = match (wait.kind, workflow.phase(&world.state, &wait.at).map(|phase| &phase.kind)) {
        (WaitKind::Approval, Some(Kind::Approve { choices, .. })) => {
            let names =
                [outcome::APPROVED, outcome::REJECTED].map(str::to_owned).into_iter().chain(choices.clone());
            names.map(|outcome| (Happening::Decided(outcome.clone()), Response::Decide { outcome })).collect()
        }
        (WaitKind::Question, _) => vec![(Happening::Answered, Response::Answer)],
        (WaitKind::Exhausted, _) if world.extensions >= bounds.extensions => Vec::new(),
        (WaitKind::Exhausted, _) => vec![(Happening::Extended, Response::Extend { rounds: 1 })],
        _ => vec![(Happening::Retried, Response::Retry)],
    };
    let responded = |(happening, response)| {
        let (by, text) = ("a person".to_owned(), Some(Hash::default()));
        Move::new(
            &wait.at,
            happening,
            Observation::PersonResponded { wait: id, by, response, text, tree: None },
        )
    };
    let edited = Step { phase: wait.at.label(), happening: Happening::Edited, changes_files: true };
    let moves =
        responses.into_iter().filter(|_| wait.deadline.is_none_or(|due| world.now() < due)).map(responded);
    moves.chain([Move { step: edited, observation: None, not_before: Time::default() }]).collect()
}
