//! The process that has the store open: one thread owns the storage, and another serves the socket.

use std::sync::{Arc, mpsc};
use std::thread::{self};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::handle::{Joined, StorageHandle, stopped};
use super::protocol::{Reply, Request};
use super::socket::Server;
use super::worker::{Job, Worker};
use crate::Result;
use crate::error::At;
use crate::local::ProcessLock;
use crate::local::folder::Folder;
use crate::local::storage::Storage;

/// How long the storage thread spins before sleeping. Waking a thread costs a good part of a sync, and a
/// quick run's next step often arrives sooner.
const SPIN_TIME: Duration = Duration::from_micros(150);

fn next_job(inbox: &mpsc::Receiver<Job>) -> Option<Job> {
    let began = Instant::now();
    while began.elapsed() < SPIN_TIME {
        match inbox.try_recv() {
            Ok(job) => return Some(job),
            Err(_) => thread::yield_now(),
        }
    }
    inbox.recv().ok()
}

/// The fields are dropped in this order, which is the order of a clean shutdown.
pub(in crate::local) struct Owner {
    _server: Option<Server>,
    handle: StorageHandle,
    _worker: Joined,
}

impl Owner {
    pub(in crate::local) async fn start(folder: Folder, lock: ProcessLock) -> Result<Self> {
        tracing::debug!(path = %folder.path().display(), "opening the store");
        let (report, opened) = oneshot::channel();
        let (jobs, inbox) = mpsc::channel();
        let home = folder.clone();
        let work = move || {
            match Storage::open(home) {
                Ok(storage) => {
                    let _ = report.send(Ok(()));
                    let mut worker = Worker::new(storage);
                    // Group commit: the requests that arrived during the last sync share the next one.
                    while let Some(first) = next_job(&inbox) {
                        worker.serve([first].into_iter().chain(inbox.try_iter()));
                    }
                }
                Err(error) => {
                    let _ = report.send(Err(error.clone()));
                    for (_, replier) in &inbox {
                        let _ = replier.send(Err(error.clone()));
                    }
                }
            }
            drop(lock);
        };
        let worker = Joined::spawn("gatefold-store", work).at(folder.path())?;
        let mut owner = Self {
            _server: None,
            handle: StorageHandle::new(jobs),
            _worker: worker,
        };
        // Without a socket, as on a full disk, other processes must wait for their turn to own the store.
        let server = Server::start(folder.socket(), owner.handle.clone());
        owner._server = server
            .inspect_err(|error| tracing::warn!(%error, "the store cannot be shared"))
            .ok();
        opened.await.map_err(|_| stopped())??;
        tracing::debug!("the store is open");
        Ok(owner)
    }

    pub(in crate::local) async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        self.handle.ask(request).await
    }
}
