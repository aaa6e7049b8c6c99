//! Driving the runs of a store that are due, in the background.

mod claims;
mod registered;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use claims::BackOff;
use gatefold_core::{Observation, Response, RunId, Texts, Workflow};
use gatefold_store::ClaimRequest;
pub use registered::{RegisteredFunction, RegisteredMode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, Semaphore};

use crate::function::Function;
use crate::log::writer::stalled_in;
use crate::{
    BoxError, CancellationToken, Context, Driver, Engine, Error, Executor, NoWorkspace, Result, Run,
    Workspace, function,
};

const DEFAULT_CAPACITY: u16 = 128;
/// How long shutdown waits for abandoned drivers. A step that blocks its thread cannot be dropped, and must
/// not hang the shutdown.
const TIME_TO_DROP: Duration = Duration::from_secs(1);

/// Drives the runs of one queue for a [`Worker`], which has claimed them.
#[async_trait]
pub trait Handler: Send + Sync {
    /// Should end by calling [`Driver::drive`]. After an error the run is claimed again, with a growing delay.
    async fn drive(&self, driver: Driver) -> std::result::Result<Run, BoxError>;
}

/// Claims the runs whose code is registered with it, fires their timers, and takes over runs from dead
/// workers.
///
/// Any number of workers may share a store. A worker starts on [`recover`](Self::recover) or when it starts
/// its first run, and continues until [`shutdown`](Self::shutdown). Clones are the same worker.
#[derive(Clone)]
pub struct Worker(Arc<Shared>);

struct Shared {
    engine: Engine,
    handlers: Mutex<BTreeMap<String, Arc<dyn Handler>>>,
    capacity: u16,
    /// One permit is held for each run being driven or claimed.
    slots: Arc<Semaphore>,
    back_off: Mutex<BackOff>,
    begun: Once,
    wake_claims: Notify,
    drain: CancellationToken,
    abandon: CancellationToken,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    /// A worker that drives up to 128 runs at once. Waiting runs do not count.
    pub fn new(engine: Engine) -> Self {
        Self::with_capacity(engine, DEFAULT_CAPACITY)
    }

    /// A worker that drives up to `capacity` runs at once. With 0 it only starts runs, for other workers to
    /// drive.
    pub fn with_capacity(engine: Engine, capacity: u16) -> Self {
        Self(Arc::new(Shared {
            engine,
            handlers: Mutex::default(),
            capacity,
            slots: Arc::new(Semaphore::new(capacity.into())),
            back_off: Mutex::default(),
            begun: Once::new(),
            wake_claims: Notify::new(),
            drain: CancellationToken::new(),
            abandon: CancellationToken::new(),
        }))
    }

    /// The worker's engine.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Registers the function `name@version`. A run is only ever driven by the version that started it.
    pub fn register<I, O, F, Fut>(&self, name: &str, function: F) -> Result<RegisteredFunction<I>>
    where
        I: Serialize + DeserializeOwned + Send + 'static,
        O: Serialize,
        F: Fn(Context, I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = std::result::Result<O, BoxError>> + Send + 'static,
    {
        let workflow = Workflow::function(name).map_err(misnamed)?;
        self.serve(name, Arc::new(FunctionHandler(function::erase(function))))?;
        Ok(RegisteredFunction::new(self.clone(), name, workflow))
    }

    /// Registers a mode as `name@version`, with `executor` to make its calls. New runs follow `workflow`, and
    /// each run keeps its own copy.
    pub fn register_mode(
        &self,
        name: &str,
        workflow: Workflow,
        executor: impl Executor + 'static,
    ) -> Result<RegisteredMode> {
        self.register_mode_with_workspace(name, workflow, executor, |_| NoWorkspace)
    }

    /// Like [`register_mode`](Self::register_mode), for runs that work on files. `workspace_of` is called
    /// each time the worker starts driving a run.
    pub fn register_mode_with_workspace<W: Workspace + 'static>(
        &self,
        name: &str,
        workflow: Workflow,
        executor: impl Executor + 'static,
        workspace_of: impl Fn(&RunId) -> W + Send + Sync + 'static,
    ) -> Result<RegisteredMode> {
        Workflow::check_versioned(name).map_err(misnamed)?;
        self.serve(name, Arc::new(ModeHandler(Arc::new(executor), workspace_of)))?;
        Ok(RegisteredMode::new(self.clone(), name, workflow))
    }

