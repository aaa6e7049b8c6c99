//! Storage for runs. A [`Store`] holds, for each run, a hash chain of events and the blobs that they refer
//! to. Both are opaque to the store.
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

mod chain;
#[cfg(feature = "testing")]
pub mod conformance;
mod error;
mod holder;
mod lease;
mod listing;
mod local;
mod location;
mod memory;
mod notifier;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;

use async_trait::async_trait;
pub use chain::{Head, Record};
pub use error::{Damage, StoreError};
use gatefold_core::{Hash, Occupancy, RunId, Time};
pub use holder::Holder;
pub use lease::{Lease, LeaseToken};
pub use listing::{Hit, Listing, RunState, Search};
#[cfg(feature = "testing")]
pub use local::simulation;
pub use local::{LocalStore, ProcessLock};
pub use location::Location;
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use queue::{Claim, ClaimRequest, QueueEntry};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// See [`Store::blobs`].
pub const BLOB_BATCH_BYTES: usize = 1 << 20;

/// The result of a store's operation.
pub type Result<T> = std::result::Result<T, StoreError>;

/// Durable, append-only logs. Every implementation must pass the conformance suite.
#[async_trait]
pub trait Store: Send + Sync {
    /// Appends all of a commit or none of it, and returns only once it is durable.
    ///
    /// Idempotent: a commit that is already in the log succeeds again, so it is safe to retry after any
    /// error.
    async fn append(&self, commit: Commit) -> Result<Head>;

    /// A page of the events after number `after`, in order. Empty only if there are none.
    async fn read(&self, run: &RunId, after: u64) -> Result<Vec<Record>>;

    /// Like [`read`](Self::read), but also checks the surrounding data that the events need to survive a
    /// reboot.
    async fn read_thoroughly(&self, run: &RunId, after: u64) -> Result<Vec<Record>> {
        self.read(run, after).await
    }

    /// A blob that was committed to this run.
    async fn blob(&self, run: &RunId, hash: Hash) -> Result<Option<Vec<u8>>>;

    /// The blobs for a prefix of `hashes`: at least one, and up to about [`BLOB_BATCH_BYTES`] in total.
    async fn blobs(&self, run: &RunId, hashes: &[Hash]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut blobs = Vec::new();
        let mut bytes = 0;
        while bytes < BLOB_BATCH_BYTES
            && let Some(hash) = hashes.get(blobs.len())
        {
            let blob = self.blob(run, *hash).await?;
            bytes += blob.as_ref().map_or(0, Vec::len);
            blobs.push(blob);
        }
        Ok(blobs)
    }

    /// The latest snapshot that was kept, and the head that it was taken at. A store may forget snapshots.
    async fn snapshot(&self, run: &RunId) -> Result<Option<(Head, Vec<u8>)>>;

    /// The run and event most recently [indexed](Commit::with_keys) under `key`, unless that run was deleted.
    async fn find(&self, key: Hash) -> Result<Option<(RunId, u64)>>;

    /// All runs, with the most recently appended last.
    async fn list(&self) -> Result<Vec<RunId>>;

    /// A page of the runs whose [listings](Commit::with_listing) match.
    async fn search(&self, search: Search) -> Result<Vec<Hit>>;

    /// What the listings say about the runs that this named queue has admitted.
    async fn occupancy(&self, queue: &str, now: Time) -> Result<Occupancy>;

    /// The run that was appended to last.
    async fn latest(&self) -> Result<Option<RunId>> {
        Ok(self.list().await?.pop())
    }

    /// The end of the run's log, or `Head::default()` for a run with no events.
    async fn head(&self, run: &RunId) -> Result<Head>;

    /// Waits until the run no longer has `after` events, since it has more or has been deleted.
    async fn watch(&self, run: &RunId, after: u64) -> Result<Head>;

    /// Makes the caller the run's only driver, until the lease is dropped or its process dies.
    async fn lease(&self, run: &RunId) -> Result<Lease>;

