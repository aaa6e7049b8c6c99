//! Seeded runs of a function that uses everything, while workers die and others write to its log.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use gatefold::testing;
use gatefold_core::{Ending, Fact, Observation};
use gatefold_store::{Commit, Head, MemoryStore, Store};

use crate::*;

const SIGNALS: u32 = 12;

async fn busy(context: Context, effects: Effects, depth: u32) -> Done<u32> {
    let step = |key: &str, number: u32| {
        let effects = effects.clone();
        let work = async move |number, attempt: gatefold::Attempt| {
            for _ in 0..number % 5 {
                tokio::task::yield_now().await;
            }
            effects.add(attempt.idempotency_key());
            if number % 4 == 0 && attempt.number() == 1 {
                Err("not yet".into())
            } else {
                Ok(number)
            }
        };
        context.step(key, number, work).back_off(Duration::ZERO)
    };
    let chain = async |start: u32| {
        step(
            &format!("second {start}"),
            step(&format!("first {start}"), start).await? + 1,
        )
        .await
    };
    let mut sum: u32 = try_join_all((0..4).map(chain)).await?.into_iter().sum();
    if depth > 0 {
        return Ok(sum);
    }
    let (mut taken, child) = (0, context.child::<u32>("child", "busy@1", &1));
    let listening = async {
        while taken < SIGNALS {
            tokio::select! {
                number = context.signal::<u32>("number") => (sum, taken) = (sum + number?, taken + 1),
                ticked = async { step("tick", 3).await?; context.sleep("nap", HOUR).await } => ticked?,
            }
        }
        Ok(())
    };
    let (of_child, ()) = tokio::try_join!(child, listening)?;
    Ok(sum + of_child)
}

async fn serve(engine: &Engine, effects: &Effects) -> Worker {
    let (worker, effects) = (Worker::new(engine.clone()), effects.clone());
    worker
        .register("busy@1", move |context, depth| {
            busy(context, effects.clone(), depth)
        })
        .unwrap();
    worker.recover().await.unwrap();
    worker
}

async fn check_each_step_is_recorded_once(engine: &Engine) {
    for id in engine.store().list().await.unwrap() {
        let mut recorded = BTreeSet::new();
        for entry in engine.history(&id).await.unwrap() {
            if let Fact::Observed(Observation::CallEnded {
                attempt,
                ending: Ending::Replied { .. },
                ..
            }) = entry.event.fact
            {
                assert!(recorded.insert(attempt.at));
            }
        }
    }
    verify_all(engine).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_result_is_the_same_whenever_workers_die() {
    for seed in 0..30 {
        let (mut random, folder, effects) = (
            fastrand::Rng::with_seed(seed),
            tempfile::tempdir().unwrap(),
            Effects::default(),
        );
        let (memory, clock) = testing::engine();
        let engine = match seed % 3 {
            0 => memory,
            _ => Engine::open(folder.path())
                .await
                .unwrap()
                .with_clock(Arc::new(clock.clone())),
        };
        let (mut worker, run) = (
            serve(&engine, &effects).await,
            engine.start_function("busy@1", "r", &0).await.unwrap(),
        );
        for number in 0..SIGNALS {
            std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            match random.u8(..4) {
                0 => crash(std::mem::replace(&mut worker, serve(&engine, &effects).await)).await,
                1 => clock.advance(HOUR),
                _ => {}
            }
            run.signal("number", &number).await.unwrap();
        }
        assert_eq!(
            run.result::<u32>().await.unwrap(),
            2 * 10 + (0..SIGNALS).sum::<u32>(),
            "seed {seed}"
        );
        worker.shutdown(HOUR).await;
        check_each_step_is_recorded_once(&engine).await;
    }
}

#[tokio::test]
async fn a_run_goes_on_from_each_of_its_observations_and_repeats_no_recorded_step() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let run = engine.start_function("busy@1", "r", &1).await.unwrap();
    serve(&engine, &effects).await;
    run.result::<u32>().await.unwrap();
    let (id, history) = (run.id(), engine.history(run.id()).await.unwrap());
    let mut blobs = Vec::new();
    for hash in history.iter().flat_map(|entry| entry.event.fact.texts()) {
        blobs.extend(engine.store().blob(id, hash).await.unwrap());
    }
    let is_value = |entry: &&gatefold::Entry| {
        matches!(
            entry.event.fact,
            Fact::Observed(Observation::CallEnded {
                ending: Ending::Replied { .. },
                ..
            })
        )
    };
    for cut in (1..history.len()).filter(|cut| matches!(history[*cut].event.fact, Fact::Observed(_))) {
        let (beginning, (copy, _), again) = (MemoryStore::new(), testing::engine(), Effects::default());
        let events = history[..cut].iter().map(|entry| entry.event.encode());
        beginning
            .append(Commit::new(id.clone(), Head::default(), events).with_blobs(blobs.clone()))
            .await
            .unwrap();
        copy.import(&Engine::new(Arc::new(beginning)), id).await.unwrap();
        serve(&copy, &again).await;
        copy.run("r").unwrap().resume().await.unwrap();
        assert_eq!(
            copy.run("r").unwrap().result::<u32>().await.unwrap(),
            10,
            "after event {cut}"
        );
        assert_eq!(
            BTreeSet::from_iter(again.all()).len(),
            history[cut..].iter().filter(is_value).count()
        );
        check_each_step_is_recorded_once(&copy).await;
    }
}
