use futures_util::future::join_all;
use gatefold::{Error, testing};

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn children_run_on_whichever_worker_has_them_even_with_one_place_each() {
    let (engine, _) = testing::engine();
    let (parents, children) = (
        Worker::with_capacity(engine.clone(), 1),
        Worker::with_capacity(engine.clone(), 1),
    );
    children
        .register("half@1", async |_, number: u32| {
            if number == 3 {
                Err("odd".into())
            } else {
                Ok(number / 2)
            }
        })
        .unwrap();
    children.recover().await.unwrap();
    let halves = parents.register("halves@1", async |context: Context, numbers: Vec<u32>| {
        let halves = join_all(
            numbers
                .iter()
                .map(|number| context.child::<u32>("half", "half@1", number)),
        )
        .await;
        Ok(Vec::from_iter(
            halves
                .into_iter()
                .map(|half| half.map_err(|error| error.to_string())),
        ))
    });
    let numbers = Vec::from_iter([3].into_iter().chain((0..400).step_by(2)));
    let halves: Vec<Result<u32, String>> = halves
        .unwrap()
        .start("r", &numbers)
        .await
        .unwrap()
        .result()
        .await
        .unwrap();
    assert_eq!(
        halves,
        Vec::from_iter(
            [Err("`half` failed: odd".into())]
                .into_iter()
                .chain((0..200).map(Ok))
        )
    );
    assert_eq!(engine.store().list().await.unwrap().len(), 202);
    verify_all(&engine).await;
}

/// Each level has a step that hangs, and a child.
fn nest(engine: &Engine, effects: &Effects) -> gatefold::RegisteredFunction<u8> {
    let effects = effects.clone();
    let level = move |context: Context, depth: u8| {
        let effects = effects.clone();
        async move {
            let below = async {
                if depth > 0 {
                    context.child("below", "nest@1", &(depth - 1)).await
                } else {
                    Ok(())
                }
            };
            tokio::try_join!(effects.hanging(&context, "work"), below)?;
            Ok(())
        }
    };
    Worker::new(engine.clone()).register("nest@1", level).unwrap()
}

#[tokio::test]
async fn a_run_is_cancelled_only_once_all_below_it_are() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let run = nest(&engine, &effects).start("r", &3).await.unwrap();
    effects.until(4).await;
    run.cancel("the owner").await.unwrap();
    assert!(matches!(run.result::<()>().await, Err(Error::Cancelled(_))));
    let runs = engine.store().list().await.unwrap();
    for id in &runs {
        assert_eq!(
            engine.run(id.as_str()).unwrap().status().await.unwrap(),
            Status::Cancelled
        );
    }
    assert_eq!((runs.len(), effects.all().len()), (4, 4));
    verify_all(&engine).await;
}

#[tokio::test]
async fn a_parent_learns_that_its_child_was_cancelled() {
    let ((engine, _), effects) = (testing::engine(), Effects::default());
    let run = nest(&engine, &effects).start("r", &1).await.unwrap();
    effects.until(2).await;
    let child = engine
        .store()
        .list()
        .await
        .unwrap()
        .into_iter()
        .find(|id| id != run.id())
        .unwrap();
    engine
        .run(child.as_str())
        .unwrap()
        .cancel("the owner")
        .await
        .unwrap();
    assert!(matches!(run.result::<()>().await, Err(Error::Failed(_, why)) if why == "`below` was cancelled"));
    verify_all(&engine).await;
}

#[tokio::test]
async fn a_child_that_nobody_can_drive_is_cancelled_when_it_is_given_up() {
    let (engine, clock) = testing::engine();
    let (_, run) = deploy(&engine, async |context| {
        tokio::select! {
            child = context.child::<()>("child", "missing@1", &()) => Ok(child?),
            slept = context.sleep("patience", HOUR) => Ok(slept?),
        }
    })
    .await;
    assert_eq!(awaited(&run).await.len(), 2);
    clock.advance(HOUR);
    run.result::<()>().await.unwrap();
    let child = engine
        .store()
        .list()
        .await
        .unwrap()
        .into_iter()
        .find(|id| id != run.id())
        .unwrap();
    assert_eq!(
        engine.run(child.as_str()).unwrap().status().await.unwrap(),
        Status::Cancelled
    );
    verify_all(&engine).await;
}
