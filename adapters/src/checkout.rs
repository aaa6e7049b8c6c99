//! The folder that runs work in, and where Gatefold keeps its own files for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gatefold_core::RunId;
use gatefold_store::{LocalStore, ProcessLock};

use crate::error::{AdapterError, At, Result};
use crate::git::{REPOSITORY_VARIABLES, Repository};
use crate::layout::{RUNS, STORE, TRASH, WORKTREES, is_runs_worktree, refuse_links, unfinished_mark};

/// A git checkout, or else a plain folder.
#[derive(Clone, Debug)]
pub struct Checkout {
    root: PathBuf,
    repository: Option<Repository>,
}

impl Checkout {
    /// The checkout that `folder` is in, or else `folder` itself.
    pub fn discover(folder: &Path) -> Result<Self> {
        let plain = Self::plain(folder)?;
        Ok(match Repository::discover(&plain.root)? {
            Some(repository) => Self {
                root: repository.root.clone(),
                repository: Some(repository),
            },
            None => plain,
        })
    }

    /// Treats `folder` as a plain folder, even if it is now under git.
    pub fn plain(folder: &Path) -> Result<Self> {
        Ok(Self {
            root: folder.canonicalize().at(folder)?,
            repository: None,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where an entry of a role's `files` leads.
    pub fn given_path(&self, written: &str) -> PathBuf {
        match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
            (Ok(inside), Some(home)) => home.join(inside),
            _ => self.root().join(written),
        }
    }

    pub fn is_under_git(&self) -> bool {
        self.repository.is_some()
    }

    /// Whether this is a run's worktree, which is removed when that run is deleted.
    pub fn is_runs_worktree(&self) -> bool {
        is_runs_worktree(&self.root)
    }

    /// The HEAD commit, if no branch or tag contains it.
    pub fn loose_head(&self) -> Option<String> {
        self.repository.as_ref()?.loose_head()
    }

    /// The tracked files whose changes are not committed.
    pub fn modified_files(&self) -> Result<Vec<PathBuf>> {
        self.repository
            .as_ref()
            .map_or(Ok(Vec::new()), Repository::modified_files)
    }

    /// Git's `user.name`.
    pub fn user_name(&self) -> Option<String> {
        self.repository.as_ref()?.user_name()
    }

    /// The default store is in the git directory, where `git clean` cannot remove it. A store that was
    /// created before `git init` stays in use.
    pub fn default_store(&self) -> PathBuf {
        let plain = self.root.join(".gatefold/store");
        let in_git = self
            .repository
            .as_ref()
            .map(|repository| repository.common_dir.join(STORE));
        in_git
            .filter(|in_git| LocalStore::exists(in_git) || !LocalStore::exists(&plain))
            .unwrap_or(plain)
    }

    /// Where the artifacts of `run` appear in the project at `root`.
    pub fn artifacts_in(root: &Path, run: &RunId) -> PathBuf {
        root.join(RUNS).join(run.as_str())
    }

    /// Where the worktree of `run` is, if it has one.
    pub fn worktree_in(root: &Path, run: &RunId) -> PathBuf {
        root.join(WORKTREES).join(run.as_str())
    }

    /// The worktree of `run`, unless it is gone or is no longer one of this project's.
    pub fn worktree_of(&self, run: &RunId) -> Result<Self> {
        self.worktree_at(Self::worktree_in(&self.root, run))
    }

    pub(crate) fn worktree_at(&self, path: PathBuf) -> Result<Self> {
        let found = match &self.repository {
            None => Self::plain(&path).ok(),
            Some(repository) => {
                repository.relink_worktree(&path)?;
                repository
                    .has_worktree_at(&path)
                    .then(|| Self::discover(&path))
                    .transpose()?
            }
        };
        match found {
            Some(worktree) if !unfinished_mark(&path).exists() => Ok(worktree),
            _ => Err(AdapterError::WorkspaceGone(path)),
        }
    }

    /// Stops git, when `command` runs it in `root`, from using another repository, even if a worktree loses
    /// its `.git`.
    pub fn isolate_git(root: &Path, command: &mut Command) {
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        if is_runs_worktree(root)
            && let Some(worktrees) = root.parent()
        {
            command.env("GIT_CEILING_DIRECTORIES", worktrees);
        }
    }

    /// Those of `paths` that git ignores.
    pub fn ignored(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        self.repository
            .as_ref()
            .map(|repository| repository.ignored(paths))
            .unwrap_or_default()
    }

    pub fn git_folders(&self) -> Vec<PathBuf> {
        let folders = self
            .repository
            .iter()
            .flat_map(|git| [&git.common_dir, &git.git_dir]);
        folders.cloned().collect()
    }

    /// The hooks and settings of git that its configuration has put outside the git directory.
    pub fn outside_git_files(&self) -> Vec<PathBuf> {
        self.repository
            .as_ref()
            .map(Repository::outside_files)
            .unwrap_or_default()
    }

    pub fn repository(&self) -> Option<&Repository> {
        self.repository.as_ref()
    }

    /// The path of a Gatefold file that is private to this checkout.
    pub(crate) fn own_path(&self, name: &str) -> PathBuf {
        match &self.repository {
            Some(repository) => repository.git_dir.join(format!("gatefold-{name}")),
            None => self.root.join(RUNS).join(format!(".{name}")),
        }
    }

    /// The lock that a writing call's supervisor holds. The driver's lock is not enough, since a supervisor
    /// outlives its driver.
    pub(crate) fn writing_call_lock(&self) -> PathBuf {
        self.own_path("writing-call")
    }

    /// Makes `run` the only run that writes here, for as long as the lock is kept.
    pub fn reserve_for(&self, run: &RunId) -> Result<ProcessLock> {
        let path = self.own_path("writing-run");
        let call_path = self.writing_call_lock();
        self.hide_own_folders()?;
        let lock = ProcessLock::take(&path, run.as_str())
            .at(&path)?
            .map_err(AdapterError::CheckoutBusy)?;
        match ProcessLock::holder(&call_path).at(&call_path)? {
            Some(other) if !other.is_empty() && other != run.as_str() => {
                Err(AdapterError::CheckoutBusy(other))
            }
            _ => Ok(lock),
        }
    }

    /// Makes git ignore Gatefold's folders. Called before each use, since `git clean` undoes it.
    pub(crate) fn hide_own_folders(&self) -> Result<()> {
        let mut folders = [RUNS, WORKTREES, TRASH].into_iter();
        folders.try_for_each(|name| {
            if name == RUNS || self.root.join(name).exists() {
                self.make_own_folder(name)
            } else {
                Ok(())
            }
        })
    }

    pub(crate) fn make_own_folder(&self, name: &str) -> Result<()> {
        // Do not recreate a checkout that was removed or renamed.
        if !self.root.is_dir() {
            return Err(AdapterError::WorkspaceGone(self.root.clone()));
        }
        let folder = self.root.join(name);
        let ignore = self.root.join(name).join(".gitignore");
        if self.is_runs_worktree() {
            refuse_links(&self.root, &Path::new(name).join(".gitignore"))?;
        }
        if !fs::read(&ignore).is_ok_and(|rules| rules == b"*\n") {
            fs::create_dir_all(&folder)
                .and_then(|()| fs::write(&ignore, "*\n"))
                .at(&ignore)?;
        }
        Ok(())
    }
}