    /// Leases runs whose [queue entry](Commit::with_queue_entry) is due and that have no driver.
    async fn claim(&self, request: ClaimRequest) -> Result<Claim>;

    /// Waits until a queue may have gained an entry since the claim that returned `version`.
    async fn watch_queues(&self, version: u64) -> Result<()>;

    /// Who holds the run's lease.
    async fn driver(&self, run: &RunId) -> Result<Option<Holder>>;

    /// Deletes a run, which frees its id. The caller should hold the run's lease.
    async fn delete(&self, run: &RunId) -> Result<()>;

    /// Reclaims the space of deleted runs, and returns the number of bytes freed.
    async fn compact(&self) -> Result<u64> {
        Ok(0)
    }

    /// All damage that the store has detected, in any run.
    async fn damage(&self) -> Result<Vec<Damage>> {
        Ok(Vec::new())
    }
}

/// A key, and what [`Store::find`] has returned for it.
pub type ExpectedKey = (Hash, Option<(RunId, u64)>);

/// Events to append to one run, with the blobs that they name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit {
    run: RunId,
    after: Head,
    events: Vec<ByteBuf>,
    blobs: Vec<ByteBuf>,
    keys: Vec<(Hash, u64)>,
    snapshot: Option<ByteBuf>,
    queue_entry: Option<QueueEntry>,
    listing: Option<Listing>,
    expected: Option<ExpectedKey>,
    #[serde(skip)]
    lease: Option<LeaseToken>,
}

impl Commit {
    /// A commit that succeeds only if the run's log still ends at `after`.
    pub fn new(run: RunId, after: Head, events: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let events = events.into_iter().map(ByteBuf::from).collect();
        Self {
            run,
            after,
            events,
            blobs: Vec::new(),
            keys: Vec::new(),
            snapshot: None,
            queue_entry: None,
            listing: None,
            expected: None,
            lease: None,
        }
    }

    /// A blob that the run already has is not stored again.
    #[must_use]
    pub fn with_blobs(self, blobs: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self {
            blobs: blobs.into_iter().map(ByteBuf::from).collect(),
            ..self
        }
    }

    /// Indexes some of the events, by number, under keys that any run can [find](Store::find).
    #[must_use]
    pub fn with_keys(self, keys: Vec<(Hash, u64)>) -> Self {
        Self { keys, ..self }
    }

    /// Attaches a snapshot of the run's state after these events.
    #[must_use]
    pub fn with_snapshot(self, snapshot: Option<Vec<u8>>) -> Self {
        Self {
            snapshot: snapshot.map(ByteBuf::from),
            ..self
        }
    }

    /// Sets the run's queue entry, replacing any earlier one. With None, no worker claims the run.
    #[must_use]
    pub fn with_queue_entry(self, queue_entry: Option<QueueEntry>) -> Self {
        Self { queue_entry, ..self }
    }

    /// Replaces the run's listing. With None, the run keeps the one that it has.
    #[must_use]
    pub fn with_listing(self, listing: Option<Listing>) -> Self {
        Self { listing, ..self }
    }

    /// Makes the commit a [conflict](StoreError::Conflict) unless the key is still as it was found. If the commit also
    /// writes the key, this is a compare-and-swap across runs.
    #[must_use]
    pub fn expecting(self, expected: Option<ExpectedKey>) -> Self {
        Self { expected, ..self }
    }

    /// Fences the commit: it succeeds only while this lease is held.
    #[must_use]
    pub fn under(self, lease: Option<LeaseToken>) -> Self {
        Self { lease, ..self }
    }

    /// The run that the commit appends to.
    pub fn run(&self) -> &RunId {
        &self.run
    }

    fn bytes(&self) -> usize {
        self.events
            .iter()
            .chain(&self.blobs)
            .map(|bytes| bytes.len())
            .sum()
    }

    /// The log's head after the commit.
    pub fn head(&self) -> Head {
        self.events
            .iter()
            .fold(self.after, |head, event| head.then(&self.run, event))
    }
}
