//! Reading a run's log into state, and adding to it.

use std::collections::BTreeSet;

use gatefold_core::{
    Address, Event, Fact, Hash, Observation, RunId, State, Texts, Workflow, decide, texts_for,
};
use gatefold_store::{Commit, Head, LeaseToken, StoreError};

use crate::{Engine, Error, Result};

/// Loading a run folds about this many events at most.
const EVENTS_PER_SNAPSHOT: u64 = 256;
/// A large state is saved less often, so that snapshots add no more than this to the cost of an event.
const SNAPSHOT_BYTES_PER_EVENT: u64 = 16;

/// A run as of some event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Its name.
    pub id: RunId,
    /// The last event that `state` takes in.
    pub head: Head,
    /// Where it stands.
    pub state: State,
}

/// An event, with its place in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its number and its hash.
    pub head: Head,
    /// What happened.
    pub event: Event,
}

impl Run {
    /// The run before its first event. [`Engine::advance`] takes it forward.
    pub fn unread(id: RunId) -> Self {
        Self { id, head: Head::default(), state: State::default() }
    }
}

/// A run that is being added to. Its state runs ahead of its head by the events that are staged.
pub(crate) struct Writer {
    pub(crate) engine: Engine,
    pub(crate) run: Run,
    /// The texts that staged events name, and those that the next steps may read.
    pub(crate) texts: Texts,
    staged: Vec<Event>,
    next_snapshot: u64,
}

impl Writer {
    pub(crate) fn new(engine: Engine, run: Run) -> Self {
        // Aligned, so that writers who each add only a few events still come upon it.
        let next_snapshot = (run.head.seq + 1).next_multiple_of(EVENTS_PER_SNAPSHOT);
        Self { engine, run, texts: Texts::default(), staged: Vec::new(), next_snapshot }
    }

    pub(crate) fn staged(&self) -> usize {
        self.staged.len()
    }

    pub(crate) async fn fetch_for(&mut self, workflow: &Workflow, at: &Address) -> Result<()> {
        self.engine.fetch(&self.run.id, texts_for(workflow, &self.run.state, at), &mut self.texts).await
    }

    pub(crate) fn stage(&mut self, workflow: &Workflow, observation: &Observation) -> Result<()> {
        self.staged.extend(decide(workflow, &mut self.run.state, self.engine.now(), observation)?);
        Ok(())
    }

    /// Makes the staged events durable and returns them. If somebody else appended first, it drops them, loads
    /// the run again and returns None.
    pub(crate) async fn commit(&mut self, lease: Option<LeaseToken>) -> Result<Option<Vec<Event>>> {
        let events = std::mem::take(&mut self.staged);
        if events.is_empty() {
            return Ok(Some(events));
        }
        let named = events.iter().flat_map(|event| match &event.fact {
            Fact::Observed(observation) => observation.texts(),
            Fact::Decided(_) => Vec::new(),
        });
        let blobs = named.collect::<BTreeSet<_>>().into_iter().map(|hash| {
            let text = self.texts.get(hash).ok_or_else(|| Error::MissingText(self.run.id.clone(), hash))?;
            Ok(text.as_str().as_bytes().to_vec())
        });
        let blobs = blobs.collect::<Result<Vec<_>>>()?;
        let commit = Commit::new(self.run.id.clone(), self.run.head, events.iter().map(Event::encode))
            .with_blobs(blobs)
            .with_snapshot(self.snapshot_if_due(self.run.head.seq + events.len() as u64))
            .under(lease);
        match self.engine.store().append(commit).await {
            Ok(head) => {
                tracing::debug!(run = %self.run.id, seq = head.seq, events = events.len(), "committed");
                self.run.head = head;
                Ok(Some(events))
            }
            Err(StoreError::Conflict { .. }) => {
                self.run = self.engine.load(&self.run.id).await?;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn snapshot_if_due(&mut self, seq: u64) -> Option<Vec<u8>> {
        let snapshot = (seq >= self.next_snapshot).then(|| self.run.state.snapshot())?;
        self.next_snapshot = seq + EVENTS_PER_SNAPSHOT.max(snapshot.len() as u64 / SNAPSHOT_BYTES_PER_EVENT);
        Some(snapshot)
    }
}

/// Keeps memory from growing with the length of a run.
pub(crate) fn forget_unneeded(texts: &mut Texts, workflow: &Workflow, state: &State) {
    let needed: BTreeSet<Hash> = state.visits.keys().flat_map(|at| texts_for(workflow, state, at)).collect();
    texts.retain(|hash| needed.contains(&hash));
}
