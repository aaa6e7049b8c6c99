use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::try_join_all;
use gatefold::{Error, StepError, TaskError, testing};
use gatefold_core::{Response, WaitKind};

use crate::*;

#[tokio::test]
async fn a_failing_step_backs_off_durably_and_keeps_its_key() {
    let ((engine, clock), effects) = (testing::engine(), Effects::default());
    let keys = effects.clone();
    let (_, run) = deploy(&engine, async move |context| {
        let flaky = context.step("flaky", (), async move |(), attempt| {
            keys.add(attempt.idempotency_key());
            if attempt.number() < 3 {
                Err("not yet".into())
            } else {
                Ok(attempt.number())
            }
        });
        Ok(flaky.back_off(HOUR).await?)
    })
    .await;
    for attempts in [1, 2] {
        assert_eq!((awaited(&run).await.len(), effects.all().len()), (0, attempts));
        clock.advance(HOUR - Duration::from_millis(1));
        assert_eq!((awaited(&run).await.len(), effects.all().len()), (0, attempts));
        clock.advance(Duration::from_millis(1));
    }
    assert_eq!(run.result::<u32>().await.unwrap(), 3);
    assert_eq!(effects.all(), vec![effects.all()[0].clone(); 3]);
    verify_all(&engine).await;
}

#[tokio::test]
async fn each_way_to_fail_reaches_the_function_after_its_own_number_of_attempts() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let tried = effects.clone();
    let (_, run) = deploy(&engine, async move |context| {
        let mut errors = Vec::new();
        for way in ["error", "fatal", "panic", "slow", "nan"] {
            let tried = tried.clone();
            let step = context.step(way, way, async move |way, _| {
                tried.add(way);
                match way {
                    "error" => Err(std::io::Error::other("refused").into()),
                    "fatal" => Err(StepError::fatal("no such card")),
                    "panic" => panic!("out of {way}"),
                    "slow" => std::future::pending().await,
                    _ => Ok(f64::NAN),
                }
            });
            let failed = step
                .attempts(2)
                .back_off(Duration::ZERO)
                .timeout(Duration::from_millis(5))
                .await;
            let Err(TaskError::Failed { message, .. }) = failed else {
                panic!("{failed:?}")
            };
            errors.push(message);
        }
        Ok(errors)
    })
    .await;
    let errors: Vec<String> = run.result().await.unwrap();
    assert_eq!(
        errors[..4],
        [
            "refused",
            "no such card",
            "it panicked: out of panic",
            "it took more than 5ms"
        ]
    );
    assert!(errors[4].contains("cannot be recorded as JSON"), "{}", errors[4]);
    assert_eq!(
        effects.all(),
        ["error", "error", "fatal", "panic", "panic", "slow", "slow", "nan"]
    );
    verify_all(&engine).await;
}

#[tokio::test]
async fn a_functions_error_fails_its_run() {
    let (engine, _) = testing::engine();
    let (_, run) = deploy(&engine, async |context| {
        Ok(context
            .step("pay", (), async |(), _| {
                Err::<(), _>(StepError::fatal("declined"))
            })
            .await?)
    })
    .await;
    assert!(
        matches!(run.result::<()>().await, Err(Error::Failed(_, why)) if why == "`pay` failed: declined")
    );
    assert_eq!(
        run.status().await.unwrap(),
        Status::Failed("`pay` failed: declined".into())
    );
}

