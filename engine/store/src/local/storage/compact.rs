//! Writing the journal again without the runs that were deleted.

use super::{Storage, StorageResult};
use crate::local::frame::{Entry, Frame};
use crate::local::index_files::{IndexFailure, distrust};
use crate::local::journal;
use crate::local::journal::Journal;
use crate::{Result, StoreError};

impl Storage {
    /// Returns the bytes freed. Until one atomic rename, the old journal is untouched.
    pub(in crate::local) fn compact(&mut self) -> Result<u64> {
        // Rebuild the index first: only a full scan finds all damage, and compaction must not hide damage to
        // a run that is kept.
        if let Some(folder) = &self.folder {
            distrust(folder);
        }
        self.rebuild_if_failed(Err(IndexFailure("the journal is about to be compacted".into())))?;
        let before = self.catalog.end();
        let draft = self.with_index_retry(Self::copy_live_runs)?;
        let replaced = self.journal.replace_with(draft);
        self.rebuild_if_failed(Err(IndexFailure("the journal was compacted".into())))?;
        replaced?;
        Ok(before.saturating_sub(self.catalog.end()))
    }

    fn copy_live_runs(&mut self) -> StorageResult<Journal> {
        for run in self.catalog.runs()? {
            self.undamaged_summary(&run)?;
        }
        let mut draft = self.journal.draft()?;
        tracing::debug!("writing the new journal");
        let mut read = journal::START;
        let mut written = journal::START;
        let mut recent = Vec::new();
        while let Some(intact) = self.journal.next_frame(read)? {
            read = intact.mark.end;
            let mut live = Vec::new();
            let unreadable = || {
                let damage = self.journal.damage_at(intact.mark.offset);
                StoreError::Unsupported(format!(
                    "{damage}, or another version of Gatefold wrote there; nothing was erased"
                ))
            };
            for entry in Frame::decode(&intact.body).ok_or_else(unreadable)?.entries {
                if self.is_live(&entry, intact.mark.offset)? {
                    live.push(entry);
                }
            }
            if !live.is_empty() {
                let frame = Frame::new(&recent, live);
                written = draft.append_unsynced(written, &frame.encode()?)?.end;
                frame.update_recent(&mut recent);
            }
        }
        tracing::debug!("the new journal is written");
        Ok(draft)
    }

    /// Whether the entry belongs to a run that still exists. The id alone is not enough, since it may have
    /// been reused.
    fn is_live(&mut self, entry: &Entry, offset: u64) -> StorageResult<bool> {
        let Some(summary) = self.catalog.summary(&entry.run)? else {
            return Ok(false);
        };
        Ok(self
            .catalog
            .contents(&summary)?
            .commits(entry.after.seq)
            .next()
            .is_some_and(|span| span.frame == offset))
    }
}
