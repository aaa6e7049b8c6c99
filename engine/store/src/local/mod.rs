//! The store in a folder: a journal, which is the source of truth, and an index built from it.
//!
//! Only one process can open the index. The process that takes the folder's lock becomes the [`Owner`] and
//! serves the others over a socket. When the owner exits, the next process to make a request takes over.

mod access;
mod catalog;
mod disk;
mod excerpt;
mod folder;
mod frame;
mod index;
mod index_files;
mod journal;
mod lock;
#[cfg(feature = "testing")]
pub mod simulation;
mod snapshots;
mod storage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use access::owner::Owner;
use access::protocol::{Check, Reply, Request};
use async_trait::async_trait;
use folder::Folder;
use gatefold_core::{Hash, Occupancy, RunId, Time};
pub use lock::ProcessLock;
use lock::TemporaryLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::error::At;
use crate::lease::Leases;
use crate::queue::POLL_INTERVAL;
use crate::{
    Claim, ClaimRequest, Commit, Damage, Head, Hit, Holder, Lease, Record, Result, Search, Store, StoreError,
};

const RETRY_PAUSE: Duration = Duration::from_millis(2);

/// A store in a local folder, which any number of processes may open at once.
///
/// Dropping it may block briefly, to finish serving other processes and to close the index.
pub struct LocalStore {
    backend: Backend,
    leases: Leases,
}

enum Backend {
    Shared(Shared),
    #[cfg(feature = "testing")]
    Simulated(Box<simulation::Inline>),
}

/// A folder, and its owner if that is this process.
struct Shared {
    folder: Folder,
    owner: Mutex<Option<Arc<Owner>>>,
    /// How long a request waits for another process to become the owner.
    deference: Duration,
}

impl LocalStore {
    /// Opens the store in `path`, and creates it if the folder is missing or empty.
    pub async fn open(path: impl Into<PathBuf>) -> Result<Self> {
        Self::open_deferring(path, Duration::ZERO).await
    }

    /// As [`open`](Self::open), but becomes the owner only if no other process has done so within `deference`.
    pub async fn open_deferring(path: impl Into<PathBuf>, deference: Duration) -> Result<Self> {
        let store = Self::at(Backend::Shared(Shared {
            folder: Folder::prepare(path.into())?,
            owner: Mutex::default(),
            deference,
        }));
        store.damage().await?;
        Ok(store)
    }

    /// Whether there is a store in `path`. Creates nothing.
    pub fn exists(path: &Path) -> bool {
        Folder::holds_store(path)
    }

    fn at(backend: Backend) -> Self {
        Self {
            backend,
            leases: Leases::default(),
        }
    }

    async fn ask(&self, request: Request) -> Result<Reply> {
        match &self.backend {
            Backend::Shared(shared) => shared.ask(Arc::new(request)).await,
            #[cfg(feature = "testing")]
            Backend::Simulated(inline) => inline.ask(Arc::new(request)).await,
        }
    }

    /// The file whose lock is the run's lease. None for a simulated store, which no other process shares.
    fn lease_file(&self, run: &RunId) -> Option<PathBuf> {
        match &self.backend {
            Backend::Shared(shared) => Some(shared.folder.lease(run)),
            #[cfg(feature = "testing")]
            Backend::Simulated(_) => None,
        }
    }
}

impl Shared {
    async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        let mut heard = Instant::now();
        loop {
            if let Some(owner) = self.own_if_free(heard.elapsed() >= self.deference).await? {
                return owner.ask(request).await;
            }
            // A lost connection usually means that the owner is changing. Every request is idempotent, so
            // retry.
            match access::socket::ask(&self.folder.socket(), &request, &mut heard).await {
                Ok(reply) => return reply,
                Err(_) if heard.elapsed() < access::socket::OWNER_TIMEOUT => sleep(RETRY_PAUSE).await,
                _ => {
                    let holder = holder_of(&self.folder.lock())?.unwrap_or(Holder::default());
                    return Err(StoreError::Unresponsive { holder });
                }
            }
        }
    }

    async fn own_if_free(&self, may_take: bool) -> Result<Option<Arc<Owner>>> {
        let mut owner = self.owner.lock().await;
        let path = self.folder.lock();
        if owner.is_none()
            && may_take
            && let Ok(lock) = ProcessLock::take(&path, &std::process::id().to_string()).at(&path)?
        {
            *owner = Some(Arc::new(Owner::start(self.folder.clone(), lock).await?));
        }
        Ok(owner.clone())
    }
}

fn holder_of(lock: &Path) -> Result<Option<Holder>> {
    Ok(ProcessLock::holder(lock)
        .at(lock)?
        .map(|note| Holder::local(note.parse().ok())))
}