#[tokio::test]
async fn a_key_that_is_used_again_is_a_new_step_and_a_map_is_the_same_input_in_any_order() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let keys = effects.clone();
    let (_, run) = deploy(&engine, async move |context| {
        for _ in 0..3 {
            let (map, keys) = (
                (0..20).map(|key| (key.to_string(), 0.1 * f64::from(key))),
                keys.clone(),
            );
            context
                .step(
                    "poll",
                    HashMap::<_, _>::from_iter(map),
                    async move |_, attempt| {
                        keys.add(attempt.idempotency_key());
                        Ok(())
                    },
                )
                .await?;
            context.signal::<()>("again").await?;
        }
        Ok(())
    })
    .await;
    for _ in 0..3 {
        assert_eq!(awaited(&run).await, ["again"]);
        run.signal("again", &()).await.unwrap();
    }
    run.result::<()>().await.unwrap();
    assert_eq!(
        std::collections::HashSet::<String>::from_iter(effects.all()).len(),
        3
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn steps_run_together_up_to_a_limit_and_give_their_values_in_order() {
    static AT_WORK: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let (engine, _) = testing::engine();
    let (_, run) = deploy(&engine, async |context| {
        let double = async |number: u32, _| {
            MOST.fetch_max(AT_WORK.fetch_add(1, SeqCst) + 1, SeqCst);
            while MOST.load(SeqCst) < 128 {
                tokio::task::yield_now().await;
            }
            AT_WORK.fetch_sub(1, SeqCst);
            Ok(2 * number)
        };
        Ok(try_join_all((0..1000).map(|number| context.step("double", number, double))).await?)
    })
    .await;
    assert_eq!(
        run.result::<Vec<u32>>().await.unwrap(),
        Vec::from_iter((0..2000).step_by(2))
    );
    assert_eq!(MOST.load(SeqCst), 128);
    verify_all(&engine).await;
}

#[tokio::test]
async fn a_once_step_that_was_cut_short_waits_for_a_person() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let done = effects.clone();
    let function = async move |context: Context| Ok(done.hanging(&context, "wire").once().await?);
    let (worker, _) = deploy(&engine, function.clone()).await;
    effects.until(1).await;
    crash(worker).await;
    let (_, run) = deploy(&engine, function).await;
    assert!(
        matches!(run.at_rest().await.unwrap(), Status::Waiting(waits) if waits[0].kind == WaitKind::InDoubt)
    );
    assert_eq!(effects.all(), ["wire"]);
    run.respond(
        "wire",
        "the clerk",
        Response::Settle {
            outcome: "done".into(),
        },
        Some("null"),
    )
    .await
    .unwrap();
    run.result::<()>().await.unwrap();
    assert_eq!(effects.all(), ["wire"]);
    verify_all(&engine).await;
}

#[tokio::test]
async fn what_cannot_be_recorded_is_an_error_and_no_task() {
    let (engine, _) = testing::engine();
    let (_, run) = deploy(
        &engine.with_limits("text=1KiB".parse().unwrap()),
        async |context| {
            let (long, tuples) = ("x".repeat(2000), HashMap::from([((1, 2), 3)]));
            let errors = [
                context.step("", (), async |(), _| Ok(())).await,
                context.step("a\nb", (), async |(), _| Ok(())).await,
                context.step(&long, (), async |(), _| Ok(())).await,
                context.step("long", long, async |_, _| Ok(())).await,
                context.step("tuples", tuples, async |_, _| Ok(())).await,
                context.child("child", "no version", &()).await,
            ];
            Ok(errors
                .iter()
                .all(|error| matches!(error, Err(TaskError::Invalid { .. }))))
        },
    )
    .await;
    assert!(run.result::<bool>().await.unwrap());
}

#[tokio::test]
async fn a_function_may_await_something_else_between_its_tasks() {
    let ((engine, clock), effects) = (testing::engine(), Effects::default());
    let done = effects.clone();
    let (_, run) = deploy(&engine, async move |context| {
        for key in ["a", "b"] {
            tokio::time::sleep(Duration::from_millis(2)).await;
            done.step(&context, key).await?;
        }
        context.sleep("nap", HOUR).await?;
        Ok(7)
    })
    .await;
    assert_eq!(awaited(&run).await, ["nap"]);
    clock.advance(HOUR);
    assert_eq!(
        (run.result::<u8>().await.unwrap(), effects.all()),
        (7, vec!["a".into(), "b".into()])
    );
}

#[tokio::test]
async fn a_task_cannot_be_awaited_in_a_step() {
    let (engine, _) = testing::engine();
    let (_, run) = deploy(&engine, async |context| {
        let inner = context.clone();
        let outer = context.step("outer", (), async move |(), _| {
            inner.sleep("inner", HOUR).await.map_err(StepError::fatal)
        });
        Ok(outer.await?)
    })
    .await;
    assert!(
        run.result::<()>()
            .await
            .unwrap_err()
            .to_string()
            .contains("only the function itself")
    );
}

#[tokio::test]
async fn a_run_that_takes_a_deleted_ones_id_has_other_idempotency_keys() {
    let (engine, clock) = testing::engine();
    let mut keys = Vec::new();
    for _ in 0..2 {
        let key = async |context: Context| {
            Ok(context
                .step("pay", (), async |(), attempt| Ok(attempt.idempotency_key()))
                .await?)
        };
        let (worker, run) = deploy(&engine, key).await;
        keys.push(run.result::<String>().await.unwrap());
        crash(worker).await;
        engine.store().delete(run.id()).await.unwrap();
        clock.advance(HOUR);
    }
    assert_ne!(keys[0], keys[1]);
}
