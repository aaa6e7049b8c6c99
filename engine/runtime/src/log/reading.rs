//! Reading a run's log, its state and its texts.

use std::collections::BTreeMap;

use gatefold_core::{
    Address, Event, Fact, Hash, InputValue, Observation, RunId, State, Text, Texts, Time, Workflow,
};
use gatefold_store::Head;
use serde::Serialize;

use crate::{Engine, Error, Result};

/// A run as of some event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The run's id.
    pub id: RunId,
    /// The last event applied to `state`.
    pub head: Head,
    /// The run's state at `head`.
    pub state: State,
}

/// An event, with its place in the log. As JSON it is what `gatefold log --json` prints.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The event's number and hash.
    pub head: Head,
    /// What happened.
    #[doc(hidden)]
    pub event: Event,
}

impl Entry {
    /// When the event happened.
    pub fn time(&self) -> Time {
        self.event.time
    }
}

/// Texts appear as their hashes.
impl Serialize for Entry {
    fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Readable<'a> {
            seq: u64,
            time: String,
            #[serde(flatten)]
            fact: &'a Fact,
            #[serde(skip_serializing_if = "Option::is_none")]
            phase: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            item: Option<&'a str>,
            hash: Hash,
        }
        let head = self.head;
        let Event { time, fact } = &self.event;
        let at = fact.address();
        let phase = at.map(Address::path);
        let item = at.and_then(Address::item);
        Readable {
            seq: head.seq,
            time: time.to_string(),
            fact,
            phase,
            item,
            hash: head.hash,
        }
        .serialize(to)
    }
}

impl Run {
    /// The run before its first event. [`Engine::advance`] takes it forward.
    pub fn unread(id: RunId) -> Self {
        Self {
            id,
            head: Head::default(),
            state: State::default(),
        }
    }
}

#[doc(hidden)]
impl Engine {
    /// The run as it stands: its latest snapshot, and the events after that.
    pub async fn load(&self, id: &RunId) -> Result<Run> {
        let snapshot = self.store().snapshot(id).await?;
        let restored = snapshot.and_then(|(head, bytes)| Some((head, State::from_snapshot(&bytes)?)));
        let (head, state) = restored.unwrap_or_default();
        let mut run = Run {
            id: id.clone(),
            head,
            state,
        };
        while !self.advance(&mut run).await?.is_empty() {}
        if run.head.seq == 0 {
            Err(Error::UnknownRun(run.id))
        } else {
            Ok(run)
        }
    }

    /// Waits until the run has more than `seq` events. It fails if the run is deleted.
    pub async fn appended(&self, id: &RunId, seq: u64) -> Result<()> {
        match self.store().watch(id, seq).await? {
            head if head.seq < seq => Err(Error::UnknownRun(id.clone())),
            _ => Ok(()),
        }
    }

    /// The run as it stood after event number `seq`.
    pub async fn load_at(&self, id: &RunId, seq: u64) -> Result<Run> {
        let history = self.history(id).await?;
        let mut run = Run::unread(id.clone());
        Error::check_event(id, seq, history.len())?;
        for entry in &history[..seq as usize] {
            run.state.evolve(&entry.event);
            run.head = entry.head;
        }
        Ok(run)
    }

    /// All the run's events.
    pub async fn history(&self, id: &RunId) -> Result<Vec<Entry>> {
        let mut run = Run::unread(id.clone());
        let mut history = Vec::new();
        while let entries = self.advance(&mut run).await?
            && !entries.is_empty()
        {
            history.extend(entries);
        }
        if history.is_empty() {
            Err(Error::UnknownRun(run.id))
        } else {
            Ok(history)
        }
    }

    /// Applies the next page of events to `run` and returns them. Returns no events only at the end of the
    /// log.
    pub async fn advance(&self, run: &mut Run) -> Result<Vec<Entry>> {
        let entries = self.entries(&run.id, run.head.seq).await?;
        for entry in &entries {
            run.state.evolve(&entry.event);
            run.head = entry.head;
        }
        Ok(entries)
    }

    /// A page of the events after number `after`. Empty only at the end of the log.
    pub async fn entries(&self, id: &RunId, after: u64) -> Result<Vec<Entry>> {
        if id.is_registry() {
            return Err(Error::UnknownRun(id.clone()));
        }
        let mut entries = Vec::new();
        for record in self.store().read(id, after).await? {
            let event = match Event::decode(&record.bytes) {
                Ok(event) => event,
                Err(error) if entries.is_empty() => {
                    return Err(Error::Undecodable(id.clone(), record.head.seq, error));
                }
                // Return the events read so far. The next call reports the error.
                Err(_) => break,
            };
            entries.push(Entry {
                head: record.head,
                event,
            });
        }
        Ok(entries)
    }

    /// One of the texts that the run's events name.
    pub async fn text(&self, id: &RunId, hash: Hash) -> Result<Text> {
        text_of(id, hash, self.store().blob(id, hash).await?)
    }

    pub(crate) async fn fetch(
        &self,
        id: &RunId,
        hashes: impl IntoIterator<Item = Hash>,
        into: &mut Texts,
    ) -> Result<()> {
        for hash in hashes {
            if into.get(hash).is_none() {
                into.insert(self.text(id, hash).await?);
            }
        }
        Ok(())
    }

    /// The workflow that the run follows.
    pub async fn workflow(&self, run: &Run) -> Result<Workflow> {
        self.pinned_workflow(&run.id, run.state.definition).await
    }

    pub(crate) async fn pinned_workflow(&self, id: &RunId, definition: Hash) -> Result<Workflow> {
        let pinned = self.text(id, definition).await?;
        Workflow::from_pinned(pinned).map_err(|problem| Error::Definition(id.clone(), Box::new(problem)))
    }

    /// Every workflow that the run has followed in `history`, by the hash of its definition.
    pub async fn workflows(&self, id: &RunId, history: &[Entry]) -> Result<BTreeMap<Hash, Workflow>> {
        let mut workflows = BTreeMap::new();
        for entry in history {
            if let Fact::Observed(
                Observation::RunStarted { definition, .. } | Observation::ModeReplaced { definition, .. },
            ) = entry.event.fact
            {
                workflows.insert(definition, self.pinned_workflow(id, definition).await?);
            }
        }
        Ok(workflows)
    }

    /// The inputs of the run's outermost mode, as a person would type them.
    pub async fn written_inputs(&self, id: &RunId) -> Result<BTreeMap<String, String>> {
        let inputs = self
            .history(id)
            .await?
            .into_iter()
            .rev()
            .find_map(|entry| match entry.event.fact {
                Fact::Observed(
                    Observation::RunStarted { inputs, .. } | Observation::ModeReplaced { inputs, .. },
                ) => Some(inputs),
                _ => None,
            });
        let (inputs, mut texts) = (inputs.unwrap_or_default(), Texts::default());
        self.fetch(
            id,
            Vec::from_iter(inputs.values().filter_map(InputValue::text)),
            &mut texts,
        )
        .await?;
        Ok(inputs
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.written(&texts)?)))
            .collect())
    }
}

/// Converts a blob to a text, checking that it matches `hash`.
pub(crate) fn text_of(id: &RunId, hash: Hash, blob: Option<Vec<u8>>) -> Result<Text> {
    let text = blob
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .map(Text::new);
    text.filter(|text| text.hash() == hash)
        .ok_or_else(|| Error::MissingText(id.clone(), hash))
}
