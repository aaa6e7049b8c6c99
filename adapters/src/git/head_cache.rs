//! What git says about the user's checkout, until its HEAD or its index changes. A run in a worktree needs that around every call.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Repository, Snapshots, TreePaths};
use crate::error::Result;
use crate::writes::Stamp;

#[derive(Clone, Debug, Default)]
pub(crate) struct HeadCache(Arc<Mutex<Option<Arc<Head>>>>);

#[derive(Debug)]
pub(super) struct Head {
    root: PathBuf,
    /// None outside git.
    pub(super) repository: Option<Repository>,
    pub(super) paths: TreePaths,
    pub(super) skipped_by_status: Vec<PathBuf>,
    stamps: Vec<Option<Stamp>>,
}

impl Snapshots {
    pub(super) fn head_of(&self, root: &Path) -> Result<Arc<Head>> {
        let mut known = self.head.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(head) = known
            .as_ref()
            .filter(|head| head.root == root && head.stamps == stamps_of(head.repository.as_ref()))
        {
            return Ok(head.clone());
        }
        let checkout = if root == self.root {
            self.clone()
        } else {
            self.at(root)?
        };
        let repository = checkout.repository.as_ref();
        let stamps = stamps_of(repository);
        let tree = checkout.committed_tree(repository.and_then(Repository::head).as_deref())?;
        let head = Head {
            root: root.to_owned(),
            paths: checkout.paths_of(&tree)?,
            skipped_by_status: repository
                .map(Repository::files_that_status_skips)
                .transpose()?
                .unwrap_or_default(),
            repository: repository.cloned(),
            stamps,
        };
        Ok(known.insert(Arc::new(head)).clone())
    }
}

fn stamps_of(repository: Option<&Repository>) -> Vec<Option<Stamp>> {
    let files = repository
        .into_iter()
        .flat_map(|repository| ["index", "HEAD", "logs/HEAD"].map(|name| repository.git_dir.join(name)));
    files.map(|file| Stamp::of(&file)).collect()
}
