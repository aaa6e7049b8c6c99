//! Starting runs at the times of a cron expression. A run's id has its time, so it starts once among all workers.

use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule};
use gatefold_core::{Hash, RunId, Time, millis};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::claims::AFTER_STORE_ERROR;
use super::registered::Registered;
use crate::{Error, NewRun, Result};

/// The label that has the time which a run was scheduled for.
const TICK_LABEL: &str = "scheduled_for";

/// The times of a schedule.
#[derive(Clone, Debug)]
pub struct Cron {
    expression: croner::Cron,
    zone: TimeZone,
    catch_up: Option<Duration>,
}

impl Cron {
    /// Takes five fields, as in `0 2 * * *`, or six with the seconds first. The times are in UTC.
    pub fn new(expression: &str) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::Schedule(format!(
                "{expression:?} is not a schedule: {why}; write the minute, hour, day, month and weekday, as in \"0 2 * * *\""
            ))
        };
        let fields = Vec::from_iter(expression.split_whitespace());
        if fields.len() > 6 {
            return Err(invalid(&"it has too many fields"));
        }
        let is_every_hour = fields.get(if fields.len() > 5 { 2 } else { 1 }) == Some(&"*");
        let rule = if is_every_hour {
            FixedTimeRule::SingleValue
        } else {
            FixedTimeRule::All
        };
        let parser = CronParser::builder().fixed_time_rule(rule).build();
        let cron = Self {
            expression: parser.parse(expression).map_err(|error| invalid(&error))?,
            zone: TimeZone::UTC,
            catch_up: None,
        };
        cron.next_after(Time(0))
            .ok_or_else(|| invalid(&"it never comes"))?;
        Ok(cron)
    }

    /// Reads the times in a zone such as `Europe/Oslo`. A time of day that a change of the clocks skips or repeats comes
    /// once, unless the hour is `*`.
    pub fn zone(self, name: &str) -> Result<Self> {
        let unknown = |_| {
            Error::Schedule(format!(
                "{name:?} is not a time zone on this machine; write one such as Europe/Oslo"
            ))
        };
        Ok(Self {
            zone: TimeZone::get(name).map_err(unknown)?,
            ..self
        })
    }

    /// Also starts the runs that were missed in this much time, while no worker had the schedule. By default they are skipped.
    #[must_use]
    pub fn catch_up(self, window: Duration) -> Self {
        Self {
            catch_up: Some(window),
            ..self
        }
    }

    /// The first of the times that is later than `time`.
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let whole_second = Timestamp::from_second((time.0 / 1000).try_into().ok()?).ok()?;
        let next = self
            .expression
            .find_next_occurrence(&whole_second.to_zoned_datetime(self.zone.clone()), false)
            .ok()?;
        Some(Time(next.timestamp().as_millisecond().try_into().ok()?))
    }

    /// The next time after `last`. Unless it catches up, it is the latest of those that have passed by `now`.
    #[doc(hidden)]
    pub fn next_due(&self, last: Time, now: Time) -> Option<Time> {
        let ticks = std::iter::successors(self.next_after(last), |tick| self.next_after(*tick));
        let passed = ticks.take_while(|tick| *tick <= now && self.catch_up.is_none());
        passed.last().or_else(|| self.next_after(last))
    }

    /// The id of the run that the schedule `name` starts at `tick`.
    #[doc(hidden)]
    pub fn run_id(name: &str, tick: Time) -> Result<RunId> {
        Ok(format!("{name}-{:.15}Z", tick.to_string().replace(['-', ':'], "")).parse()?)
    }
}

impl Registered {
    /// `template` has no id of its own yet.
    pub(super) fn schedule(&self, name: &str, cron: Cron, template: NewRun) -> Result<()> {
        let shared = &self.worker.0;
        Cron::run_id(name, Time(0))?;
        shared.engine.stage_start(template.clone())?;
        shared.reserve_name("schedule", name)?;
        let (registered, name, mut last) = (self.clone(), name.to_owned(), shared.engine.now());
        shared.in_background(async move {
            let engine = registered.worker.engine();
            registered.worker.0.until_begun().await;
            let key = key_of(&name);
            if let Some(window) = cron.catch_up {
                let earliest = Time(last.0.saturating_sub(millis(window)));
                last = until_done(&name, || registered.latest_tick(key))
                    .await
                    .1
                    .map_or(last, |tick| tick.max(earliest));
            }
            while let Some(tick) = cron.next_due(last, engine.now()) {
                if tick > engine.now() {
                    engine.clock.sleep_until(tick).await;
                    continue;
                }
                until_done(&name, || registered.fire(&name, key, tick, template.clone())).await;
                last = tick;
            }
        });
        Ok(())
    }

    /// The schedule's key as it is now, and the time of the run that it leads to.
    async fn latest_tick(&self, key: Hash) -> Result<(Option<(RunId, u64)>, Option<Time>)> {
        let engine = self.worker.engine();
        let Some((run, seq)) = engine.store().find(key).await? else {
            return Ok((None, None));
        };
        let label = engine.load(&run).await?.state.labels.remove(TICK_LABEL);
        let tick = label.and_then(|label| label.parse::<Timestamp>().ok()?.as_millisecond().try_into().ok());
        Ok((Some((run, seq)), tick.map(Time)))
    }

    async fn fire(&self, name: &str, key: Hash, tick: Time, mut new: NewRun) -> Result<()> {
        new.id = Cron::run_id(name, tick)?;
        new.labels.insert(TICK_LABEL.to_owned(), tick.to_string());
        let store = self.worker.engine().store();
        while store.head(&new.id).await?.seq == 0 {
            let (found, latest) = self.latest_tick(key).await?;
            if latest >= Some(tick) {
                break;
            }
            new.key = Some((key, found));
            match self.worker.engine().enqueue(new.clone()).await {
                Err(Error::RunExists(_)) => {}
                enqueued => return enqueued.map(drop),
            }
        }
        Ok(())
    }
}

fn key_of(schedule: &str) -> Hash {
    Hash::of(format!("gatefold schedule {schedule}").as_bytes())
}

/// Such a run is the only record of when its schedule last fired.
pub(super) async fn is_latest_of_schedule(engine: &crate::Engine, id: &RunId) -> Result<bool> {
    let Some((schedule, _)) = id.as_str().rsplit_once('-') else {
        return Ok(false);
    };
    Ok(engine
        .store()
        .find(key_of(schedule))
        .await?
        .is_some_and(|(latest, _)| latest == *id))
}

async fn until_done<T, F: Future<Output = Result<T>>>(schedule: &str, attempt: impl Fn() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!(schedule, %error, "the schedule will try again"),
        }
        tokio::time::sleep(AFTER_STORE_ERROR).await;
    }
}
