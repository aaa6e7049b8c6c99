use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use gatefold::internal::{NewRun, NoWorkspace, Run};
use gatefold::*;
use gatefold_core::{Ending, Event, Fact, Observation, RunEnd, Stage, State, Texts};
use gatefold_store::{Commit, LocalStore, MemoryStore};

use crate::rig::*;

/// Interrupts the driver in every call, so that it hands back the state that it had in memory.
struct Interrupting(Arc<Script>, CancellationToken);

#[async_trait]
impl Executor for Interrupting {
    async fn execute(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        self.1.cancel();
        self.0.execute(call, stop).await
    }
}

#[tokio::test]
async fn every_prefix_folds_to_the_live_state_with_or_without_a_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(LocalStore::open(folder.path()).await.unwrap());
    let (script, mut driver) = (script(60), engine.start(new_task(60)).await.unwrap());
    let mut live = vec![driver.run().clone()];
    let mut snapshots = Vec::new();
    while !matches!(live.last().unwrap().state.stage, Stage::Ended(_)) {
        let interrupt = CancellationToken::new();
        let executor = Arc::new(Interrupting(script.clone(), interrupt.clone()));
        live.push(driver.drive(executor, &NoWorkspace, interrupt).await.unwrap());
        snapshots.extend(engine.store().snapshot(&id()).await.unwrap());
        driver = engine.take_over(&id()).await.unwrap();
        assert_eq!(driver.run(), live.last().unwrap());
    }
    snapshots.dedup();
    assert!(
        live.len() > 180 && snapshots.len() >= 2,
        "{} stops, {} snapshots",
        live.len(),
        snapshots.len()
    );

    let (mut reader, mut events) = (Run::unread(id()), Vec::new());
    while reader.head != live.last().unwrap().head {
        events.extend(
            engine
                .advance(&mut reader)
                .await
                .unwrap()
                .into_iter()
                .map(|entry| entry.event),
        );
    }
    let mut folded = vec![State::default()];
    for event in &events {
        let mut next = folded.last().unwrap().clone();
        next.evolve(event);
        folded.push(next);
    }
    for run in &live {
        assert_eq!(folded[run.head.seq as usize], run.state);
    }
    // A snapshot is the live driver's own state. From each, every later prefix must come out the same.
    for (head, bytes) in snapshots {
        let mut state = State::from_snapshot(&bytes).unwrap();
        for (seq, expected) in folded.iter().enumerate().skip(head.seq as usize) {
            assert_eq!(&state, expected, "event {seq}, from the snapshot at {}", head.seq);
            events.get(seq).inspect(|event| state.evolve(event));
        }
    }
}

fn is_observation(event: &Event) -> bool {
    matches!(event.fact, Fact::Observed(_))
}

#[tokio::test]
async fn a_run_resumes_from_every_prefix_without_repeating_a_finished_call() {
    let (source, whole, events) = finished_task(3).await;
    for cut in (1..events.len()).filter(|cut| is_observation(&events[*cut])) {
        let engine = copy(&source, &events[..cut]).await;
        let script = script(3);
        let resumed = drive(engine.take_over(&id()).await.unwrap(), script.clone())
            .await
            .state;
        assert_eq!(
            (resumed.stage, &resumed.rounds),
            (Stage::Ended(RunEnd::Completed), &whole.state.rounds)
        );
        assert_eq!(resumed.artifacts, whole.state.artifacts, "cut at {cut}");
        for event in &events[..cut] {
            if let Fact::Observed(Observation::CallEnded { attempt, ending, .. }) = &event.fact
                && !matches!(ending, Ending::Failed { .. })
            {
                assert!(
                    !script.called.lock().unwrap().contains(&attempt.call_key(&id())),
                    "cut at {cut}"
                );
            }
        }
        assert_eq!(engine.verify(&id()).await.unwrap().flaw(), None);
    }
}

/// Has somebody else append to the run during each call.
struct Meddling(Engine, Arc<Script>, Mutex<u32>);

#[async_trait]
impl Executor for Meddling {
    async fn execute(&self, call: &Call, stop: CancellationToken) -> std::result::Result<Report, BoxError> {
        let mut texts = Texts::default();
        self.0
            .submit(
                &call.run,
                &Observation::RunResumed { setup: texts.add("") },
                texts,
            )
            .await?;
        *self.2.lock().unwrap() += 1;
        self.1.execute(call, stop).await
    }
}

#[tokio::test]
async fn a_result_survives_a_conflict_with_another_writer() {
    let (_, undisturbed, _) = finished_task(3).await;
    let engine = engine(MemoryStore::new());
    let meddling = Arc::new(Meddling(engine.clone(), script(3), Mutex::default()));
    let run = drive(engine.start(new_task(3)).await.unwrap(), meddling.clone()).await;
    assert_eq!(run.state.artifacts, undisturbed.state.artifacts);
    assert_eq!(
        run.head.seq,
        undisturbed.head.seq + u64::from(*meddling.2.lock().unwrap())
    );
}

#[tokio::test]
async fn an_id_is_never_started_twice() {
    let (engine, run, _) = finished_task(1).await;
    assert!(matches!(
        engine.start(new_task(1)).await,
        Err(Error::RunExists(_))
    ));
    assert_eq!(engine.load(&id()).await.unwrap(), run);
}

#[tokio::test]
async fn a_run_with_an_unknown_event_is_listed_but_not_appended_to() {
    let engine = engine(MemoryStore::new());
    let head = engine.start(new_task(1)).await.unwrap().run().head;
    let head = engine
        .store()
        .append(Commit::new(id(), head, [vec![200, 1, 0]]))
        .await
        .unwrap();
    assert_eq!(engine.store().list().await.unwrap(), [id()]);
    assert!(matches!(
        engine.take_over(&id()).await,
        Err(Error::Undecodable(..))
    ));
    let audit = engine.verify(&id()).await.unwrap();
    assert_eq!(
        (audit.head, audit.corruption(), audit.flaw().is_some()),
        (head, None, true)
    );
}

#[tokio::test]
async fn a_large_text_that_every_step_repeats_is_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(LocalStore::open(folder.path().join("store")).await.unwrap());
    let mode = "format = 1\nname = 'm'\nphase = [{ name = 'step', agent = 'a', prompt = '{{ goal }}', \
                max_rounds = 1000, on = { done = 'step', exhausted = 'end' } }]";
    std::fs::write(folder.path().join("m.toml"), mode).unwrap();
    let workflow = modes::load(folder.path().join("m.toml").to_str().unwrap(), engine.limits()).unwrap();
    let new = NewRun::new(id(), Arc::new(workflow), "large ".repeat(50_000));
    assert_eq!(
        drive(engine.start(new).await.unwrap(), script(0))
            .await
            .state
            .rounds["step"],
        1000
    );
    drop(engine);
    let journal = std::fs::metadata(folder.path().join("store/journal"))
        .unwrap()
        .len();
    assert!(journal < 300_000 + 1000 * 500, "{journal} bytes");
}
