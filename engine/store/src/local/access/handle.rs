//! The channel to the storage thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::sync::oneshot::error::RecvError;

use super::protocol::{Reply, Request};
use super::worker::Job;
use crate::{Result, StoreError};

/// Waking a thread costs a good part of a quick sync. So a commit that is alone polls for its reply, for this long at most.
const POLL_TIME: Duration = Duration::from_micros(500);
/// It polls only while at most a quarter of the last 64 commits took longer. So a slow disk or a busy machine wastes little.
const MOST_SLOW: u32 = u64::BITS / 4;

/// Sends requests to the storage thread, which exits once every handle is dropped.
#[derive(Clone)]
pub(in crate::local) struct StorageHandle {
    jobs: mpsc::Sender<Job>,
    commits: Arc<Commits>,
}

#[derive(Default)]
struct Commits {
    /// Each commit that awaits its reply has a clone.
    waiting: Arc<()>,
    /// One bit for each of the last commits, set if it was quick.
    quick: AtomicU64,
}

impl StorageHandle {
    pub(in crate::local) fn new(jobs: mpsc::Sender<Job>) -> Self {
        Self {
            jobs,
            commits: Arc::default(),
        }
    }

    pub(in crate::local) async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        let (replier, reply) = oneshot::channel();
        let is_commit = matches!(*request, Request::Append(_));
        self.jobs.send((request, replier)).map_err(|_| stopped())?;
        let reply = if is_commit {
            self.commits.wait_for(reply).await
        } else {
            reply.await
        };
        reply.map_err(|_| stopped())?
    }
}

impl Commits {
    async fn wait_for<T>(&self, reply: oneshot::Receiver<T>) -> std::result::Result<T, RecvError> {
        let (waiting, began) = (self.waiting.clone(), Instant::now());
        let quick = self.quick.load(Relaxed);
        let is_alone = || Arc::strong_count(&waiting) == 2;
        while quick.count_zeros() <= MOST_SLOW
            && is_alone()
            && reply.is_empty()
            && began.elapsed() < POLL_TIME
        {
            tokio::task::yield_now().await;
        }
        let reply = reply.await;
        let is_quick = began.elapsed() < POLL_TIME;
        self.quick.store(quick << 1 | u64::from(is_quick), Relaxed);
        reply
    }
}

pub(in crate::local) fn stopped() -> StoreError {
    StoreError::Unsupported("the store has stopped working; open it again".into())
}

/// A thread that is joined on drop.
pub(in crate::local) struct Joined(Option<JoinHandle<()>>);

impl Joined {
    pub(in crate::local) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<Self> {
        thread::Builder::new()
            .name(name.to_owned())
            .spawn(work)
            .map(|thread| Self(Some(thread)))
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
    }
}
