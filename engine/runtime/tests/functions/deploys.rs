//! Workers with different code on one store.

use std::future::pending;
use std::time::Duration;

use gatefold::{CancellationToken, Context, Error, Status, Worker, testing};

use crate::{Done, Effects, crash, deploy, in_time, verify_all, worker};

const PATIENCE: Duration = Duration::from_secs(10);

async fn hang(context: Context, (): ()) -> Done {
    Ok(context.step("work", (), async |(), _| pending().await).await?)
}

/// A step that no run has reached may be added under the same version, so both workers have `f@1`.
#[tokio::test]
async fn a_run_that_the_old_code_has_seen_goes_on_with_the_new_worker() -> Done {
    in_time(async {
        let (engine, _) = testing::engine();
        let (old, new) = (Worker::new(engine.clone()), Worker::with_capacity(engine, 1));
        let function = new.register("f@1", async |context: Context, ()| {
            context.signal::<()>("paid").await?;
            context.step("added", (), async |(), _| Ok(())).await?;
            Ok(context.signal::<()>("shipped").await?)
        })?;
        let busy = new.register("busy@1", hang)?;
        new.recover().await?;
        let run = function.start("r", &()).await?;
        run.signal("paid", &()).await?;
        run.at_rest().await?;
        // While this fills the new worker, the run can only go to the old one.
        let other = busy.start("other", &()).await?;
        while other.status().await? != Status::Running {
            tokio::task::yield_now().await;
        }
        let seen = CancellationToken::new();
        let seeing = seen.clone();
        old.register("f@1", move |context: Context, ()| {
            seeing.cancel();
            async move { Ok(context.signal::<()>("paid").await?) }
        })?;
        old.recover().await?;
        run.signal("shipped", &()).await?;
        seen.cancelled().await;
        old.shutdown(PATIENCE).await;
        other.cancel("the owner").await?;
        while run.status().await? != Status::Completed {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_run_whose_version_is_gone_can_be_cancelled_in_a_step() -> Done {
    in_time(async {
        let (engine, _) = testing::engine();
        let (old, new) = (Worker::new(engine.clone()), Worker::new(engine));
        let run = old.register("f@1", hang)?.start("r", &()).await?;
        while !serde_json::to_string(&run.events().await?)?.contains("call_started") {
            tokio::task::yield_now().await;
        }
        old.shutdown(Duration::ZERO).await;
        new.register("f@2", hang)?;
        new.recover().await?;
        run.cancel("the owner").await?;
        assert!(matches!(run.result::<()>().await, Err(Error::Cancelled(_))));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_parent_learns_that_its_unclaimed_child_was_cancelled() -> Done {
    in_time(async {
        let worker = worker();
        let parent = async |context: Context, ()| Ok(context.child::<()>("part", "gone@1", &()).await?);
        let run = worker.register("f@1", parent)?.start("r", &()).await?;
        let Status::Waiting(waits) = run.at_rest().await? else {
            panic!("it waits for its child")
        };
        let child = waits[0].child.as_ref().ok_or("the wait names the child")?;
        worker.engine().run(child.as_str())?.cancel("the owner").await?;
        assert!(matches!(run.result::<()>().await, Err(Error::Failed(_, why)) if why.contains("cancelled")));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_patch_applies_only_to_runs_that_have_not_passed_it() -> Done {
    in_time(async {
        let (engine, _) = testing::engine();
        let code = |is_new: bool| {
            move |context: Context, ()| async move {
                let mut screened = 0;
                for _ in 0..2 {
                    context.signal::<()>("go").await?;
                    if is_new && context.patched("screen") {
                        screened += context.step("screen", (), async |(), _| Ok(1)).await?;
                    }
                }
                context.signal::<()>("go").await?;
                Ok(screened)
            }
        };
        let old = Worker::new(engine.clone());
        let function = old.register("f@1", code(false))?;
        let (early, late) = (
            function.start("early", &()).await?,
            function.start("late", &()).await?,
        );
        early.signal("go", &()).await?;
        early.at_rest().await?;
        late.at_rest().await?;
        crash(old).await;
        let new = Worker::new(engine.clone());
        new.register("f@1", code(true))?;
        new.recover().await?;
        for (run, signals, screened) in [(early, 2, 0), (late, 3, 2)] {
            for _ in 0..signals {
                run.signal("go", &()).await?;
                run.at_rest().await?;
            }
            assert_eq!(run.result::<u8>().await?, screened);
        }
        verify_all(&engine).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_shutdown_is_no_crash() -> Done {
    in_time(async {
        let ((engine, _), effects) = (testing::engine(), Effects::default());
        for count in 1..=3 {
            let noted = effects.clone();
            let (worker, _) = deploy(&engine, async move |context: Context| {
                let step = context.step("work", (), async move |(), _| {
                    noted.add("work");
                    pending::<Result<(), _>>().await
                });
                Ok(step.crashes(1).await?)
            })
            .await;
            effects.until(count).await;
            worker.shutdown(Duration::ZERO).await;
        }
        Ok(())
    })
    .await
}
