//! The entry point: starting runs, reading them and responding to them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use gatefold_core::{
    Address, Budget, Conversation, Event, Hash, Limit, Limits, Observation, RULES_VERSION, RunId, State,
    Text, Texts, Time, Workflow,
};
use gatefold_store::{Lease, LocalStore, Store, StoreError};

use crate::log::Writer;
use crate::neighbours::Neighbours;
use crate::{Clock, Driver, Entry, Error, Result, Run, SystemClock};

/// Runs workflows on a store. Clones share it.
#[derive(Clone)]
pub struct Engine {
    store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    limits: Limits,
    pub(crate) neighbours: Arc<Neighbours>,
}

/// What a run is started with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NewRun {
    /// A name that no run in the store has.
    pub id: RunId,
    /// The mode to follow. The run keeps its own copy.
    pub workflow: Arc<Workflow>,
    /// What the run is for.
    pub goal: String,
    /// Values for the mode's inputs, as a person would type them.
    pub inputs: BTreeMap<String, String>,
    /// Anything that a later driver needs to know, such as which agents to use. The engine only keeps it.
    pub setup: String,
    /// What it may consume. What this does not limit, the mode's own budget may.
    pub budget: Budget,
    /// The paths of the phases after which it waits for a person.
    pub checkpoints: Vec<String>,
    /// Who binds it to which conversation, if it is to be [hosted](crate::Hosted).
    pub host: Option<(String, Conversation)>,
    /// The name under which [workers](crate::Worker::serve) find it. With none, no worker does.
    pub queue: String,
    pub(crate) parent: Option<(RunId, Address)>,
}

impl NewRun {
    /// A run with the mode's default inputs.
    pub fn new(id: RunId, workflow: Arc<Workflow>, goal: impl Into<String>) -> Self {
        Self {
            id,
            workflow,
            goal: goal.into(),
            inputs: BTreeMap::new(),
            setup: String::new(),
            budget: Budget::default(),
            checkpoints: Vec::new(),
            host: None,
            queue: String::new(),
            parent: None,
        }
    }
}

