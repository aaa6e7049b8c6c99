//! Cron schedules.

use std::time::Duration;

use gatefold::{Clock, Context, Cron, Engine, Time, Worker, testing};

use crate::{Done, Effects, HOUR, crash, in_time};

async fn serve(engine: &Engine, effects: &Effects, cron: Cron) -> Done<Worker> {
    let (worker, own) = (Worker::new(engine.clone()), effects.clone());
    let function = worker.register("report@1", move |context: Context, ()| {
        let step = own.step(&context, context.label("scheduled_for").unwrap());
        async move { Ok(step.await?) }
    })?;
    function.schedule("hourly", cron, &())?;
    worker.recover().await?;
    Ok(worker)
}

#[tokio::test]
async fn each_time_starts_one_run_among_workers_and_restarts_and_missed_ones_only_if_asked() -> Done {
    in_time(async {
        let ((engine, clock), effects) = (testing::engine(), Effects::default());
        let cron = Cron::new("0 * * * *")?;
        clock.advance(cron.next_after(clock.now()).unwrap().since(clock.now()) + Duration::from_secs(1));
        let fired = async |count| {
            effects.until(count).await;
            tokio::time::sleep(Duration::from_millis(30)).await;
            assert_eq!(effects.all().len(), count);
        };
        let workers = [
            serve(&engine, &effects, cron.clone()).await?,
            serve(&engine, &effects, cron.clone()).await?,
        ];
        for count in 1..=2 {
            clock.advance(HOUR);
            fired(count).await;
        }
        for worker in workers {
            crash(worker).await;
        }
        clock.advance(5 * HOUR);
        let skipping = serve(&engine, &effects, cron.clone()).await?;
        fired(2).await;
        crash(skipping).await;
        for _ in 0..2 {
            let worker = serve(&engine, &effects, cron.clone().catch_up(3 * HOUR)).await?;
            fired(5).await;
            crash(worker).await;
        }
        assert!(effects.all().iter().all(|time| time.ends_with(":00:00.000Z")));
        Ok(())
    })
    .await
}

#[test]
fn a_time_of_day_comes_once_on_the_days_when_the_clocks_change() -> Done {
    let listed = Cron::new("30 2,3 * * *")?.zone("Europe/Oslo")?;
    let first = listed.next_after(Time(1_792_843_200_000)).unwrap();
    assert_eq!(listed.next_after(first).unwrap().since(first), 2 * HOUR);
    let hourly = Cron::new("30 * * * *")?.zone("Europe/Oslo")?;
    assert_eq!(hourly.next_after(first).unwrap().since(first), HOUR);
    let stepped = Cron::new("*/15 2 * * *")?.zone("Europe/Oslo")?;
    assert!(
        stepped
            .next_after(Time(1_774_699_200_000))
            .unwrap()
            .to_string()
            .starts_with("2026-03-29T01:00")
    );

    let cron = Cron::new("30 2 * * *")?.zone("Europe/Oslo")?;
    for (noon_before, expected) in [
        (1_774_699_200, ["2026-03-29T01:00", "2026-03-30T00:30"]),
        (1_792_843_200, ["2026-10-25T00:30", "2026-10-26T01:30"]),
    ] {
        let first = cron.next_after(Time(noon_before * 1000)).unwrap();
        assert_eq!(
            [first, cron.next_after(first).unwrap()].map(|time| format!("{:.16}", time.to_string())),
            expected
        );
    }
    assert!(Cron::new("0 2 30 2 *").is_err() && Cron::new("nightly").is_err() && cron.zone("Oslo").is_err());
    Ok(())
}

#[tokio::test]
async fn retention_keeps_the_run_from_which_a_schedule_catches_up() -> Done {
    in_time(async {
        let ((engine, clock), effects) = (testing::engine(), Effects::default());
        let cron = Cron::new("0 * * * *")?.catch_up(10 * HOUR);
        clock.advance(cron.next_after(clock.now()).unwrap().since(clock.now()));
        let worker = serve(&engine, &effects, cron.clone())
            .await?
            .keep_ended_for(HOUR / 60);
        for count in 1..=2 {
            clock.advance(HOUR);
            effects.until(count).await;
        }
        for _ in 0..10 {
            tokio::time::sleep(Duration::from_millis(10)).await;
            clock.advance(HOUR / 20);
        }
        crate::until(async || Ok(engine.runs().await?.len() == 1)).await?;
        crash(worker).await;
        clock.advance(2 * HOUR);
        let _worker = serve(&engine, &effects, cron).await?;
        effects.until(4).await;
        Ok(())
    })
    .await
}
