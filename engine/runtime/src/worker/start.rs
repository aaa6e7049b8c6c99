//! Starting a run once, however often that is asked for.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use gatefold_core::{Budget, Event, Fact, Hash, Observation, RunId, Stage, Texts, Workflow};
use gatefold_store::StoreError;
use serde::Serialize;

use super::{Queue, Worker};
use crate::engine::TRACE_LABEL;
use crate::json::canonical_json;
use crate::log::writer::Writer;
use crate::{Engine, Error, NewRun, Result, RunHandle};

/// The label that has the hash of a run's [unique](Start::unique) key.
const UNIQUE_LABEL: &str = "unique";

/// A run that is about to be started. Await it for the run's handle, which comes once the run is durable.
///
/// Starting is idempotent: if a run with the id has the same input and any version of the same name, that run is returned.
/// Any other run with the id is [`Error::RunExists`].
#[must_use = "it does nothing until it is awaited"]
pub struct Start<H = RunHandle> {
    worker: Worker,
    /// Taken at the first poll.
    request: Option<Result<Request>>,
    starting: Option<BoxFuture<'static, Result<RunHandle>>>,
    handle: PhantomData<fn() -> H>,
}

struct Request {
    new: NewRun,
    queue: Option<String>,
    priority: i16,
    unique: Option<Hash>,
}

impl<H> Start<H> {
    pub(super) fn new(worker: &Worker, new: Result<NewRun>) -> Self {
        let request = new.map(|mut new| {
            worker.engine().add_trace_label(&mut new);
            Request {
                new,
                queue: None,
                priority: 0,
                unique: None,
            }
        });
        Self {
            worker: worker.clone(),
            request: Some(request),
            starting: None,
            handle: PhantomData,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Request)) -> Self {
        if let Some(Ok(request)) = &mut self.request {
            change(request);
        }
        self
    }

    /// The run waits until the queue has room for it.
    pub fn queue(self, queue: &Queue) -> Self {
        self.with(|request| request.queue = Some(queue.name.clone()))
    }

    /// In its [`queue`](Self::queue), the run goes before those with a lower priority. The default is 0.
    pub fn priority(self, priority: i16) -> Self {
        self.with(|request| request.priority = priority)
    }

    /// If a run of any version of this name has this key and has not ended, returns that run instead.
    pub fn unique(self, key: &str) -> Self {
        self.with(|request| {
            let name = Workflow::unversioned(&request.new.queue);
            request.unique = Some(Hash::of(format!("gatefold unique {name} {key}").as_bytes()));
        })
    }

    /// Adds a label, by which the run and its children can be [found](Engine::find). Each part has up to 256 bytes.
    pub fn label(self, name: &str, value: &str) -> Self {
        self.with(|request| _ = request.new.labels.insert(name.to_owned(), value.to_owned()))
    }

    /// The run waits for [`RunHandle::raise_budget`] once it has spent this much.
    pub fn budget(self, budget: Budget) -> Self {
        self.with(|request| request.new.budget = budget)
    }
}

impl<H: From<RunHandle>> Future for Start<H> {
    type Output = Result<H>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        if let Some(request) = this.request.take() {
            let worker = this.worker.clone();
            this.starting = Some(async move { worker.start(request?).await }.boxed());
        }
        let starting = this.starting.as_mut().expect("the first poll has set it");
        starting.poll_unpin(context).map_ok(H::from)
    }
}

impl Worker {
    async fn start(
        &self,
        Request {
            mut new,
            queue,
            priority,
            unique,
        }: Request,
    ) -> Result<RunHandle> {
        let Self(shared) = self;
        new.admission = queue.map(|queue| (queue, priority));
        self.begin();
        if let Some(key) = unique {
            new.labels.insert(UNIQUE_LABEL.to_owned(), key.to_string());
            return shared.engine.enqueue_unique(new, key).await;
        }
        // With a free slot, drive the run directly instead of queueing and claiming it.
        if new.admission.is_none()
            && let Ok(slot) = shared.slots.clone().try_acquire_owned()
            && !shared.drain.is_cancelled()
        {
            match shared.engine.start(new.clone()).await {
                Ok(driver) => {
                    shared.spawn(new.id.clone(), slot, async { Ok(driver) });
                    return shared.engine.run(new.id.as_str());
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
    /// As [`RegisteredFunction::start`](crate::RegisteredFunction::start), for a program that does not have the code of
    /// `name@version`.
    pub async fn start_function(&self, name: &str, id: &str, input: &impl Serialize) -> Result<RunHandle> {
        let workflow = Workflow::function(name).map_err(crate::worker::misnamed)?;
        let mut new = NewRun::new(id.parse()?, workflow.into(), canonical_json(input)?);
        new.queue = name.to_owned();
        self.add_trace_label(&mut new);
        self.enqueue_once(new).await
    }

    fn add_trace_label(&self, new: &mut NewRun) {
        let context = self
            .propagator
            .as_ref()
            .and_then(|propagator| propagator.current());
        new.labels
            .extend(context.map(|context| (TRACE_LABEL.to_owned(), context)));
    }

    async fn enqueue_unique(&self, mut new: NewRun, key: Hash) -> Result<RunHandle> {
        while self.store().head(&new.id).await?.seq == 0 {
            let found = self.store().find(key).await?;
            if let Some((holder, _)) = &found {
                match self.load(holder).await {
                    Ok(run) if matches!(run.state.stage, Stage::Ended(_)) => {}
                    Ok(run) => return self.run(run.id.as_str()),
                    Err(Error::UnknownRun(_)) => continue,
                    Err(error) => return Err(error),
                }
            }
            new.key = Some((key, found));
            match self.enqueue(new.clone()).await {
                Err(Error::RunExists(_)) => {}
                enqueued => return self.run(enqueued?.id.as_str()),
            }
        }
        self.enqueue_once(new).await
    }

    /// Reopens a run, which takes its unique key back.
    pub(crate) async fn retry(&self, id: &RunId, by: &str) -> Result<()> {
        let requested = Observation::RetryRequested { by: by.to_owned() };
        loop {
            let run = self.load(id).await?;
            let label = run.state.labels.get(UNIQUE_LABEL).filter(|_| !run.state.is_child);
            let Some(key) = label.and_then(|label| label.parse().ok()) else {
                return self.submit(id, &requested, Texts::default()).await.map(drop);
            };
            let found = self.store().find(key).await?;
            if let Some((holder, _)) = found.as_ref().filter(|(holder, _)| holder != id)
                && !matches!(self.load(holder).await?.state.stage, Stage::Ended(_))
            {
                return Err(Error::UniqueKeyTaken(holder.clone()));
            }
            let workflow = self.workflow(&run).await?;
            let mut writer = Writer::new(self.clone(), run);
            writer.is_inert = self.is_inert(id).await?;
            writer.stage(&workflow, &requested)?;
            writer.swap_key((key, found));
            if writer.commit(None).await?.is_some() {
                return Ok(());
            }
        }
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

    /// Whether the existing run was started with the same request. Decodes only the first event, since the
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
