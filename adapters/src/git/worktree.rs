//! A checkout of a run's own.

use std::path::Path;
use std::time::Duration;

use gatefold_store::ProcessLock;

use super::{Git, Repository};
use crate::error::{At, Result};

impl Repository {
    /// Git trips over a worktree that another git is still making or removing.
    fn lock_worktrees(&self) -> Result<ProcessLock> {
        let path = self.common_dir.join("gatefold-worktrees");
        loop {
            match ProcessLock::take(&path, "held").at(&path)? {
                Ok(lock) => return Ok(lock),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    /// It is on no branch, at the user's HEAD, and has the files of `tree` as uncommitted changes.
    pub(crate) fn add_worktree(&self, path: &Path, tree: &str) -> Result<()> {
        let lock = self.lock_worktrees()?;
        self.git(&["worktree", "add", "--quiet", "--force", "--detach", "--no-checkout"])
            .argument(path)
            .argument("HEAD")
            .run()?;
        drop(lock);
        Git::new(path, &["read-tree", "--reset", "-u", tree]).run()?;
        Git::new(path, &["reset", "--quiet"]).run().map(drop)
    }

    pub(crate) fn remove_worktree(&self, path: &Path) -> Result<()> {
        let _lock = self.lock_worktrees()?;
        // Git refuses one that has submodules or that it has lost track of, but forgets one that is gone.
        if path.exists() {
            std::fs::remove_dir_all(path).at(path)?;
        }
        let _ = self.git(&["worktree", "remove", "--force"]).argument(path).run();
        Ok(())
    }
}
