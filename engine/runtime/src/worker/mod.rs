//! Driving the runs of a store that are due, in the background.

mod capacity;
mod claims;
mod driving;
mod queue;
mod registered;
mod retention;
#[cfg(feature = "cron")]
mod schedule;
mod start;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
pub(crate) use capacity::Lender;
use claims::BackOff;
pub(crate) use driving::Assignment;
use driving::{FunctionHandler, ModeHandler};
use gatefold_core::{Observation, RunId, Texts, Workflow};
use gatefold_store::ClaimRequest;
pub use queue::Queue;
use registered::Registered;
pub use registered::{RegisteredFunction, RegisteredMode, TypedFunction};
#[cfg(feature = "cron")]
pub use schedule::Cron;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use start::Start;
use tokio::sync::{Notify, Semaphore, watch};

use crate::function::Returned;
use crate::log::listing::stalled_in;
use crate::{
    BoxError, CancellationToken, Context, Driver, Engine, Error, Executor, Fault, NoWorkspace, Result, Run,
    Workspace, function, locked,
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
    /// The registered modes, which the functions may start as children.
    modes: Mutex<BTreeMap<String, Arc<Workflow>>>,
    /// The names of the queues and schedules.
    names: Mutex<BTreeSet<String>>,
    /// How many runs are being driven.
    drivers: watch::Sender<usize>,
    /// Held while a run that may have brought a process down is tried again.
    probation: tokio::sync::Mutex<()>,
    /// One permit is held for each run being driven or claimed.
    slots: Arc<Semaphore>,
    back_off: Mutex<BackOff>,
    has_begun: watch::Sender<bool>,
    wake_claims: Notify,
    /// Wakes all its waiters when a driver exits, or code is registered. A `watch` channel would wake them in a random
    /// order, which no seed of the simulation decides.
    changes: Notify,
    drain: CancellationToken,
    abandon: CancellationToken,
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
            modes: Mutex::default(),
            names: Mutex::default(),
            drivers: watch::Sender::new(0),
            probation: Default::default(),
            slots: Arc::new(Semaphore::new(capacity.into())),
            back_off: Mutex::default(),
            has_begun: watch::Sender::new(false),
            wake_claims: Notify::new(),
            changes: Notify::new(),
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
        Ok(RegisteredFunction::new(self.register_function(
            name,
            function::erase(function, Returned::of_error),
        )?))
    }

    /// Like [`register`](Self::register), for a function whose runs give its value and its own error with their types.
    pub fn register_typed<I, O, E, F, Fut>(&self, name: &str, function: F) -> Result<TypedFunction<I, O, E>>
    where
        I: Serialize + DeserializeOwned + Send + 'static,
        O: Serialize + DeserializeOwned,
        E: Serialize + DeserializeOwned + std::fmt::Display + 'static,
        F: Fn(Context, I) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = std::result::Result<O, Fault<E>>> + Send + 'static,
    {
        Ok(TypedFunction::new(self.register_function(
            name,
            function::erase(function, Fault::returned),
        )?))
    }

    fn register_function(&self, name: &str, function: function::Function) -> Result<Registered> {
        let workflow = Workflow::function(name).map_err(misnamed)?;
        self.serve(name, Arc::new(FunctionHandler(function)))?;
        Ok(Registered::new(self.clone(), name, workflow.into()))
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
        self.serve_mode(
            name,
            workflow,
            Arc::new(ModeHandler(Arc::new(executor), workspace_of)),
        )
    }

    /// Registers a mode whose runs `handler` drives.
    #[doc(hidden)]
    pub fn serve_mode(
        &self,
        name: &str,
        workflow: impl Into<Arc<Workflow>>,
        handler: Arc<dyn Handler>,
    ) -> Result<RegisteredMode> {
        Workflow::check_versioned(name).map_err(misnamed)?;
        let workflow = workflow.into();
        self.serve(name, handler)?;
        locked(&self.0.modes).insert(name.to_owned(), workflow.clone());
        Ok(RegisteredMode(Registered::new(self.clone(), name, workflow)))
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
        self.0.changes.notify_waiters();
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
        let retry = Observation::retry(wait, "a worker that has just started");
        self.engine().submit(id, &retry, Texts::default()).await.map(drop)
    }

    fn begin(&self) {
        if !self.0.has_begun.send_replace(true) {
            self.0.in_background(self.0.clone().claim_for_ever());
            self.0.in_background(self.0.clone().claim_stalled_for_ever());
        }
    }

    /// Stops starting runs and steps, and gives those in flight `grace` to finish and be recorded. Then drops
    /// the rest, which is as safe as a crash. Returns whether all finished in time.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        let mut drivers = self.0.drivers.subscribe();
        let mut all_leave = async |time| {
            tokio::time::timeout(time, drivers.wait_for(|count| *count == 0))
                .await
                .is_ok()
        };
        self.0.drain.cancel();
        let in_time = all_leave(grace).await;
        self.0.abandon.cancel();
        all_leave(2 * TIME_TO_DROP).await;
        in_time
    }
}

impl Shared {
    /// Runs `work` until the worker shuts down.
    fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        let drained = self.drain.clone().cancelled_owned();
        tokio::spawn(async move {
            tokio::select! { biased; () = drained => (), () = work => () }
        });
    }

    /// The worker does nothing until all its code is registered.
    async fn until_begun(&self) {
        let _ = self.has_begun.subscribe().wait_for(|has_begun| *has_begun).await;
    }

    fn reserve_name(&self, kind: &str, name: &str) -> Result<()> {
        gatefold_core::check_key(name)?;
        if locked(&self.names).insert(format!("{kind} {name}")) {
            Ok(())
        } else {
            Err(Error::Name(format!("this worker has a {kind} `{name}` already")))
        }
    }

    fn queues(&self) -> Vec<String> {
        locked(&self.handlers).keys().cloned().collect()
    }
}

fn misnamed(problem: gatefold_core::Problem) -> Error {
    Error::Name(format!("{problem}; {}", problem.help))
}
