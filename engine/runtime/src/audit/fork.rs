//! A new run that begins with part of another.

use std::sync::Arc;

use gatefold_core::{
    Address, Ending, Event, Fact, Failure, Observation, RunId, State, Texts, Workflow, decide,
};
use gatefold_store::Head;

use super::replay::{Fed, Replay, Variation};
use crate::log::Writer;
use crate::{Engine, Error, Result, Run};

/// A fork that has been worked out, and of which nothing is recorded yet.
#[non_exhaustive]
pub struct Fork {
    /// Its mode.
    pub workflow: Arc<Workflow>,
    /// Where it stands.
    pub state: State,
    /// The parent's last event before the fork. An observation is never parted from its decisions.
    pub at: Head,
    /// The git tree as its last kept event left it.
    pub tree: Option<String>,
    /// Every git tree that its events name.
    pub trees: Vec<String>,
    /// The visits whose results and responses it keeps, once for each.
    pub kept: Vec<Address>,
    /// Those that came before the fork, but no longer hold under its mode or inputs.
    pub dropped: Vec<Address>,
    parent: RunId,
    other_mode: bool,
    other_inputs: Vec<String>,
    events: Vec<Event>,
    texts: Texts,
}

#[doc(hidden)]
impl Engine {
    /// Works out what a fork of the run after event `seq` would keep. Under a variation that is each result whose
    /// prompt, command or question is still the same, on the same files.
    pub async fn plan_fork(&self, id: &RunId, seq: u64, variation: &Variation) -> Result<Fork> {
        let (parent, mut history) = (self.load(id).await?, self.history(id).await?);
        Error::check_event(id, seq, history.len())?;
        let decisions =
            history[seq as usize..].iter().take_while(|entry| matches!(entry.event.fact, Fact::Decided(_)));
        history.truncate(seq as usize + decisions.count());

        // Without a variation, only another version of Gatefold could word a prompt differently.
        let is_plain = variation.workflow.is_none() && variation.inputs.is_empty();
        let mut replay = Replay::new(self, &parent, variation, is_plain).await?;
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        for entry in &history {
            let is_failure = matches!(
                entry.event.fact,
                Fact::Observed(Observation::CallEnded { ending: Ending::Failed { .. }, .. })
            );
            match replay.feed(entry).await?.filter(|_| !is_failure) {
                Some((at, Fed::Taken)) => kept.push(at),
                Some((at, _)) => dropped.push(at),
                None => {}
            }
        }
        if replay.is_behind() {
            replay.prepare_all().await?;
        }
        let Replay { workflow, state, events, mut texts, .. } = replay;
        self.fetch(id, events.iter().flat_map(|event| event.fact.texts()).collect::<Vec<_>>(), &mut texts)
            .await?;
        let observations = events
            .iter()
            .filter_map(|event| if let Fact::Observed(seen) = &event.fact { Some(seen) } else { None });
        let trees: Vec<_> = observations.filter_map(Observation::tree).map(str::to_owned).collect();
        let (at, tree) = (history.last().map(|entry| entry.head).unwrap_or_default(), trees.last().cloned());
        let (other_mode, other_inputs) =
            (state.definition != parent.state.definition, variation.inputs.keys().cloned().collect());
        Ok(Fork {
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
    /// Calls that were under way begin again, but a `once` call waits for a person. Open questions are asked again.
    pub async fn fork(&self, fork: Fork, id: RunId, by: String, setup: &str, queue: String) -> Result<Run> {
        let Fork { workflow, mut state, mut events, mut texts, parent, at, other_mode, other_inputs, .. } =
            fork;
        let delegated = state.hosting.delegation.iter().map(|open| open.attempt.clone());
        let mut last = Vec::new();
        for attempt in state.calls().chain(delegated) {
            let may_have_acted = workflow.phase(&state, &attempt.at).is_some_and(|phase| phase.once);
            let failure = if may_have_acted { Failure::Interrupted } else { Failure::NeverStarted };
            last.push(Observation::lost(
                attempt,
                Ending::Failed { failure, detail: texts.add(format!("it belongs to run {parent}")) },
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
        for observation in &last {
            events.extend(decide(&workflow, &mut state, self.now(), observation)?);
        }
        let mut writer =
            Writer::with_staged(self.clone(), Run { id, head: Head::default(), state }, events, texts);
        writer.commit_first().await?;
        Ok(writer.run)
    }
}
