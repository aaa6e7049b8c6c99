//! What one frame of the journal holds: all the commits that shared a sync.

use std::cell::OnceCell;
use std::ops::Range;

use bincode::Options;
use gatefold_core::{Hash, RunId};
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::{Head, Listing, QueueEntry, Record, Result, StoreError, chain};

const RECENT_RUNS: usize = 4;

/// The encoding of everything that the local store writes or sends.
pub(super) fn codec() -> impl Options {
    bincode::DefaultOptions::new()
        .with_little_endian()
        .with_varint_encoding()
        .with_limit(MOST_BYTES)
}

pub(super) const MOST_BYTES: u64 = 2 << 30;

#[derive(Serialize, Deserialize)]
pub(super) struct Frame<'a> {
    /// The log lengths of the most recently written runs. If earlier frames are damaged, this shows which
    /// runs lost their last events.
    pub(super) recent: Vec<(RunId, u64)>,
    pub(super) deleted: Vec<RunId>,
    #[serde(borrow)]
    pub(super) entries: Vec<Entry<'a>>,
}

/// One commit. A frame has at most one for each run.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry<'a> {
    pub(super) run: RunId,
    pub(super) after: Head,
    /// Keys by which other runs can find some of the events.
    pub(super) keys: Vec<(Hash, u64)>,
    pub(super) standing: Standing,
    #[serde(borrow)]
    pub(super) events: Vec<&'a Bytes>,
    /// Only the blobs that are new to the run.
    #[serde(borrow)]
    pub(super) blobs: Vec<&'a Bytes>,
    /// Cached hashes, so that a commit is hashed only once.
    #[serde(skip)]
    pub(super) head: OnceCell<Head>,
    #[serde(skip)]
    pub(super) blob_hashes: OnceCell<Vec<Hash>>,
}

/// What a commit says about its run as a whole. The first two variants have the bytes of format 1's `Option`.
#[derive(Serialize, Deserialize)]
pub(super) enum Standing {
    Idle,
    Due(QueueEntry),
    Listed(Option<QueueEntry>, Box<Listing>),
}

impl Standing {
    pub(super) fn new(queue_entry: Option<QueueEntry>, listing: Option<Listing>) -> Self {
        match listing {
            Some(listing) => Self::Listed(queue_entry, listing.into()),
            None => queue_entry.map_or(Self::Idle, Self::Due),
        }
    }

    pub(super) fn parts(&self) -> (Option<&QueueEntry>, Option<&Listing>) {
        match self {
            Self::Idle => (None, None),
            Self::Due(queue_entry) => (Some(queue_entry), None),
            Self::Listed(queue_entry, listing) => (queue_entry.as_ref(), Some(listing)),
        }
    }
}

impl<'a> Frame<'a> {
    pub(super) fn new(recent: &[(RunId, u64)], entries: Vec<Entry<'a>>) -> Self {
        // Omit runs that have an entry in this frame, since an entry records its run's length.
        let recent = recent
            .iter()
            .filter(|(run, _)| entries.iter().all(|entry| entry.run != *run))
            .cloned()
            .collect();
        Self {
            recent,
            deleted: Vec::new(),
            entries,
        }
    }

    pub(super) fn decode(body: &'a [u8]) -> Option<Self> {
        codec().deserialize(body).ok()
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        codec()
            .serialize(self)
            .map_err(|_| StoreError::Unsupported("one commit cannot hold more than 2 GiB".into()))
    }

    /// Updates `recent` to include this frame.
    pub(super) fn update_recent(&self, recent: &mut Vec<(RunId, u64)>) {
        recent.retain(|(run, _)| !self.deleted.contains(run));
        for entry in &self.entries {
            recent.retain(|(run, _)| *run != entry.run);
            recent.insert(
                0,
                (
                    entry.run.clone(),
                    entry.after.seq.saturating_add(entry.events.len() as u64),
                ),
            );
            recent.truncate(RECENT_RUNS);
        }
    }

    /// The byte range of each entry in an encoded frame of length `body`. The entries are encoded last.
    pub(super) fn ranges(&self, body: usize) -> Vec<Range<usize>> {
        let sizes = self
            .entries
            .iter()
            .rev()
            .map(|entry| codec().serialized_size(entry).unwrap_or_default());
        let mut ranges = Vec::from_iter(sizes.scan(body, |end, size| {
            let start = end.saturating_sub(size as usize);
            Some(start..std::mem::replace(end, start))
        }));
        ranges.reverse();
        ranges
    }
}

impl<'a> Entry<'a> {
    pub(super) fn decode(bytes: &'a [u8]) -> Option<Self> {
        codec().deserialize(bytes).ok()
    }

    pub(super) fn head(&self) -> Head {
        *self.head.get_or_init(|| {
            self.events
                .iter()
                .fold(self.after, |head, event| head.then(&self.run, event))
        })
    }

    pub(super) fn blob_hashes(&self) -> &[Hash] {
        self.blob_hashes
            .get_or_init(|| self.blobs.iter().map(|blob| Hash::of(blob)).collect())
    }

    /// The byte range of each blob, if the entry ends at `end`. Blobs are encoded last, each after its
    /// length.
    pub(super) fn blob_ranges(&self, mut end: usize) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        for blob in self.blobs.iter().rev() {
            ranges.push(end.saturating_sub(blob.len())..end);
            end = end.saturating_sub(codec().serialized_size(blob).unwrap_or_default() as usize);
        }
        ranges.reverse();
        ranges
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record> {
        chain::records(&self.run, self.after, self.events.iter().map(|event| &event[..]))
    }
}
