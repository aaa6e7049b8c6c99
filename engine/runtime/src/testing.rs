//! For the tests of a program that embeds Gatefold.
//!
//! ```
//! # use std::time::Duration;
//! # use gatefold::{Context, Status, Worker};
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> gatefold::Result<()> {
//! const WEEK: Duration = Duration::from_secs(7 * 24 * 60 * 60);
//! let (engine, clock) = gatefold::testing::engine();
//! let remind = async |context: Context, ()| Ok(context.sleep("a week", WEEK).await?);
//! let run = Worker::new(engine).register("remind@1", remind)?.start("r", &()).await?;
//!
//! assert!(matches!(run.at_rest().await?, Status::Waiting(_)));
//! clock.advance(WEEK);
//! assert_eq!(run.at_rest().await?, Status::Completed);
//! # Ok(())
//! # }
//! ```

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gatefold_core::Time;
use gatefold_store::MemoryStore;
use tokio::sync::watch;

use crate::{Clock, Engine, SystemClock};

/// An engine on a new store in memory, and its clock.
pub fn engine() -> (Engine, ManualClock) {
    let clock = ManualClock::default();
    (
        Engine::new(Arc::new(MemoryStore::new())).with_clock(Arc::new(clock.clone())),
        clock,
    )
}

/// A clock that begins at the present, and moves only when it is told to. Clones are the same clock.
///
/// Sleeps, deadlines and retry delays use this clock. The timeout of an attempt does not.
#[derive(Clone, Debug)]
pub struct ManualClock(watch::Sender<Time>);

impl Default for ManualClock {
    fn default() -> Self {
        Self(watch::Sender::new(SystemClock.now()))
    }
}

impl ManualClock {
    /// Moves the clock forward, and fires the timers that have come due.
    pub fn advance(&self, time: Duration) {
        self.0.send_modify(|now| *now = now.after(time));
    }
}

#[async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Time {
        *self.0.borrow()
    }

    async fn sleep_until(&self, due: Time) {
        let _ = self.0.subscribe().wait_for(|now| *now >= due).await;
    }
}
