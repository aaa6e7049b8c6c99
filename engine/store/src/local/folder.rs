//! The layout of a store's folder.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gatefold_core::RunId;

use crate::error::At;
use crate::{Result, StoreError};

/// Created first, so this folder also marks a store that another process is still creating.
const LEASES: &str = "leases";
const JOURNAL: &str = "journal";

#[derive(Clone, Debug)]
pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn holds_store(path: &Path) -> bool {
        path.join(JOURNAL).exists()
    }

    pub(super) fn prepare(path: PathBuf) -> Result<Self> {
        let path = std::path::absolute(&path).at(&path)?;
        let leases = path.join(LEASES);
        if !Self::holds_store(&path) {
            fs::create_dir_all(&path).at(&path)?;
            let is_empty = fs::read_dir(&path).at(&path)?.next().is_none();
            if !is_empty && !leases.exists() {
                let message = format!(
                    "{} holds other files and no store; name an empty or new folder",
                    path.display()
                );
                return Err(StoreError::Unsupported(message));
            }
            fs::set_permissions(&path, Permissions::from_mode(0o700)).at(&path)?;
        }
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&leases)
            .at(&leases)?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn journal(&self) -> PathBuf {
        self.0.join(JOURNAL)
    }

    pub(super) fn index(&self) -> PathBuf {
        self.0.join("index")
    }

    /// Inside the index folder, so that it is deleted with the index.
    pub(super) fn excerpt(&self) -> PathBuf {
        self.index().join("excerpt")
    }

    pub(super) fn snapshots(&self) -> PathBuf {
        self.index().join("states")
    }

    pub(super) fn index_note(&self) -> PathBuf {
        self.0.join("index.state")
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    pub(super) fn lease(&self, run: &RunId) -> PathBuf {
        self.0.join(LEASES).join(run.as_str())
    }
}
