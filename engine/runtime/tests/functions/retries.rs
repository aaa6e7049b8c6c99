//! Retrying a run that has failed, and cleaning up after a cancellation.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::{join_all, try_join_all};
use gatefold::{Context, Error, Fault, Status, StepError, Stepping, Task, TaskError, Worker, testing};

use crate::{Done, Effects, awaited, crash, deploy, in_time, verify_all, worker};

/// A service that is down at first.
#[derive(Clone, Default)]
struct Service {
    is_up: Arc<AtomicBool>,
    keys: Effects,
}

impl Service {
    fn step(&self, context: &Context) -> Task<(), Stepping> {
        let service = self.clone();
        context.step("send", (), async move |(), attempt| {
            service.keys.add(attempt.idempotency_key());
            service
                .is_up
                .load(SeqCst)
                .then_some(())
                .ok_or(StepError::fatal("it is down"))
        })
    }
}

#[tokio::test]
async fn a_failed_run_goes_on_from_its_failed_step_under_the_same_key() -> Done {
    in_time(async {
        let ((engine, _), effects, service) = (testing::engine(), Effects::default(), Service::default());
        let (own, used) = (effects.clone(), service.clone());
        let (_worker, run) = deploy(&engine, async move |context: Context| {
            own.step(&context, "before").await?;
            tokio::try_join!(own.hanging(&context, "beside"), used.step(&context))?;
            Ok(own.step(&context, "after").await?)
        })
        .await;
        assert!(matches!(run.result::<String>().await, Err(Error::Failed(..))));
        run.retry("the operator").await?;
        assert!(matches!(run.result::<String>().await, Err(Error::Failed(..))));
        service.is_up.store(true, SeqCst);
        run.retry("the operator").await?;
        assert_eq!(run.result::<String>().await?, "after");
        assert_eq!(effects.all().iter().filter(|key| *key == "before").count(), 1);
        let keys = service.keys.all();
        assert!(keys.len() == 3 && keys.iter().all(|key| *key == keys[0]));
        assert!(run.retry("the operator").await.is_err());
        verify_all(&engine).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_retry_keeps_what_other_branches_did_later_and_an_error_that_was_answered() -> Done {
    in_time(async {
        for undoes in [false, true] {
            let ((engine, _), effects, service) = (testing::engine(), Effects::default(), Service::default());
            let (own, used) = (effects.clone(), service.clone());
            let (_worker, run) = deploy(&engine, async move |context: Context| {
                let failing = async {
                    let sent = used.step(&context).await;
                    if undoes && sent.is_err() {
                        own.step(&context, "undo").await?;
                    }
                    sent
                };
                let other = async {
                    context.signal::<()>("go").await?;
                    own.step(&context, "other").await
                };
                let (sent, other) = tokio::join!(failing, other);
                Ok((sent?, other?))
            })
            .await;
            awaited(&run).await;
            run.signal("go", &()).await?;
            assert!(matches!(run.at_rest().await?, Status::Failed(_)));
            service.is_up.store(true, SeqCst);
            run.retry("the operator").await?;
            assert_eq!(run.at_rest().await? == Status::Completed, !undoes);
            assert_eq!(effects.all().len(), 1 + usize::from(undoes));
            verify_all(&engine).await;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_retry_reopens_the_failed_child_and_those_that_were_cancelled_with_it() -> Done {
    in_time(async {
        let (worker, effects, service) = (worker(), Effects::default(), Service::default());
        let (own, used) = (effects.clone(), service.clone());
        let part = worker.register_typed("part@1", move |context: Context, fails: bool| {
            let (own, used) = (own.clone(), used.clone());
            async move {
                own.step(&context, "before").await?;
                if fails {
                    context
                        .step("wait for the other", (), async move |(), _| {
                            own.until(3).await;
                            Ok(())
                        })
                        .await?;
                    used.step(&context).await?;
                } else {
                    own.hanging(&context, "hang").await?;
                }
                Ok::<_, Fault<String>>(1)
            }
        })?;
        let whole = worker.register("whole@1", move |context: Context, ()| {
            let parts = [true, false].map(|fails| context.call("part", &part, &fails));
            async move { Ok(try_join_all(parts).await?.iter().sum::<u8>()) }
        })?;
        let run = whole.start("r", &()).await?;
        assert!(run.result::<u8>().await.is_err());
        service.is_up.store(true, SeqCst);
        run.retry("the operator").await?;
        assert_eq!(run.result::<u8>().await?, 2);
        assert_eq!(effects.all().iter().filter(|key| *key == "before").count(), 2);
        verify_all(worker.engine()).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_typed_run_gives_its_own_error_and_that_of_its_task() -> Done {
    in_time(async {
        let function = worker().register_typed("f@1", async |context: Context, code: u16| {
            if code > 0 {
                return Err(Fault::Own(code));
            }
            Ok(context.approval("sign", "?").await?.by)
        })?;
        assert!(matches!(
            function.start("own", &402).await?.result().await,
            Err(Fault::Own(402))
        ));
        function.start("r", &0).await?.at_rest().await?;
        let run = function.run("r")?;
        run.reject("sign", "the owner", "no").await?;
        assert!(matches!(
            run.result().await,
            Err(Fault::Task(TaskError::Rejected { .. }))
        ));
        run.retry("the operator").await?;
        run.approve("sign", "the deputy").await?;
        assert_eq!(run.result().await?, "the deputy");
        Ok(())
    })
    .await
}

async fn book(context: Context, effects: Effects) -> Done {
    let work = async |key| {
        effects.step(&context, key).await?;
        context.signal::<()>(key).await
    };
    let booked = context
        .unless_cancelled(join_all([work("flight"), work("hotel")]))
        .await;
    let last = if booked.is_some() { "travel" } else { "refund" };
    context.signal::<()>("then").await?;
    effects.step(&context, last).await?;
    Ok(())
}

#[tokio::test]
async fn a_cancelled_function_cleans_up_across_a_crash_unless_it_is_killed() -> Done {
    in_time(async {
        for is_killed in [false, true] {
            let ((engine, _), effects) = (testing::engine(), Effects::default());
            let own = effects.clone();
            let code = move |context| book(context, own);
            let (worker, run) = deploy(&engine, code.clone()).await;
            assert_eq!(awaited(&run).await.len(), 2);
            run.cancel("the owner").await?;
            run.cancel("the owner").await?;
            assert_eq!(awaited(&run).await, ["then"]);
            crash(worker).await;
            if is_killed {
                run.kill("the owner").await?;
            } else {
                deploy(&engine, code).await;
                run.signal("then", &()).await?;
            }
            assert!(matches!(run.result::<()>().await, Err(Error::Cancelled(_))));
            assert_eq!(effects.all().contains(&"refund".to_owned()), !is_killed);
            assert!(run.retry("the operator").await.is_err());
            verify_all(&engine).await;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cancellation_that_comes_just_after_the_work_still_stops_the_function() -> Done {
    in_time(async {
        let ((engine, _), effects) = (testing::engine(), Effects::default());
        let own = effects.clone();
        let code = move |context| book(context, own);
        let (worker, run): (Worker, _) = deploy(&engine, code.clone()).await;
        awaited(&run).await;
        crash(worker).await;
        for name in ["flight", "hotel", "then"] {
            run.signal(name, &()).await?;
        }
        run.cancel("the owner").await?;
        deploy(&engine, code).await;
        assert!(matches!(run.result::<()>().await, Err(Error::Cancelled(_))));
        assert!(!effects.all().contains(&"travel".to_owned()));
        verify_all(&engine).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_clean_up_that_fails_is_a_failure_and_can_be_retried() -> Done {
    in_time(async {
        let (worker, service) = (worker(), Service::default());
        let used = service.clone();
        let function = worker.register("f@1", move |context: Context, ()| {
            let used = used.clone();
            async move {
                if context
                    .unless_cancelled(context.signal::<()>("never"))
                    .await
                    .is_none()
                {
                    used.step(&context).await?;
                }
                Ok(())
            }
        })?;
        let run = function.start("r", &()).await?;
        run.at_rest().await?;
        run.cancel("the customer").await?;
        assert!(matches!(
            run.result::<()>().await,
            Err(gatefold::Error::Failed(..))
        ));
        service.is_up.store(true, SeqCst);
        run.retry("the operator").await?;
        assert!(matches!(
            run.result::<()>().await,
            Err(gatefold::Error::Cancelled(_))
        ));
        verify_all(worker.engine()).await;
        Ok(())
    })
    .await
}
