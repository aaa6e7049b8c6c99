//! Following the values that a run's steps emit.

use std::collections::VecDeque;

use futures_util::Stream;
use gatefold_core::{Decision, Event, Fact, Hash, Observation};
use serde::de::DeserializeOwned;

use super::RunHandle;
use crate::{Error, Result};

/// A value that a step has [emitted](crate::Attempt::emit).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamItem<T> {
    /// The number of its event. Pass it as `after` to go on from here.
    pub position: u64,
    /// The step's key.
    pub key: String,
    /// The number of the step's attempt.
    pub attempt: u32,
    /// The value.
    pub value: T,
}

struct Reader {
    run: RunHandle,
    stream: String,
    after: u64,
    /// The last event that has been read.
    read: u64,
    has_ended: bool,
    found: VecDeque<StreamItem<Hash>>,
}

impl RunHandle {
    /// The values of the stream `name` whose position is above `after`, as they come. It ends when the run does.
    pub fn stream<T: DeserializeOwned>(
        &self,
        name: &str,
        after: u64,
    ) -> impl Stream<Item = Result<StreamItem<T>>> + Send + Unpin + use<T> {
        let reader = Reader {
            run: self.clone(),
            stream: name.to_owned(),
            after,
            read: 0,
            has_ended: false,
            found: VecDeque::new(),
        };
        Box::pin(futures_util::stream::try_unfold(reader, async |mut reader| {
            let Some(StreamItem {
                position,
                key,
                attempt,
                value,
            }) = reader.next().await?
            else {
                return Ok(None);
            };
            let json = reader.run.text(value).await?;
            Ok(Some((
                StreamItem {
                    position,
                    key,
                    attempt,
                    value: serde_json::from_str(&json)?,
                },
                reader,
            )))
        }))
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Option<StreamItem<Hash>>> {
        let (store, id) = (self.run.engine.store(), &self.run.id);
        while self.found.is_empty() {
            let page = store.read(id, self.read).await?;
            if page.is_empty() {
                match (self.read, self.has_ended) {
                    (0, _) => return Err(Error::UnknownRun(id.clone())),
                    (_, true) => break,
                    (read, false) => self.run.engine.appended(id, read).await?,
                }
            }
            for record in page {
                self.read = record.head.seq;
                let event = Event::decode(&record.bytes)
                    .map_err(|error| Error::Undecodable(id.clone(), self.read, error))?;
                match event.fact {
                    Fact::Decided(Decision::RunEnded { .. }) => self.has_ended = true,
                    Fact::Observed(Observation::RetryRequested { .. }) => self.has_ended = false,
                    Fact::Observed(Observation::StreamItemAdded {
                        attempt,
                        stream,
                        value,
                    }) if stream == self.stream && self.read > self.after => {
                        let key = attempt.at.task().unwrap_or_default().to_owned();
                        self.found.push_back(StreamItem {
                            position: self.read,
                            key,
                            attempt: attempt.attempt,
                            value,
                        });
                    }
                    _ => {}
                }
            }
        }
        Ok(self.found.pop_front())
    }
}
