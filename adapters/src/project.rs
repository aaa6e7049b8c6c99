//! The folder that runs work in, and where Gatefold keeps its own files for it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use gatefold::machine::{RunId, WorkspaceView};
use gatefold::store::{LocalStore, ProcessLock};
use gatefold::{BoxError, Workspace};

use crate::error::{AdapterError, At, Result};
use crate::git::Repository;

const RUNS: &str = ".gatefold/runs";
/// No artifact's name begins with a dot, so this cannot clash with one.
const DIFF: &str = ".changes.diff";

/// A git checkout, or else a plain folder.
#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    pub(crate) repository: Option<Repository>,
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

    /// The name that git has for the user.
    pub fn user_name(&self) -> Option<String> {
        self.repository.as_ref()?.user_name()
    }

    /// Inside the git directory, where `git clean` cannot reach. A store from before `git init` stays in use.
    pub fn default_store(&self) -> PathBuf {
        let plain = self.root.join(".gatefold/store");
        let in_git = self.repository.as_ref().map(|repository| repository.common_dir.join("gatefold"));
        in_git.filter(|in_git| LocalStore::exists(in_git) || !LocalStore::exists(&plain)).unwrap_or(plain)
    }

    /// Where the artifacts of `run` appear in the project at `root`.
    pub fn artifacts_in(root: &Path, run: &RunId) -> PathBuf {
        root.join(RUNS).join(run.as_str())
    }

    /// The workspace of one run. Its calls are spooled under `store`.
    pub fn workspace(&self, run: &RunId, store: &Path) -> RunWorkspace {
        RunWorkspace {
            project: self.clone(),
            run: run.clone(),
            spool: store.join("calls").join(run.as_str()),
        }
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        match &self.repository {
            Some(repository) => repository.git_dir.join(format!("gatefold-{name}")),
            None => self.root.join(RUNS).join(format!(".{name}")),
        }
    }

    /// Held by a writing call's supervisor, since that goes on after its driver has died.
    pub(crate) fn writing_call_lock(&self) -> PathBuf {
        self.lock_path("writing-call")
    }

    /// Makes `run` the only run that writes here, for as long as the lock is kept.
    pub fn reserve_for(&self, run: &RunId) -> Result<ProcessLock> {
        let (path, call_path) = (self.lock_path("writing-run"), self.writing_call_lock());
        self.make_runs_folder()?;
        let lock = ProcessLock::take(&path, run.as_str()).at(&path)?.map_err(AdapterError::CheckoutBusy)?;
        match ProcessLock::holder(&call_path).at(&call_path)? {
            Some(other) if !other.is_empty() && other != run.as_str() => {
                Err(AdapterError::CheckoutBusy(other))
            }
            _ => Ok(lock),
        }
    }

    /// Called before every write there, since an agent's `git clean` may have removed it.
    fn make_runs_folder(&self) -> Result<()> {
        let runs = self.root.join(RUNS);
        fs::create_dir_all(&runs).at(&runs)?;
        let ignore = runs.join(".gitignore");
        if fs::read(&ignore).is_ok_and(|rules| rules == b"*\n") {
            Ok(())
        } else {
            fs::write(&ignore, "*\n").at(&ignore)
        }
    }
}

/// A [`Project`] as one run sees it.
#[derive(Clone, Debug)]
pub struct RunWorkspace {
    pub(crate) project: Project,
    pub(crate) run: RunId,
    pub(crate) spool: PathBuf,
}

impl RunWorkspace {
    /// Makes sure that the run's artifact folder is there.
    pub(crate) fn artifacts(&self) -> Result<PathBuf> {
        self.project.make_runs_folder()?;
        let folder = Project::artifacts_in(&self.project.root, &self.run);
        fs::create_dir_all(&folder).at(&folder)?;
        Ok(folder)
    }

    /// An agent without write tools may be unable to run git, so it gets the run's changes as a file.
    pub(crate) fn write_diff(&self, from: &str, to: &str) -> Result<()> {
        let Some(repository) = &self.project.repository else { return Ok(()) };
        self.replace(DIFF, |file, path| repository.write_diff(from, to, file.try_clone().at(path)?))
    }

    /// Nobody sees half a file, and a link in its place is replaced rather than followed.
    fn replace(&self, name: &str, fill: impl FnOnce(&mut fs::File, &Path) -> Result<()>) -> Result<()> {
        let folder = self.artifacts()?;
        let (path, draft) = (folder.join(name), folder.join(".draft"));
        let _ = fs::remove_file(&draft);
        fill(&mut fs::File::create_new(&draft).at(&draft)?, &path)?;
        fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| fs::rename(&draft, &path))
            .at(&path)
    }

    /// Removes what crashes left in the spool. Only for a run that has ended.
    pub fn clear_spool(&self) {
        let _ = fs::remove_dir_all(&self.spool);
    }

    fn view(&self) -> Result<WorkspaceView> {
        self.project.make_runs_folder()?;
        let Some(repository) = &self.project.repository else { return Ok(WorkspaceView::default()) };
        Ok(WorkspaceView {
            tree: Some(repository.keep_tree(&self.run, &self.spool)?),
            has_commit: repository.has_commit(),
            diff: Some(format!("{RUNS}/{}/{DIFF}", self.run)),
        })
    }
}

#[async_trait]
impl Workspace for RunWorkspace {
    async fn look(&self) -> std::result::Result<WorkspaceView, BoxError> {
        let workspace = self.clone();
        Ok(tokio::task::spawn_blocking(move || workspace.view()).await??)
    }

    async fn put_artifact(&self, name: &str, text: &str) -> std::result::Result<(), BoxError> {
        if !fs::read(self.artifacts()?.join(name)).is_ok_and(|there| there == text.as_bytes()) {
            self.replace(name, |file, path| file.write_all(text.as_bytes()).at(path))?;
        }
        Ok(())
    }
}
