//! Wakes the watchers of one run.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gatefold_core::RunId;
use tokio::sync::watch;

#[derive(Debug, Default)]
pub(crate) struct Notifier(Mutex<HashMap<RunId, watch::Sender<()>>>);

impl Notifier {
    fn channels(&self) -> MutexGuard<'_, HashMap<RunId, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Resolves on the next `notify` for the run after this call, even if that happens before the future is
    /// polled.
    pub(crate) fn notified(&self, run: &RunId) -> impl Future<Output = ()> + use<> {
        let mut channels = self.channels();
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| !channel.is_closed());
            let living = channels.len();
            channels.reserve(living);
        }
        let mut channel = channels.entry(run.clone()).or_default().subscribe();
        async move {
            let _ = channel.changed().await;
        }
    }

    pub(crate) fn notify(&self, run: &RunId) {
        self.channels().remove(run);
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn notify_all(&self) {
        self.channels().clear();
    }
}
