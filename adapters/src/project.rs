//! The folder that runs work in, and where Gatefold keeps its own files for it.

use std::fs;
use std::path::{Path, PathBuf};

use gatefold_core::RunId;
use gatefold_store::{LocalStore, ProcessLock};

use crate::error::{AdapterError, At, Result};
use crate::git::Repository;

pub(crate) const RUNS: &str = ".gatefold/runs";
/// Inside the git directory.
pub(crate) const STORE: &str = "gatefold";
const WORKTREES: &str = ".gatefold/worktrees";

/// A git checkout, or else a plain folder.
#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    repository: Option<Repository>,
}

impl Project {
    /// The checkout that `folder` is in, or else `folder` itself.
    pub fn discover(folder: &Path) -> Result<Self> {
        let plain = Self::plain(folder)?;
        Ok(match Repository::discover(&plain.root)? {
            Some(repository) => Self { root: repository.root.clone(), repository: Some(repository) },
            None => plain,
        })
    }

    /// `folder` as a project that is not under git, even if it is by now.
    pub fn plain(folder: &Path) -> Result<Self> {
        Ok(Self { root: folder.canonicalize().at(folder)?, repository: None })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_under_git(&self) -> bool {
        self.repository.is_some()
    }

    /// Whether it is some run's worktree, which goes when that run is deleted.
    pub fn is_runs_worktree(&self) -> bool {
        self.root.parent().is_some_and(|above| above.ends_with(WORKTREES))
    }

    /// The commit that is checked out, if no branch or tag leads to it.
    pub fn loose_head(&self) -> Option<String> {
        self.repository.as_ref()?.loose_head()
    }

    /// Whether it has changes that are not committed.
    pub fn is_dirty(&self) -> bool {
        self.repository.as_ref().is_some_and(Repository::is_dirty)
    }

    /// The name that git has for the user.
    pub fn user_name(&self) -> Option<String> {
        self.repository.as_ref()?.user_name()
    }

    /// Inside the git directory, where `git clean` cannot reach. A store from before `git init` stays in use.
    pub fn default_store(&self) -> PathBuf {
        let plain = self.root.join(".gatefold/store");
        let in_git = self.repository.as_ref().map(|repository| repository.common_dir.join(STORE));
        in_git.filter(|in_git| LocalStore::exists(in_git) || !LocalStore::exists(&plain)).unwrap_or(plain)
    }

    /// Where the artifacts of `run` appear in the project at `root`.
    pub fn artifacts_in(root: &Path, run: &RunId) -> PathBuf {
        root.join(RUNS).join(run.as_str())
    }

    /// Where the worktree of `run` is, if it has one.
    pub fn worktree_in(root: &Path, run: &RunId) -> PathBuf {
        root.join(WORKTREES).join(run.as_str())
    }

    pub(crate) fn repository(&self) -> Result<&Repository> {
        self.repository.as_ref().ok_or_else(|| AdapterError::NotUnderGit(self.root.clone()))
    }

    /// The difference between two trees. `format` is options of `git diff-tree`, such as `--patch`.
    pub fn diff(&self, from: &str, to: &str, format: &[&str]) -> Result<Vec<u8>> {
        self.repository()?.diff(from, to, format)
    }

    /// A place for something of Gatefold's that belongs to this checkout.
    pub(crate) fn own_path(&self, name: &str) -> PathBuf {
        match &self.repository {
            Some(repository) => repository.git_dir.join(format!("gatefold-{name}")),
            None => self.root.join(RUNS).join(format!(".{name}")),
        }
    }

    /// Held by a writing call's supervisor, since that goes on after its driver has died.
    pub(crate) fn writing_call_lock(&self) -> PathBuf {
        self.own_path("writing-call")
    }

    /// Makes `run` the only run that writes here, for as long as the lock is kept.
    pub fn reserve_for(&self, run: &RunId) -> Result<ProcessLock> {
        let (path, call_path) = (self.own_path("writing-run"), self.writing_call_lock());
        self.hide_own_folders()?;
        let lock = ProcessLock::take(&path, run.as_str()).at(&path)?.map_err(AdapterError::CheckoutBusy)?;
        match ProcessLock::holder(&call_path).at(&call_path)? {
            Some(other) if !other.is_empty() && other != run.as_str() => {
                Err(AdapterError::CheckoutBusy(other))
            }
            _ => Ok(lock),
        }
    }

    /// Has git ignore Gatefold's folders. It is done before each use, since `git clean` undoes it.
    pub(crate) fn hide_own_folders(&self) -> Result<()> {
        fs::create_dir_all(self.root.join(RUNS)).at(&self.root.join(RUNS))?;
        for folder in
            [RUNS, WORKTREES].map(|name| self.root.join(name)).iter().filter(|folder| folder.exists())
        {
            let ignore = folder.join(".gitignore");
            if !fs::read(&ignore).is_ok_and(|rules| rules == b"*\n") {
                fs::write(&ignore, "*\n").at(&ignore)?;
            }
        }
        Ok(())
    }
}
