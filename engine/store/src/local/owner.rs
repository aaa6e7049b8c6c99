//! The process that has the store open: one thread works the vault, and another serves the socket.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use gatefold_core::RunId;
use tokio::sync::oneshot;

use super::ProcessLock;
use super::folder::Folder;
use super::protocol::{Reply, Request};
use super::socket::Server;
use super::vault::Vault;
use crate::error::At;
use crate::{Commit, Head, Result, StoreError};

/// Reading one commit checks its whole frame, so frames stop gathering at this size.
const FRAME_BYTES: usize = 256 << 10;

type Replier = oneshot::Sender<Result<Reply>>;
type Job = (Arc<Request>, Replier);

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

fn stopped() -> StoreError {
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
                    Worker { vault, watchers: HashMap::new() }.work(&inbox);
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

struct Worker {
    vault: Vault,
    watchers: HashMap<RunId, Vec<(u64, Replier)>>,
}

impl Worker {
    fn work(mut self, inbox: &mpsc::Receiver<Job>) {
        while let Ok(first) = inbox.recv() {
            // All that arrived during the last sync shares the next one.
            let (requests, repliers): (Vec<_>, Vec<_>) = [first].into_iter().chain(inbox.try_iter()).unzip();
            let mut group = Group::default();
            for (request, replier) in requests.iter().zip(repliers) {
                let reply = match &**request {
                    Request::Append(commit) => {
                        if !group.has_room_for(commit) {
                            self.commit(std::mem::take(&mut group));
                        }
                        group.add(commit, replier);
                        continue;
                    }
                    Request::Watch(run, after) => match self.vault.head(run) {
                        Ok(head) if head.seq <= *after => {
                            self.add_watcher(run, *after, replier);
                            continue;
                        }
                        head => head.map(Reply::Head),
                    },
                    Request::Read(run, after) => self.vault.read(run, *after).map(Reply::Records),
                    Request::Blob(run, hash) => self.vault.blob(run, *hash).map(Reply::Blob),
                    Request::Snapshot(run) => self.vault.snapshot(run).map(Reply::Snapshot),
                    Request::Delete(run) => self.vault.delete(run).map(Reply::Deleted),
                    Request::Compact => self.vault.compact().map(Reply::Freed),
                    Request::Find(key) => self.vault.find(*key).map(Reply::Found),
                    Request::List => self.vault.list().map(Reply::Runs),
                    Request::Head(run) => self.vault.head(run).map(Reply::Head),
                    Request::Damage => Ok(Reply::Damage(self.vault.damage())),
                };
                let _ = replier.send(reply);
            }
            self.commit(group);
            if let Err(error) = self.vault.tidy() {
                tracing::warn!(%error, "the store takes no more commits");
            }
        }
    }

    fn commit(&mut self, group: Group) {
        let results = self.vault.append(&group.commits);
        for ((commit, replier), result) in group.commits.iter().zip(group.repliers).zip(results) {
            if let Ok(head) = result {
                self.wake(&commit.run, head);
            }
            let _ = replier.send(result.map(Reply::Head));
        }
    }

    fn add_watcher(&mut self, run: &RunId, after: u64, replier: Replier) {
        let watchers = self.watchers.entry(run.clone()).or_default();
        watchers.retain(|(_, watcher)| !watcher.is_closed());
        watchers.push((after, replier));
    }

    fn wake(&mut self, run: &RunId, head: Head) {
        for (after, watcher) in self.watchers.remove(run).into_iter().flatten() {
            if head.seq > after {
                let _ = watcher.send(Ok(Reply::Head(head)));
            } else {
                self.add_watcher(run, after, watcher);
            }
        }
    }
}

/// Commits that will share a frame.
#[derive(Default)]
struct Group<'a> {
    commits: Vec<&'a Commit>,
    repliers: Vec<Replier>,
    bytes: usize,
}

impl<'a> Group<'a> {
    fn has_room_for(&self, commit: &Commit) -> bool {
        self.bytes + size(commit) <= FRAME_BYTES && self.commits.iter().all(|other| other.run != commit.run)
    }

    fn add(&mut self, commit: &'a Commit, replier: Replier) {
        self.bytes += size(commit);
        self.commits.push(commit);
        self.repliers.push(replier);
    }
}

fn size(commit: &Commit) -> usize {
    commit.events.iter().chain(&commit.blobs).map(|bytes| bytes.len()).sum()
}
