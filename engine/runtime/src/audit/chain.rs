//! Reads a run's log, checking each event's hash and each text the first time an event refers to it.

use std::collections::{HashSet, VecDeque};

use gatefold_core::{DecodeError, Event, Hash, RunId, Text};
use gatefold_store::{BLOB_BATCH_BYTES, Head, StoreError};
use tokio::sync::mpsc::{Receiver, Sender};

use crate::log::read_ahead::read_ahead;
use crate::{Engine, Result};

/// An event whose hash follows from the events before it.
pub(super) struct Link {
    pub(super) head: Head,
    pub(super) event: std::result::Result<Event, DecodeError>,
    pub(super) new_texts: Vec<Text>,
}

/// Streams the links in batches of bounded size, followed by None. An error concerns the event after the last
/// link.
pub(super) fn links(engine: &Engine, id: &RunId) -> Receiver<Result<Option<Vec<Link>>>> {
    let engine = engine.clone();
    let id = id.clone();
    read_ahead(|sender| async move {
        let mut walk = Walk {
            engine,
            id,
            sender,
            batch: Vec::new(),
        };
        let end = walk.all().await;
        walk.send_batch().await;
        // Drop the engine first: the receiver may exit as soon as the end arrives, and must be the one to
        // close the store.
        drop(walk.engine);
        let _ = walk.sender.send(end.map(|()| None)).await;
    })
}

struct Walk {
    engine: Engine,
    id: RunId,
    sender: Sender<Result<Option<Vec<Link>>>>,
    batch: Vec<Link>,
}

impl Walk {
    async fn all(&mut self) -> Result<()> {
        let mut head = Head::default();
        let mut seen = HashSet::new();
        let mut bytes = 0;
        while let page = self.engine.store().read_thoroughly(&self.id, head.seq).await?
            && !page.is_empty()
        {
            let mut wanted = VecDeque::new();
            let mut fetched = VecDeque::new();
            let decoded = Vec::from_iter(page.iter().map(|record| {
                let event = Event::decode(&record.bytes);
                let before = wanted.len();
                if let Ok(event) = &event {
                    wanted.extend(event.fact.texts().into_iter().filter(|hash| seen.insert(*hash)));
                }
                (event, wanted.len() - before)
            }));
            for (record, (event, count)) in page.iter().zip(decoded) {
                head = head.then(&self.id, &record.bytes);
                if record.head != head {
                    let problem = "its hash does not follow from the events before it".into();
                    return Err(StoreError::Altered {
                        run: self.id.clone(),
                        seq: record.head.seq,
                        problem,
                    }
                    .into());
                }
                let mut new_texts = Vec::new();
                for _ in 0..count {
                    let text = self.next_text(&mut wanted, &mut fetched).await?;
                    bytes += text.as_str().len();
                    new_texts.push(text);
                }
                self.batch.push(Link {
                    head,
                    event,
                    new_texts,
                });
                if bytes >= BLOB_BATCH_BYTES || head.seq == page[page.len() - 1].head.seq {
                    bytes = 0;
                    self.send_batch().await;
                }
            }
        }
        Ok(())
    }

    /// Pops the first hash of `wanted` and returns its text. `fetched` holds the blobs already read for the
    /// front of `wanted`.
    async fn next_text(
        &self,
        wanted: &mut VecDeque<Hash>,
        fetched: &mut VecDeque<Option<Vec<u8>>>,
    ) -> Result<Text> {
        let store = self.engine.store();
        let hash = wanted[0];
        if fetched.is_empty() {
            // If the batch fails, read one blob alone, so that damage in a later blob is blamed on the right
            // event.
            *fetched = match store.blobs(&self.id, wanted.make_contiguous()).await {
                Ok(blobs) => blobs.into(),
                Err(_) => [store.blob(&self.id, hash).await?].into(),
            };
        }
        wanted.pop_front();
        crate::log::reading::text_of(&self.id, hash, fetched.pop_front().flatten())
    }

    async fn send_batch(&mut self) {
        let _ = self.sender.send(Ok(Some(std::mem::take(&mut self.batch)))).await;
    }
}
