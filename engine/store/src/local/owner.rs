//! The process that has the store open: one thread works the vault, and another serves the socket.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::ProcessLock;
use super::folder::Folder;
use super::protocol::{Reply, Request};
use super::socket::Server;
use super::vault::Vault;
use super::worker::{Job, Worker};
use crate::error::At;
use crate::{Result, StoreError};

/// Waking a thread costs a good part of a sync, so it waits for a quick run's next step without going to sleep.
const STAY_AWAKE: Duration = Duration::from_micros(150);

/// Hands requests to the vault's thread, which ends once every desk is gone.
#[derive(Clone)]
pub(super) struct Desk(mpsc::Sender<Job>);

impl Desk {
    pub(super) async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        let (replier, reply) = oneshot::channel();
        self.0.send((request, replier)).map_err(|_| stopped())?;
        reply.await.map_err(|_| stopped())?
    }
}

fn next_job(inbox: &mpsc::Receiver<Job>) -> Option<Job> {
    let began = Instant::now();
    while began.elapsed() < STAY_AWAKE {
        match inbox.try_recv() {
            Ok(job) => return Some(job),
            Err(_) => thread::yield_now(),
        }
    }
    inbox.recv().ok()
}

pub(super) fn stopped() -> StoreError {
    StoreError::Unsupported("the store has stopped working; open it again".into())
}

/// The fields are dropped in this order, which is the order of a clean shutdown.
pub(super) struct Owner {
    _server: Option<Server>,
    desk: Desk,
    _worker: Joined,
}

/// A thread that is waited for when this is dropped.
pub(super) struct Joined(Option<JoinHandle<()>>);

impl Joined {
    pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        thread::Builder::new().name(name.to_owned()).spawn(work).map(|thread| Self(Some(thread)))
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl Owner {
    pub(super) async fn start(folder: Folder, lock: ProcessLock) -> Result<Self> {
        tracing::debug!(path = %folder.path().display(), "opening the store");
        let (report, opened) = oneshot::channel();
        let (jobs, inbox) = mpsc::channel();
        let home = folder.clone();
        let work = move || {
            match Vault::open(home) {
                Ok(vault) => {
                    let _ = report.send(Ok(()));
                    let mut worker = Worker::new(vault);
                    // All that arrived during the last sync shares the next one.
                    while let Some(first) = next_job(&inbox) {
                        worker.serve([first].into_iter().chain(inbox.try_iter()));
                    }
                }
                Err(error) => {
                    let _ = report.send(Err(error.clone()));
                    inbox.iter().for_each(|(_, replier)| drop(replier.send(Err(error.clone()))));
                }
            }
            drop(lock);
        };
        let worker = Joined::spawn("gatefold-store", work).at(folder.path())?;
        let mut owner = Self { _server: None, desk: Desk(jobs), _worker: worker };
        // Without a socket, as on a full disk, other processes must wait for their turn to own the store.
        let server = Server::start(folder.socket(), owner.desk.clone());
        owner._server = server.inspect_err(|error| tracing::warn!(%error, "the store cannot be shared")).ok();
        opened.await.map_err(|_| stopped())??;
        tracing::debug!("the store is open");
        Ok(owner)
    }

    pub(super) async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        self.desk.ask(request).await
    }
}
