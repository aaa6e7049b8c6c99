//! Forks: new runs that start from a prefix of another run's history.

use std::collections::BTreeSet;
use std::sync::Arc;

use gatefold_core::{
    Address, CallName, Decision, Ending, Event, Fact, Failure, Observation, RunId, State, Texts, Workflow,
    decide,
};
use gatefold_store::Head;

use super::replay::{Fed, Replay, Variation};
use crate::log::writer::Writer;
use crate::{Engine, Entry, Error, Result, Run};

/// A planned fork. Nothing has been recorded yet.
pub struct Fork {
    /// The fork's workflow.
    pub workflow: Arc<Workflow>,
    /// The fork's state after the kept events.
    pub state: State,
    /// The parent's last event before the fork. An observation is never separated from its decisions.
    pub at: Head,
    /// The git tree after the last kept event.
    pub tree: Option<String>,
    /// Every git tree that the kept events refer to.
    pub trees: Vec<String>,
    /// The visit of each kept result or response.
    pub kept: Vec<Address>,
    /// The visit of each result or response before the fork point that the new mode or inputs invalidate.
    pub dropped: Vec<Address>,
    /// The `once` calls that the parent started but the fork's history lacks. The fork asks a person before
    /// making any of them.
    pub inherited: BTreeSet<CallName>,
    parent: RunId,
    other_mode: bool,
    other_inputs: Vec<String>,
    events: Vec<Event>,
    texts: Texts,
}

#[doc(hidden)]
impl Engine {
    /// Plans a fork of the run after event `seq`. With a variation, a result is kept only if its prompt,
    /// command or question and its files are unchanged.
    pub async fn plan_fork(&self, id: &RunId, seq: u64, variation: &Variation) -> Result<Fork> {
        let parent = self.load(id).await?;
        let whole_history = self.history(id).await?;
        Error::check_event(id, seq, whole_history.len())?;
        let decisions = whole_history[seq as usize..]
            .iter()
            .take_while(|entry| matches!(entry.event.fact, Fact::Decided(_)));
        let history = &whole_history[..seq as usize + decisions.count()];

        // Without a variation, only another version of Gatefold could word a prompt differently.
        let is_plain = variation.workflow.is_none() && variation.inputs.is_empty();
        let mut replay = Replay::new(self, &parent, variation, is_plain).await?;
        let mut kept = Vec::new();
        let mut dropped = Vec::new();
        for entry in history {
            let is_failure = matches!(
                entry.event.fact,
                Fact::Observed(Observation::CallEnded {
                    ending: Ending::Failed { .. },
                    ..
                })
            );
            match replay.feed(entry).await? {
                _ if is_failure => {}
                Some((at, Fed::Taken)) => kept.push(at),
                Some((at, _)) => dropped.push(at),
                None => {}
            }
        }
        if replay.is_behind() {
            replay.prepare_all().await?;
        }
        let Replay {
            workflow,
            state,
            events,
            mut texts,
            ..
        } = replay;
        self.fetch(
            id,
            events
                .iter()
                .flat_map(|event| event.fact.texts())
                .collect::<Vec<_>>(),
            &mut texts,
        )
        .await?;
        let observations = events.iter().filter_map(|event| {
            if let Fact::Observed(seen) = &event.fact {
                Some(seen)
            } else {
                None
            }
        });
        let trees: Vec<_> = observations
            .flat_map(Observation::trees)
            .map(str::to_owned)
            .collect();
        let at = history.last().map(|entry| entry.head).unwrap_or_default();
        let of_run = events
            .iter()
            .filter(|event| state.worktree_of_event(&event.fact).is_none());
        let tree = of_run.rev().find_map(|event| match &event.fact {
            Fact::Observed(seen) => seen.tree().map(str::to_owned),
            Fact::Decided(_) => None,
        });
        let other_mode = variation.workflow.is_some() && state.definition != parent.state.definition;
        let other_inputs = variation.inputs.keys().cloned().collect();
        let inherited = once_calls_left_out(&workflow, &whole_history, &events);
        Ok(Fork {
            inherited,
            other_mode,
            other_inputs,
            workflow,
            state,
            at,
            tree,
            trees,
            kept,
            dropped,
            parent: parent.id,
            events,
            texts,
        })
    }

