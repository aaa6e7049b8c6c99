use gatefold::{Error, Stall, testing};

use crate::*;

async fn number(context: &Context, effects: &Effects, key: &'static str, input: u32) -> Done<u32> {
    let effects = effects.clone();
    Ok(context
        .step(key, input, async move |input, _| {
            effects.add(key);
            Ok(input)
        })
        .await?)
}

/// As it was first written, or with one change.
async fn order(context: Context, effects: Effects, change: &'static str) -> Done<u32> {
    let step = |key, input| number(&context, &effects, key, input);
    let charged = match change {
        "rename" => step("bill", 1).await?,
        "input" => step("charge", 9).await?,
        "insert" => step("check", 0).await? + step("charge", 1).await?,
        "remove" => 1,
        "swap" => step("pack", 2).await? + step("charge", 1).await?,
        "type" => context
            .step("charge", 1, async |_, _| Ok(String::new()))
            .await?
            .len() as u32,
        "kind" => context.signal("charge").await?,
        "return" => return Ok(0),
        "panic" => panic!("a bug"),
        _ => step("charge", 1).await?,
    };
    let packed = step("pack", 2).await?;
    context
        .approval("ship", if change == "question" { "Refund?" } else { "Ship?" })
        .await?;
    Ok(charged + packed + step("ship", 3).await?)
}

#[tokio::test]
async fn changed_code_stalls_the_run_with_both_sides_and_the_old_code_goes_on() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let version = |change| {
        let effects = effects.clone();
        deploy(&engine, move |context| order(context, effects, change))
    };
    let (worker, run) = version("").await;
    awaited(&run).await;
    crash(worker).await;
    run.approve("ship", "the owner").await.unwrap();

    let charge = "the step `charge` with 1";
    for (change, in_log, in_code) in [
        ("rename", charge, "awaits the step `bill` with 1"),
        ("input", charge, "awaits the step `charge` with 9"),
        ("insert", charge, "awaits the step `check` with 0"),
        ("remove", charge, "awaits the step `pack` with 2"),
        ("swap", charge, "awaits the step `pack` with 2"),
        (
            "type",
            "1 as the value of the step `charge`",
            "needs a `alloc::string::String`",
        ),
        ("kind", charge, "awaits the signal `charge`"),
        ("return", charge, "returns"),
        (
            "question",
            "the approval `ship` with Ship?",
            "awaits the approval `ship` with Refund?",
        ),
    ] {
        let (worker, run) = version(change).await;
        let Err(Error::Stalled(_, Stall::Mismatch { recorded, asked, .. })) = run.result::<u32>().await
        else {
            panic!("{change} is not noticed")
        };
        assert!(
            recorded == in_log && asked.starts_with(in_code),
            "{change}: {recorded}; {asked}"
        );
        crash(worker).await;
    }
    let (worker, run) = version("panic").await;
    assert_eq!(
        run.at_rest().await.unwrap(),
        Status::Stalled(Stall::Panic("a bug".into()))
    );
    crash(worker).await;
    assert_eq!(effects.all(), ["charge", "pack"]);

    assert_eq!(version("").await.1.result::<u32>().await.unwrap(), 6);
    assert_eq!(effects.all(), ["charge", "pack", "ship"]);
    verify_all(&engine).await;
}

#[tokio::test]
async fn a_step_that_was_under_way_is_not_tried_with_other_code() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let version = |key: &'static str| {
        let effects = effects.clone();
        deploy(&engine, async move |context| {
            Ok(effects.hanging(&context, key).await?)
        })
    };
    let (worker, _) = version("old").await;
    effects.until(1).await;
    crash(worker).await;
    let (worker, run) = version("new").await;
    assert!(matches!(run.result::<()>().await, Err(Error::Stalled(..))));
    crash(worker).await;
    version("old").await.1.result::<()>().await.unwrap();
    assert_eq!(effects.all(), ["old", "old"]);
}

#[tokio::test]
async fn a_run_stays_unclaimed_until_a_worker_has_its_version() {
    let (engine, _) = testing::engine();
    let old = engine.start_function("f@1", "r", &()).await.unwrap();
    let worker = Worker::new(engine);
    let second = worker.register("f@2", async |_, ()| Ok(2)).unwrap();
    assert_eq!(
        second
            .start("new", &())
            .await
            .unwrap()
            .result::<u8>()
            .await
            .unwrap(),
        2
    );
    second.start("r", &()).await.unwrap();
    assert_eq!(old.status().await.unwrap(), Status::Unclaimed("f@1".into()));
    worker.register("f@1", async |_, ()| Ok(1)).unwrap();
    assert_eq!(old.result::<u8>().await.unwrap(), 1);
    assert!(matches!(old.result::<String>().await, Err(Error::Json(_))));
}

#[tokio::test]
async fn an_input_of_another_type_stalls_and_the_run_can_be_cancelled() {
    let (engine, _) = testing::engine();
    let run = engine.start_function("f@1", "r", &"text").await.unwrap();
    let worker = Worker::new(engine);
    worker.register("f@1", async |_, number: u8| Ok(number)).unwrap();
    worker.recover().await.unwrap();
    let error = run.result::<u8>().await.unwrap_err().to_string();
    assert!(
        error.contains(r#"has "text" as the run's input, but the code needs a `u8`"#),
        "{error}"
    );
    run.cancel("the owner").await.unwrap();
    assert_eq!(run.status().await.unwrap(), Status::Cancelled);
}

#[tokio::test]
async fn a_signal_that_was_read_as_one_type_is_not_refused_as_another() {
    async fn listen<T: serde::de::DeserializeOwned>(context: Context) -> Done<[bool; 2]> {
        let read = [
            context.signal::<T>("a").await.is_ok(),
            context.signal::<T>("a").await.is_ok(),
        ];
        context.signal::<()>("end").await?;
        Ok(read)
    }
    let (engine, _) = testing::engine();
    let (worker, run) = deploy(&engine, listen::<u8>).await;
    run.signal("a", &"text").await.unwrap();
    run.signal("a", &5).await.unwrap();
    awaited(&run).await;
    crash(worker).await;
    run.signal("end", &()).await.unwrap();
    let (worker, run) = deploy(&engine, listen::<String>).await;
    assert!(matches!(run.result::<[bool; 2]>().await, Err(Error::Stalled(..))));
    crash(worker).await;
    let (_, run) = deploy(&engine, listen::<serde_json::Value>).await;
    assert_eq!(run.result::<[bool; 2]>().await.unwrap(), [false, true]);
    verify_all(&engine).await;
}
