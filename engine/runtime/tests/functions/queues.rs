//! Named queues, over several workers.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::try_join_all;
use gatefold::{Context, Engine, Error, QueueLimits, RunState, Status, Worker, testing};

use crate::{Done, Effects, HOUR, in_time, until, verify_all, worker};

#[tokio::test(flavor = "multi_thread")]
async fn no_more_run_at_once_than_the_limit_over_all_workers() -> Done {
    in_time(async {
        let folder = tempfile::tempdir()?;
        let (active, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let mut served = Vec::new();
        for _ in 0..3 {
            let worker = Worker::new(Engine::open(folder.path()).await?);
            let (active, most) = (active.clone(), most.clone());
            let function = worker.register("f@1", move |context: Context, ()| {
                let (active, most) = (active.clone(), most.clone());
                let step = context.step("work", (), async move |(), _| {
                    most.fetch_max(active.fetch_add(1, SeqCst) + 1, SeqCst);
                    tokio::time::sleep(Duration::from_millis(30)).await;
                    Ok(active.fetch_sub(1, SeqCst))
                });
                async move { Ok(step.await?) }
            })?;
            served.push((function, worker.queue("work", QueueLimits::new().at_once(3))?));
        }
        let starts = served
            .iter()
            .cycle()
            .zip(0..45)
            .map(|((function, queue), number)| function.start(&format!("r{number}"), &()).queue(queue));
        for run in try_join_all(starts).await? {
            run.result::<usize>().await?;
        }
        assert!((2..=3).contains(&most.load(SeqCst)), "{most:?}");
        verify_all(&Engine::open(folder.path()).await?).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn runs_start_at_the_queues_rate_by_priority_and_then_by_age() -> Done {
    in_time(async {
        let ((engine, clock), effects) = (testing::engine(), Effects::default());
        let serve = |capacity| {
            let (worker, own) = (Worker::with_capacity(engine.clone(), capacity), effects.clone());
            let function = worker.register("f@1", move |context: Context, ()| {
                let step = own.step(&context, context.run_id().as_str());
                async move { Ok(step.await?) }
            })?;
            Done::Ok((
                worker.queue("mail", QueueLimits::new().rate(2, HOUR))?,
                function,
                worker,
            ))
        };
        let (queue, function, _) = serve(0)?;
        for (id, priority) in [
            ("late", -1),
            ("a", 0),
            ("b", 0),
            ("cancelled", 9),
            ("urgent", 5),
            ("c", 0),
        ] {
            let run = function.start(id, &()).queue(&queue).priority(priority).await?;
            assert_eq!(run.status().await?, Status::Queued("mail".into()));
            clock.advance(Duration::from_millis(1));
        }
        engine.run("cancelled")?.cancel("the owner").await?;
        serve(1)?.2.recover().await?;
        for expected in ["urgent a", "urgent a b c", "urgent a b c late"] {
            let count = expected.split(' ').count();
            until(async || Ok(engine.find().state(RunState::Completed).await?.runs.len() >= count)).await?;
            clock.advance(HOUR - Duration::from_millis(1));
            tokio::time::sleep(Duration::from_millis(30)).await;
            assert_eq!(effects.all().join(" "), expected);
            let last = engine.run(effects.all().last().unwrap())?;
            assert!(matches!(last.delete().await, Err(Error::StillCounted(..))));
            clock.advance(Duration::from_millis(1));
        }
        verify_all(&engine).await;
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn one_unfinished_run_has_a_unique_key() -> Done {
    in_time(async {
        let worker = worker();
        let function = worker.register("f@1", async |context: Context, ()| {
            Ok(context.signal::<()>("end").await?)
        })?;
        let start = |number: u8| {
            tokio::spawn(
                function
                    .start(&format!("r{number}"), &())
                    .unique("ann@example.com"),
            )
        };
        let runs = try_join_all((0..16).map(start))
            .await?
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        assert!(runs.iter().all(|run| run.id() == runs[0].id()));
        runs[0].signal("end", &()).await?;
        runs[0].result::<()>().await?;
        assert_eq!(start(99).await??.id().as_str(), "r99");

        worker.engine().run("r99")?.cancel("the operator").await?;
        worker.engine().run("r99")?.at_rest().await?;
        let later = start(100).await??;
        assert!(matches!(
            worker.engine().run("r99")?.retry("the operator").await,
            Err(gatefold::Error::UniqueKeyTaken(_))
        ));
        later.signal("end", &()).await?;
        later.result::<()>().await?;
        worker.engine().run("r99")?.retry("the operator").await?;
        assert_eq!(start(101).await??.id().as_str(), "r99");
        Ok(())
    })
    .await
}
