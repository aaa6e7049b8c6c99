//! Knowing a version of a file again, without a copy of it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gatefold_core::Hash;
use serde::{Deserialize, Serialize};

use super::log::hash_of;

/// Hashing each version of a larger file would hold up the call. Two such files are seldom of just the same size.
const MOST_HASHED_BYTES: u64 = 1 << 20;

/// It changes whenever the file does.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(super) inode: u64,
    pub(super) bytes: u64,
    /// In seconds and nanoseconds.
    pub(crate) changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(file: &Path) -> Option<Self> {
        Some(Self::from(&file.symlink_metadata().ok()?))
    }
}

impl From<&Metadata> for Stamp {
    fn from(about: &Metadata) -> Self {
        Self {
            inode: about.ino(),
            bytes: about.len(),
            changed: (about.ctime(), about.ctime_nsec()),
        }
    }
}

/// It is the same for each copy of a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) bytes: u64,
    hash: Option<Hash>,
}

impl Fingerprint {
    pub(super) fn new(bytes: u64, hash: impl FnOnce() -> Option<Hash>) -> Option<Self> {
        let hash = if bytes > MOST_HASHED_BYTES {
            None
        } else {
            Some(hash()?)
        };
        Some(Self { bytes, hash })
    }

    pub(crate) fn of(file: &Path) -> Option<Self> {
        Self::new(Stamp::of(file)?.bytes, || hash_of(file))
    }
}
