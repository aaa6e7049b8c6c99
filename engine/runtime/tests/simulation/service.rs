//! A program that embeds the library: a worker with a queue, and clients that signal, retry and cancel its functions.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::FutureExt;
use gatefold::{
    Attempt, Context, Engine, Error, Fault, Queue, QueueLimits, Response, Result, RunHandle, Status,
    StepError, TypedFunction, Usage, WaitKind, Worker,
};
use gatefold_core::RunId;

use crate::export::Export;
use crate::process::Process;

const MOMENT: Duration = Duration::from_millis(40);

/// What the steps have seen, by their idempotency keys.
#[derive(Default)]
pub(crate) struct Steps {
    inputs: BTreeMap<String, u32>,
    /// The acknowledged progress.
    progress: BTreeMap<String, u32>,
    /// The steps whose values a later step has been given, so that they must be durable.
    relied_on: BTreeSet<String>,
    /// The `once` steps that have begun since somebody last asked for a retry, by their runs.
    made_once: BTreeMap<RunId, BTreeSet<String>>,
}

/// A step's key, and a number that is new for each attempt.
type Value = (String, u32);

impl Process {
    async fn work_on(
        self,
        (earlier, input): Value,
        attempt: Attempt,
    ) -> std::result::Result<Value, StepError> {
        self.step().await;
        let key = attempt.idempotency_key();
        let reached = attempt.last_progress().await?.unwrap_or(0);
        let (roll, value) = {
            let world = &mut *self.world.lock();
            world.tally.calls += 1;
            world.steps.relied_on.insert(earlier);
            if *world.steps.inputs.entry(key.clone()).or_insert(input) != input {
                world.violate(format!("a replay has given the step {key} another input"));
            } else if world.steps.relied_on.contains(&key) {
                world.violate(format!("the finished step {key} was repeated"));
            } else if world.steps.progress.get(&key) > Some(&reached) {
                world.violate(format!("the progress of the step {key} was lost"));
            }
            (world.chance.u8(..12), world.chance.u32(..))
        };
        match roll {
            0 => return Err(StepError::retryable("a hiccup")),
            1 => return Err(StepError::fatal("a fault")),
            2 | 3 => {
                attempt.progress(&(reached + 1)).await?;
                self.world.lock().steps.progress.insert(key.clone(), reached + 1);
            }
            4 => attempt.emit("values", &value).await?,
            5 => attempt.used(Usage::tokens(1, 0, 1)).await?,
            _ => tokio::time::sleep(MOMENT).await,
        }
        self.step().await;
        Ok((key, value))
    }

    async fn order(self, context: Context, mut value: Value) -> std::result::Result<Value, Fault<String>> {
        let is_first = value.0.is_empty();
        let step = |key: &str, value: Value| {
            let process = self.clone();
            context.step(key, value, move |value, attempt| {
                process.clone().work_on(value, attempt)
            })
        };
        let work = async {
            value = step("first", value.clone()).crashes(3).await?;
            if context.patched("race") {
                let (mut near, mut far) = (step("near", value.clone()), step("far", value.clone()));
                // Polling starts them, so both may have ended by the time that they are raced.
                _ = ((&mut near).now_or_never(), (&mut far).now_or_never());
                context.sleep("head start", MOMENT).await?;
                value = tokio::select! { biased; won = &mut near => won?, won = &mut far => won? };
            }
            let (process, run) = (self.clone(), context.run_id().clone());
            let publish = context.step("publish", value.clone(), move |value, attempt: Attempt| {
                let mut world = process.world.lock();
                let made = world.steps.made_once.entry(run.clone()).or_default();
                if !made.insert(attempt.idempotency_key()) {
                    world.violate(format!("a `once` step of {run} was repeated"));
                }
                process.clone().work_on(value, attempt)
            });
            value = publish.once().await?;
            if is_first {
                context.signal::<()>("go").await?;
                return context.continue_as_new(&value).await;
            }
            context.child("part", "part@1", &value).await
        };
        match context.unless_cancelled(work).await {
            Some(done) => Ok(done?),
            None => {
                step("clean up", Value::default()).await?;
                Err(Fault::Own("it was cancelled".into()))
            }
        }
    }
}

pub(crate) async fn serve(engine: &Engine, process: &Process) -> Result<()> {
    let worker = Worker::new(engine.clone());
    let own = process.clone();
    let order = worker.register_typed("order@1", move |context, value| own.clone().order(context, value))?;
    let own = process.clone();
    worker.register("part@1", move |context: Context, value: Value| {
        let own = own.clone();
        async move {
            let work = move |value, attempt| own.clone().work_on(value, attempt);
            Ok(context.step("part", value, work).await?)
        }
    })?;
    let queue = worker.queue("orders", QueueLimits::new().at_once(2))?;
    worker.recover().await?;
    let client = |line| {
        Client {
            engine,
            process,
            order: &order,
            queue: &queue,
            line,
        }
        .work()
    };
    tokio::try_join!(biased; client(0), client(1), client(2)).map(drop)
}

struct Client<'a> {
    engine: &'a Engine,
    process: &'a Process,
    order: &'a TypedFunction<Value, Value, String>,
    queue: &'a Queue,
    line: usize,
}

impl Client<'_> {
    async fn work(self) -> Result<()> {
        loop {
            let id = self.process.world.lock().next_run(self.line);
            let start = self.order.start(id.as_str(), &Value::default());
            let start = start.queue(self.queue).priority(self.line as i16);
            start.label("line", &self.line.to_string()).await?;
            let run = self.engine.run(id.as_str())?;
            while !self.attend_to(&run).await? {}
            let export = Export::of(self.engine, &id).await?;
            self.process.world.lock().finish(self.line, &export);
            if self.process.world.lock().one_in(2) {
                run.delete().await?;
            }
            if !self.process.is_doomed {
                return Ok(());
            }
        }
    }

    /// Returns true once the run has ended for good.
    async fn attend_to(&self, run: &RunHandle) -> Result<bool> {
        let (roll, pause) = {
            let chance = &mut self.process.world.lock().chance;
            (chance.u8(..60), chance.u32(1..6))
        };
        tokio::time::sleep(MOMENT * pause).await;
        self.process.step().await;
        let allow_repeat = || self.process.world.lock().steps.made_once.remove(run.id());
        let done = match (run.status().await?, roll) {
            (Status::Failed(_), 0..40) => {
                allow_repeat();
                run.retry("a client").await
            }
            (Status::Completed | Status::Failed(_) | Status::Cancelled, _) => return Ok(true),
            (Status::Stalled(stall), _) => Err(Error::Stalled(run.id().clone(), stall)),
            (_, 0 | 1) => run.cancel("a client").await,
            (_, 2) => run.kill("a client").await,
            (Status::Waiting(waits), _) => match waits.first() {
                Some(wait) if matches!(wait.kind, WaitKind::Signal) => {
                    run.signal_with_id("go", "1", &()).await
                }
                Some(wait) if matches!(wait.kind, WaitKind::InDoubt | WaitKind::Error) => {
                    allow_repeat();
                    run.respond(&wait.key, "a client", Response::Retry, None).await
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        };
        match done {
            // The run has moved on since its status was read.
            Ok(()) | Err(Error::Refused(_)) => Ok(false),
            // A write has failed under the run's driver. The next round asks again.
            Err(error) if error.to_string().contains("may or may not be recorded") => Ok(false),
            Err(error) => Err(error),
        }
    }
}
