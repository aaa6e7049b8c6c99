use futures_util::future::try_join_all;
use gatefold::{Error, testing};
use tokio::sync::Semaphore;

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn starting_is_idempotent_also_at_once_and_refuses_another_input() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let (worker, done) = (Worker::new(engine), effects.clone());
    let echo = move |context: Context, key: String| {
        let step = done.step(&context, &key);
        async { Ok(step.await?) }
    };
    let (function, other) = (
        worker.register("f@1", echo.clone()).unwrap(),
        worker.register("g@1", echo.clone()).unwrap(),
    );
    let start = |_| {
        let function = function.clone();
        tokio::spawn(async move { function.start("r", &"a".into()).await?.result::<String>().await })
    };
    for result in try_join_all((0..20).map(start)).await.unwrap() {
        assert_eq!(result.unwrap(), "a");
    }
    assert_eq!(effects.all(), ["a"]);
    assert!(matches!(
        function.start("r", &"b".into()).await,
        Err(Error::RunExists(_))
    ));
    assert!(matches!(
        other.start("r", &"a".into()).await,
        Err(Error::RunExists(_))
    ));
    assert!(matches!(
        function.start("../r", &"a".into()).await,
        Err(Error::Id(_))
    ));
    for name in ["f@1", "f", "f@", "@1", "f g@1"] {
        assert!(
            matches!(worker.register(name, echo.clone()), Err(Error::Name(_))),
            "{name}"
        );
    }
    assert!(matches!(
        worker.engine().run("nobody").unwrap().result::<()>().await,
        Err(Error::UnknownRun(_))
    ));
}

#[tokio::test]
async fn a_shutdown_records_the_steps_under_way_and_begins_no_other() {
    let ((engine, _), effects, gate) = (testing::engine(), Effects::default(), Arc::new(Semaphore::new(0)));
    let (done, held) = (effects.clone(), gate.clone());
    let function = async move |context: Context| {
        let step = |number: u32| {
            let (done, held) = (done.clone(), held.clone());
            context
                .step("held", number, async move |number, _| {
                    done.add(number);
                    let _ = held.acquire().await;
                    Ok(())
                })
                .once()
        };
        try_join_all((0..200).map(step)).await?;
        Ok(done.step(&context, "last").await?)
    };
    let (worker, run) = deploy(&engine, function.clone()).await;
    effects.until(128).await;
    let (in_time, ()) = tokio::join!(biased; worker.shutdown(HOUR), async { gate.close() });
    assert_eq!((in_time, effects.all().len()), (true, 128));
    assert_eq!(run.status().await.unwrap(), Status::Unclaimed("f@1".into()));
    deploy(&engine, function).await;
    assert_eq!(run.at_rest().await.unwrap(), Status::Completed);
    assert_eq!(effects.all().len(), 201);
    verify_all(&engine).await;
}

#[tokio::test]
async fn runs_that_wait_hold_no_lease_and_nothing_of_their_function() {
    let (engine, clock) = testing::engine();
    let (worker, token) = (Worker::with_capacity(engine.clone(), 8), Arc::new(()));
    let held = Arc::downgrade(&token);
    let function = worker.register("f@1", move |context: Context, hours: u32| {
        let token = held.upgrade();
        async move {
            context.sleep("nap", HOUR * hours).await?;
            Ok(token.is_some())
        }
    });
    let (function, mut runs) = (function.unwrap(), Vec::new());
    for number in 0..1000 {
        runs.push(
            function
                .start(&number.to_string(), &(1 + number % 2))
                .await
                .unwrap(),
        );
    }
    for run in &runs {
        awaited(run).await;
        assert_eq!(engine.store().driver(run.id()).await.unwrap(), None);
    }
    assert_eq!(Arc::strong_count(&token), 1);
    clock.advance(HOUR);
    for (number, run) in runs.iter().enumerate() {
        assert_eq!(run.at_rest().await.unwrap() == Status::Completed, number % 2 == 0);
    }
}

#[tokio::test]
async fn a_timer_that_is_due_goes_before_runs_that_were_started_later() {
    let ((engine, clock), effects) = (testing::engine(), Effects::default());
    let serve = || {
        let (worker, effects) = (Worker::with_capacity(engine.clone(), 1), effects.clone());
        let function = worker.register("f@1", move |context: Context, sleeps: bool| {
            let step = effects.step(&context, context.run_id().as_str());
            async move {
                if sleeps {
                    context.sleep("nap", HOUR).await?;
                }
                Ok(step.await?)
            }
        });
        (worker, function.unwrap())
    };
    let (worker, function) = serve();
    awaited(&function.start("early", &true).await.unwrap()).await;
    crash(worker).await;
    clock.advance(2 * HOUR);
    let late = engine.start_function("f@1", "late", &false).await.unwrap();
    serve().0.recover().await.unwrap();
    late.result::<String>().await.unwrap();
    assert_eq!(effects.all(), ["early", "late"]);
}
