//! The hash chain. It covers the bytes as they were stored, never a re-encoding.

use gatefold_core::{Hash, RunId};
use serde::{Deserialize, Serialize};

const DOMAIN: &[u8] = b"gatefold event chain 1\0";

/// The end of a log. Its hash covers every event in the log. The default is an empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The number of the last event. The first is 1.
    pub seq: u64,
    /// The hash of the last event, which covers those before it.
    pub hash: Hash,
}

impl Head {
    /// The head after one more event.
    #[must_use]
    #[doc(hidden)]
    pub fn then(self, run: &RunId, event: &[u8]) -> Self {
        let seq = self.seq.saturating_add(1);
        // The concatenation is unambiguous: a run id has no zero byte, and the next two parts have fixed
        // sizes.
        let parts = [
            DOMAIN,
            run.as_str().as_bytes(),
            b"\0",
            &seq.to_le_bytes(),
            &self.hash.0,
            event,
        ];
        Self {
            seq,
            hash: Hash::of(&parts.concat()),
        }
    }
}

/// One stored event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The log's head with this event as its last.
    pub head: Head,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// Chains `events` onto the log that ends at `after`.
pub(crate) fn records<'a>(
    run: &RunId,
    after: Head,
    events: impl IntoIterator<Item = &'a [u8]>,
) -> impl Iterator<Item = Record> {
    events.into_iter().scan(after, |head, bytes| {
        *head = head.then(run, bytes);
        Some(Record {
            head: *head,
            bytes: bytes.to_vec(),
        })
    })
}
