//! A worker's loop: claim the runs that are due, drive each in a task, and sleep until more may be due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use gatefold_core::RunId;
use gatefold_store::{Claim, ClaimRequest, Head, StoreError};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Shared, locked};
use crate::log::listing::{ANY_WORKER, stalled_in};
use crate::{BoxError, Error, Result};

const FIRST_BACK_OFF: Duration = Duration::from_millis(50);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
/// For a run that has not failed, but waits for something that its handler cannot watch.
const LONGEST_POLL: Duration = Duration::from_secs(1);
const STALLED_INTERVAL: Duration = Duration::from_millis(250);
/// How long before a worker looks whether a stalled run that it has tried has moved on.
const STALLED_BACK_OFF: Duration = Duration::from_secs(5);
pub(super) const AFTER_STORE_ERROR: Duration = Duration::from_secs(1);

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
    pub(super) fn active(&mut self) -> (Vec<RunId>, Option<Instant>) {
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
    /// Waits for a free slot, and takes half of the others too. The rest are for runs that are started meanwhile, which
    /// then need not be queued.
    async fn slots_for_claim(&self) -> Option<OwnedSemaphorePermit> {
        let mut slots = self.slots.clone().acquire_owned().await.ok()?;
        let half = u32::try_from(self.slots.available_permits() / 2).unwrap_or_default();
        if let Ok(more) = self.slots.clone().try_acquire_many_owned(half) {
            slots.merge(more);
        }
        Some(slots)
    }

    pub(super) async fn claim_for_ever(self: Arc<Self>) {
        while let Some(slots) = self.slots_for_claim().await {
            if let Err(error) = self.claim_and_wait(slots).await {
                tracing::warn!(%error, "no runs could be claimed");
                sleep(AFTER_STORE_ERROR).await;
            }
        }
    }

    async fn claim_and_wait(self: &Arc<Self>, mut slots: OwnedSemaphorePermit) -> Result<()> {
        let engine = &self.engine;
        let (except, next_retry) = locked(&self.back_off).active();
        let mut request = ClaimRequest::new(
            [self.queues(), vec![ANY_WORKER.to_owned()]].concat(),
            engine.now(),
            slots.num_permits(),
        );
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
            biased;
            () = self.wake_claims.notified() => {}
            changed = engine.store().watch_queues(version) => changed?,
            Some(()) = OptionFuture::from(next_due.map(|due| engine.clock.sleep_until(due))) => {}
            Some(()) = OptionFuture::from(poll_after.map(sleep)) => {}
            Some(()) = OptionFuture::from(next_retry.map(sleep_until)) => {}
        }
        Ok(())
    }

    /// In a rolling deploy, the old code stalls a run that the new code has been at. So each worker tries each stalled
    /// run once, and again only if the run has moved on.
    pub(super) async fn claim_stalled_for_ever(self: Arc<Self>) {
        let mut tried = HashMap::new();
        loop {
            sleep(STALLED_INTERVAL).await;
            if let Err(error) = self.claim_stalled(&mut tried).await {
                tracing::warn!(%error, "no stalled runs could be claimed");
            }
        }
    }

    async fn claim_stalled(self: &Arc<Self>, tried: &mut HashMap<RunId, (Head, Instant)>) -> Result<()> {
        let store = self.engine.store();
        let change = self.changes.notified();
        let began = Instant::now();
        let queues = self.queues().iter().map(|queue| stalled_in(queue)).collect();
        let mut request = ClaimRequest::new(queues, self.engine.now(), 1);
        let recent = tried.iter().filter(|(_, (_, until))| *until > began);
        request.except = recent.map(|(run, _)| run.clone()).collect();
        while let Some(mut slots) = self.slots_for_claim().await {
            request.most = slots.num_permits();
            let claim = store.claim(request.clone()).await?;
            if claim.runs.is_empty() {
                drop(slots);
                // This pass has not met the others, so they are no longer stalled.
                tried.retain(|_, (_, until)| *until > began);
                tokio::select! {
                    biased;
                    changed = store.watch_queues(claim.version) => changed?,
                    () = change => {}
                    Some(()) = OptionFuture::from(claim.poll_after.map(sleep)) => {}
                }
                break;
            }
            for ((id, lease), slot) in claim.runs.into_iter().zip(std::iter::from_fn(|| slots.split(1))) {
                request.except.push(id.clone());
                let head = store.head(&id).await?;
                let before = tried.insert(id.clone(), (head, Instant::now() + STALLED_BACK_OFF));
                if before.is_none_or(|(before, _)| before != head) {
                    let engine = self.engine.clone();
                    self.spawn(
                        id.clone(),
                        slot,
                        async move { engine.driver_with(&id, lease).await },
                    );
                }
            }
        }
        Ok(())
    }

    pub(super) fn note(&self, id: &RunId, driven: std::result::Result<bool, BoxError>) {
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
