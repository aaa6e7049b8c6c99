//! Named queues, whose limits hold over all workers.
//!
//! A worker with a free slot looks at what the queue's runs take, and admits the next one. Each admission swaps one key,
//! so of two workers that saw the same room only one succeeds.

use std::sync::Arc;
use std::time::Duration;

use gatefold_core::{Hash, QueueLimits, Room, Time};
use gatefold_store::ClaimRequest;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;

use super::claims::AFTER_STORE_ERROR;
use super::{Shared, Worker};
use crate::Result;
use crate::log::listing::waiting_in;

/// Another worker's run may end without this worker hearing of it.
const POLL_WHILE_FULL: Duration = Duration::from_secs(1);

/// A named queue. [Start](crate::Start::queue) runs in it.
#[derive(Clone, Debug)]
pub struct Queue {
    pub(super) name: String,
}

impl Worker {
    /// Serves the queue `name`, for the functions and modes that this worker has. Every worker that serves a queue must
    /// give it the same limits.
    pub fn queue(&self, name: &str, limits: QueueLimits) -> Result<Queue> {
        if limits.room(Default::default()) != Room::Now {
            return Err(crate::Error::Name(format!(
                "the queue {name:?} could never start a run; give it limits of 1 or more"
            )));
        }
        self.0.reserve_name("queue", name)?;
        let (shared, own) = (self.0.clone(), name.to_owned());
        self.0.in_background(async move {
            shared.until_begun().await;
            while let Ok(slot) = shared.slots.clone().acquire_owned().await {
                if let Err(error) = shared.admit_or_wait(&own, limits, slot).await {
                    tracing::warn!(queue = own, %error, "no run could be admitted");
                    sleep(AFTER_STORE_ERROR).await;
                }
            }
        });
        Ok(Queue {
            name: name.to_owned(),
        })
    }
}

impl Shared {
    async fn admit_or_wait(
        self: &Arc<Self>,
        name: &str,
        limits: QueueLimits,
        slot: OwnedSemaphorePermit,
    ) -> Result<()> {
        let (engine, store) = (&self.engine, self.engine.store());
        let change = self.changes.notified();
        let key = Hash::of(format!("gatefold queue {name}").as_bytes());
        let last = (key, store.find(key).await?);
        match limits.room(store.occupancy(name, engine.now()).await?) {
            Room::Now => {}
            Room::At(time) => {
                drop(slot);
                engine.clock.sleep_until(time).await;
                return Ok(());
            }
            Room::WhenOneEnds => {
                drop(slot);
                let _ = tokio::time::timeout(POLL_WHILE_FULL, change).await;
                return Ok(());
            }
        }
        let waiting = self
            .queues()
            .iter()
            .map(|queue| waiting_in(name, queue))
            .collect();
        let mut request = ClaimRequest::new(waiting, Time(u64::MAX), 1);
        request.except = super::locked(&self.back_off).active().0;
        let mut claim = store.claim(request).await?;
        let Some((id, lease)) = claim.runs.pop() else {
            drop(slot);
            tokio::select! {
                biased;
                changed = store.watch_queues(claim.version) => changed?,
                () = change => {}
                () = sleep(claim.poll_after.unwrap_or_default()), if claim.poll_after.is_some() => {}
            }
            return Ok(());
        };
        let admitted = async {
            let mut driver = engine.driver_with(&id, lease).await?;
            Result::Ok(driver.admit(last, limits.period()).await?.then_some(driver))
        };
        match admitted.await {
            Ok(Some(driver)) => self.spawn(id, slot, async { Ok(driver) }),
            Ok(None) => {}
            // A run that cannot be read must not hold up those behind it.
            Err(error) => self.note(&id, Err(error.into())),
        }
        Ok(())
    }
}