    /// Records the fork as the run `id`, which any driver can then take over. The parent is only read.
    ///
    /// Calls in flight start again, except that a `once` call waits for a person. Open questions are asked
    /// again. A fork of an export file, or of an import that was never resumed, [is inert](Self::is_inert).
    pub async fn fork(&self, fork: Fork, id: RunId, by: String, setup: &str, queue: String) -> Result<Run> {
        let Fork {
            workflow,
            mut state,
            mut events,
            mut texts,
            parent,
            at,
            other_mode,
            other_inputs,
            inherited,
            ..
        } = fork;
        let is_foreign = self.history_through(&parent, at).await?.is_none() || self.is_inert(&parent).await?;
        let delegated = state.hosting.delegation.iter().map(|open| open.attempt.clone());
        let mut last = Vec::new();
        for attempt in state.calls().chain(delegated) {
            let may_have_acted = workflow
                .phase(&state, &attempt.at)
                .is_some_and(|phase| phase.once);
            let failure = if may_have_acted {
                Failure::Interrupted
            } else {
                Failure::NeverStarted
            };
            last.push(Observation::lost(
                attempt,
                Ending::Failed {
                    failure,
                    detail: texts.add(format!("it belongs to run {parent}")),
                },
            ));
        }
        last.push(Observation::RunForked {
            parent,
            parent_seq: at.seq,
            parent_hash: at.hash,
            by,
            setup: texts.add(setup),
            queue,
            other_mode,
            other_inputs,
        });
        if !inherited.is_empty() {
            last.push(Observation::OnceCallsInherited {
                calls: inherited.into_iter().collect(),
            });
        }
        for observation in &last {
            events.extend(decide(&workflow, &mut state, self.now(), observation)?);
        }
        let mut writer = Writer::with_staged(
            self.clone(),
            Run {
                id,
                head: Head::default(),
                state,
            },
            events,
            texts,
        );
        if is_foreign {
            writer.make_inert();
        }
        writer.commit_first().await?;
        Ok(writer.run)
    }

    /// The run's history, if this store has it and it passes through `head`.
    async fn history_through(&self, id: &RunId, head: Head) -> Result<Option<Vec<Entry>>> {
        if self.store().head(id).await?.seq == 0 {
            return Ok(None);
        }
        Ok(Some(self.history(id).await?).filter(|history| history.iter().any(|entry| entry.head == head)))
    }
}

/// The calls of the fork's `once` phases that the parent's whole history has, and `kept` does not.
fn once_calls_left_out(workflow: &Workflow, history: &[Entry], kept: &[Event]) -> BTreeSet<CallName> {
    let started = |event: &Event| match &event.fact {
        Fact::Decided(Decision::CallStarted { attempt, .. }) => Some(attempt.clone()),
        _ => None,
    };
    let held = history.iter().filter_map(|entry| match &entry.event.fact {
        Fact::Observed(Observation::CallEnded { attempt, ending, .. }) if ending.was_held() => {
            Some(attempt.clone())
        }
        _ => None,
    });
    let passed_over = BTreeSet::from_iter(kept.iter().filter_map(started).chain(held));
    let mut state = State::default();
    let mut calls = BTreeSet::new();
    for Entry { event, .. } in history {
        if let Fact::Observed(Observation::OnceCallsInherited { calls: inherited }) = &event.fact {
            calls.extend(inherited.iter().cloned());
        }
        calls.extend(
            started(event)
                .filter(|call| !passed_over.contains(call))
                .map(|call| state.call_name(&call.at)),
        );
        state.evolve(event);
    }
    let once = workflow.once_phases();
    calls.retain(|call| once.contains(call.phase.as_str()));
    calls
}
