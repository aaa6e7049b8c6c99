//! The moves that can happen next in a run.

use std::collections::BTreeMap;
use std::sync::PoisonError;

use gatefold_core::{
    Address, AttemptId, Branch, BranchCommit, CommitCheck, Committed, Ending, Failure, Hash, Inspection,
    Kind, MergedFiles, NOT_YET, Observation, Phase, Preparation, Reading, Response, Time, Tree, WaitId,
    WaitKind, Want, WorkspaceView, is_voided_by_undone_edit, outcome,
};

use super::{Happening, Position, Step, World, runs_mode_for_each};

pub(crate) struct Move {
    pub(crate) at: Address,
    pub(crate) happening: Happening,
    pub(crate) changes_files: bool,
    pub(crate) observation: Option<Observation>,
    /// The earliest time at which the move can happen.
    pub(crate) due: Time,
}

impl Move {
    pub(crate) fn new(at: &Address, happening: Happening, observation: Observation) -> Self {
        let at = at.clone();
        let observation = Some(observation);
        Self {
            at,
            happening,
            changes_files: false,
            observation,
            due: Time::default(),
        }
    }

    fn timer(attempt: AttemptId, due: Time, happening: Happening) -> Self {
        Self {
            due,
            ..Self::new(
                &attempt.at.clone(),
                happening,
                Observation::TimerFired { attempt },
            )
        }
    }

    pub(crate) fn edit(at: &Address) -> Self {
        let at = at.clone();
        let happening = Happening::Edited;
        Self {
            at,
            happening,
            changes_files: true,
            observation: None,
            due: Time::default(),
        }
    }

    pub(crate) fn ending(
        position: &Position,
        attempt: &AttemptId,
        (happening, ending): (Happening, Ending),
        changes_files: bool,
    ) -> Self {
        let ended = Observation::CallEnded {
            attempt: attempt.clone(),
            ending,
            tree: Some((position.edits + u32::from(changes_files)).to_string()),
            usage: None,
            millis: 0,
            conversation: None,
            adopted: false,
            reused: None,
        };
        Self {
            changes_files,
            ..Self::new(&attempt.at, happening, ended)
        }
    }

    pub(crate) fn response(at: &Address, wait: WaitId, (happening, response): (Happening, Response)) -> Self {
        let by = "a person".to_owned();
        let text = Some(Hash::default());
        Self::new(
            at,
            happening,
            Observation::PersonResponded {
                wait,
                by,
                response,
                text,
                tree: None,
            },
        )
    }

    /// What a driver records just before the move's own observation.
    pub(crate) fn preamble(&self, position: &Position) -> Option<Observation> {
        // The name changes with each response, so that a person's earlier word never covers it.
        let file = || position.run.state.closed_waits.len().to_string();
        match (&self.happening, &self.observation) {
            (Happening::RepliesAfterEdit, Some(Observation::CallEnded { attempt, .. })) => {
                Some(Observation::EditedMeanwhile {
                    attempt: attempt.clone(),
                })
            }
            (Happening::PassesAfterUndoneEdit, Some(Observation::CallEnded { attempt, .. })) => {
                Some(Observation::FilesRewritten {
                    attempt: attempt.clone(),
                    paths: vec![file()],
                })
            }
            (Happening::PassesAfterOutsideEdit, Some(Observation::CallEnded { attempt, .. })) => {
                Some(Observation::EditedFromOutside {
                    attempt: attempt.clone(),
                    paths: vec![file()],
                    trees: Vec::new(),
                })
            }
            (Happening::Commits, _) if position.run.state.delivery.ending.is_some() => {
                let to = BranchCommit {
                    commit: String::new(),
                    tree: String::new(),
                    passed: position.tree(),
                    left_out: Vec::new(),
                };
                Some(Observation::BranchMoved { to })
            }
            (Happening::CommitFailsItsCheck, _) => Some(Observation::CommitChecked {
                check: CommitCheck {
                    passed: position.tree(),
                    failure: Some(Hash::default()),
                    ..CommitCheck::default()
                },
            }),
            (Happening::HeldForApproval, _) => {
                let mut inspection = Inspection::default();
                inspection.protected.insert(file(), String::new());
                Some(match position.run.state.worktree_of(&self.at) {
                    Some((at, _)) => Observation::WorktreeInspected {
                        at: at.clone(),
                        inspection,
                    },
                    None => Observation::ChangeInspected { inspection },
                })
            }
            _ => None,
        }
    }

