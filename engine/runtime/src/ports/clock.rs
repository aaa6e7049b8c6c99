//! The engine's only source of time.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use gatefold_core::Time;

/// Tells the time, and waits for it.
#[async_trait]
pub trait Clock: Send + Sync {
    /// The present time.
    fn now(&self) -> Time;

    /// Returns once [`now`](Self::now) has reached `due`.
    async fn sleep_until(&self, due: Time);
}

/// The wall clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

/// The longest sleep between clock checks. Timers pause while the machine is suspended, but the wall clock
/// does not.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    async fn sleep_until(&self, due: Time) {
        while self.now() < due {
            tokio::time::sleep(due.since(self.now()).min(LONGEST_SLEEP)).await;
        }
    }
}
