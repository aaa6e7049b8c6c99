//! Each decision in words.

use gatefold_core::{
    Cause, Decision, Delay, MergeSource, Origin, Outcome, Staleness, Time, Tree, WaitKind, Work,
};

use super::EventFormatter;
use crate::text::{counted, format_duration, local_time, truncate};

impl EventFormatter<'_> {
    pub(super) fn decision(&mut self, decision: &Decision, now: Time) -> Option<(String, bool)> {
        let words = match decision {
            Decision::ModeEntered { at, mode, .. } if at.is_root() => {
                return Some((
                    format!("run {} of `{mode}` begins on {}", self.run, local_time(now, "%F")),
                    true,
                ));
            }
            Decision::PhaseEntered {
                origin: Origin::Route { from, outcome },
                ..
            } => {
                format!("entered, since `{from}` gave `{outcome}`")
            }
            Decision::PhaseEntered {
                origin: Origin::Parent,
                ..
            } => "entered, since the parent left the order".into(),
            Decision::PhaseEntered {
                at,
                origin: Origin::Required { by },
                ..
            } if by == at.phase() => "entered again, since not all of it passed on the present files".into(),
            Decision::FannedOut {
                parts, concurrency, ..
            } => {
                format!("{}, {concurrency} at a time", counted(parts.len() as u64, "part"))
            }
            Decision::ToolDenied { because, .. } => {
                format!("denied, since {}", truncate(&because.to_string(), 160))
            }
            Decision::TaskOpened {
                work: Work::Role { .. },
                ..
            } => return Some(("is spawned".into(), true)),
            Decision::TaskOpened {
                work: Work::Installed { revision, .. },
                ..
            } => format!("is {} of {}", revision.id(), revision.agent),
            Decision::RegistryChangeDue { change, .. } => {
                format!("tells the registry that {}", truncate(&change.to_string(), 200))
            }
            Decision::NoteStored { note, .. } => {
                format!("stores the note {:?} for this run", truncate(&note.key, 80))
            }
            Decision::MessageQueued { to, .. } => format!("sends a message to {}", to.label()),
            Decision::TaskReused { task, .. } => format!("gets {}, which exists", task.label()),
            Decision::AgentSetAside { agent, until, .. } => {
                format!(
                    "{} is set aside for {}",
                    truncate(agent, 80),
                    format_duration(until.since(now))
                )
            }
            Decision::CleanUpBegan { .. } => "the function is told to clean up".into(),
            Decision::TaskReopened { .. } => "is open again".into(),
            Decision::RunContinued { function, .. } => format!("the run continues as new, as {function}"),
            Decision::TaskForced { .. } => "is forced to end by its lead".into(),
            Decision::BundleBuilt { bundle, files, .. } => {
                format!("built {bundle}, of {}", counted(files.len() as u64, "file"))
            }
            Decision::LeadYielded { .. } => "waits for its tasks".into(),
            Decision::LeadCircles { .. } => "is stopped, since it keeps repeating itself".into(),
            Decision::Granted { grant, .. } => format!("{grant} is granted"),
            Decision::ToolRefused { because, .. } => format!("refused, since {because}"),
            Decision::EvidenceRefused {
                required, because, ..
            } => {
                format!("held back, since `{required}` {}", stale(*because))
            }
            Decision::CallStarted {
                attempt, role, round, ..
            } => {
                self.calls_began.insert(attempt.at.clone(), now);
                let who = match (role, attempt.at.task()) {
                    (Some(role), _) => format!("{role} is asked"),
                    (_, Some(_)) if attempt.attempt == 1 => return None,
                    (_, Some(_)) => "starts again".to_owned(),
                    _ => "the command starts".to_owned(),
                };
                let counts = [
                    ("round", *round),
                    ("turn", attempt.turn),
                    ("attempt", attempt.attempt),
                ];
                counts
                    .iter()
                    .filter(|(_, count)| *count > 1)
                    .fold(who, |words, (what, count)| format!("{words}, {what} {count}"))
            }
            Decision::RetryScheduled {
                delay: Some((delay, until)),
                ..
            } => {
                let why = match delay {
                    Delay::RateLimit => "waits out the rate limit for",
                    Delay::Outage => "waits out the outage for",
                    Delay::Poll => "looks again in",
                    Delay::BackOff => "tries again in",
                };
                format!("{why} {}", format_duration(until.since(now)))
            }
            Decision::RepairRequested { problem, .. } => format!("the reply is sent back, since {problem}"),
            Decision::OutcomeReached { outcome, .. } => {
                return Some((reached(outcome)?, outcome.cause == Cause::Template));
            }
            Decision::ArtifactWritten { name, .. } => format!("wrote {name}"),
            Decision::ArtifactSetAside { name, to, .. } => format!("keeps the earlier {name} as {to}"),
            Decision::EvidenceVoided { .. } => {
                "has been edited, so its pass no longer satisfies `requires`".into()
            }
            Decision::RuleBroken { rule } => format!(
                "the files have not passed, since they break the rule: {}",
                truncate(rule, 200)
            ),
            Decision::LastCommitDue { .. } | Decision::ModeAdopted { .. } => return None,
            Decision::WorktreeOpened { base: Some(base), .. } => {
                format!("begins in a worktree at {:.12}", base.commit)
            }
            Decision::WorktreeOpened { .. } => "begins in a worktree".into(),
            Decision::PartDropped { .. } => "is dropped".into(),
            Decision::MergeQueued { .. } => "waits in the merge queue".into(),
            Decision::MergeRequested { request, .. } => match &request.source {
                MergeSource::Branch(tip) => format!("merges the branch at {:.12}", tip.commit),
                MergeSource::Part { at, .. } => {
                    format!("merges the change of {}", truncate(&at.label(), 200))
                }
            },
            Decision::ResultKept { .. } => "is not done again, since its earlier result stands".into(),
            Decision::EvidenceCarried { .. } => {
                "changed only its own caches and reports, which voids no evidence".into()
            }
            Decision::CallRepeated { .. } => "runs again, since files changed while it ran".into(),
            Decision::RoundsExhausted { cap, .. } => format!("has used its {}", counted(*cap, "round")),
            Decision::WaitOpened {
                at,
                wait,
                kind,
                deadline,
                ..
            } => {
                self.waits.insert(*wait, at.clone());
                let is_quoted = matches!(kind, WaitKind::Approval | WaitKind::Question | WaitKind::Stalled);
                match kind {
                    WaitKind::Sleep => {
                        format!(
                            "sleeps for {}",
                            format_duration(deadline.unwrap_or(now).since(now))
                        )
                    }
                    WaitKind::Signal => "waits for a signal".into(),
                    WaitKind::Child => return None,
                    _ => return Some((format!("waits for a person ({wait}, {kind})"), is_quoted)),
                }
            }
            Decision::RunEnded { end } => format!("the run has ended: {end}"),
            Decision::ModeEnded { .. }
            | Decision::HeldForApproval { .. }
            | Decision::PhaseLeft { .. }
            | Decision::CapRaised { .. }
            | Decision::WaitExpired { .. }
            | Decision::CallReopened { .. }
            | Decision::RunReady { .. }
            | Decision::WaitLifted { .. }
            | Decision::CommitRequested { .. }
            | Decision::CallOffered { .. }
            | Decision::CallDelegated { .. }
            | Decision::PartEnded { .. }
            | Decision::WorktreesPlanned { .. }
            | Decision::PartReady { .. }
            | Decision::MergeDequeued { .. }
            | Decision::MergeQueueLeft { .. }
            | Decision::RevisionPinned { .. }
            | Decision::PartsEnded { .. }
            | Decision::CallQueued { .. }
            | Decision::CallDequeued { .. }
            | Decision::TurnKept { .. }
            | Decision::SourcesRead { .. }
            | Decision::PartsAbandoned { .. }
            | Decision::LeadBegan { .. }
            | Decision::TaskStopping { .. }
            | Decision::TaskEnded { .. }
            | Decision::SignalTaken { .. }
            | Decision::TaskBegan { .. }
            | Decision::TasksSeen { .. }
            | Decision::LeadWoken { .. }
            | Decision::ModeEntered { .. }
            | Decision::PhaseEntered { .. }
            | Decision::TaskOpened { .. }
            | Decision::RetryScheduled { .. } => return None,
        };
        Some((words, false))
    }
}

