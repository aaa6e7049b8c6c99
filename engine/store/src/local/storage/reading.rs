//! Reading events and blobs by way of the catalog.

use gatefold_core::{Hash, RunId};
use serde_bytes::ByteBuf;

use super::{Fault, Storage, StorageResult};
use crate::local::access::protocol::Check;
use crate::local::catalog::BlobLocation;
use crate::local::frame::Entry;
use crate::local::index_files::IndexFailure;
use crate::local::journal::Span;
use crate::local::snapshots;
use crate::{BLOB_BATCH_BYTES, Head, Record, Result};

const COMMITS_PER_PAGE: usize = 256;

impl Storage {
    fn with_entry<T>(
        &self,
        run: &RunId,
        span: Span,
        check: Check,
        take: impl FnOnce(Entry) -> T,
    ) -> StorageResult<T> {
        let bytes = match check {
            Check::Entry => self.journal.read(span)?,
            Check::Frame => self
                .journal
                .frame_at(span.frame)?
                .and_then(|frame| frame.into_part(span)),
        };
        let bytes = bytes.ok_or_else(|| self.damaged(run, span.frame))?;
        let entry = Entry::decode(&bytes).filter(|entry| entry.run == *run);
        Ok(take(entry.ok_or_else(|| {
            IndexFailure("it points at another run's entry".into())
        })?))
    }

    /// Returns the records before any damage. Reading the next page then reports the damage.
    pub(super) fn page(
        &mut self,
        run: &RunId,
        after: u64,
        commits: usize,
        check: Check,
    ) -> StorageResult<Vec<Record>> {
        let Some(summary) = self.catalog.summary(run)? else {
            return Ok(Vec::new());
        };
        if after >= summary.head.seq {
            return self.undamaged_summary(run).map(|_| Vec::new());
        }
        let mut records = Vec::new();
        for span in Vec::from_iter(self.catalog.contents(&summary)?.commits(after).take(commits)) {
            let more = self.with_entry(run, span, check, |entry| {
                records.extend(entry.records().filter(|record| record.head.seq > after));
            });
            match more {
                Err(Fault::Store(_)) if !records.is_empty() => break,
                more => more?,
            }
        }
        if records.is_empty()
            || !records
                .iter()
                .zip(after + 1..)
                .all(|(record, seq)| record.head.seq == seq)
        {
            return Err(IndexFailure("it skips events".into()).into());
        }
        Ok(records)
    }

    pub(in crate::local) fn read(&mut self, run: &RunId, after: u64, check: Check) -> Result<Vec<Record>> {
        self.with_index_retry(|storage| storage.page(run, after, COMMITS_PER_PAGE, check))
    }

    pub(in crate::local) fn head(&mut self, run: &RunId) -> Result<Head> {
        self.with_index_retry(|storage| {
            Ok(storage
                .undamaged_summary(run)?
                .map(|summary| summary.head)
                .unwrap_or_default())
        })
    }

    pub(in crate::local) fn blobs(&mut self, run: &RunId, hashes: &[Hash]) -> Result<Vec<Option<ByteBuf>>> {
        self.with_index_retry(|storage| {
            let Some(summary) = storage.catalog.summary(run)? else {
                return Ok(vec![None; hashes.len()]);
            };
            // Cache the last entry read, since blobs that are requested together often share one.
            let mut blobs = Vec::new();
            let mut bytes = 0;
            let mut last = (None, Vec::new());
            while bytes < BLOB_BATCH_BYTES
                && let Some(hash) = hashes.get(blobs.len())
            {
                let blob = match storage.catalog.contents(&summary)?.blob(hash) {
                    None => None,
                    Some(BlobLocation::Alone(span)) => {
                        let blob = storage
                            .journal
                            .read(span)?
                            .ok_or_else(|| storage.damaged(run, span.frame))?;
                        Some(ByteBuf::from(blob))
                    }
                    Some(BlobLocation::InEntry(span, position)) => {
                        if last.0 != Some(span) || last.1.get(position).is_none_or(Option::is_none) {
                            let owned = |entry: Entry| {
                                entry
                                    .blobs
                                    .into_iter()
                                    .map(|blob| Some(blob.to_owned()))
                                    .collect()
                            };
                            last = (Some(span), storage.with_entry(run, span, Check::Entry, owned)?);
                        }
                        last.1.get_mut(position).and_then(Option::take)
                    }
                };
                bytes += blob.as_ref().map_or(0, |blob| blob.len());
                blobs.push(blob);
            }
            Ok(blobs)
        })
    }

    pub(in crate::local) fn snapshot(&mut self, run: &RunId) -> Result<Option<(Head, ByteBuf)>> {
        let Some((head, snapshot)) = self
            .folder
            .as_ref()
            .and_then(|folder| snapshots::read(folder, run))
        else {
            return Ok(None);
        };
        let page =
            self.with_index_retry(|storage| storage.page(run, head.seq.saturating_sub(1), 1, Check::Entry))?;
        Ok(page
            .first()
            .filter(|record| record.head == head)
            .map(|_| (head, snapshot)))
    }

    pub(in crate::local) fn find(&mut self, key: Hash) -> Result<Option<(RunId, u64)>> {
        self.with_index_retry(|storage| Ok(storage.catalog.find(key)?))
    }

    pub(in crate::local) fn latest(&mut self) -> Result<Option<RunId>> {
        match self.catalog.recent().first() {
            Some((run, _)) => Ok(Some(run.clone())),
            None => Ok(self.list()?.pop()),
        }
    }

    pub(in crate::local) fn list(&mut self) -> Result<Vec<RunId>> {
        self.with_index_retry(|storage| Ok(storage.catalog.runs()?))
    }
}
