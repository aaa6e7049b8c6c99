//! A store that lasts as long as its process, for tests and for runs that need no durability.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use gatefold_core::{Hash, Occupancy, RunId, Time};
use tokio::sync::Notify;

use crate::lease::Leases;
use crate::listing::Listings;
use crate::notifier::Notifier;
use crate::queue::{DueIndex, POLL_INTERVAL};
use crate::{
    Claim, ClaimRequest, Commit, Head, Hit, Holder, Lease, Record, Result, Search, Store, StoreError, chain,
};

const PAGE: usize = 1024;

/// Keeps runs in memory.
#[derive(Debug, Default)]
pub struct MemoryStore {
    logs: Mutex<Logs>,
    appended: Notifier,
    queues: Notify,
    leases: Leases,
}

#[derive(Debug, Default)]
struct Logs {
    runs: HashMap<RunId, Log>,
    commits: u64,
    due_index: DueIndex,
    listings: Listings,
    keys: HashMap<Hash, (RunId, u64)>,
}

#[derive(Debug, Default)]
struct Log {
    records: Vec<Record>,
    blobs: HashMap<Hash, Vec<u8>>,
    snapshot: Option<(Head, Vec<u8>)>,
    last_commit: u64,
}

impl Log {
    fn head(&self) -> Head {
        self.records
            .last()
            .map_or_else(Head::default, |record| record.head)
    }

    fn after(&self, seq: u64) -> &[Record] {
        usize::try_from(seq)
            .ok()
            .and_then(|seq| self.records.get(seq..))
            .unwrap_or_default()
    }
}

impl MemoryStore {
    pub fn new() -> Self {
        Self::default()
    }

    fn logs(&self) -> MutexGuard<'_, Logs> {
        self.logs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn look<T: Default>(&self, run: &RunId, look: impl FnOnce(&Log) -> T) -> T {
        self.logs().runs.get(run).map(look).unwrap_or_default()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn append(&self, commit: Commit) -> Result<Head> {
        self.leases.check(&commit)?;
        let head = commit.head();
        let mut logs = self.logs();
        let log = logs.runs.get(&commit.run);
        if log.map(Log::head).unwrap_or_default() != commit.after {
            let there = log.and_then(|log| log.after(head.seq.checked_sub(1)?).first());
            let repeated = there.is_some_and(|record| record.head == head);
            return if repeated {
                Ok(head)
            } else {
                Err(StoreError::Conflict { run: commit.run })
            };
        }
        if commit.events.is_empty() {
            return Ok(head);
        }
        if commit
            .expected
            .as_ref()
            .is_some_and(|(key, found)| logs.keys.get(key) != found.as_ref())
        {
            return Err(StoreError::Conflict { run: commit.run });
        }
        logs.listings.note(&commit.run, commit.listing.as_ref());
        logs.commits += 1;
        let version = logs.due_index.version();
        logs.due_index.set(&commit.run, commit.queue_entry.as_ref());
        if logs.due_index.version() != version {
            self.queues.notify_waiters();
        }
        logs.keys.extend(
            commit
                .keys
                .iter()
                .map(|(key, seq)| (*key, (commit.run.clone(), *seq))),
        );
        let last_commit = logs.commits;
        let log = logs.runs.entry(commit.run.clone()).or_default();
        log.last_commit = last_commit;
        log.records.extend(chain::records(
            &commit.run,
            commit.after,
            commit.events.iter().map(|event| &event[..]),
        ));
        log.blobs.extend(
            commit
                .blobs
                .into_iter()
                .map(|blob| (Hash::of(&blob), blob.into_vec())),
        );
        if let Some(snapshot) = commit.snapshot {
            log.snapshot = Some((head, snapshot.into_vec()));
        }
        self.appended.notify(&commit.run);
        Ok(head)
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Vec<Record>> {
        Ok(self.look(run, |log| log.after(after).iter().take(PAGE).cloned().collect()))
    }

    async fn blob(&self, run: &RunId, hash: Hash) -> Result<Option<Vec<u8>>> {
        Ok(self.look(run, |log| log.blobs.get(&hash).cloned()))
    }

    async fn snapshot(&self, run: &RunId) -> Result<Option<(Head, Vec<u8>)>> {
        Ok(self.look(run, |log| log.snapshot.clone()))
    }

    async fn find(&self, key: Hash) -> Result<Option<(RunId, u64)>> {
        Ok(self.logs().keys.get(&key).cloned())
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        let logs = self.logs();
        let mut runs: Vec<_> = logs.runs.keys().cloned().collect();
        runs.sort_by_key(|run| logs.runs[run].last_commit);
        Ok(runs)
    }

    async fn search(&self, search: Search) -> Result<Vec<Hit>> {
        Ok(self.logs().listings.search(&search))
    }

    async fn occupancy(&self, queue: &str, now: Time) -> Result<Occupancy> {
        Ok(self.logs().listings.occupancy(queue, now))
    }

    async fn head(&self, run: &RunId) -> Result<Head> {
        Ok(self.look(run, Log::head))
    }

    async fn watch(&self, run: &RunId, after: u64) -> Result<Head> {
        loop {
            // Subscribe before reading the head, so that an append in between is not missed.
            let appended = self.appended.notified(run);
            let head = self.look(run, Log::head);
            if head.seq != after {
                return Ok(head);
            }
            appended.await;
        }
    }

    async fn delete(&self, run: &RunId) -> Result<()> {
        let mut logs = self.logs();
        logs.runs.remove(run);
        logs.listings.remove(run);
        logs.due_index.set(run, None);
        logs.keys.retain(|_, (owner, _)| owner != run);
        self.appended.notify(run);
        Ok(())
    }

    async fn lease(&self, run: &RunId) -> Result<Lease> {
        self.leases.grant(run, ())
    }

    async fn claim(&self, mut request: ClaimRequest) -> Result<Claim> {
        request.except.extend(self.leases.runs());
        let candidates = self.logs().due_index.candidates(&request);
        let leased = |run: RunId| self.leases.grant(&run, ()).ok().map(|lease| (run, lease));
        let runs = candidates.runs.into_iter().filter_map(leased).collect();
        // Another worker may share this handle, and release a run that is still due.
        let poll_after = (!request.except.is_empty()).then_some(POLL_INTERVAL);
        Ok(Claim {
            runs,
            next_due: candidates.next_due,
            poll_after,
            version: candidates.version,
        })
    }

    async fn watch_queues(&self, version: u64) -> Result<()> {
        let changed = self.queues.notified();
        if self.logs().due_index.version() == version {
            changed.await;
        }
        Ok(())
    }

    async fn driver(&self, run: &RunId) -> Result<Option<Holder>> {
        Ok(self.leases.holder(run))
    }
}
