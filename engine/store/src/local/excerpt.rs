//! The part of the index that one run needs, in one small file.
//!
//! Opening and closing sled takes longer than everything else that a hook does. So a process that closes the
//! store saves the latest run's index entries, and the next process opens sled only if it needs other
//! entries. Like the index, an excerpt reflects the journal up to some frame, and catches up from there.

use std::collections::BTreeMap;
use std::fs;

use bincode::Options;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use super::folder::Folder;
use super::frame::codec;
use super::index_files;

/// The first and the last key of each range that an excerpt has in full.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Coverage(pub(super) Vec<(Vec<u8>, Vec<u8>)>);

pub(super) type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

impl Coverage {
    pub(super) fn has(&self, first: &[u8], last: &[u8]) -> bool {
        self.0
            .iter()
            .any(|(from, to)| from.as_slice() <= first && last <= to.as_slice())
    }
}

pub(super) fn read(folder: &Folder) -> Option<(Coverage, Entries)> {
    let bytes = fs::read(folder.excerpt()).ok()?;
    if !index_files::is_of_this_boot(folder) {
        return None;
    }
    let (hash, body) = bytes.split_first_chunk()?;
    if blake3::hash(body) != *hash {
        return None;
    }
    let (coverage, entries): (_, Vec<(ByteBuf, ByteBuf)>) = codec().deserialize(body).ok()?;
    Some((
        coverage,
        entries
            .into_iter()
            .map(|(key, value)| (key.into_vec(), value.into_vec()))
            .collect(),
    ))
}

/// Errors are ignored: without an excerpt, the next process opens sled.
pub(super) fn write(folder: &Folder, coverage: &Coverage, entries: &Entries) {
    let entries: Vec<_> = entries
        .iter()
        .map(|(key, value)| (Bytes::new(key), Bytes::new(value)))
        .collect();
    remove(folder);
    if let Ok(body) = codec().serialize(&(coverage, entries)) {
        let _ = fs::write(
            folder.excerpt(),
            [blake3::hash(&body).as_bytes(), &body[..]].concat(),
        );
    }
}

pub(super) fn remove(folder: &Folder) {
    let _ = fs::remove_file(folder.excerpt());
}
