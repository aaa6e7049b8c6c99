//! Where in the journal each commit and blob of a run is.
//!
//! The index stores these locations in append-only chunks of many commits, and they are cached in memory for
//! runs in use. With a key per blob, every step would wait for sled to fetch a page.

use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use bincode::Options;
use foldhash::HashMap;
use gatefold_core::Hash;

use crate::local::frame::codec;
use crate::local::index::IndexResult;
use crate::local::index_files::IndexFailure;
use crate::local::journal::Span;

/// The cache has two generations, which rotate after this time or this many runs. A run unused for a whole
/// generation is evicted.
const IDLE: Duration = Duration::from_secs(30);
const RUNS_PER_GENERATION: usize = 1024;

type ShortHash = [u8; 16];

fn shortened(hash: &Hash) -> ShortHash {
    std::array::from_fn(|index| hash.0[index])
}

/// One commit in a chunk: its last event's number, its entry's span, its blobs' hashes and, for a large
/// commit, each blob's span.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Line(u64, Span, Vec<ShortHash>, Vec<Span>);

impl Line {
    pub(super) fn new(seq: u64, span: Span, blobs: &[Hash], blob_spans: Vec<Span>) -> Self {
        Self(seq, span, blobs.iter().map(shortened).collect(), blob_spans)
    }
}

/// Where to read a blob.
pub(in crate::local) enum BlobLocation {
    /// The blob at this position in the entry with this span.
    InEntry(Span, usize),
    Alone(Span),
}

#[derive(Default)]
pub(in crate::local) struct Contents {
    commits: Vec<(u64, Span)>,
    /// For each blob, its commit's index and its position in that commit.
    blobs: HashMap<ShortHash, (u32, u32)>,
    /// Where the blobs of each large commit are.
    blob_spans: HashMap<u32, Vec<Span>>,
}

impl Contents {
    pub(super) fn from_chunks(chunks: impl Iterator<Item = Vec<u8>>) -> IndexResult<Self> {
        let mut contents = Self::default();
        for chunk in chunks {
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                let line = codec().with_limit(rest.len() as u64).deserialize_from(&mut rest);
                contents.add(line.map_err(|error| IndexFailure(error.to_string()))?);
            }
        }
        Ok(contents)
    }

    pub(super) fn add(&mut self, Line(seq, span, blobs, blob_spans): Line) {
        let commit = self.commits.len() as u32;
        if !blob_spans.is_empty() {
            self.blob_spans.insert(commit, blob_spans);
        }
        self.blobs.extend(
            blobs
                .into_iter()
                .zip(0..)
                .map(|(hash, position)| (hash, (commit, position))),
        );
        self.commits.push((seq, span));
    }

    /// The entries that hold events after number `after`.
    pub(in crate::local) fn commits(&self, after: u64) -> impl Iterator<Item = Span> {
        self.commits[self.commits.partition_point(|(seq, _)| *seq <= after)..]
            .iter()
            .map(|(_, span)| *span)
    }

    pub(in crate::local) fn blob(&self, hash: &Hash) -> Option<BlobLocation> {
        let (commit, position) = self.blobs.get(&shortened(hash))?;
        Some(
            match self
                .blob_spans
                .get(commit)
                .and_then(|spans| spans.get(*position as usize))
            {
                Some(span) => BlobLocation::Alone(*span),
                None => BlobLocation::InEntry(self.commits[*commit as usize].1, *position as usize),
            },
        )
    }
}

/// A cache of the contents of recently used runs, by run number.
pub(super) struct ContentsCache {
    recent: HashMap<u32, Contents>,
    older: HashMap<u32, Contents>,
    since: Instant,
}

impl Default for ContentsCache {
    fn default() -> Self {
        Self {
            recent: HashMap::default(),
            older: HashMap::default(),
            since: Instant::now(),
        }
    }
}

impl ContentsCache {
    pub(super) fn get(&mut self, run: u32) -> Option<&mut Contents> {
        self.recent.get_mut(&run).or(self.older.get_mut(&run))
    }

    pub(super) fn get_or_load(
        &mut self,
        run: u32,
        load: impl FnOnce() -> IndexResult<Contents>,
    ) -> IndexResult<&Contents> {
        if self.recent.len() > RUNS_PER_GENERATION || self.since.elapsed() > IDLE {
            self.older = std::mem::take(&mut self.recent);
            self.since = Instant::now();
        }
        Ok(match self.recent.entry(run) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.older.remove(&run).map_or_else(load, Ok)?),
        })
    }
}
