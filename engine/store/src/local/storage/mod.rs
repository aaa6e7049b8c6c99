//! The journal and its catalog together: recovery, reads and group commits, all on one thread.

mod compact;
mod reading;

use std::collections::BTreeSet;
use std::sync::Arc;

use gatefold_core::{Hash, RunId};
use serde_bytes::Bytes;

use super::access::protocol::Check;
use super::catalog::{Catalog, Summary};
use super::disk::RealDisk;
use super::folder::Folder;
use super::frame::{Entry, Frame, Standing};
use super::index::Index;
use super::index_files::IndexFailure;
use super::journal::{Journal, Mark};
use super::snapshots;
use crate::listing::Listings;
use crate::queue::DueIndex;
use crate::{Commit, Damage, Head, Result, StoreError};

pub(super) struct Storage {
    /// Where the index is kept, if not only in memory.
    folder: Option<Folder>,
    journal: Journal,
    catalog: Catalog,
}

enum Fault {
    Index(IndexFailure),
    Store(StoreError),
}

impl From<IndexFailure> for Fault {
    fn from(failure: IndexFailure) -> Self {
        Self::Index(failure)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Index(IndexFailure(cause)) => Self::Io {
                path: "the store's index".into(),
                cause,
            },
            Fault::Store(error) => error,
        }
    }
}

type StorageResult<T> = std::result::Result<T, Fault>;

impl Storage {
    pub(super) fn open(folder: Folder) -> Result<Self> {
        Self::with_journal(Journal::open(Arc::new(RealDisk), folder.journal())?, Some(folder))
    }

    pub(super) fn with_journal(journal: Journal, folder: Option<Folder>) -> Result<Self> {
        let mut storage = Self {
            catalog: Catalog::empty(Index::in_memory(folder.as_ref())),
            folder,
            journal,
        };
        match storage.folder.as_ref().and_then(Index::from_excerpt) {
            Some(excerpt) => {
                let loaded = Catalog::load(excerpt).map(|catalog| storage.catalog = catalog);
                if loaded
                    .map_err(Fault::Index)
                    .and_then(|()| storage.catch_up())
                    .is_err()
                {
                    storage.catalog.invalidate();
                    storage.recover()?;
                }
            }
            None => storage.recover()?,
        }
        Ok(storage)
    }

    /// Loads the catalog: from the existing index, else from a rebuilt one, else from one in memory.
    fn recover(&mut self) -> Result<()> {
        for _ in 0..2 {
            let Some(folder) = &self.folder else { break };
            let loaded = Index::open(folder)
                .and_then(Catalog::load)
                .map(|catalog| self.catalog = catalog);
            match loaded.map_err(Fault::Index).and_then(|()| self.catch_up()) {
                Err(Fault::Index(failure)) => self.discard_index(&failure),
                done => return Ok(done?),
            }
        }
        Ok(self.catch_up()?)
    }

    fn discard_index(&mut self, IndexFailure(why): &IndexFailure) {
        tracing::info!(why, "setting the index aside");
        self.catalog.invalidate();
        self.catalog = Catalog::empty(Index::in_memory(self.folder.as_ref()));
    }

    fn catch_up(&mut self) -> StorageResult<()> {
        if let Some(mark) = self.catalog.last_frame()
            && self
                .journal
                .frame_at(mark.offset)?
                .is_none_or(|frame| frame.mark != mark)
        {
            return Err(IndexFailure("it disagrees with the journal".into()).into());
        }
        let mut frames = 0u64;
        let mut next = self.journal.next_frame(self.catalog.end())?;
        while let Some(frame) = next {
            next = self.journal.next_frame(frame.mark.end)?;
            // If the last frame cannot be synced, reads still work. Invalidate the index so that the next
            // process does not assume that the frame is durable.
            if next.is_none() && self.journal.resync_last_frame(&frame).is_err() {
                self.catalog.invalidate();
            }
            frames += 1;
            self.catalog
                .add(frame.mark, &frame.body, Frame::decode(&frame.body).as_ref())?;
            self.catalog.save_if_due()?;
        }
        tracing::debug!(frames, "the index has caught up");
        Ok(())
    }

    /// Runs `read`. If the index fails, retries on the full index, and then on a rebuilt one.
    fn with_index_retry<T>(&mut self, read: impl Fn(&mut Self) -> StorageResult<T>) -> Result<T> {
        for _ in 0..2 {
            match read(self) {
                Err(Fault::Index(failure)) => self.rebuild_if_failed(Err(failure))?,
                done => return Ok(done?),
            }
        }
        Ok(read(self)?)
    }

    fn damaged(&self, run: &RunId, offset: u64) -> StoreError {
        StoreError::Damaged {
            run: run.clone(),
            damage: self.journal.damage_at(offset),
        }
    }

    fn undamaged_summary(&self, run: &RunId) -> StorageResult<Option<Summary>> {
        match self.catalog.summary(run)? {
            Some(Summary {
                broken_at: Some(offset),
                ..
            }) => Err(self.damaged(run, offset).into()),
            summary => Ok(summary),
        }
    }

    /// The due index, which is built when a worker first asks for it and kept up to date afterwards.
    pub(super) fn due_index(&mut self) -> Result<&DueIndex> {
        let due_index = match self.catalog.due_index.take() {
            Some(due_index) => due_index,
            None => self.with_index_retry(|storage| Ok(storage.catalog.build_due_index()?))?,
        };
        Ok(self.catalog.due_index.insert(due_index))
    }

