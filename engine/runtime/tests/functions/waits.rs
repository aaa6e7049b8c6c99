use gatefold::{Error, TaskError, testing};

use crate::*;

const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[tokio::test]
async fn a_weeks_sleep_outlasts_its_worker_and_does_not_begin_again() {
    let (engine, clock) = testing::engine();
    let function = async |context: Context| Ok(context.sleep("a week", WEEK).await?);
    let (worker, run) = deploy(&engine, function).await;
    assert_eq!(awaited(&run).await, ["a week"]);
    crash(worker).await;
    clock.advance(WEEK - HOUR);
    deploy(&engine, function).await;
    assert_eq!(awaited(&run).await, ["a week"]);
    clock.advance(HOUR);
    run.result::<()>().await.unwrap();
    verify_all(&engine).await;
}

#[tokio::test]
async fn an_approval_gives_its_approver_or_an_error() {
    let (engine, clock) = testing::engine();
    let (_, run) = deploy(&engine, async |context| {
        let ask = |key| context.approval(key, "Ship it?").within(HOUR);
        let (yes, no, late) = tokio::join!(ask("yes"), ask("no"), ask("late"));
        let yes = yes?;
        Ok([yes.by, no.unwrap_err().to_string(), late.unwrap_err().to_string()])
    })
    .await;
    assert_eq!(awaited(&run).await, ["yes", "no", "late"]);
    run.reject("no", "the tester", "it is broken").await.unwrap();
    assert_eq!(awaited(&run).await, ["yes", "late"]);
    assert!(matches!(
        run.approve("no", "the owner").await,
        Err(Error::NotWaiting(..))
    ));
    run.signal("yes", &true).await.unwrap();
    assert_eq!(awaited(&run).await, ["yes", "late"]);
    run.approve("yes", "the owner").await.unwrap();
    clock.advance(HOUR);
    assert!(run.approve("late", "the owner").await.is_err());
    let told = [
        "the owner",
        "the tester rejected `no`: it is broken",
        "the deadline of `late` has passed",
    ];
    assert_eq!(run.result::<Vec<String>>().await.unwrap(), told);
    verify_all(&engine).await;
}

#[tokio::test]
async fn signals_are_kept_in_order_and_an_id_counts_once() {
    let (engine, clock) = testing::engine();
    let run = engine.start_function("f@1", "r", &()).await.unwrap();
    for (id, value) in [("a", 1), ("b", 2), ("a", 1)] {
        run.signal_with_id("number", id, &value).await.unwrap();
    }
    run.signal("number", &"no number").await.unwrap();
    deploy(&engine, async |context| {
        let mut got = Vec::new();
        loop {
            match context.signal::<i32>("number").within(HOUR).await {
                Err(TaskError::Deadline { .. }) => return Ok(got),
                Err(TaskError::Invalid { .. }) => got.push(-1),
                number => got.push(number?),
            }
        }
    })
    .await;
    awaited(&run).await;
    run.signal("number", &3).await.unwrap();
    awaited(&run).await;
    clock.advance(HOUR);
    assert_eq!(run.result::<Vec<i32>>().await.unwrap(), [1, 2, -1, 3]);
    assert!(matches!(run.signal("number", &4).await, Err(Error::Refused(_))));
    verify_all(&engine).await;
}

#[tokio::test]
async fn a_race_has_the_same_winner_in_each_replay_and_its_loser_loses_no_signal() {
    let (engine, _) = testing::engine();
    let function = async |context: Context| {
        let first = tokio::select! {
            a = context.signal::<u8>("a") => a?,
            b = context.signal::<u8>("b") => b?,
        };
        for _ in 0..20 {
            context.signal::<()>("replay").await?;
        }
        Ok((first, context.signal::<u8>("a").await?))
    };
    let (worker, run) = deploy(&engine, function).await;
    awaited(&run).await;
    crash(worker).await;
    run.signal("b", &2).await.unwrap();
    run.signal("a", &1).await.unwrap();
    deploy(&engine, function).await;
    for _ in 0..20 {
        assert_eq!(awaited(&run).await, ["replay"]);
        run.signal("replay", &()).await.unwrap();
    }
    assert_eq!(run.result::<(u8, u8)>().await.unwrap(), (2, 1));
    verify_all(&engine).await;
}

#[tokio::test]
async fn what_loses_a_race_is_stopped_or_withdrawn() {
    let ((engine, clock), effects) = (testing::engine(), Effects::default());
    let done = effects.clone();
    let (_, run) = deploy(&engine, async move |context| {
        tokio::select! {
            _ = done.hanging(&context, "slow") => return Err("the step won".into()),
            _ = context.approval("hurry", "Now?") => return Err("the approval won".into()),
            slept = context.sleep("patience", HOUR) => slept?,
        }
        Ok(context.signal::<()>("end").await?)
    })
    .await;
    effects.until(1).await;
    clock.advance(HOUR);
    assert_eq!(awaited(&run).await, ["end"]);
    run.signal("end", &()).await.unwrap();
    run.result::<()>().await.unwrap();
    assert_eq!(effects.all(), ["slow"]);
    verify_all(&engine).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn signals_that_are_alike_and_come_at_once_all_count() {
    let clock = testing::ManualClock::default();
    let folder = tempfile::tempdir().unwrap();
    let open = async || {
        Engine::open(folder.path())
            .await
            .unwrap()
            .with_clock(Arc::new(clock.clone()))
    };
    let (first, second) = (open().await, open().await);
    let run = first.start_function("f@1", "r", &()).await.unwrap();
    let send = async |engine: &Engine| {
        for _ in 0..30 {
            engine.run("r").unwrap().signal("tick", &()).await.unwrap();
        }
    };
    let before = first.store().head(run.id()).await.unwrap().seq;
    tokio::join!(send(&first), send(&second));
    assert_eq!(first.store().head(run.id()).await.unwrap().seq - before, 60);
}

#[tokio::test]
async fn signals_that_are_given_back_keep_their_order() {
    let (engine, _) = testing::engine();
    let run = engine.start_function("f@1", "r", &()).await.unwrap();
    for number in [1, 2] {
        run.signal("n", &number).await.unwrap();
    }
    deploy(&engine, async |context| {
        let mut early = [context.signal::<u8>("n"), context.signal("n")];
        early
            .iter_mut()
            .for_each(|task| assert!(futures_util::FutureExt::now_or_never(task).is_none()));
        context.step("meanwhile", (), async |(), _| Ok(())).await?;
        drop(early);
        Ok([context.signal::<u8>("n").await?, context.signal("n").await?])
    })
    .await;
    assert_eq!(run.result::<[u8; 2]>().await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn an_approval_that_is_repeated_by_its_id_does_not_approve_the_next() {
    let (engine, _) = testing::engine();
    let (_, run) = deploy(&engine, async |context| {
        for question in ["Pay 5?", "Pay 5000?"] {
            context.approval("pay", question).await?;
        }
        Ok(())
    })
    .await;
    awaited(&run).await;
    run.approve("w1", "the owner").await.unwrap();
    awaited(&run).await;
    assert!(matches!(
        run.approve("w1", "the owner").await,
        Err(Error::NotWaiting(..))
    ));
}