    /// The same reply, after somebody has edited the files.
    #[cfg(feature = "testing")]
    pub(crate) fn after_edit(&self, position: &Position) -> Option<Self> {
        let Some(Observation::CallEnded {
            attempt,
            ending: reply @ Ending::Replied { .. },
            ..
        }) = &self.observation
        else {
            return None;
        };
        Some(Self::ending(
            position,
            attempt,
            (Happening::RepliesAfterEdit, reply.clone()),
            true,
        ))
    }

    pub(crate) fn step(&self) -> Step {
        Step {
            phase: self.at.label(),
            happening: self.happening.clone(),
            changes_files: self.changes_files,
        }
    }
}

impl World<'_> {
    /// The next move, if the driver makes it immediately and it has only one possible result.
    pub(crate) fn forced(&self, position: &Position) -> Option<Move> {
        let state = &position.run.state;
        match &state.work()[..] {
            [Want::Wake(attempt, due)] if state.waits.is_empty() => {
                Some(Move::timer(attempt.clone(), *due, Happening::GoesOn))
            }
            work => <[_; 1]>::try_from(self.preparations(position, work))
                .ok()
                .map(|[only]| only),
        }
    }

    /// Every possible next move, with the most ordinary first.
    pub(crate) fn possible(&self, position: &Position) -> Vec<Move> {
        let wants = position.run.state.wants();
        let mut moves = self.preparations(position, &wants);
        if !moves.is_empty() {
            return moves;
        }
        for want in wants {
            match want {
                Want::Call(attempt) | Want::Stop(attempt) => moves.extend(self.endings(position, &attempt)),
                Want::Wake(attempt, due) => moves.push(Move::timer(attempt, due, Happening::GoesOn)),
                Want::Commit(attempt, _, passed) => moves.extend(commits(position, &attempt, passed)),
                Want::Merge(attempt, _) => moves.extend(self.merges(position, &attempt)),
                Want::Person(wait, deadline) => {
                    moves.extend(self.responses(position, wait));
                    if let Some((attempt, due)) = deadline {
                        moves.push(Move::timer(attempt, due, Happening::DeadlinePasses));
                    }
                }
                _ => {}
            }
        }
        moves
    }

    /// The driver prepares a phase before anything else can happen.
    fn preparations(&self, position: &Position, work: &[Want]) -> Vec<Move> {
        if position.run.state.delivery.branch.is_none() && self.has_branch {
            let branch = Branch {
                name: String::new(),
                commit: String::new(),
                tree: String::new(),
                exists: false,
            };
            return vec![Move::new(
                &Address::default(),
                Happening::GoesOn,
                Observation::BranchChosen { branch },
            )];
        }
        let Some(Want::Prepare(attempt)) = work.iter().find(|want| matches!(want, Want::Prepare(_))) else {
            return Vec::new();
        };
        let prepared = |preparation: Preparation| {
            let state = &position.run.state;
            let is_for_each = || {
                self.workflow
                    .phase(state, &attempt.at)
                    .is_some_and(Phase::is_for_each)
            };
            let happening = match &preparation {
                Preparation::Skip => Happening::Skipped,
                Preparation::Failed { .. } => Happening::TemplateFails,
                Preparation::Parts { parts, .. } | Preparation::Worktrees { parts, .. } if is_for_each() => {
                    Happening::FansOut(parts.len())
                }
                _ => Happening::GoesOn,
            };
            let view = WorkspaceView::of_tree(position.tree());
            Move::new(
                &attempt.at,
                happening,
                Observation::PhasePrepared {
                    attempt: attempt.clone(),
                    view,
                    preparation,
                },
            )
        };
        let mut texts = self.texts.lock().unwrap_or_else(PoisonError::into_inner);
        let state = &position.run.state;
        let is_nested = self
            .workflow
            .phase(state, &attempt.at)
            .is_some_and(runs_mode_for_each);
        let items = if is_nested { self.nested_items } else { self.items };
        let possible = self.explorer.preparations(state, &attempt.at, items, &mut texts);
        let phase = self.workflow.phase(state, &attempt.at);
        // In a fan-out this would multiply the states.
        let may_be_held = state.fans.is_empty() && phase.is_some_and(|phase| phase.once || phase.as_user);
        let held = possible.first().filter(|_| may_be_held).map(|first| Move {
            happening: Happening::HeldForApproval,
            ..prepared(first.clone())
        });
        // The run may go back for evidence instead, or keep an earlier pass.
        let held = held.filter(|held| {
            let mut after = position.clone();
            self.make(&mut after, held, state.updated).is_ok()
                && after
                    .run
                    .state
                    .waits
                    .values()
                    .any(|wait| wait.kind == WaitKind::Protected)
        });
        possible.into_iter().map(prepared).chain(held).collect()
    }

    fn endings(&self, position: &Position, attempt: &AttemptId) -> Vec<Move> {
        let state = &position.run.state;
        let Some(phase) = self.workflow.phase(state, &attempt.at) else {
            return Vec::new();
        };
        let mut endings = match &phase.kind {
            Kind::Run { exits, .. } => exit_statuses(exits, phase.poll.is_some()),
            _ => self
                .explorer
                .readings(state, &attempt.at)
                .into_iter()
                .map(reply)
                .collect(),
        };
        let failures = [
            (Happening::Fails, Failure::Error),
            (Happening::TimesOut, Failure::Timeout),
            (Happening::Interrupted, Failure::Interrupted),
        ];
        let of_agents = phase.role().map(|_| (Happening::NeedsLogin, Failure::LoggedOut));
        endings.extend(failures.into_iter().chain(of_agents).map(|(happening, failure)| {
            (
                happening,
                Ending::Failed {
                    failure,
                    detail: Hash::default(),
                },
            )
        }));
        // If a call writes although its tools forbid it, its ending does not matter, so one ending is enough.
        let changing = if phase.changes_files() {
            endings.len()
        } else {
            usize::from(phase.tools.is_some())
        };
        let with_changes = endings[..changing].iter().map(|ending| (ending, true));
        let all = endings.iter().map(|ending| (ending, false)).chain(with_changes);
        // Only for a call with no changing ending above: otherwise an outside edit is equivalent to the
        // call's own.
        let after_edit = endings.iter().filter_map(|(happening, ending)| match happening {
            Happening::Exits(status) if changing == 0 => {
                Some(((Happening::ExitsAfterEdit(*status), ending.clone()), true))
            }
            _ => None,
        });
        let is_reader = phase.role().is_some() && !phase.changes_files() && phase.tools.is_some();
        // In a fan-out this would multiply the states, so there only the property tests try it.
        let while_reading = if is_reader && state.fans.is_empty() {
            endings.first()
        } else {
            None
        };
        let may_be_undone = phase.role().is_none()
            && state.fans.is_empty()
            && is_voided_by_undone_edit(self.workflow, state, &attempt.at);
        let undone = endings.first().filter(|_| may_be_undone);
        // For a command that is not meant to write, this is no different from the other edits.
        let while_writing = endings
            .first()
            .filter(|_| phase.role().is_none() && phase.writes() && state.fans.is_empty());
        all.map(|(ending, changes_files)| (ending.clone(), changes_files))
            .chain(after_edit)
            .chain(undone.map(|(_, ending)| ((Happening::PassesAfterUndoneEdit, ending.clone()), false)))
            .chain(
                while_writing.map(|(_, ending)| ((Happening::PassesAfterOutsideEdit, ending.clone()), true)),
            )
            .chain(while_reading.map(|(_, ending)| ((Happening::RepliesAfterEdit, ending.clone()), true)))
            .map(|(ending, changes_files)| Move::ending(position, attempt, ending, changes_files))
            .collect()
    }

    /// Other parts may have landed anything, so any merge may change the files.
    fn merges(&self, position: &Position, attempt: &AttemptId) -> Vec<Move> {
        let phase = self.workflow.phase(&position.run.state, &attempt.at);
        let may_conflict = phase.is_some_and(|phase| matches!(phase.kind, Kind::Merge));
        let results = [
            (Happening::Merges, true),
            (Happening::Merges, false),
            (Happening::MergeFails, false),
        ];
        let ending = |(happening, changes_files): (Happening, bool)| {
            let files = (happening != Happening::MergeFails).then(|| MergedFiles {
                tree: (position.edits + u32::from(changes_files)).to_string(),
                conflicts: Vec::from_iter((happening == Happening::Conflicts).then(String::new)),
                ..MergedFiles::default()
            });
            let ended = Observation::MergeEnded {
                attempt: attempt.clone(),
                files,
                text: None,
            };
            Move {
                changes_files,
                ..Move::new(&attempt.at, happening, ended)
            }
        };
        results
            .into_iter()
            .chain(may_conflict.then_some((Happening::Conflicts, true)))
            .map(ending)
            .collect()
    }

    fn responses(&self, position: &Position, id: WaitId) -> Vec<Move> {
        let state = &position.run.state;
        let wait = &state.waits[&id];
        let responses = match (
            wait.kind,
            self.workflow.phase(state, &wait.at).map(|phase| &phase.kind),
        ) {
            (WaitKind::Approval, Some(Kind::Approve { choices, .. })) => {
                let names = [outcome::APPROVED, outcome::REJECTED]
                    .map(str::to_owned)
                    .into_iter()
                    .chain(choices.clone());
                names
                    .map(|outcome| (Happening::Decided(outcome.clone()), Response::Decide { outcome }))
                    .collect()
            }
            (WaitKind::Protected, _) => {
                let outcome = outcome::APPROVED.to_owned();
                vec![(Happening::Decided(outcome.clone()), Response::Decide { outcome })]
            }
            (WaitKind::Question, _) => vec![(Happening::Answered, Response::Answer)],
            (WaitKind::Exhausted, _) if !self.explorer.may_extend(state, &wait.at) => Vec::new(),
            (WaitKind::Exhausted, _) => vec![(Happening::Extended, Response::Extend { rounds: 1 })],
            _ => vec![(Happening::Retried, Response::Retry)],
        };
        let responses = responses
            .into_iter()
            .map(|response| Move::response(&wait.at, id, response));
        responses.chain([Move::edit(&wait.at)]).collect()
    }
}

