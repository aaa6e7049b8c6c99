//! What can go wrong in a store.

use std::path::Path;

use gatefold_core::RunId;
use serde::{Deserialize, Serialize};

use crate::Holder;

/// A store's failure or refusal. Holds only plain data, so that it can be sent between processes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StoreError {
    /// Another writer appended first. Read the new events, and decide again.
    #[error("the log of run {run} has moved on")]
    Conflict { run: RunId },
    /// Another driver has the run.
    #[error("run {run} is being driven by {holder}")]
    #[non_exhaustive]
    Leased { run: RunId, holder: Holder },
    /// Another driver may have taken the run over. The commit was not made.
    #[error("this driver no longer holds the lease of run {run}")]
    #[non_exhaustive]
    LeaseLost { run: RunId },
    /// Some of the run's events are lost. Other runs are not affected.
    #[error("run {run} cannot be read to its end: {damage}")]
    #[non_exhaustive]
    Damaged { run: RunId, damage: Damage },
    /// The run's log differs from what was written, from this event on.
    #[doc(hidden)]
    #[error("the record of run {run} has been altered at event {seq}: {problem}")]
    Altered { run: RunId, seq: u64, problem: String },
    /// The commit was not acknowledged, and none will be until the store is opened again.
    #[error("could not write to {path}: {cause}")]
    #[non_exhaustive]
    WriteFailed { path: String, cause: String },
    /// A file could not be read or locked.
    #[error("could not use {path}: {cause}")]
    Io { path: String, cause: String },
    /// The process that owns the store does not respond. An append that fails this way may still be
    /// committed.
    #[error("{holder} has the store open and does not answer; it may be suspended")]
    #[non_exhaustive]
    Unresponsive { holder: Holder },
    /// A database request failed. An append that fails this way may still be committed.
    #[error("could not use the database at {address}: {cause}")]
    #[non_exhaustive]
    Database { address: String, cause: String },
    /// The store does not support the operation, or this version cannot use the store.
    #[error("{0}")]
    Unsupported(String),
}

/// Bytes that were once acknowledged and no longer match their checksum.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{path} is damaged at byte {offset}")]
#[non_exhaustive]
pub struct Damage {
    pub path: String,
    pub offset: u64,
}

pub(crate) trait At<T> {
    /// Names the file that an I/O error is about.
    fn at(self, path: &Path) -> crate::Result<T>;
}

impl<T> At<T> for std::io::Result<T> {
    fn at(self, path: &Path) -> crate::Result<T> {
        self.map_err(|error| StoreError::Io {
            path: path.display().to_string(),
            cause: error.to_string(),
        })
    }
}
