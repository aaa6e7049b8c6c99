//! Knowing a version of a file again, without a copy of it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gatefold_core::Hash;
use serde::{Deserialize, Serialize};

use crate::walk::hash_of_file;

/// It changes whenever the file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// None if there was no time for it. Any file of that size may then be a copy.
    pub(crate) hash: Option<Hash>,
}

impl Fingerprint {
    pub(crate) fn of(file: &Path) -> Option<Self> {
        Some(Self {
            bytes: Stamp::of(file)?.bytes,
            hash: Some(hash_of(file)?),
        })
    }
}

/// Of a file's content, or a link's target. None if there is no such file.
pub(crate) fn hash_of(file: &Path) -> Option<Hash> {
    match file.symlink_metadata().ok()? {
        about if about.is_file() => Some(Hash(hash_of_file(file)?.into())),
        _ => Some(Hash::of(file.read_link().ok()?.as_os_str().as_encoded_bytes())),
    }
}