impl Engine {
    /// An engine with the wall clock and the default limits.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, clock: Arc::new(SystemClock), limits: Limits::default(), neighbours: Arc::default() }
    }

    /// An engine on the store in a folder, which is created if need be, or at a `postgres://` URL. The latter needs
    /// the feature `postgres`.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        let location = location.as_ref();
        let store: Arc<dyn Store> =
            match location.to_str().and_then(|url| Some((url, url.split_once("://")?.0))) {
                None => Arc::new(LocalStore::open(location).await?),
                #[cfg(feature = "postgres")]
                Some((url, "postgres" | "postgresql")) => {
                    Arc::new(gatefold_store::PostgresStore::open(url).await?)
                }
                Some((_, scheme)) => {
                    let help = "give a folder, or a postgres:// URL with the feature `postgres` turned on";
                    return Err(StoreError::Unsupported(format!(
                        "there is no store for {scheme}://; {help}"
                    ))
                    .into());
                }
            };
        Ok(Self::new(store))
    }

    /// Uses another clock.
    #[must_use]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Uses other limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The store that it runs on.
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// The limits that it applies.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The time by its clock.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Records a new run, and returns its driver.
    pub async fn start(&self, new: NewRun) -> Result<Driver> {
        let workflow = new.workflow.clone();
        let mut writer = self.stage_start(new)?;
        let lease = writer.commit_first().await?;
        Ok(Driver::new(writer, workflow, lease))
    }

    /// Records a new run, and leaves it to the workers of its queue.
    pub async fn enqueue(&self, new: NewRun) -> Result<Run> {
        let mut writer = self.stage_start(new)?;
        writer.commit(None).await?.ok_or_else(|| Error::RunExists(writer.run.id.clone()))?;
        Ok(writer.run)
    }

    fn stage_start(&self, new: NewRun) -> Result<Writer> {
        self.limits.check(Limit::Text, new.goal.len(), "the goal")?;
        for (name, value) in &new.inputs {
            self.limits.check(Limit::Text, value.len(), &format!("the input `{name}`"))?;
        }
        let mut writer = Writer::new(self.clone(), Run::unread(new.id.clone()));
        let started = Observation::RunStarted {
            rules: RULES_VERSION,
            budget: new.budget.or(new.workflow.root().budget),
            inputs: new.workflow.resolve_inputs(&new.inputs, &mut writer.texts)?,
            definition: writer.texts.insert(new.workflow.pinned().clone()),
            goal: writer.texts.add(new.goal),
            setup: writer.texts.add(new.setup),
            queue: new.queue,
        };
        writer.stage(&new.workflow, &started)?;
        writer.stage(&new.workflow, &Observation::CheckpointsSet { after: new.checkpoints })?;
        if let Some((by, conversation)) = new.host {
            writer.stage(&new.workflow, &Observation::HostChanged { by, to: Some(conversation) })?;
        }
        if let Some((run, task)) = new.parent {
            writer.stage(&new.workflow, &Observation::ParentNamed { run, task })?;
        }
        Ok(writer)
    }

    /// Becomes the driver of a run that has none. It records nothing.
    pub async fn take_over(&self, id: &RunId) -> Result<Driver> {
        self.driver_with(id, self.store.lease(id).await?).await
    }

    pub(crate) async fn driver_with(&self, id: &RunId, lease: Lease) -> Result<Driver> {
        let run = self.load(id).await?;
        let workflow = Arc::new(self.workflow(&run).await?);
        Ok(Driver::new(Writer::new(self.clone(), run), workflow, lease))
    }

    /// Records an observation from outside the run's driver, such as a person's decision. `texts` holds the texts
    /// that it names. Returns the run after it, and its events, of which there are none if it was a repeat.
    pub async fn submit(
        &self,
        id: &RunId,
        observation: &Observation,
        texts: Texts,
    ) -> Result<(Run, Vec<Event>)> {
        self.submit_all(id, std::slice::from_ref(observation), texts).await
    }

    /// As [`submit`](Self::submit), for several observations. If one is refused, none is recorded.
    pub async fn submit_all(
        &self,
        id: &RunId,
        observations: &[Observation],
        texts: Texts,
    ) -> Result<(Run, Vec<Event>)> {
        for text in observations.iter().flat_map(Observation::texts).filter_map(|hash| texts.get(hash)) {
            self.limits.check(Limit::Text, text.as_str().len(), "the text")?;
        }
        let _turn = self.neighbours.turn_to_submit(id).await;
        let mut writer = Writer::new(self.clone(), self.load(id).await?);
        writer.texts = texts;
        let workflow = self.workflow(&writer.run).await?;
        loop {
            observations.iter().try_for_each(|observation| writer.stage(&workflow, observation))?;
            if let Some(events) = writer.commit(None).await? {
                return Ok((writer.run, events));
            }
        }
    }

    /// The run as it stands: its latest snapshot, and the events after that.
    pub async fn load(&self, id: &RunId) -> Result<Run> {
        let snapshot = self.store.snapshot(id).await?;
        let restored = snapshot.and_then(|(head, bytes)| Some((head, State::from_snapshot(&bytes)?)));
        let (head, state) = restored.unwrap_or_default();
        let mut run = Run { id: id.clone(), head, state };
        while !self.advance(&mut run).await?.is_empty() {}
        if run.head.seq == 0 { Err(Error::UnknownRun(run.id)) } else { Ok(run) }
    }

    /// The run as it stood after event number `seq`.
    pub async fn load_at(&self, id: &RunId, seq: u64) -> Result<Run> {
        let (history, mut run) = (self.history(id).await?, Run::unread(id.clone()));
        Error::check_event(id, seq, history.len())?;
        for entry in &history[..seq as usize] {
            run.state.evolve(&entry.event);
            run.head = entry.head;
        }
        Ok(run)
    }

    /// All the run's events.
    pub async fn history(&self, id: &RunId) -> Result<Vec<Entry>> {
        let (mut run, mut history) = (Run::unread(id.clone()), Vec::new());
        while let entries = self.advance(&mut run).await?
            && !entries.is_empty()
        {
            history.extend(entries);
        }
        if history.is_empty() { Err(Error::UnknownRun(run.id)) } else { Ok(history) }
    }

    /// Folds the next events into `run` and returns them. There are none only at the end of the log.
    pub async fn advance(&self, run: &mut Run) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for record in self.store.read(&run.id, run.head.seq).await? {
            let event = match Event::decode(&record.bytes) {
                Ok(event) => event,
                Err(error) if entries.is_empty() => {
                    return Err(Error::Undecodable(run.id.clone(), record.head.seq, error));
                }
                // What came before it is still worth having. The next call reports it.
                Err(_) => break,
            };
            run.state.evolve(&event);
            run.head = record.head;
            entries.push(Entry { head: record.head, event });
        }
        Ok(entries)
    }

    /// One of the texts that the run's events name.
    pub async fn text(&self, id: &RunId, hash: Hash) -> Result<Text> {
        let text =
            self.store.blob(id, hash).await?.and_then(|bytes| String::from_utf8(bytes).ok()).map(Text::new);
        text.filter(|text| text.hash() == hash).ok_or_else(|| Error::MissingText(id.clone(), hash))
    }

    /// The first of these texts, and some of those after it.
    pub(crate) async fn first_texts(&self, id: &RunId, hashes: &[Hash]) -> Result<Texts> {
        let mut texts = Texts::default();
        for text in self.store.blobs(id, hashes).await?.into_iter().flatten().flat_map(String::from_utf8) {
            texts.add(text);
        }
        match hashes.first().filter(|first| texts.get(**first).is_none()) {
            Some(missing) => Err(Error::MissingText(id.clone(), *missing)),
            None => Ok(texts),
        }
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

    /// The workflow that the run pinned when it started.
    pub async fn workflow(&self, run: &Run) -> Result<Workflow> {
        let pinned = self.text(&run.id, run.state.definition).await?;
        Workflow::from_pinned(pinned).map_err(|problem| Error::Definition(run.id.clone(), Box::new(problem)))
    }
}
