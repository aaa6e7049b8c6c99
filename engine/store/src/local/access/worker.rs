//! Answering requests from the storage, and gathering commits into frames.

use std::collections::HashMap;
use std::sync::Arc;

use gatefold_core::RunId;
use tokio::sync::oneshot;

use super::protocol::{Reply, Request};
use crate::local::storage::Storage;
use crate::{Commit, Head, Result};

/// A frame takes no further commits past this size, because damage to a frame affects every run in it.
const FRAME_BYTES: usize = 256 << 10;

type Replier = oneshot::Sender<Result<Reply>>;
pub(in crate::local) type Job = (Arc<Request>, Replier);

pub(in crate::local) struct Worker {
    storage: Storage,
    watchers: HashMap<RunId, Vec<(u64, Replier)>>,
    /// Workers waiting for a queue change, each with the due index version that it last saw.
    workers: Vec<(u64, Replier)>,
}

impl Worker {
    pub(in crate::local) fn new(storage: Storage) -> Self {
        Self {
            storage,
            watchers: HashMap::new(),
            workers: Vec::new(),
        }
    }

    /// Answers the jobs. Their commits are grouped into frames, with one sync per frame.
    pub(in crate::local) fn serve(&mut self, jobs: impl IntoIterator<Item = Job>) {
        let (requests, repliers): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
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
                Request::Watch(run, after) => match self.storage.head(run) {
                    Ok(head) if head.seq == *after => {
                        self.add_watcher(run, *after, replier);
                        continue;
                    }
                    head => head.map(Reply::Head),
                },
                Request::WatchQueues(version) => {
                    self.workers.push((*version, replier));
                    continue;
                }
                Request::Candidates(request) => self
                    .storage
                    .due_index()
                    .map(|due_index| Reply::Candidates(due_index.candidates(request))),
                Request::Read(run, after, check) => {
                    self.storage.read(run, *after, *check).map(Reply::Records)
                }
                Request::Blobs(run, hashes) => self.storage.blobs(run, hashes).map(Reply::Blobs),
                Request::Snapshot(run) => self.storage.snapshot(run).map(Reply::Snapshot),
                Request::Delete(run) => {
                    let deleted = self.storage.delete(run);
                    deleted
                        .map(|()| self.wake(run, Head::default()))
                        .map(Reply::Deleted)
                }
                Request::Compact => self.storage.compact().map(Reply::Freed),
                Request::Find(key) => self.storage.find(*key).map(Reply::Found),
                Request::Search(search) => self
                    .storage
                    .listings()
                    .map(|listings| Reply::Hits(listings.search(search))),
                Request::Occupancy(queue, now) => self
                    .storage
                    .listings()
                    .map(|listings| Reply::Occupancy(listings.occupancy(queue, *now))),
                Request::List => self.storage.list().map(Reply::Runs),
                Request::Latest => self.storage.latest().map(Reply::Latest),
                Request::Head(run) => self.storage.head(run).map(Reply::Head),
                Request::Damage => Ok(Reply::Damage(self.storage.damage())),
            };
            let _ = replier.send(reply);
        }
        self.commit(group);
        self.wake_workers();
        if let Err(error) = self.storage.tidy() {
            tracing::warn!(%error, "the store takes no more commits");
        }
    }

    fn commit(&mut self, group: Group) {
        let mut heads = Vec::new();
        self.storage.append(&group.commits, |results| {
            for (replier, result) in group.repliers.into_iter().zip(results) {
                heads.push(result.as_ref().ok().copied());
                let _ = replier.send(result.map(Reply::Head));
            }
        });
        for (commit, head) in group.commits.into_iter().zip(heads) {
            let Some(head) = head else { continue };
            self.wake(&commit.run, head);
            if let Some(snapshot) = &commit.snapshot {
                self.storage.keep_snapshot(&commit.run, head, snapshot);
            }
        }
    }

    fn wake_workers(&mut self) {
        if self.workers.is_empty() {
            return;
        }
        let version = self.storage.due_index().map(|due_index| due_index.version());
        for (_, worker) in self
            .workers
            .extract_if(.., |(known, worker)| version != Ok(*known) || worker.is_closed())
        {
            let _ = worker.send(version.clone().map(|_| Reply::Changed(())));
        }
    }

    fn add_watcher(&mut self, run: &RunId, after: u64, replier: Replier) {
        let watchers = self.watchers.entry(run.clone()).or_default();
        watchers.retain(|(_, watcher)| !watcher.is_closed());
        watchers.push((after, replier));
    }

    fn wake(&mut self, run: &RunId, head: Head) {
        for (after, watcher) in self.watchers.remove(run).into_iter().flatten() {
            // A repeated commit has an earlier head, and a deleted run an empty one.
            if head.seq > after || head.seq == 0 {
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
        // A commit is checked against the log and the keys as they were before its frame.
        let writes_expected_key = |other: &Commit| {
            commit
                .expected
                .as_ref()
                .is_some_and(|(expected, _)| other.keys.iter().any(|(key, _)| key == expected))
        };
        self.bytes + commit.bytes() <= FRAME_BYTES
            && self
                .commits
                .iter()
                .all(|other| other.run != commit.run && !writes_expected_key(other))
    }

    fn add(&mut self, commit: &'a Commit, replier: Replier) {
        self.bytes += commit.bytes();
        self.commits.push(commit);
        self.repliers.push(replier);
    }
}