fn stale(because: Staleness) -> &'static str {
    match because {
        Staleness::TreeChanged => "passed on other files than these",
        Staleness::Overridden => "was settled by an override",
        _ => "has not passed",
    }
}

pub fn cause(cause: Cause) -> Option<String> {
    Some(match cause {
        Cause::Marker { line } => format!("line {line} of the reply"),
        Cause::Report(None) => "the status in the reply".into(),
        Cause::Unreadable(problem) | Cause::Report(Some(problem)) => {
            format!("the reply is unreadable: {problem}")
        }
        Cause::Deadline => "its time has passed".into(),
        Cause::Dropped => "it was given up".into(),
        Cause::Forced => "its lead forced it".into(),
        Cause::Condition => "its condition is false".into(),
        Cause::Template => "it could not be prepared".into(),
        Cause::Attempts => "no attempts are left".into(),
        Cause::ForbiddenWrite => "files changed during a call without write tools".into(),
        Cause::Veto => "the gate's veto holds".into(),
        Cause::Parts { .. } => "its parts have ended".into(),
        Cause::Override => "an override".into(),
        _ => return None,
    })
}

fn reached(outcome: &Outcome) -> Option<String> {
    // An outcome without a cap adds nothing to the reply or write that was already shown.
    if matches!(
        outcome.cause,
        Cause::Reply | Cause::Written | Cause::Returned | Cause::ChildRun
    ) && outcome.cap.is_none()
    {
        return None;
    }
    let round = outcome
        .round
        .zip(outcome.cap)
        .map(|(round, cap)| format!(" in round {round} of {cap}"));
    let tree = match &outcome.tree {
        Some(Tree::Git(hash)) if outcome.passed && outcome.cause != Cause::NestedMode => {
            Some(format!("tree {hash:.8}"))
        }
        _ if outcome.is_done_over_objection() => Some("no pass, since its last verdict objects".to_owned()),
        _ => None,
    };
    let grounds = cause(outcome.cause)
        .into_iter()
        .chain(tree)
        .collect::<Vec<_>>()
        .join(", ");
    let grounds = if grounds.is_empty() {
        grounds
    } else {
        format!(" ({grounds})")
    };
    Some(format!(
        "→ {}{}{grounds}",
        outcome.name,
        round.unwrap_or_default()
    ))
}
