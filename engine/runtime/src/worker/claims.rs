//! A worker's loop: claim the runs that are due, drive each in a task, and sleep until more may be due.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use gatefold_core::RunId;
use gatefold_store::{Claim, ClaimRequest, StoreError};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Shared, locked};
use crate::error::panic_message;
use crate::{BoxError, Driver, Error, Result};

const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
/// For a run that has not failed, but waits for something that its handler cannot watch.
const LONGEST_POLL: Duration = Duration::from_secs(1);
const AFTER_STORE_ERROR: Duration = Duration::from_secs(1);

/// Exponential back-off for runs that made no progress: when each may be claimed again, and its last delay.
#[derive(Default)]
pub(super) struct BackOff(HashMap<RunId, (Instant, Duration)>);

impl BackOff {
    fn hold(&mut self, run: &RunId, longest: Duration) {
        let time = self
            .0
            .get(run)
            .map_or(FIRST_BACK_OFF, |(_, last)| (*last * 2).min(longest));
        self.0.insert(run.clone(), (Instant::now() + time, time));
    }

    /// The runs that are backing off now, and the earliest time at which one may be claimed again.
    fn active(&mut self) -> (Vec<RunId>, Option<Instant>) {
        let now = Instant::now();
        self.0.retain(|_, (until, _)| *until + LONGEST_BACK_OFF > now);
        let held = || self.0.iter().filter(|(_, (until, _))| *until > now);
        (
            held().map(|(run, _)| run.clone()).collect(),
            held().map(|(_, (until, _))| *until).min(),
        )
    }
}

impl Shared {
    pub(super) async fn claim_for_ever(self: Arc<Self>) {
        while let Ok(mut slots) = self.slots.clone().acquire_owned().await {
            let free = u32::try_from(self.slots.available_permits()).unwrap_or_default();
            if let Ok(more) = self.slots.clone().try_acquire_many_owned(free) {
                slots.merge(more);
            }
            if let Err(error) = self.claim_and_wait(slots).await {
                tracing::warn!(%error, "no runs could be claimed");
                sleep(AFTER_STORE_ERROR).await;
            }
        }
    }

    async fn claim_and_wait(self: &Arc<Self>, mut slots: OwnedSemaphorePermit) -> Result<()> {
        let engine = &self.engine;
        let (except, next_retry) = locked(&self.back_off).active();
        let mut request = ClaimRequest::new(self.queues(), engine.now(), slots.num_permits());
        request.except = except;
        let Claim {
            runs,
            next_due,
            poll_after,
            version,
            ..
        } = engine.store().claim(request).await?;
        for ((id, lease), slot) in runs.into_iter().zip(std::iter::from_fn(|| slots.split(1))) {
            tracing::debug!(run = %id, "claimed");
            let engine = engine.clone();
            let claimed = id.clone();
            self.spawn(id, slot, async move { engine.driver_with(&claimed, lease).await });
        }
        if slots.num_permits() == 0 {
            return Ok(());
        }
        drop(slots);
        tokio::select! {
            () = self.wake_claims.notified() => {}
            changed = engine.store().watch_queues(version) => changed?,
            Some(()) = OptionFuture::from(next_due.map(|due| engine.clock.sleep_until(due))) => {}
            Some(()) = OptionFuture::from(poll_after.map(sleep)) => {}
            Some(()) = OptionFuture::from(next_retry.map(sleep_until)) => {}
        }
        Ok(())
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        id: RunId,
        slot: OwnedSemaphorePermit,
        driver: impl Future<Output = Result<Driver>> + Send + 'static,
    ) {
        let shared = self.clone();
        tokio::spawn(async move {
            let driving_guard = shared.engine.local_runs.driving(&id);
            let driving = AssertUnwindSafe(async { shared.drive(driver.await?).await }).catch_unwind();
            if let Some(driven) = shared.abandon.run_until_cancelled(driving).await {
                shared.note(
                    &id,
                    driven.unwrap_or_else(|panic| Err(panic_message(&*panic).into())),
                );
            }
            drop(driving_guard);
            // The run may have come due again just before its lease was released.
            shared.wake_claims.notify_one();
            drop((shared, slot));
        });
    }

    /// Returns whether the run made progress.
    async fn drive(&self, mut driver: Driver) -> std::result::Result<bool, BoxError> {
        let Some(handler) = locked(&self.handlers).get(&driver.run().state.queue).cloned() else {
            return Ok(false);
        };
        let before = driver.run().head;
        driver.drain = Some(self.drain.clone());
        Ok(handler.drive(driver).await?.head != before)
    }

    fn note(&self, id: &RunId, driven: std::result::Result<bool, BoxError>) {
        match &driven {
            Ok(true) => {
                locked(&self.back_off).0.remove(id);
            }
            Ok(false) => locked(&self.back_off).hold(id, LONGEST_POLL),
            Err(_) => locked(&self.back_off).hold(id, LONGEST_BACK_OFF),
        }
        let Err(error) = driven else { return };
        tracing::warn!(run = %id, %error, "the run will be claimed again");
        if let Some(Error::Store(error @ StoreError::WriteFailed { .. })) = error.downcast_ref() {
            self.engine
                .local_runs
                .store_failure
                .send_replace(Some(error.clone()));
        }
    }
}
