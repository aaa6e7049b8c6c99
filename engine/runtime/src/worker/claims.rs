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

const FIRST_HOLD: Duration = Duration::from_millis(50);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
const AFTER_STORE_ERROR: Duration = Duration::from_secs(1);

/// Exponential back-off for runs that made no progress: when each may be claimed again, and its last delay.
#[derive(Default)]
pub(super) struct HeldBack(HashMap<RunId, (Instant, Duration)>);

impl HeldBack {
    fn hold(&mut self, run: &RunId) {
        let time = self
            .0
            .get(run)
            .map_or(FIRST_HOLD, |(_, last)| (*last * 2).min(LONGEST_HOLD));
        self.0.insert(run.clone(), (Instant::now() + time, time));
    }

    /// The runs that are backing off now, and the earliest time at which one may be claimed again.
    fn present(&mut self) -> (Vec<RunId>, Option<Instant>) {
        let now = Instant::now();
        self.0.retain(|_, (until, _)| *until + LONGEST_HOLD > now);
        let held = || self.0.iter().filter(|(_, (until, _))| *until > now);
        (
            held().map(|(run, _)| run.clone()).collect(),
            held().map(|(_, (until, _))| *until).min(),
        )
    }
}

impl Shared {
    pub(super) async fn claim_for_ever(self: Arc<Self>) {
        while let Ok(mut places) = self.places.clone().acquire_owned().await {
            let free = u32::try_from(self.places.available_permits()).unwrap_or_default();
            self.places
                .clone()
                .try_acquire_many_owned(free)
                .into_iter()
                .for_each(|more| places.merge(more));
            if let Err(error) = self.claim_and_wait(places).await {
                tracing::warn!(%error, "no runs could be claimed");
                sleep(AFTER_STORE_ERROR).await;
            }
        }
    }

    async fn claim_and_wait(self: &Arc<Self>, mut places: OwnedSemaphorePermit) -> Result<()> {
        let (engine, (except, let_go)) = (&self.engine, locked(&self.held_back).present());
        let mut request = ClaimRequest::new(self.queues(), engine.now(), places.num_permits());
        request.except = except;
        let Claim {
            runs,
            next_due,
            poll_after,
            version,
            ..
        } = engine.store().claim(request).await?;
        for ((id, lease), place) in runs.into_iter().zip(std::iter::from_fn(|| places.split(1))) {
            tracing::debug!(run = %id, "claimed");
            let (engine, claimed) = (engine.clone(), id.clone());
            self.spawn(
                id,
                place,
                async move { engine.driver_with(&claimed, lease).await },
            );
        }
        if places.num_permits() == 0 {
            return Ok(());
        }
        drop(places);
        tokio::select! {
            () = self.poll_after.notified() => {}
            changed = engine.store().watch_queues(version) => changed?,
            Some(()) = OptionFuture::from(next_due.map(|due| engine.clock.sleep_until(due))) => {}
            Some(()) = OptionFuture::from(poll_after.map(sleep)) => {}
            Some(()) = OptionFuture::from(let_go.map(sleep_until)) => {}
        }
        Ok(())
    }

    pub(super) fn spawn(
        self: &Arc<Self>,
        id: RunId,
        place: OwnedSemaphorePermit,
        driver: impl Future<Output = Result<Driver>> + Send + 'static,
    ) {
        let shared = self.clone();
        tokio::spawn(async move {
            let presence = shared.engine.local_runs.driving(&id);
            let driving = AssertUnwindSafe(async { shared.drive(driver.await?).await }).catch_unwind();
            if let Some(driven) = shared.abandon.run_until_cancelled(driving).await {
                shared.note(
                    &id,
                    driven.unwrap_or_else(|panic| Err(panic_message(&*panic).into())),
                );
            }
            drop(presence);
            // The run may have come due again just before its lease was released.
            shared.poll_after.notify_one();
            drop((shared, place));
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
            Ok(true) => drop(locked(&self.held_back).0.remove(id)),
            _ => locked(&self.held_back).hold(id),
        }
        let Err(error) = driven else { return };
        tracing::warn!(run = %id, %error, "the run will be claimed again");
        if let Some(Error::Store(error @ StoreError::WriteFailed { .. })) = error.downcast_ref() {
            self.engine.local_runs.breakdown.send_replace(Some(error.clone()));
        }
    }
}
