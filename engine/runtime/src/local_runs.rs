//! What the users of one engine know of each other. It only saves work: the store alone decides.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gatefold_core::RunId;
use gatefold_store::StoreError;
use tokio::sync::watch;

use crate::CancellationToken;

const TURNSTILES: usize = 32;

#[derive(Default)]
pub(crate) struct LocalRuns {
    turnstiles: [tokio::sync::Mutex<()>; TURNSTILES],
    /// Not seeded at random, so that a simulation repeats.
    hasher: BuildHasherDefault<DefaultHasher>,
    /// Each is cancelled when a worker's driver leaves the run.
    driven: Mutex<HashMap<RunId, CancellationToken>>,
    /// Set once the store has said that it takes no more commits.
    pub(crate) breakdown: watch::Sender<Option<StoreError>>,
}

/// For as long as it lives, the run is known to be driven here.
pub(crate) struct Presence<'a>(&'a LocalRuns, &'a RunId);

impl LocalRuns {
    /// Of a hundred that add to one run at once, all but one would have to read it again.
    pub(crate) async fn turn_to_submit(&self, run: &RunId) -> tokio::sync::MutexGuard<'_, ()> {
        self.turnstiles[self.hasher.hash_one(run) as usize % TURNSTILES]
            .lock()
            .await
    }

    fn driven(&self) -> MutexGuard<'_, HashMap<RunId, CancellationToken>> {
        self.driven.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn driving<'a>(&'a self, run: &'a RunId) -> Presence<'a> {
        self.driven().entry(run.clone()).or_default();
        Presence(self, run)
    }

    /// One who waits for a run need not read each of its steps.
    pub(crate) async fn until_left(&self, run: &RunId) {
        let left = self.driven().get(run).cloned();
        if let Some(left) = left {
            left.cancelled().await;
        }
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.0
            .driven()
            .remove(self.1)
            .iter()
            .for_each(CancellationToken::cancel);
    }
}
