//! The channel to the storage thread.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use super::protocol::{Reply, Request};
use super::worker::Job;
use crate::{Result, StoreError};

/// Sends requests to the storage thread, which exits once every handle is dropped.
#[derive(Clone)]
pub(in crate::local) struct StorageHandle(pub(in crate::local) mpsc::Sender<Job>);

impl StorageHandle {
    pub(in crate::local) async fn ask(&self, request: Arc<Request>) -> Result<Reply> {
        let (replier, reply) = oneshot::channel();
        self.0.send((request, replier)).map_err(|_| stopped())?;
        reply.await.map_err(|_| stopped())?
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