    /// Registers `handler` for the runs of this [queue](crate::NewRun::queue). A handler can supply its own
    /// workspace.
    #[doc(hidden)]
    pub fn serve(&self, queue: &str, handler: Arc<dyn Handler>) -> Result<()> {
        let mut handlers = locked(&self.0.handlers);
        if handlers.contains_key(queue) {
            return Err(Error::Name(format!(
                "`{queue}` is registered already; give the new code another version"
            )));
        }
        handlers.insert(queue.to_owned(), handler);
        self.0.wake_claims.notify_one();
        Ok(())
    }

    /// Resumes, in the background, every unfinished run whose code is registered. [Stalled](crate::Stall)
    /// runs are retried, since the registered code may now match them.
    pub async fn recover(&self) -> Result<()> {
        let engine = self.engine();
        let queues = self.0.queues().iter().map(|queue| stalled_in(queue)).collect();
        let mut request = ClaimRequest::new(queues, engine.now(), DEFAULT_CAPACITY.into());
        while let stalled = engine.store().claim(request.clone()).await?.runs
            && !stalled.is_empty()
        {
            for (id, _lease) in stalled {
                if let Err(error) = self.try_again(&id).await {
                    tracing::warn!(run = %id, %error, "the run stays stalled");
                }
                request.except.push(id);
            }
        }
        self.begin();
        Ok(())
    }

    async fn try_again(&self, id: &RunId) -> Result<()> {
        let Some((wait, _)) = self.engine().load(id).await?.state.stall() else {
            return Ok(());
        };
        let by = "a worker that has just started".to_owned();
        let response = Response::Retry;
        let retry = Observation::PersonResponded {
            wait,
            by,
            response,
            text: None,
            tree: None,
        };
        self.engine().submit(id, &retry, Texts::default()).await.map(drop)
    }

    fn begin(&self) {
        self.0.begun.call_once(|| {
            let shared = self.0.clone();
            let drained = shared.drain.clone().cancelled_owned();
            tokio::spawn(async move {
                tokio::select! { biased; () = drained => (), () = shared.claim_for_ever() => () }
            });
        });
    }

    /// Stops starting runs and steps, and gives those in flight `grace` to finish and be recorded. Then drops
    /// the rest, which is as safe as a crash. Returns whether all finished in time.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        let all_slots = || self.0.slots.acquire_many(self.0.capacity.into());
        self.0.drain.cancel();
        let in_time = tokio::time::timeout(grace, all_slots()).await.is_ok();
        self.0.abandon.cancel();
        drop(tokio::time::timeout(TIME_TO_DROP, all_slots()).await);
        in_time
    }
}

impl Shared {
    fn queues(&self) -> Vec<String> {
        locked(&self.handlers).keys().cloned().collect()
    }
}

fn misnamed(problem: gatefold_core::Problem) -> Error {
    Error::Name(format!("{problem}; {}", problem.help))
}

struct FunctionHandler(Function);

#[async_trait]
impl Handler for FunctionHandler {
    async fn drive(&self, driver: Driver) -> std::result::Result<Run, BoxError> {
        Ok(driver.drive_function(self.0.clone()).await?)
    }
}

struct ModeHandler<F>(Arc<dyn Executor>, F);

#[async_trait]
impl<W: Workspace, F: Fn(&RunId) -> W + Send + Sync> Handler for ModeHandler<F> {
    async fn drive(&self, driver: Driver) -> std::result::Result<Run, BoxError> {
        let workspace = self.1(&driver.run().id);
        Ok(driver
            .drive(self.0.clone(), &workspace, CancellationToken::new())
            .await?)
    }
}
