//! Starting runs of what a worker has registered.

use std::marker::PhantomData;
use std::sync::Arc;

use gatefold_core::{Event, Fact, Hash, Observation, Texts, Workflow};
use gatefold_store::StoreError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Worker;
use crate::function::canonical_json;
use crate::{Engine, Error, NewRun, Result, RunHandle};

/// A function whose input is an `I`.
pub struct RegisteredFunction<I> {
    registered: Registered,
    input: PhantomData<fn(&I)>,
}

/// A mode with its executor.
#[derive(Clone)]
pub struct RegisteredMode(Registered);

#[derive(Clone)]
struct Registered {
    worker: Worker,
    name: String,
    workflow: Arc<Workflow>,
}

impl<I> Clone for RegisteredFunction<I> {
    fn clone(&self) -> Self {
        Self {
            registered: self.registered.clone(),
            input: PhantomData,
        }
    }
}

impl<I: Serialize + DeserializeOwned> RegisteredFunction<I> {
    pub(super) fn new(worker: Worker, name: &str, workflow: Workflow) -> Self {
        let registered = Registered {
            worker,
            name: name.to_owned(),
            workflow: workflow.into(),
        };
        Self {
            registered,
            input: PhantomData,
        }
    }

    /// Starts a run, and returns once that is durable.
    ///
    /// Idempotent: if a run with this id has the same input and any version of this function, returns that
    /// run. Any other run with the id is [`Error::RunExists`].
    pub async fn start(&self, id: &str, input: &I) -> Result<RunHandle> {
        let input = canonical_json(input)?;
        // An input that cannot be read back, such as NaN, would stall the run permanently.
        serde_json::from_str::<I>(&input)?;
        self.registered.start(id, input, &[]).await
    }
}

impl RegisteredMode {
    pub(super) fn new(worker: Worker, name: &str, workflow: Workflow) -> Self {
        Self(Registered {
            worker,
            name: name.to_owned(),
            workflow: workflow.into(),
        })
    }

    /// Starts a run, and returns once that is durable. `inputs` are names, with values as a person would type them.
    ///
    /// Idempotent: if a run with this id has the same goal and inputs and any version of this name, returns
    /// that run. Any other run with the id is [`Error::RunExists`].
    pub async fn start(&self, id: &str, goal: &str, inputs: &[(&str, &str)]) -> Result<RunHandle> {
        self.0.start(id, goal.to_owned(), inputs).await
    }
}

impl Registered {
    async fn start(&self, id: &str, goal: String, inputs: &[(&str, &str)]) -> Result<RunHandle> {
        let Worker(shared) = &self.worker;
        let mut new = NewRun::new(id.parse()?, self.workflow.clone(), goal);
        new.inputs = inputs
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
            .collect();
        new.queue.clone_from(&self.name);
        self.worker.begin();
        // With a free slot, drive the run directly instead of queueing and claiming it.
        if let Ok(slot) = shared.slots.clone().try_acquire_owned()
            && !shared.drain.is_cancelled()
        {
            match shared.engine.start(new.clone()).await {
                Ok(driver) => {
                    shared.spawn(new.id, slot, async { Ok(driver) });
                    return shared.engine.run(id);
                }
                // Poll again: a claim may have skipped the run while this call held its lease.
                Err(Error::RunExists(_) | Error::Store(StoreError::Leased { .. })) => {
                    shared.wake_claims.notify_one()
                }
                Err(error) => return Err(error),
            }
        }
        shared.engine.enqueue_once(new).await
    }
}

impl Engine {
    /// As [`RegisteredFunction::start`], for a program that does not have the code of `name@version`.
    pub async fn start_function(&self, name: &str, id: &str, input: &impl Serialize) -> Result<RunHandle> {
        let workflow = Workflow::function(name).map_err(crate::worker::misnamed)?;
        let mut new = NewRun::new(id.parse()?, workflow.into(), canonical_json(input)?);
        new.queue = name.to_owned();
        self.enqueue_once(new).await
    }

    async fn enqueue_once(&self, new: NewRun) -> Result<RunHandle> {
        if self.store().head(&new.id).await?.seq == 0 {
            match self.enqueue(new.clone()).await {
                Err(Error::RunExists(_)) => {}
                enqueued => return enqueued.and_then(|run| self.run(run.id.as_str())),
            }
        }
        if self.was_started_as(&new).await? {
            // Starting an imported run by its id counts as resuming it.
            let run = self.run(new.id.as_str())?;
            run.resume().await?;
            Ok(run)
        } else {
            Err(Error::RunExists(new.id))
        }
    }

    /// Whether the existing run was started with the same request. Reads only the first event, since the
    /// state may be large.
    async fn was_started_as(&self, new: &NewRun) -> Result<bool> {
        let first = self
            .store()
            .read(&new.id, 0)
            .await?
            .first()
            .and_then(|first| Event::decode(&first.bytes).ok());
        let Some(Fact::Observed(Observation::RunStarted {
            queue,
            goal,
            inputs,
            definition,
            ..
        })) = first.map(|first| first.fact)
        else {
            return Ok(false);
        };
        // Another version may have other inputs and other defaults.
        let is_same_version = definition == new.workflow.pinned().hash();
        let asked = new.workflow.resolve_inputs(&new.inputs, &mut Texts::default())?;
        let mut compared = asked
            .iter()
            .filter(|(name, _)| is_same_version || new.inputs.contains_key(*name));
        Ok(Workflow::unversioned(&queue) == Workflow::unversioned(&new.queue)
            && goal == Hash::of(crate::Secrets::of(&new.workflow)?.mask(&new.goal).as_bytes())
            && compared.all(|(name, value)| inputs.get(name) == Some(value)))
    }
}
