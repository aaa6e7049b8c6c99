//! Finds where a recorded run would diverge under another mode or other inputs.

use std::collections::BTreeSet;

use gatefold_core::{Address, Decision, Fact, Observation, RunId, Stage, State, UsageTotal, WaitKind};

use super::counted::{CountedEvents, Lineage};
use super::replay::{Fed, Replay, Variation};
use crate::{Engine, Result};

/// What [`Engine::what_if`] found.
#[derive(Clone, Debug)]
pub struct WhatIf {
    /// None if the run takes the same steps.
    pub difference: Option<Difference>,
    /// The state after the whole history is replayed. What would happen next is unknown.
    pub state: State,
    /// The usage of the recorded calls that the replay did not need.
    pub unused: UsageTotal,
    /// The events whose results were used although their prompt, command or question would have differed.
    pub reworded: Vec<u64>,
}

/// The first step that only one of the two runs takes.
#[derive(Clone, Debug)]
pub struct Difference {
    /// The recorded event at which the runs diverge.
    pub seq: u64,
    /// The first step that only the recorded run took.
    pub recorded: Option<(Address, Milestone)>,
    /// The first step that only the replayed run would take.
    pub instead: Option<(Address, Milestone)>,
}

/// A step that a person would notice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    /// A call of an agent with this role, or of a command.
    #[non_exhaustive]
    Call {
        /// None for a command.
        role: Option<String>,
        /// The round, counted from 1.
        round: u32,
        /// Above 1 for a repair.
        turn: u32,
    },
    /// The phase has this outcome.
    Outcome(String),
    /// The run waits for a person.
    Wait(WaitKind),
    /// The outermost mode returns this outcome.
    End(String),
}

fn milestone(fact: &Fact) -> Option<(Address, Milestone)> {
    let Fact::Decided(decision) = fact else {
        return None;
    };
    let (at, milestone) = match decision {
        Decision::CallStarted {
            attempt, role, round, ..
        } => (
            &attempt.at,
            Milestone::Call {
                role: role.clone(),
                round: *round,
                turn: attempt.turn,
            },
        ),
        Decision::OutcomeReached { at, outcome } => (at, Milestone::Outcome(outcome.name.clone())),
        Decision::WaitOpened { at, kind, .. } => (at, Milestone::Wait(*kind)),
        Decision::ModeEnded { at, outcome } if at.is_root() => (at, Milestone::End(outcome.clone())),
        _ => return None,
    };
    Some((at.clone(), milestone))
}

#[doc(hidden)]
impl Engine {
    /// Replays the run's replies and responses under another mode or other inputs. Makes no calls and records
    /// nothing.
    ///
    /// `counted` has the calls that were unused in other runs, so that a call which a fork has inherited is saved only once.
    pub async fn what_if(
        &self,
        id: &RunId,
        variation: &Variation,
        counted: &mut CountedEvents,
    ) -> Result<WhatIf> {
        let run = self.load(id).await?;
        let history = self.history(id).await?;
        let lineage = Lineage::of(id, &history);
        let mut replay = Replay::new(self, &run, variation, true).await?;
        let mut recorded = Vec::new();
        let mut other = Vec::new();
        let mut unused = UsageTotal::default();
        let mut reworded = Vec::new();
        let mut agent_attempts = BTreeSet::new();
        for entry in &history {
            let seq = entry.head.seq;
            let fact = &entry.event.fact;
            match (replay.feed(entry).await?.map(|(_, fed)| fed), fact) {
                (Some(Fed::Reworded), _) => reworded.push(seq),
                (
                    Some(Fed::Unused),
                    Fact::Observed(Observation::CallEnded {
                        attempt,
                        ending,
                        usage,
                        millis,
                        ..
                    }),
                ) if ending.has_run() && counted.insert(&lineage, entry) => {
                    unused.add_call(agent_attempts.contains(attempt).then_some(*usage), *millis);
                }
                (
                    _,
                    Fact::Decided(Decision::CallStarted {
                        attempt,
                        role: Some(_),
                        ..
                    }),
                ) => {
                    agent_attempts.insert(attempt);
                }
                _ => {}
            }
            if seq == history.len() as u64 && (replay.is_behind() || run.state.stage != Stage::Active) {
                replay.prepare_all().await?;
            }
            if let Some(step) = milestone(fact) {
                recorded.push((seq, step));
            }
            other.extend(
                replay
                    .events
                    .drain(..)
                    .filter_map(|event| milestone(&event.fact))
                    .map(|step| (seq, step)),
            );
        }
        let only_in = |own: &[(u64, (Address, Milestone))], theirs: &[(u64, _)]| {
            let theirs: BTreeSet<_> = theirs.iter().map(|(_, step)| step).collect();
            own.iter().find(|(_, step)| !theirs.contains(step)).cloned()
        };
        let instead = only_in(&other, &recorded);
        let recorded = only_in(&recorded, &other);
        let seq = recorded.iter().chain(&instead).map(|(seq, _)| *seq).min();
        let difference = seq.map(|seq| Difference {
            seq,
            recorded: recorded.map(|(_, step)| step),
            instead: instead.map(|(_, step)| step),
        });
        Ok(WhatIf {
            difference,
            state: replay.state,
            unused,
            reworded,
        })
    }
}
