//! The worktrees of a run's parts and tasks. They lie beside the run's own, as `RUN+NAME`.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use gatefold::internal::WorktreeRequest;

use super::RunWorkspace;
use crate::error::{AdapterError, At, Result};
use crate::git::Snapshots;
use crate::layout::{WORKTREES, unfinished_mark, users_root};
use crate::trash::remove_all;
use crate::{Checkout, TrashFolder};

impl RunWorkspace {
    /// The checkout where the run was started, as a folder only.
    pub(super) fn users_checkout(&self) -> Result<Checkout> {
        let root = self.checkout.root();
        Checkout::plain(users_root(root))
    }

    /// Where the worktree `name` of a part is.
    pub(crate) fn part_path(&self, name: &str) -> Result<PathBuf> {
        // An imported log could name anything.
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(AdapterError::WorkspaceGone(name.into()));
        }
        let root = self.checkout.root();
        Ok(users_root(root)
            .join(WORKTREES)
            .join(format!("{}+{name}", self.run)))
    }

    /// The workspace in the worktree `name`, or else this one.
    pub fn of_part(&self, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(self.clone()) };
        Ok(Self {
            checkout: self.checkout.worktree_at(self.part_path(name)?)?,
            part: Some(name.to_owned()),
            protection: self.protection.anew(),
            ..self.clone()
        })
    }

    /// These files, with the notes of the worktree `name`.
    fn snapshots_for(&self, name: &str) -> Result<Snapshots> {
        let mut snapshots = self.snapshots()?;
        snapshots.part = Some(name.to_owned());
        Ok(snapshots)
    }

    /// Makes the worktree, or restores it from its last snapshot, unless it is there.
    pub(super) fn open_part(&self, WorktreeRequest { name, base, tree }: &WorktreeRequest) -> Result<Self> {
        let path = self.part_path(name)?;
        let snapshots = self.snapshots_for(name)?;
        if let Ok(part) = self.of_part(Some(name))
            && snapshots.notes().exists()
        {
            return Ok(part);
        }
        self.clear_away(&path, false)?;
        fs::create_dir_all(snapshots.notes()).at(&snapshots.notes())?;
        let mut tree = snapshots.last_worktree_tree().or(tree.clone());
        let mut is_recorded = tree.is_some();
        match (base, self.checkout.repository()) {
            (Some(base), Some(repository)) => {
                snapshots.begin_again_at(&repository.commit_of(&base.commit)?)?
            }
            (None, Some(repository)) if self.snapshots()?.began_at_commit() => {
                snapshots.begin_again_at(&repository.commit_of("HEAD")?)?;
                snapshots.mark_as_copy()?;
                is_recorded = true;
            }
            _ => {}
        }
        if tree.is_none() && base.is_none() {
            tree = Some(self.tree()?);
        }
        tree.iter().try_for_each(|tree| snapshots.check_tree(tree))?;
        self.users_checkout()?.make_own_folder(WORKTREES)?;
        fs::write(unfinished_mark(&path), "").at(&path)?;
        DirBuilder::new().mode(0o700).create(&path).at(&path)?;
        snapshots.add_worktree(&path, tree.as_deref())?;
        self.run_set_up(&path, None).map_err(AdapterError::SetUpFailed)?;
        let trash = TrashFolder::new(&self.users_checkout()?, &self.run, "set-up");
        snapshots
            .at(&path)?
            .finish_worktree(tree.as_deref().filter(|_| is_recorded), &trash)?;
        fs::remove_file(unfinished_mark(&path)).at(&path)?;
        self.of_part(Some(name))
    }

    /// The worktree goes to the trash if it has anything that the log does not.
    pub(super) fn remove_part(&self, WorktreeRequest { name, tree, .. }: &WorktreeRequest) -> Result<()> {
        let (path, notes) = (self.part_path(name)?, self.snapshots_for(name)?.notes());
        if notes.exists() {
            let is_recorded = |part: Self| {
                let now = part.tree()?;
                Ok(tree.as_ref().is_none_or(|tree| *tree == now)
                    && !part.snapshots()?.has_ignored_code(&now)?)
            };
            self.clear_away(
                &path,
                self.of_part(Some(name)).and_then(is_recorded).unwrap_or(false),
            )?;
        }
        remove_all(&notes)
    }

    /// Moves the worktrees of all parts to the trash.
    pub fn trash_parts(&self, trash: &TrashFolder) -> Result<()> {
        let prefix = format!("{}+", self.run);
        for entry in fs::read_dir(self.checkout.root().join(WORKTREES))
            .into_iter()
            .flatten()
            .flatten()
        {
            if let Some(name) = entry
                .file_name()
                .to_str()
                .filter(|name| name.starts_with(&prefix))
            {
                trash.take(&entry.path(), name)?;
                self.forget(&entry.path())?;
            }
        }
        Ok(())
    }

    fn clear_away(&self, path: &Path, is_recorded: bool) -> Result<()> {
        if (is_recorded && path.exists()) || unfinished_mark(path).exists() {
            // Otherwise what a crash leaves of it would look like somebody's edit.
            fs::write(unfinished_mark(path), "").at(path)?;
            remove_all(path)?;
        } else {
            TrashFolder::new(&self.users_checkout()?, &self.run, "part").take(path, "worktree")?;
        }
        self.forget(path)
    }
}
