//! An ordered map that is kept in sled if sled works, and in memory if it does not.
//!
//! Changes gather in memory and reach sled in one atomic batch, so a commit never waits for sled, and what sled
//! holds is always the index as of some frame.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::excerpt::{Coverage, Entries};
use super::folder::Folder;
use super::index_files::{IndexFailure, catch_sled_failure};
use super::{excerpt, index_files};

/// The key of a checksum over all other entries, which shows whether sled recovered all of them.
const DIGEST_KEY: &[u8] = b"#";
const UNSAVED_AT_MOST: usize = 2048;

pub(super) type IndexResult<T> = Result<T, IndexFailure>;

pub(super) struct Index {
    /// None on a simulated disk, where the index has no files.
    folder: Option<Folder>,
    db: Option<sled::Db>,
    unsaved: Entries,
    /// The key ranges available, if this index is only an excerpt. Access outside them fails, and the caller
    /// then opens the full index.
    excerpt: Option<Coverage>,
    /// The number of changes since the last attempt to save.
    changes: usize,
    healthy: bool,
}

impl Index {
    pub(super) fn in_memory(folder: Option<&Folder>) -> Self {
        Self {
            folder: folder.cloned(),
            db: None,
            unsaved: BTreeMap::new(),
            excerpt: None,
            changes: 0,
            healthy: true,
        }
    }

    pub(super) fn from_excerpt(folder: &Folder) -> Option<Self> {
        let (coverage, entries) = excerpt::read(folder)?;
        let mut index = Self::in_memory(Some(folder));
        index.excerpt = Some(coverage);
        index.unsaved = entries;
        Some(index)
    }

    /// Writes an excerpt of these ranges for the next process.
    pub(super) fn leave_excerpt(&self, coverage: &Coverage) -> IndexResult<()> {
        if !self.healthy {
            return Ok(());
        }
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        if self.excerpt.is_some() {
            excerpt::write(folder, coverage, &self.unsaved);
        } else if self.db.is_some() {
            let ranges = coverage
                .0
                .iter()
                .map(|(first, last)| self.range(first.clone()..=last.clone()));
            excerpt::write(
                folder,
                coverage,
                &ranges
                    .collect::<IndexResult<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect(),
            );
        }
        Ok(())
    }

    fn check_covered(&self, first: &[u8], last: &[u8]) -> IndexResult<()> {
        let is_covered = self
            .excerpt
            .as_ref()
            .is_none_or(|coverage| coverage.has(first, last));
        if is_covered {
            Ok(())
        } else {
            Err(IndexFailure("the excerpt does not reach that far".into()))
        }
    }

    pub(super) fn open(folder: &Folder) -> IndexResult<Self> {
        let opened = index_files::open(folder)?;
        let mut index = Self::in_memory(Some(folder));
        index.db = Some(opened.db.clone());
        if opened.abandoned && !catch_sled_failure(|| is_whole(&opened.db)).unwrap_or(false) {
            index.invalidate();
            return Err(IndexFailure("it did not recover whole".into()));
        }
        Ok(index)
    }

    /// Marks the index as unusable, so that neither this process nor a later one trusts it. For an excerpt,
    /// only the excerpt is removed.
    pub(super) fn invalidate(&mut self) {
        self.healthy = false;
        let Some(folder) = &self.folder else { return };
        excerpt::remove(folder);
        if self.excerpt.is_none() {
            index_files::distrust(folder);
        }
    }

    pub(super) fn get(&self, key: &[u8]) -> IndexResult<Option<Vec<u8>>> {
        self.check_covered(key, key)?;
        match (self.unsaved.get(key), &self.db) {
            (None, Some(db)) => catch_sled_failure(|| Ok(db.get(key)?.map(|value| value.to_vec()))),
            (value, _) => Ok(value.cloned()),
        }
    }

    pub(super) fn range(&self, keys: RangeInclusive<Vec<u8>>) -> IndexResult<Entries> {
        self.check_covered(keys.start(), keys.end())?;
        let mut found = BTreeMap::new();
        if let Some(db) = &self.db {
            let saved = db.range(keys.clone());
            found = catch_sled_failure(|| {
                saved
                    .map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec())))
                    .collect()
            })?;
        }
        found.extend(
            self.unsaved
                .range(keys)
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        Ok(found)
    }

    /// Adds to the end of a value, which may be new.
    pub(super) fn extend(&mut self, key: Vec<u8>, more: &[u8]) -> IndexResult<()> {
        let mut value = match self.unsaved.get_mut(&key) {
            Some(value) => std::mem::take(value),
            None => self.get(&key)?.unwrap_or_default(),
        };
        value.extend(more);
        self.put(key, value)
    }

    pub(super) fn put(&mut self, key: Vec<u8>, value: Vec<u8>) -> IndexResult<()> {
        self.check_covered(&key, &key)?;
        self.changes += 1;
        self.unsaved.insert(key, value);
        Ok(())
    }

    pub(super) fn is_due_for_saving(&self) -> bool {
        self.changes >= UNSAVED_AT_MOST
    }

    pub(super) fn save(&mut self) -> IndexResult<()> {
        if self.excerpt.is_some() && self.is_due_for_saving() {
            return Err(IndexFailure("this process has outgrown the excerpt".into()));
        }
        self.changes = 0;
        let Some(db) = &self.db else { return Ok(()) };
        if !self.healthy || !self.folder.as_ref().is_some_and(index_files::has_room) {
            return Ok(());
        }
        catch_sled_failure(|| {
            let mut batch = sled::Batch::default();
            let mut digest = stored_digest(db)?;
            for (key, value) in &self.unsaved {
                let replaced = db.get(key)?.map_or(0, |old| entry_hash(key, &old));
                digest = digest.wrapping_sub(replaced).wrapping_add(entry_hash(key, value));
                batch.insert(key.as_slice(), value.as_slice());
            }
            batch.insert(DIGEST_KEY, &digest.to_le_bytes());
            db.apply_batch(batch)?;
            db.flush()
        })?;
        self.unsaved.clear();
        Ok(())
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        if let Some(db) = self.db.take()
            && let Some(folder) = &self.folder
        {
            index_files::close(folder, db, self.healthy);
        }
    }
}

fn entry_hash(key: &[u8], value: &[u8]) -> u64 {
    let hash = blake3::Hasher::new()
        .update(&key.len().to_le_bytes())
        .update(key)
        .update(value)
        .finalize();
    u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
}

fn stored_digest(db: &sled::Db) -> sled::Result<u64> {
    Ok(db
        .get(DIGEST_KEY)?
        .and_then(|bytes| bytes[..].try_into().ok())
        .map_or(0, u64::from_le_bytes))
}

fn is_whole(db: &sled::Db) -> sled::Result<bool> {
    let mut digest = 0u64;
    for entry in db.iter() {
        let (key, value) = entry?;
        if key != DIGEST_KEY {
            digest = digest.wrapping_add(entry_hash(&key, &value));
        }
    }
    Ok(digest == stored_digest(db)?)
}
