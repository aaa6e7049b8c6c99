//! Each run's latest snapshot, as a file in the index folder. sled would rewrite a large value whenever a
//! nearby key changed.

use std::fs;

use bincode::Options;
use gatefold_core::RunId;
use serde_bytes::{ByteBuf, Bytes};

use super::folder::Folder;
use super::frame::codec;
use super::index_files;
use crate::Head;

/// The caller must check that the returned head is in the run's log.
pub(super) fn read(folder: &Folder, run: &RunId) -> Option<(Head, ByteBuf)> {
    let bytes = fs::read(folder.snapshots().join(run.as_str())).ok()?;
    let (body, checksum) = bytes.split_last_chunk()?;
    if crc32fast::hash(body).to_le_bytes() != *checksum {
        return None;
    }
    codec().deserialize(body).ok()
}

/// Errors are ignored: without a snapshot, the run is rebuilt from its first event.
pub(super) fn write(folder: &Folder, run: &RunId, head: Head, snapshot: &Bytes) {
    // Remove the old file first, since replacing a file makes some file systems flush it at once.
    remove(folder, run);
    if let Ok(mut bytes) = codec().serialize(&(head, snapshot))
        && index_files::has_room(folder)
    {
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let _ = fs::create_dir(folder.snapshots());
        let _ = fs::write(folder.snapshots().join(run.as_str()), bytes);
    }
}

pub(super) fn remove(folder: &Folder, run: &RunId) {
    let _ = fs::remove_file(folder.snapshots().join(run.as_str()));
}
