//! Loads the recorded results of a function's tasks for replay, in order.

use futures_util::future::join;
use gatefold_core::{Hash, RunId, Text};
use tokio::sync::mpsc::{Receiver, Sender};

use crate::log::read_ahead::{read_ahead, reader_stopped};
use crate::log::reading::text_of;
use crate::{Engine, Error, Result};

const TEXTS_PER_BATCH: usize = 256;

pub(super) struct Values<'a> {
    engine: &'a Engine,
    run: &'a RunId,
    /// The hashes not fetched yet.
    hashes: &'a [Hash],
    fetched: std::vec::IntoIter<Text>,
    /// The read-ahead thread, started only if there is more than one batch.
    ahead: Option<Receiver<Result<Vec<Text>>>>,
}

impl<'a> Values<'a> {
    pub(super) fn new(engine: &'a Engine, run: &'a RunId, hashes: &'a [Hash]) -> Self {
        let ahead = (hashes.len() > TEXTS_PER_BATCH)
            .then(|| read_ahead(|sender| send_all(engine.clone(), run.clone(), hashes.to_vec(), sender)));
        Self {
            engine,
            run,
            hashes,
            fetched: Vec::new().into_iter(),
            ahead,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Text> {
        if self.fetched.len() == 0 {
            let batch = match &mut self.ahead {
                Some(ahead) => ahead.recv().await.ok_or_else(reader_stopped)??,
                None => checked(
                    self.run,
                    self.hashes,
                    self.engine.store().blobs(self.run, self.hashes).await?,
                )?,
            };
            self.hashes = &self.hashes[batch.len()..];
            self.fetched = batch.into_iter();
        }
        self.fetched.next().ok_or_else(reader_stopped)
    }
}

fn checked(run: &RunId, hashes: &[Hash], blobs: Vec<Option<Vec<u8>>>) -> Result<Vec<Text>> {
    hashes
        .iter()
        .zip(blobs)
        .map(|(hash, blob)| text_of(run, *hash, blob))
        .collect()
}

/// The store reads each batch while the one before it is hashed.
async fn send_all(engine: Engine, run: RunId, hashes: Vec<Hash>, sender: Sender<Result<Vec<Text>>>) {
    let fetch = async |rest: &[Hash]| {
        engine
            .store()
            .blobs(&run, &rest[..rest.len().min(TEXTS_PER_BATCH)])
            .await
    };
    let mut rest = &hashes[..];
    let mut fetched = fetch(&hashes).await;
    while !rest.is_empty() {
        let (own, after) = rest.split_at(fetched.as_ref().map_or(rest.len(), Vec::len));
        let send = async {
            sender
                .send(
                    fetched
                        .map_err(Error::from)
                        .and_then(|blobs| checked(&run, own, blobs)),
                )
                .await
        };
        rest = after;
        fetched = join(fetch(after), send).await.0;
    }
}
