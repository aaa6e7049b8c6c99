//! A race has the same winner in every replay.

use std::future::pending;

use gatefold::{Context, Fault, RunHandle, Status, TaskError};

use crate::{Done, Effects, in_time, verify_all, worker};

/// Races a step that ends against one that never does, under one key, and has that replayed.
async fn race_under_one_key(inputs: [u8; 2]) -> Done {
    const REPLAYS: usize = 20;
    let (winners, told) = std::sync::mpsc::channel();
    let race = move |context: Context| async move {
        winners.send(tokio::select! {
            near = context.step("fetch", inputs[0], async |_, _| Ok(())) => near.map(|()| "near")?,
            far = context.step("fetch", inputs[1], async |_, _| pending().await) => far.map(|()| "far")?,
        })?;
        for _ in 0..REPLAYS {
            context.signal::<()>("replay").await?;
        }
        Ok(())
    };
    let run = worker()
        .register("f@1", move |context, ()| race.clone()(context))?
        .start("r", &())
        .await?;
    run.at_rest().await?;
    for _ in 0..REPLAYS {
        run.signal("replay", &()).await?;
        let status = run.at_rest().await?;
        assert!(
            matches!(status, Status::Waiting(_) | Status::Completed),
            "{status:?}"
        );
    }
    assert!(
        told.try_iter().all(|winner| winner == "near"),
        "the step that never ended has won a replay"
    );
    Ok(())
}

#[tokio::test]
async fn a_race_of_steps_with_one_key_keeps_its_winner() -> Done {
    in_time(race_under_one_key([1, 1])).await
}

#[tokio::test]
async fn a_race_of_steps_with_one_key_and_two_inputs_does_not_stall_on_unchanged_code() -> Done {
    in_time(race_under_one_key([1, 2])).await
}

const REPLAYS: usize = 20;

/// Runs `race` in each of many replays, and checks that it always gives the same.
async fn stays_the_same<Fut>(
    race: impl FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
) -> Done<RunHandle>
where
    Fut: Future<Output = Done<String>> + Send + 'static,
{
    let (worker, winners) = (worker(), Effects::default());
    let noted = winners.clone();
    let function = worker.register("f@1", move |context: Context, ()| {
        let (race, noted) = (race.clone(), noted.clone());
        async move {
            noted.add(race(context.clone()).await?);
            for _ in 0..REPLAYS {
                context.signal::<()>("replay").await?;
            }
            Ok(())
        }
    })?;
    let run = function.start("r", &()).await?;
    for _ in 0..REPLAYS {
        assert!(
            matches!(run.at_rest().await?, Status::Waiting(_)),
            "{:?}",
            run.status().await?
        );
        run.signal("replay", &()).await?;
    }
    assert_eq!(run.at_rest().await?, Status::Completed);
    let winners = winners.all();
    assert!(
        winners.len() > REPLAYS && winners.iter().all(|winner| *winner == winners[0]),
        "{winners:?}"
    );
    verify_all(worker.engine()).await;
    Ok(run)
}

#[tokio::test]
async fn a_choice_between_two_finished_tasks_is_repeated() -> Done {
    let race = async |context: Context| {
        let [mut a, mut b] =
            ["a", "b"].map(|key| context.step(key, (), async move |(), _| Ok(key.to_owned())));
        assert!(futures_util::poll!(&mut a).is_pending() && futures_util::poll!(&mut b).is_pending());
        context
            .step("meanwhile", (), async |(), _| {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                Ok(())
            })
            .await?;
        Ok(tokio::select! { a = a => a?, b = b => b? })
    };
    in_time(async { stays_the_same(race).await.map(drop) }).await
}

#[tokio::test]
async fn a_task_that_a_finished_one_beats_at_once_leaves_no_trace() -> Done {
    let race = async |context: Context| {
        let step = |key, value: u8| context.step(key, value, async |value, _| Ok(value));
        let mut first = step("first", 1);
        assert!(futures_util::poll!(&mut first).is_pending());
        context
            .step("meanwhile", (), async |(), _| {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                Ok(())
            })
            .await?;
        let winner = tokio::select! { first = first => first?, other = step("other", 2) => other? };
        Ok(format!("{winner} {}", step("other", 3).await?))
    };
    in_time(async { stays_the_same(race).await.map(drop) }).await
}

async fn fetch(context: &Context, input: u8, ends: bool) -> Result<(), TaskError> {
    context
        .step(
            "fetch",
            input,
            async move |_, _| if ends { Ok(()) } else { pending().await },
        )
        .await
}

#[tokio::test]
async fn tasks_in_async_blocks_are_told_apart_by_their_inputs() -> Done {
    let race = async |context: Context| {
        tokio::select! {
            near = fetch(&context, 1, true) => Ok(near.map(|()| "near".to_owned())?),
            far = fetch(&context, 2, false) => Ok(far.map(|()| "far".to_owned())?),
        }
    };
    in_time(async { stays_the_same(race).await.map(drop) }).await
}

#[tokio::test]
async fn a_race_that_no_replay_could_tell_is_a_typed_error_but_a_join_is_none() -> Done {
    in_time(async {
        let function = worker().register_typed("f@1", async |context: Context, races: bool| {
            if races {
                tokio::select! { near = fetch(&context, 1, true) => near?, far = fetch(&context, 1, false) => far? }
            } else {
                tokio::try_join!(fetch(&context, 1, true), fetch(&context, 1, true))?;
            }
            Ok::<_, Fault<String>>(())
        })?;
        function.start("join", &false).await?.result().await?;
        let raced = function.start("race", &true).await?.result().await;
        assert!(matches!(raced, Err(Fault::Task(TaskError::Ambiguous { key, .. })) if key == "fetch"));
        Ok(())
    })
    .await
}
