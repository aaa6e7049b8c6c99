//! What the store has acknowledged, kept where no crash can reach it.

use async_trait::async_trait;
use gatefold::Clock;
use gatefold_core::{Hash, RunId};
use gatefold_store::{Commit, Damage, Head, Holder, Lease, LocalStore, Record, Result, Store, StoreError};

use crate::process::Process;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Promise {
    /// The hash vouches for every event before it.
    Reaches(Head),
    /// Its deletion was asked for and not acknowledged.
    None,
    Gone,
}

/// The store, with each of its promises noted.
pub(crate) struct Ledger {
    pub(crate) store: LocalStore,
    pub(crate) process: Process,
}

impl Ledger {
    pub(crate) async fn broken_promise(&self) -> Result<Option<String>> {
        if let Some(damage) = self.store.damage().await?.first() {
            return Ok(Some(damage.to_string()));
        }
        let promises = self.process.world.lock().promises.clone();
        for (run, promise) in promises {
            let is_kept = match promise {
                Promise::Reaches(head) => self
                    .store
                    .read(&run, head.seq - 1)
                    .await?
                    .first()
                    .is_some_and(|last| last.head == head),
                Promise::Gone => self.store.head(&run).await?.seq == 0,
                Promise::None => true,
            };
            if !is_kept {
                return Ok(Some(format!(
                    "what was acknowledged of {run} is lost: {promise:?}"
                )));
            }
        }
        Ok(None)
    }

    /// As another process does when the store's owner has died under its request.
    pub(crate) async fn repeat_unanswered(&self) -> Result<()> {
        let Some(commit) = self.process.world.lock().unanswered.take() else {
            return Ok(());
        };
        match self.append(commit.under(None)).await {
            Err(StoreError::Conflict { .. }) => Ok(()),
            appended => appended.map(drop),
        }
    }

    fn note(&self, run: &RunId, head: Head) {
        let mut world = self.process.world.lock();
        world.unanswered.take_if(|commit| commit.head() == head);
        world.tally.commits += 1;
        // The head's hash covers the signals' nonces, which no seed decides.
        let moment = format!("{run} {} {}", head.seq, world.clock.now().0);
        world.tally.absorb(Hash::of(moment.as_bytes()));
        let promise = world
            .promises
            .entry(run.clone())
            .or_insert(Promise::Reaches(head));
        if matches!(promise, Promise::Reaches(earlier) if earlier.seq < head.seq) {
            *promise = Promise::Reaches(head);
        }
    }
}

#[async_trait]
impl Store for Ledger {
    async fn append(&self, commit: Commit) -> Result<Head> {
        self.process.step().await;
        self.process.world.lock().unanswered = Some(commit.clone());
        let head = self.store.append(commit.clone()).await?;
        self.note(commit.run(), head);
        self.process.step().await;
        Ok(head)
    }

    async fn delete(&self, run: &RunId) -> Result<()> {
        // The event that begins a deletion comes after the run's export.
        let before_last = self.store.head(run).await?.seq.saturating_sub(1);
        let last = self.store.read(run, before_last).await?;
        self.process
            .world
            .lock()
            .tally
            .kinds
            .extend(last.iter().map(|record| record.bytes[0]));
        self.process.world.lock().unanswered = None;
        self.process
            .world
            .lock()
            .promises
            .insert(run.clone(), Promise::None);
        self.store.delete(run).await?;
        self.process
            .world
            .lock()
            .promises
            .insert(run.clone(), Promise::Gone);
        Ok(())
    }

    async fn compact(&self) -> Result<u64> {
        self.store.compact().await
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Vec<Record>> {
        self.store.read(run, after).await
    }

    async fn blob(&self, run: &RunId, hash: Hash) -> Result<Option<Vec<u8>>> {
        self.store.blob(run, hash).await
    }

    async fn snapshot(&self, run: &RunId) -> Result<Option<(Head, Vec<u8>)>> {
        self.store.snapshot(run).await
    }

    async fn search(&self, search: gatefold_store::Search) -> Result<Vec<gatefold_store::Hit>> {
        self.store.search(search).await
    }

    async fn occupancy(&self, queue: &str, now: gatefold_core::Time) -> Result<gatefold_core::Occupancy> {
        self.store.occupancy(queue, now).await
    }

    async fn find(&self, key: Hash) -> Result<Option<(RunId, u64)>> {
        self.store.find(key).await
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        self.store.list().await
    }

    async fn head(&self, run: &RunId) -> Result<Head> {
        self.store.head(run).await
    }

    async fn watch(&self, run: &RunId, after: u64) -> Result<Head> {
        self.store.watch(run, after).await
    }

    async fn lease(&self, run: &RunId) -> Result<Lease> {
        self.store.lease(run).await
    }

    async fn claim(&self, request: gatefold_store::ClaimRequest) -> Result<gatefold_store::Claim> {
        self.store.claim(request).await
    }

    async fn watch_queues(&self, version: u64) -> Result<()> {
        self.store.watch_queues(version).await
    }

    async fn driver(&self, run: &RunId) -> Result<Option<Holder>> {
        self.store.driver(run).await
    }

    async fn damage(&self) -> Result<Vec<Damage>> {
        self.store.damage().await
    }
}
