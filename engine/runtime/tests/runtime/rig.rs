use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use gatefold::internal::{Driver, NewRun, NoWorkspace, Run};
use gatefold::*;
use gatefold_core::{Event, Fact, Failure, Limits, RunId, Time, Workflow};
use gatefold_store::{Commit, Head, MemoryStore, Store};

/// Sleeping takes no time.
#[derive(Default)]
pub(crate) struct JumpingClock(AtomicU64);

#[async_trait]
impl Clock for JumpingClock {
    fn now(&self) -> Time {
        Time(self.0.load(Ordering::Relaxed))
    }

    async fn sleep_until(&self, due: Time) {
        self.0.fetch_max(due.0, Ordering::Relaxed);
    }
}

/// Plays `task`: the review is clean in round `rounds`, with a rate limit, a crash and a repair on the way.
pub(crate) struct Script {
    pub(crate) rounds: u32,
    pub(crate) called: Mutex<Vec<String>>,
}

pub(crate) fn script(rounds: u32) -> Arc<Script> {
    Arc::new(Script {
        rounds,
        called: Mutex::default(),
    })
}

#[async_trait]
impl Executor for Script {
    async fn execute(&self, call: &Call, _: CancellationToken) -> std::result::Result<Report, BoxError> {
        self.called.lock().unwrap().push(call.attempt.call_key(&call.run));
        let reply = match (
            call.attempt.at.phase(),
            call.round,
            call.attempt.turn,
            call.attempt.attempt,
        ) {
            ("baseline" | "check", ..) => return Ok(Report::new(CallResult::Exit(0, "ok".into()))),
            ("build", 1, _, 1) => {
                return Ok(Report::failed(
                    Failure::RateLimited {
                        until: Some(Time(1 << 40)),
                    },
                    "later",
                ));
            }
            ("review", 1, 1, 1) => return Ok(Report::failed(Failure::Error, "crashed")),
            ("review", 2, 1, _) => "no verdict".to_owned(),
            ("review", round, ..) => {
                format!(
                    "WORKFLOW_REVIEW_STATUS: {}",
                    if round < self.rounds { "blocking" } else { "clean" }
                )
            }
            (phase, ..) => format!("{phase}\nWORKFLOW_PLAN_STATUS: ready\nWORKFLOW_HANDOFF_STATUS: ready"),
        };
        Ok(Report::new(CallResult::Reply(reply)))
    }
}

pub(crate) fn id() -> RunId {
    "run".parse().unwrap()
}

pub(crate) fn engine(store: impl Store + 'static) -> Engine {
    Engine::new(Arc::new(store)).with_clock(Arc::new(JumpingClock::default()))
}

pub(crate) fn new_task(rounds: u32) -> NewRun {
    let workflow: Workflow = modes::load("task", &Limits::default()).unwrap();
    let mut new = NewRun::new(id(), Arc::new(workflow), "the goal");
    new.inputs = [
        ("rounds".into(), rounds.to_string()),
        ("check".into(), "true".into()),
    ]
    .into();
    new
}

pub(crate) async fn drive(driver: Driver, executor: Arc<dyn Executor>) -> Run {
    driver
        .drive(executor, &NoWorkspace, CancellationToken::new())
        .await
        .unwrap()
}

/// A finished run in memory, and its events.
pub(crate) async fn finished_task(rounds: u32) -> (Engine, Run, Vec<Event>) {
    let engine = engine(MemoryStore::new());
    let run = drive(engine.start(new_task(rounds)).await.unwrap(), script(rounds)).await;
    let (mut reader, mut events) = (Run::unread(id()), Vec::new());
    while reader.head != run.head {
        events.extend(
            engine
                .advance(&mut reader)
                .await
                .unwrap()
                .into_iter()
                .map(|entry| entry.event),
        );
    }
    (engine, run, events)
}

/// A new store with these events, correctly chained, and those of their texts that `source` has.
pub(crate) async fn copy(source: &Engine, events: &[Event]) -> Engine {
    let mut blobs = Vec::new();
    for event in events {
        let Fact::Observed(observation) = &event.fact else {
            continue;
        };
        for hash in observation.texts() {
            blobs.extend(source.store().blob(&id(), hash).await.unwrap());
        }
    }
    let copy = engine(MemoryStore::new());
    copy.store()
        .append(Commit::new(id(), Head::default(), events.iter().map(Event::encode)).with_blobs(blobs))
        .await
        .unwrap();
    copy
}
