//! Runs that go on for long, what their steps report, and finding and deleting many runs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use gatefold::{
    Context, Error, RunState, Status, StepError, TracePropagator, Usage, WaitKind, Worker, testing,
};

use crate::{Done, Effects, HOUR, awaited, deploy, in_time, until, verify_all, worker};

#[tokio::test]
async fn continuing_as_new_keeps_the_signals_and_their_ids_and_gives_steps_new_keys() -> Done {
    in_time(async {
        let (worker, keys) = (worker(), Effects::default());
        let noted = keys.clone();
        let function = worker.register("sum@1", move |context: Context, sum: u32| {
            let noted = noted.clone();
            async move {
                let sum = sum + context.signal::<u32>("add").await?;
                context
                    .step("note", (), async move |(), attempt| {
                        noted.add(attempt.idempotency_key());
                        Ok(())
                    })
                    .await?;
                if sum < 6 {
                    context.continue_as_new::<()>(&sum).await?;
                }
                Ok(context.continue_as::<()>("sum@2", &sum).await?)
            }
        })?;
        let run = function.start("r", &0).await?;
        for (id, value) in [("a", 1), ("b", 2), ("a", 1), ("c", 3), ("d", 4)] {
            run.signal_with_id("add", id, &value).await?;
        }
        until(async || Ok(run.status().await? == Status::Unclaimed("sum@2".into()))).await?;
        worker.register("sum@2", async |context: Context, sum: u32| {
            Ok((
                sum,
                context.try_signal::<u32>("add").await?,
                context.try_signal::<u32>("add").await?,
            ))
        })?;
        assert_eq!(
            run.result::<(u32, Option<u32>, Option<u32>)>().await?,
            (6, Some(4), None)
        );
        assert_eq!(BTreeSet::from_iter(keys.all()).len(), 3);
        verify_all(worker.engine()).await;
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_signals_is_taken_whole_and_in_each_senders_order() -> Done {
    in_time(async {
        let worker = worker();
        let count = worker.register("count@1", async |context: Context, mut last: [u32; 4]| {
            while last != [400; 4] {
                let (sender, number): (usize, u32) = context.signal("next").await?;
                assert_eq!(std::mem::replace(&mut last[sender], number), number - 1);
                if context.is_long() {
                    return Ok(context.continue_as_new(&last).await?);
                }
            }
            Ok(())
        })?;
        let run = count.start("r", &[0; 4]).await?;
        let send = |sender: usize| {
            let run = run.clone();
            tokio::spawn(async move {
                for number in 1..=400 {
                    run.signal("next", &(sender, number)).await.unwrap();
                }
            })
        };
        try_join_all((0..4).map(send)).await?;
        run.result::<()>().await?;
        assert!(serde_json::to_string(&run.events().await?)?.contains("run_continued"));
        verify_all(worker.engine()).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_step_goes_on_from_its_progress_and_its_stream_is_marked_by_attempt() -> Done {
    in_time(async {
        let (engine, _) = testing::engine();
        let (_worker, run) = deploy(&engine, async |context: Context| {
            let read = context.step("read", (), async |(), attempt| {
                for page in attempt.last_progress().await?.unwrap_or(0)..4u8 {
                    attempt.emit("pages", &page).await?;
                    if (attempt.number(), page) == (1, 2) {
                        return Err(StepError::retryable("a hiccup"));
                    }
                    attempt.progress(&(page + 1)).await?;
                }
                Ok(())
            });
            Ok(read.back_off(std::time::Duration::ZERO).await?)
        })
        .await;
        let items: Vec<_> = run.stream::<u8>("pages", 0).try_collect().await?;
        assert_eq!(
            Vec::from_iter(items.iter().map(|item| (item.attempt, item.value))),
            [(1, 0), (1, 1), (1, 2), (2, 2), (2, 3)]
        );
        let rest: Vec<_> = run.stream::<u8>("pages", items[3].position).try_collect().await?;
        assert_eq!(rest, items[4..]);
        verify_all(&engine).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn what_steps_use_counts_against_the_budget() -> Done {
    in_time(async {
        let worker = worker();
        let function = worker.register("f@1", async |context: Context, ()| {
            for _ in 0..3 {
                context
                    .step("ask", (), async |(), attempt| {
                        Ok(attempt.used(Usage::tokens(50, 0, 10)).await?)
                    })
                    .await?;
            }
            Ok(())
        })?;
        let run = function.start("r", &()).budget("tokens=100".parse()?).await?;
        assert!(matches!(run.at_rest().await?, Status::Waiting(waits) if waits[0].kind == WaitKind::Budget));
        run.raise_budget("the owner", "tokens=100".parse()?).await?;
        assert_eq!(run.ended().await?.usage, Usage::tokens(150, 0, 30));
        verify_all(worker.engine()).await;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn runs_are_found_in_pages_and_deleted_with_their_children_when_they_are_old() -> Done {
    in_time(async {
        let (engine, clock) = testing::engine();
        let worker = Worker::new(engine.clone()).keep_ended_for(10 * HOUR);
        worker.register("part@1", async |_, ()| Ok(()))?;
        let order = worker.register("order@1", async |context: Context, number: u8| {
            context.child::<()>("part", "part@1", &()).await?;
            match number {
                0 => Ok(context.signal::<()>("never").await?),
                1 => Err("it is out of stock".into()),
                _ => Ok(()),
            }
        })?;
        for number in 0..5 {
            let run = order
                .start(&format!("o{number}"), &number)
                .label("tenant", ["even", "odd"][usize::from(number % 2)])
                .await?;
            until(async || {
                Ok(engine
                    .find()
                    .of("part")
                    .state(RunState::Completed)
                    .await?
                    .runs
                    .len()
                    > number.into())
            })
            .await?;
            if number > 0 {
                _ = run.ended().await?
            } else {
                until(async || Ok(awaited(&run).await == ["never"])).await?
            }
            clock.advance(HOUR);
        }
        let ids =
            |page: &gatefold::Page| Vec::from_iter(page.runs.iter().map(|(id, _)| id.as_str())).join(" ");
        let even = engine.find().of("order").label("tenant", "even").limit(2);
        let first = even.clone().await?;
        let second = even.after(first.next.as_deref().unwrap())?.await?;
        assert_eq!(
            (ids(&first), ids(&second), second.next),
            ("o4 o2".into(), "o0".into(), None)
        );
        assert_eq!(ids(&engine.find().state(RunState::Failed).await?), "o1");

        clock.advance(7 * HOUR + HOUR / 2);
        until(async || Ok(engine.runs().await?.len() == 6)).await?;
        assert_eq!(ids(&engine.find().without_children().await?), "o4 o3 o0");
        assert!(matches!(
            engine.run("o1")?.status().await,
            Err(Error::UnknownRun(_))
        ));
        Ok(())
    })
    .await
}

struct Traces(Arc<Mutex<Vec<String>>>);

impl TracePropagator for Traces {
    fn current(&self) -> Option<String> {
        Some("the request".into())
    }

    fn link(&self, _: &tracing::Span, context: &str) {
        self.0.lock().unwrap().push(context.to_owned());
    }
}

#[tokio::test]
async fn each_drive_of_a_run_and_of_its_children_is_linked_to_the_trace_that_started_it() -> Done {
    let links = Arc::<Mutex<Vec<String>>>::default();
    let engine = testing::engine().0.with_trace_propagator(Traces(links.clone()));
    let (worker, run) = deploy(&engine, async |context: Context| {
        Ok(context.child::<()>("part", "part@1", &()).await?)
    })
    .await;
    worker.register("part@1", async |_, ()| Ok(()))?;
    run.result::<()>().await?;
    assert!(
        links
            .lock()
            .unwrap()
            .iter()
            .filter(|link| *link == "the request")
            .count()
            >= 2
    );
    Ok(())
}
