//! Waking those who watch a run, and only them.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gatefold_core::RunId;
use tokio::sync::watch;

#[derive(Debug, Default)]
pub(crate) struct Bells(Mutex<HashMap<RunId, watch::Sender<()>>>);

impl Bells {
    fn bells(&self) -> MutexGuard<'_, HashMap<RunId, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends with the next ring after this call, even one before it is awaited.
    pub(crate) fn next_ring(&self, run: &RunId) -> impl Future<Output = ()> + use<> {
        let mut bells = self.bells();
        if bells.len() == bells.capacity() {
            bells.retain(|_, bell| !bell.is_closed());
            let living = bells.len();
            bells.reserve(living);
        }
        let mut bell = bells.entry(run.clone()).or_default().subscribe();
        async move { drop(bell.changed().await) }
    }

    pub(crate) fn ring(&self, run: &RunId) {
        self.bells().remove(run);
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn ring_all(&self) {
        self.bells().clear();
    }
}
