//! Retention and a retry never leave a run that goes on without its children.

use gatefold::testing::{self, ManualClock};
use gatefold::{Context, Engine, Error, RunHandle, Status, Worker};

use crate::{Done, HOUR, in_time, until, verify_all};

/// A failed run, and its two children, of which the last has failed. They are kept for ten hours.
async fn family() -> Done<(Worker, ManualClock, [RunHandle; 3])> {
    let (engine, clock) = testing::engine();
    let worker = Worker::new(engine.clone()).keep_ended_for(10 * HOUR);
    worker.register("first@1", async |_, ()| Ok(()))?;
    worker.register("last@1", async |_, ()| -> Done { Err("it is down".into()) })?;
    let order = worker.register("order@1", async |context: Context, ()| {
        context.child::<()>("first", "first@1", &()).await?;
        Ok(context.child::<()>("last", "last@1", &()).await?)
    })?;
    let parent = order.start("r", &()).await?;
    parent.ended().await?;
    let (first, last) = (child(&engine, "first").await?, child(&engine, "last").await?);
    Ok((worker, clock, [parent, first, last]))
}

async fn child(engine: &Engine, function: &str) -> Done<RunHandle> {
    let id = engine.find().of(function).await?.runs.remove(0).0;
    until(async || Ok(engine.load(&id).await?.state.parent.is_none())).await?;
    Ok(engine.run(id.as_str())?)
}

async fn until_deleted(run: &RunHandle) -> Done {
    until(async || Ok(matches!(run.status().await, Err(Error::UnknownRun(_))))).await
}

#[tokio::test]
async fn a_run_whose_deletion_was_interrupted_is_not_retried_and_goes_in_the_next_round() -> Done {
    in_time(async {
        let (worker, clock, [parent, first, last]) = family().await?;
        let engine = worker.engine();
        let obstacle = loop {
            match engine.store().lease(last.id()).await {
                Ok(lease) => break lease,
                Err(_) => tokio::task::yield_now().await,
            }
        };
        clock.advance(11 * HOUR);
        until_deleted(&first).await?;
        let refusal = parent.retry("the operator").await.unwrap_err().to_string();
        assert!(refusal.contains("is being deleted"), "{refusal}");
        verify_all(engine).await;

        drop(obstacle);
        clock.advance(HOUR);
        until_deleted(&parent).await?;
        assert_eq!(engine.runs().await?, []);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_child_that_was_retried_lately_keeps_its_family_for_the_whole_time() -> Done {
    in_time(async {
        let (worker, clock, [parent, _, last]) = family().await?;
        let other = worker.register("other@1", async |_, ()| Ok(()))?;
        let mut others = Vec::new();
        for id in ["a", "b"] {
            let run = other.start(id, &()).await?;
            run.ended().await?;
            others.push(worker.engine().run(run.id().as_str())?);
            clock.advance(2 * HOUR);
        }
        last.retry("the operator").await?;
        last.ended().await?;
        // The second deletion shows that the first round is over.
        for (hours, other) in [7, 2].into_iter().zip(others) {
            clock.advance(hours * HOUR);
            until_deleted(&other).await?;
        }
        assert_eq!(worker.engine().runs().await?.len(), 3);
        clock.advance(5 * HOUR);
        until_deleted(&parent).await
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_deletion_and_a_retry_at_once_only_one_succeeds() -> Done {
    in_time(async {
        let folder = tempfile::tempdir()?;
        let worker = Worker::new(Engine::open(folder.path()).await?);
        let waiting = worker.register("f@1", async |context: Context, ()| {
            Ok(context.signal::<()>("never").await?)
        })?;
        for number in 0..50 {
            let run = waiting.start(&format!("r{number}"), &()).await?;
            run.kill("the operator").await?;
            until(async || Ok(run.status().await? == Status::Cancelled)).await?;
            let (deleted, retried) = tokio::join!(run.delete(), run.retry("the operator"));
            assert!(deleted.is_ok() != retried.is_ok(), "{deleted:?}, {retried:?}");
            assert_eq!(run.status().await.is_ok(), retried.is_ok());
        }
        Ok(())
    })
    .await
}
