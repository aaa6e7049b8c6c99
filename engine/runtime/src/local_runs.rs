//! In-process coordination between the users of one engine. This is only an optimisation: correctness depends
//! on the store alone.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, MutexGuard};

use gatefold_core::{Registry, RunId, Workflow};
use gatefold_store::{Head, StoreError};
use tokio::sync::{mpsc, watch};

use crate::log::inbox::Letter;
use crate::log::writer::KeptWriter;
use crate::{CancellationToken, Run, locked};

const SUBMIT_LOCKS: usize = 32;
const KEPT_WRITERS: usize = 16;
/// A shorter run is quick to load.
const EVENTS_WORTH_KEEPING: u64 = 64;

#[derive(Default)]
pub(crate) struct LocalRuns {
    submit_locks: [tokio::sync::Mutex<()>; SUBMIT_LOCKS],
    /// Not randomly seeded, so that simulations are reproducible.
    hasher: BuildHasherDefault<DefaultHasher>,
    /// The runs that this engine's workers are driving.
    driven: Mutex<HashMap<RunId, Arc<Driven>>>,
    inboxes: Mutex<HashMap<RunId, mpsc::UnboundedSender<Letter>>>,
    /// The long runs that were appended to last from outside their drivers, with the latest last.
    writers: Mutex<Vec<(KeptWriter, Arc<Workflow>)>>,
    /// The registry as of this engine's latest change to it.
    pub(crate) registry: tokio::sync::Mutex<(Head, Registry)>,
    /// Set once the store reports that it accepts no more commits.
    pub(crate) store_failure: watch::Sender<Option<StoreError>>,
}

#[derive(Default)]
struct Driven {
    /// Cancelled when the driver exits.
    left: CancellationToken,
    run: Mutex<Option<Box<Run>>>,
}

/// Marks a run as driven in this process until dropped.
pub(crate) struct DrivingGuard<'a>(&'a LocalRuns, &'a RunId);

impl LocalRuns {
    /// Serialises appends to a run, to avoid conflict retries.
    pub(crate) async fn lock_for_submit(&self, run: &RunId) -> tokio::sync::MutexGuard<'_, ()> {
        self.submit_locks[self.hasher.hash_one(run) as usize % SUBMIT_LOCKS]
            .lock()
            .await
    }

    pub(crate) fn inboxes(&self) -> MutexGuard<'_, HashMap<RunId, mpsc::UnboundedSender<Letter>>> {
        locked(&self.inboxes)
    }

    pub(crate) fn take_writer(&self, run: &RunId) -> Option<(KeptWriter, Arc<Workflow>)> {
        let mut writers = locked(&self.writers);
        let position = writers.iter().position(|(writer, _)| writer.run.id == *run)?;
        Some(writers.remove(position))
    }

    pub(crate) fn keep_writer(&self, writer: KeptWriter, workflow: Arc<Workflow>) {
        let mut writers = locked(&self.writers);
        if writer.run.head.seq >= EVENTS_WORTH_KEEPING {
            writers.push((writer, workflow));
        }
        if writers.len() > KEPT_WRITERS {
            writers.remove(0);
        }
    }

    fn driven(&self) -> MutexGuard<'_, HashMap<RunId, Arc<Driven>>> {
        locked(&self.driven)
    }

    pub(crate) fn driving<'a>(&'a self, run: &'a RunId) -> DrivingGuard<'a> {
        self.driven().entry(run.clone()).or_default();
        DrivingGuard(self, run)
    }

    /// Hands the run, as its driver leaves it, to one of those who wait.
    pub(crate) fn leave(&self, run: Run) {
        if let Some(driven) = self.driven().get(&run.id) {
            *locked(&driven.run) = Some(run.into());
        }
    }

    /// Waits until no local worker is driving the run, which saves a waiter from reloading after every step. The run that it
    /// returns may be out of date.
    pub(crate) async fn until_not_driven(&self, run: &RunId) -> Option<Box<Run>> {
        let driven = self.driven().get(run).cloned()?;
        driven.left.cancelled().await;
        locked(&driven.run).take()
    }
}

impl Drop for DrivingGuard<'_> {
    fn drop(&mut self) {
        if let Some(driven) = self.0.driven().remove(self.1) {
            driven.left.cancel();
        }
    }
}
