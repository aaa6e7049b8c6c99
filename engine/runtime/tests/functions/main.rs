//! Workflows as async functions, through the public API.

mod changed_code;
mod children;
mod crashes;
mod deploys;
mod growing;
mod modes;
mod nested_modes;
mod queues;
mod races;
mod retention;
mod retries;
mod schedules;
mod steps;
mod values;
mod waits;
mod workers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gatefold::{BoxError, Context, Engine, RunHandle, Status, Stepping, Task, Worker};
use serde::Serialize;

type Done<T = ()> = Result<T, BoxError>;

const HOUR: Duration = Duration::from_secs(60 * 60);

/// What the steps have done to the world.
#[derive(Clone, Default)]
struct Effects(Arc<Mutex<Vec<String>>>);

impl Effects {
    fn add(&self, effect: impl ToString) {
        self.0.lock().unwrap().push(effect.to_string());
    }

    fn all(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A step that notes its key, and returns it.
    fn step(&self, context: &Context, key: &str) -> Task<String, Stepping> {
        let effects = self.clone();
        context.step(key, key.to_owned(), async move |key, _| {
            effects.add(&key);
            Ok(key)
        })
    }

    /// A step that notes its key, and whose first attempt never ends.
    fn hanging(&self, context: &Context, key: &str) -> Task<(), Stepping> {
        let effects = self.clone();
        context.step(key, key.to_owned(), async move |key, attempt| {
            effects.add(key);
            if attempt.number() == 1 {
                std::future::pending::<()>().await;
            }
            Ok(())
        })
    }

    async fn until(&self, count: usize) {
        let counted = async {
            while self.all().len() < count {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), counted)
            .await
            .expect("the steps are made");
    }
}

/// A new worker on `engine` that has this as `f@1`, and the run `r` of it.
async fn deploy<O: Serialize, Fut>(
    engine: &Engine,
    function: impl FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
) -> (Worker, RunHandle)
where
    Fut: Future<Output = Done<O>> + Send + 'static,
{
    let worker = Worker::new(engine.clone());
    let registered = worker
        .register("f@1", move |context, ()| function.clone()(context))
        .unwrap();
    worker.recover().await.unwrap();
    (worker, registered.start("r", &()).await.unwrap())
}

async fn crash(worker: Worker) {
    worker.shutdown(Duration::ZERO).await;
}

/// The keys of its waits, once it rests.
async fn awaited(run: &RunHandle) -> Vec<String> {
    match run.at_rest().await.unwrap() {
        Status::Waiting(waits) => waits.into_iter().map(|wait| wait.key).collect(),
        other => panic!("it does not wait: {other:?}"),
    }
}

async fn verify_all(engine: &Engine) {
    for id in engine.store().list().await.unwrap() {
        let audit = engine.verify(&id).await.unwrap();
        assert_eq!((audit.flaw(), &audit.not_replayed), (None, &None), "{id}");
    }
}

/// Fails a test that would otherwise hang.
async fn in_time(test: impl Future<Output = Done>) -> Done {
    tokio::time::timeout(Duration::from_secs(60), test)
        .await
        .map_err(|_| "it still waits")?
}

fn worker() -> Worker {
    Worker::new(gatefold::testing::engine().0)
}

async fn until(mut holds: impl AsyncFnMut() -> gatefold::Result<bool>) -> Done {
    while !holds().await? {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}