    /// Like the due index, these are built when they are first needed.
    pub(super) fn listings(&mut self) -> Result<&Listings> {
        let listings = match self.catalog.listings.take() {
            Some(listings) => listings,
            None => self.with_index_retry(|storage| Ok(storage.catalog.build_listings()?))?,
        };
        Ok(self.catalog.listings.insert(listings))
    }

    pub(super) fn damage(&self) -> Vec<Damage> {
        self.catalog
            .damage()
            .iter()
            .map(|offset| self.journal.damage_at(*offset))
            .collect()
    }

    /// What to write for a commit, or None if the log already has it.
    fn admit<'c>(&mut self, commit: &'c Commit, head: Head) -> StorageResult<Option<Entry<'c>>> {
        // After a failed write, even a commit that appears to be in the log may not be on disk.
        self.journal.check_writable()?;
        let run = &commit.run;
        let summary = self.undamaged_summary(run)?;
        if summary.as_ref().map(|summary| summary.head).unwrap_or_default() != commit.after {
            let repeated = self
                .page(run, commit.after.seq, 1, Check::Entry)?
                .iter()
                .any(|record| record.head == head);
            return if repeated {
                Ok(None)
            } else {
                Err(StoreError::Conflict { run: run.clone() }.into())
            };
        }
        if let Some((key, found)) = &commit.expected
            && self.catalog.find(*key)? != *found
        {
            return Err(StoreError::Conflict { run: run.clone() }.into());
        }
        let contents = summary
            .map(|summary| self.catalog.contents(&summary))
            .transpose()?;
        let mut seen = BTreeSet::new();
        let hashed = commit.blobs.iter().map(|blob| (Bytes::new(blob), Hash::of(blob)));
        let (blobs, hashes): (_, Vec<_>) = hashed
            .filter(|(_, hash)| {
                contents.is_none_or(|contents| contents.blob(hash).is_none()) && seen.insert(*hash)
            })
            .unzip();
        let events: Vec<_> = commit.events.iter().map(|event| Bytes::new(event)).collect();
        Ok((!events.is_empty()).then(|| Entry {
            run: run.clone(),
            after: commit.after,
            events,
            blobs,
            keys: commit.keys.clone(),
            standing: Standing::new(commit.queue_entry.clone(), commit.listing.clone()),
            head: head.into(),
            blob_hashes: hashes.into(),
        }))
    }

    /// Appends commits to different runs with one write and one sync. They are answered before they are indexed, so that
    /// their drivers can go on meanwhile.
    pub(super) fn append(&mut self, commits: &[&Commit], answer: impl FnOnce(Vec<Result<Head>>)) {
        let mut results = Vec::new();
        let mut entries = Vec::new();
        let mut written = Vec::new();
        for (position, commit) in commits.iter().enumerate() {
            let head = commit.head();
            results.push(
                self.with_index_retry(|storage| storage.admit(commit, head))
                    .map(|entry| {
                        if let Some(entry) = entry {
                            written.push(position);
                            entries.push(entry);
                        }
                        head
                    }),
            );
        }
        if entries.is_empty() {
            return answer(results);
        }
        let frame = Frame::new(self.catalog.recent(), entries);
        match self.sync(&frame) {
            Ok(synced) => {
                answer(results);
                if let Err(error) = self.index(&frame, synced) {
                    tracing::warn!(%error, "the store takes no more commits");
                }
            }
            Err(error) => {
                for position in written {
                    results[position] = Err(error.clone());
                }
                answer(results);
            }
        }
    }

    pub(super) fn keep_snapshot(&self, run: &RunId, head: Head, snapshot: &[u8]) {
        if let Some(folder) = &self.folder {
            snapshots::write(folder, run, head, Bytes::new(snapshot));
        }
    }

    pub(super) fn delete(&mut self, run: &RunId) -> Result<()> {
        if self
            .with_index_retry(|storage| Ok(storage.catalog.summary(run)?))?
            .is_none()
        {
            return self.journal.check_writable();
        }
        let frame = Frame {
            deleted: vec![run.clone()],
            ..Frame::new(self.catalog.recent(), Vec::new())
        };
        if let Some(folder) = &self.folder {
            snapshots::remove(folder, run);
        }
        let synced = self.sync(&frame)?;
        self.index(&frame, synced)
    }

    /// Makes the frame durable, and returns where it is and its body. It must be indexed next.
    fn sync(&mut self, frame: &Frame) -> Result<(Mark, Vec<u8>)> {
        let body = frame.encode()?;
        let mark = self.journal.append(self.catalog.end(), &body)?;
        tracing::trace!(
            commits = frame.entries.len(),
            bytes = body.len(),
            "synced a frame"
        );
        Ok((mark, body))
    }

    fn index(&mut self, frame: &Frame, (mark, body): (Mark, Vec<u8>)) -> Result<()> {
        let indexed = self.catalog.add(mark, &body, Some(frame));
        self.rebuild_if_failed(indexed)
    }

    /// Housekeeping, for after the commits have been acknowledged.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let saved = self.catalog.save_if_due();
        self.rebuild_if_failed(saved)
    }

    fn rebuild_if_failed(&mut self, indexed: std::result::Result<(), IndexFailure>) -> Result<()> {
        let Err(failure) = indexed else { return Ok(()) };
        self.discard_index(&failure);
        // If recovery fails, refuse appends: with a catalog behind the journal, the next frame would
        // overwrite acknowledged ones.
        self.recover()
            .inspect_err(|error| self.journal.refuse_appends(error.clone()))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if self.catalog.close().is_err() {
            self.catalog.invalidate();
        }
    }
}