fn reply(reading: Reading) -> (Happening, Ending) {
    let happening = match &reading {
        Reading::Verdict { value, .. } => Happening::Replies(Some(value.clone())),
        Reading::Ungated => Happening::Replies(None),
        _ => Happening::RepliesUnreadably,
    };
    (
        happening,
        Ending::Replied {
            replies: vec![Hash::default()],
            output: Hash::default(),
            reading,
        },
    )
}

/// Status 0, each status named in `exits`, and one non-zero status that is not named.
fn exit_statuses(exits: &BTreeMap<i32, String>, polls: bool) -> Vec<(Happening, Ending)> {
    let usual = [0]
        .into_iter()
        .chain((1..=255).find(|status| !exits.contains_key(status)));
    let statuses = usual
        .chain(exits.keys().copied().filter(|status| *status != 0))
        .chain(polls.then_some(NOT_YET));
    statuses
        .map(|status| {
            (
                if polls && status == NOT_YET {
                    Happening::HasNoAnswerYet
                } else {
                    Happening::Exits(status)
                },
                Ending::Exited {
                    status,
                    output: Hash::default(),
                },
            )
        })
        .collect()
}

fn commits(position: &Position, attempt: &AttemptId, passed: Option<Tree>) -> impl Iterator<Item = Move> {
    let is_fresh = passed == Some(Tree::Git(position.tree()));
    let tried = if is_fresh {
        (Happening::Commits, Committed::As(String::new()))
    } else {
        (Happening::CommitFails, Committed::TreeChanged)
    };
    let is_checked = is_fresh && position.run.state.delivery.branch.is_none();
    let failures = [Happening::CommitFails]
        .into_iter()
        .chain(is_checked.then_some(Happening::CommitFailsItsCheck));
    let failures = failures.map(|happening| (happening, Committed::Failed(Hash::default())));
    [tried].into_iter().chain(failures).map(|(happening, result)| {
        Move::new(
            &attempt.at,
            happening,
            Observation::CommitEnded {
                attempt: attempt.clone(),
                result,
            },
        )
    })
}