/// Sends a request, and unwraps the reply that goes with it.
macro_rules! ask {
    ($store:expr, $request:expr, $reply:ident) => {
        match $store.ask($request).await? {
            Reply::$reply(value) => value,
            _ => {
                return Err(StoreError::Unsupported(
                    "the store's owner answered another question".into(),
                ))
            }
        }
    };
}

#[async_trait]
impl Store for LocalStore {
    async fn append(&self, commit: Commit) -> Result<Head> {
        // A lease is a file lock held by this process, so it is checked here and survives a change of owner.
        self.leases.check(&commit)?;
        Ok(ask!(self, Request::Append(commit), Head))
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Vec<Record>> {
        Ok(ask!(
            self,
            Request::Read(run.clone(), after, Check::Entry),
            Records
        ))
    }

    async fn read_thoroughly(&self, run: &RunId, after: u64) -> Result<Vec<Record>> {
        Ok(ask!(
            self,
            Request::Read(run.clone(), after, Check::Frame),
            Records
        ))
    }

    async fn blob(&self, run: &RunId, hash: Hash) -> Result<Option<Vec<u8>>> {
        Ok(self.blobs(run, &[hash]).await?.pop().flatten())
    }

    async fn blobs(&self, run: &RunId, hashes: &[Hash]) -> Result<Vec<Option<Vec<u8>>>> {
        let blobs = ask!(self, Request::Blobs(run.clone(), hashes.to_vec()), Blobs);
        Ok(blobs.into_iter().map(|blob| Some(blob?.into_vec())).collect())
    }

    async fn snapshot(&self, run: &RunId) -> Result<Option<(Head, Vec<u8>)>> {
        Ok(
            ask!(self, Request::Snapshot(run.clone()), Snapshot)
                .map(|(head, bytes)| (head, bytes.into_vec())),
        )
    }

    async fn find(&self, key: Hash) -> Result<Option<(RunId, u64)>> {
        Ok(ask!(self, Request::Find(key), Found))
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        Ok(ask!(self, Request::List, Runs))
    }

    async fn search(&self, search: Search) -> Result<Vec<Hit>> {
        Ok(ask!(self, Request::Search(search), Hits))
    }

    async fn occupancy(&self, queue: &str, now: Time) -> Result<Occupancy> {
        Ok(ask!(self, Request::Occupancy(queue.to_owned(), now), Occupancy))
    }

    async fn latest(&self) -> Result<Option<RunId>> {
        Ok(ask!(self, Request::Latest, Latest))
    }

    async fn head(&self, run: &RunId) -> Result<Head> {
        Ok(ask!(self, Request::Head(run.clone()), Head))
    }

    async fn watch(&self, run: &RunId, after: u64) -> Result<Head> {
        Ok(ask!(self, Request::Watch(run.clone(), after), Head))
    }

    async fn delete(&self, run: &RunId) -> Result<()> {
        ask!(self, Request::Delete(run.clone()), Deleted);
        Ok(())
    }

    async fn compact(&self) -> Result<u64> {
        Ok(ask!(self, Request::Compact, Freed))
    }

    async fn lease(&self, run: &RunId) -> Result<Lease> {
        let Some(path) = self.lease_file(run) else {
            return self.leases.grant(run, ());
        };
        match ProcessLock::take(&path, &std::process::id().to_string()).at(&path)? {
            Ok(lock) => self.leases.grant(run, TemporaryLock(lock, path)),
            Err(note) => Err(StoreError::Leased {
                run: run.clone(),
                holder: Holder::local(note.parse().ok()),
            }),
        }
    }

    async fn claim(&self, mut request: ClaimRequest) -> Result<Claim> {
        request.except.extend(self.leases.runs());
        let mut claim = Claim::default();
        loop {
            let candidates = ask!(self, Request::Candidates(request.clone()), Candidates);
            let is_all = candidates.runs.len() < request.most;
            claim.next_due = candidates.next_due;
            claim.version = candidates.version;
            claim.poll_after =
                (!request.except.is_empty() || !candidates.runs.is_empty()).then_some(POLL_INTERVAL);
            for run in candidates.runs {
                match self.lease(&run).await {
                    Ok(lease) => {
                        request.most -= 1;
                        claim.runs.push((run.clone(), lease));
                    }
                    Err(StoreError::Leased { .. }) => {}
                    Err(error) => return Err(error),
                }
                request.except.push(run);
            }
            if is_all || request.most == 0 {
                return Ok(claim);
            }
        }
    }

    async fn watch_queues(&self, version: u64) -> Result<()> {
        ask!(self, Request::WatchQueues(version), Changed);
        Ok(())
    }

    async fn driver(&self, run: &RunId) -> Result<Option<Holder>> {
        self.lease_file(run)
            .map_or_else(|| Ok(self.leases.holder(run)), |path| holder_of(&path))
    }

    async fn damage(&self) -> Result<Vec<Damage>> {
        Ok(ask!(self, Request::Damage, Damage))
    }
}
