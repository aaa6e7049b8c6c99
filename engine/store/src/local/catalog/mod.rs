//! What the index says about the journal: each run's head and its contents.

mod contents;

use bincode::Options;
pub(super) use contents::{BlobLocation, Contents};
use contents::{ContentsCache, Line};
use gatefold_core::{Hash, RunId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::excerpt::Coverage;
use super::frame::{Frame, codec};
use super::index::{Index, IndexResult};
use super::index_files::IndexFailure;
use super::journal;
use super::journal::Mark;
use crate::listing::Listings;
use crate::queue::DueIndex;
use crate::{Head, Listing, QueueEntry};

/// Raise this whenever a key or a value changes shape. An index of another layout is built again.
const LAYOUT: u32 = 5;
/// The blobs of a larger entry get their own spans. An import is one entry, and reading all of it for each
/// blob would take quadratic time.
const LARGE_ENTRY_BYTES: usize = 1 << 20;
const COMMITS_PER_CHUNK: u64 = 32;
/// For a longer run, reading and writing an excerpt would cost more than opening sled.
const EXCERPTED_EVENTS: u64 = 50_000;
const PROGRESS_KEY: &[u8] = b"p";

pub(super) struct Catalog {
    index: Index,
    progress: Progress,
    unsaved: bool,
    in_use: ContentsCache,
    /// The run of the last commit added to the catalog.
    latest: Option<RunId>,
    pub(super) due_index: Option<DueIndex>,
    pub(super) listings: Option<Listings>,
}

/// How far the journal has been read.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    layout: u32,
    last_frame: Option<Mark>,
    runs: u32,
    commits: u64,
    damage: Vec<u64>,
    recent: Vec<(RunId, u64)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Summary {
    /// A short substitute for the run's id in other keys.
    number: u32,
    pub(super) head: Head,
    last_commit: u64,
    commits: u64,
    queue_entry: Option<QueueEntry>,
    listing: Option<Listing>,
    /// Set if the run lost events after `head` to the damage at this offset.
    pub(super) broken_at: Option<u64>,
}

impl Summary {
    fn chunk_key(&self, commit: u64) -> Vec<u8> {
        [
            &b"c"[..],
            &self.number.to_be_bytes(),
            &(commit / COMMITS_PER_CHUNK).to_be_bytes(),
        ]
        .concat()
    }
}

fn run_key(run: &RunId) -> Vec<u8> {
    [b"r", run.as_str().as_bytes()].concat()
}

fn lookup_key(key: Hash) -> Vec<u8> {
    [b"k", &key.0[..]].concat()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> IndexResult<T> {
    codec()
        .deserialize(bytes)
        .map_err(|error| IndexFailure(error.to_string()))
}

fn encode(value: &impl Serialize) -> IndexResult<Vec<u8>> {
    codec()
        .serialize(value)
        .map_err(|error| IndexFailure(error.to_string()))
}

impl Catalog {
    pub(super) fn empty(index: Index) -> Self {
        Self {
            index,
            progress: Progress {
                layout: LAYOUT,
                ..Progress::default()
            },
            unsaved: false,
            in_use: ContentsCache::default(),
            latest: None,
            due_index: None,
            listings: None,
        }
    }

    pub(super) fn load(index: Index) -> IndexResult<Self> {
        let mut catalog = Self::empty(index);
        match catalog.get::<Progress>(PROGRESS_KEY) {
            Ok(None) => {}
            Ok(Some(progress)) if progress.layout == LAYOUT => catalog.progress = progress,
            _ => {
                catalog.invalidate();
                return Err(IndexFailure("it has another layout".into()));
            }
        }
        Ok(catalog)
    }

    pub(super) fn invalidate(&mut self) {
        self.index.invalidate();
    }

    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> IndexResult<Option<T>> {
        self.index.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    fn put(&mut self, key: Vec<u8>, value: &impl Serialize) -> IndexResult<()> {
        self.unsaved = true;
        self.index.put(key, encode(value)?)
    }

    pub(super) fn last_frame(&self) -> Option<Mark> {
        self.progress.last_frame
    }

    /// Where the next frame belongs.
    pub(super) fn end(&self) -> u64 {
        self.last_frame().map_or(journal::START, |mark| mark.end)
    }

    pub(super) fn damage(&self) -> &[u64] {
        &self.progress.damage
    }

    pub(super) fn recent(&self) -> &[(RunId, u64)] {
        &self.progress.recent
    }

    pub(super) fn summary(&self, run: &RunId) -> IndexResult<Option<Summary>> {
        Ok(self.get(&run_key(run))?.flatten())
    }

    pub(super) fn runs(&self) -> IndexResult<Vec<RunId>> {
        Ok(self.summaries()?.into_iter().map(|(run, _)| run).collect())
    }

    pub(super) fn build_due_index(&self) -> IndexResult<DueIndex> {
        let mut due_index = DueIndex::default();
        for (run, summary) in self
            .summaries()?
            .iter()
            .filter(|(_, summary)| summary.broken_at.is_none())
        {
            due_index.set(run, summary.queue_entry.as_ref());
        }
        Ok(due_index)
    }

    pub(super) fn build_listings(&self) -> IndexResult<Listings> {
        let mut listings = Listings::default();
        for (run, summary) in self.summaries()? {
            listings.note(&run, summary.listing.as_ref());
        }
        Ok(listings)
    }

    /// All runs, with the most recently appended last.
    fn summaries(&self) -> IndexResult<Vec<(RunId, Summary)>> {
        let mut runs = Vec::new();
        for (key, value) in self.index.range(b"r".to_vec()..=b"s".to_vec())? {
            let run = String::from_utf8_lossy(&key[1..])
                .parse()
                .map_err(|_| IndexFailure("a bad run id".into()))?;
            if let Some(summary) = decode::<Option<Summary>>(&value)? {
                runs.push((run, summary));
            }
        }
        runs.sort_by_key(|(_, summary)| summary.last_commit);
        Ok(runs)
    }

    pub(super) fn contents(&mut self, run: &Summary) -> IndexResult<&Contents> {
        self.in_use.get_or_load(run.number, || {
            let chunks = self.index.range(run.chunk_key(0)..=run.chunk_key(run.commits))?;
            Contents::from_chunks(chunks.into_values())
        })
    }

    pub(super) fn find(&self, key: Hash) -> IndexResult<Option<(RunId, u64)>> {
        let Some((run, number, seq)) = self.get::<(RunId, u32, u64)>(&lookup_key(key))? else {
            return Ok(None);
        };
        // Compare run numbers, since the id may have been deleted and reused.
        Ok(self
            .summary(&run)?
            .filter(|summary| summary.number == number)
            .map(|_| (run, seq)))
    }

    /// Indexes the next intact frame. `frame` is None if the body cannot be decoded.
    pub(super) fn add(&mut self, mark: Mark, body: &[u8], frame: Option<&Frame>) -> IndexResult<()> {
        if mark.offset != self.end() || frame.is_none() {
            self.progress.damage.push(self.end());
        }
        self.progress.last_frame = Some(mark);
        self.unsaved = true;
        let Some(frame) = frame else { return Ok(()) };
        let last_damage = self.damage().last().copied();
        if last_damage.is_some() {
            for (run, seq) in &frame.recent {
                let mut summary = self.summary_or_new(run)?;
                if summary.head.seq < *seq {
                    summary.broken_at = summary.broken_at.or(last_damage);
                    self.put(run_key(run), &Some(summary))?;
                }
            }
        }
        for (entry, bytes) in frame.entries.iter().zip(frame.ranges(body.len())) {
            let mut summary = self.summary_or_new(&entry.run)?;
            self.progress.commits += 1;
            summary.last_commit = self.progress.commits;
            if summary.head == entry.after && summary.broken_at.is_none() {
                summary.head = entry.head();
                let (queue_entry, listing) = entry.standing.parts();
                summary.queue_entry = queue_entry.cloned();
                summary.listing = listing.cloned().or(summary.listing);
                if let Some(due_index) = &mut self.due_index {
                    due_index.set(&entry.run, queue_entry);
                }
                if let Some(listings) = &mut self.listings {
                    listings.note(&entry.run, listing);
                }
                let blobs = if bytes.len() > LARGE_ENTRY_BYTES {
                    entry.blob_ranges(bytes.end)
                } else {
                    Vec::new()
                };
                let blob_spans = blobs.into_iter().map(|blob| mark.span(body, blob)).collect();
                let line = Line::new(
                    summary.head.seq,
                    mark.span(body, bytes),
                    entry.blob_hashes(),
                    blob_spans,
                );
                self.index
                    .extend(summary.chunk_key(summary.commits), &encode(&line)?)?;
                summary.commits += 1;
                if let Some(contents) = self.in_use.get(summary.number) {
                    contents.add(line);
                }
                for (key, seq) in &entry.keys {
                    self.put(lookup_key(*key), &(&entry.run, summary.number, seq))?;
                }
            } else {
                summary
                    .broken_at
                    .get_or_insert(last_damage.unwrap_or(mark.offset));
            }
            self.put(run_key(&entry.run), &Some(summary))?;
        }
        self.latest = frame.entries.last().map(|entry| entry.run.clone());
        for run in &frame.deleted {
            // The run's other keys stay, but its number is no longer reachable.
            self.put(run_key(run), &None::<Summary>)?;
            if let Some(due_index) = &mut self.due_index {
                due_index.set(run, None);
            }
            if let Some(listings) = &mut self.listings {
                listings.remove(run);
            }
        }
        frame.update_recent(&mut self.progress.recent);
        Ok(())
    }

    fn summary_or_new(&mut self, run: &RunId) -> IndexResult<Summary> {
        Ok(self.summary(run)?.unwrap_or_else(|| {
            self.progress.runs += 1;
            Summary {
                number: self.progress.runs,
                head: Head::default(),
                last_commit: 0,
                commits: 0,
                queue_entry: None,
                listing: None,
                broken_at: None,
            }
        }))
    }

    pub(super) fn save_if_due(&mut self) -> IndexResult<()> {
        if self.index.is_due_for_saving() {
            self.save()
        } else {
            Ok(())
        }
    }

    pub(super) fn save(&mut self) -> IndexResult<()> {
        if !std::mem::take(&mut self.unsaved) {
            return Ok(());
        }
        self.index.put(PROGRESS_KEY.to_vec(), encode(&self.progress)?)?;
        self.index.save()
    }

    /// Saves the index, and writes an excerpt for the most recently appended run.
    pub(super) fn close(&mut self) -> IndexResult<()> {
        if !self.unsaved {
            return Ok(());
        }
        self.save()?;
        let Some(run) = &self.latest else {
            return Ok(());
        };
        let Some(summary) = self
            .summary(run)?
            .filter(|summary| summary.head.seq <= EXCERPTED_EVENTS)
        else {
            return Ok(());
        };
        let single = [PROGRESS_KEY.to_vec(), run_key(run)].map(|key| (key.clone(), key));
        let chunks = (summary.chunk_key(0), summary.chunk_key(u64::MAX));
        self.index
            .leave_excerpt(&Coverage(single.into_iter().chain([chunks]).collect()))
    }
}
