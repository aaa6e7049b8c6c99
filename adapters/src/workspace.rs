//! A project as one run sees it: its trees, its artifact files and its spool.

use std::fs;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use gatefold::{BoxError, Report, Workspace};
use gatefold_core::{AttemptId, Hash, Limit, Limits, RunId, UntrackedChanges, WorkspaceView};

use crate::Secrets;
use crate::error::{AdapterError, At, Result};
use crate::git::{Applied, Repository};
use crate::process::Spool;
use crate::project::{Project, RUNS, STORE};

/// No artifact's name begins with a dot, so these cannot clash with one.
const DIFF: &str = ".changes.diff";
const BRIEF: &str = ".brief.md";
const DRAFT: &str = ".draft";

/// A [`Project`] as one run sees it.
#[derive(Clone, Debug)]
pub struct RunWorkspace {
    pub(crate) project: Project,
    pub(crate) run: RunId,
    pub(crate) spool: PathBuf,
    /// The prefix of the git refs that keep its trees.
    pub(crate) refs: String,
    secrets: Secrets,
}

impl RunWorkspace {
    /// The calls of `run` are spooled under `store`.
    pub fn new(project: Project, run: &RunId, store: &Path) -> Self {
        // Two stores may each have a run of this name.
        let is_usual =
            project.repository().is_ok_and(|repository| repository.common_dir.join(STORE) == store);
        let owner = if is_usual {
            String::new()
        } else {
            format!("@{:.8}", Hash::of(store.as_os_str().as_encoded_bytes()))
        };
        let refs = format!("refs/gatefold/{run}{owner}/");
        Self {
            project,
            run: run.clone(),
            spool: store.join("calls").join(run.as_str()),
            refs,
            secrets: Secrets::default(),
        }
    }

    /// Masks these in the files that it collects and in the diff.
    #[must_use]
    pub fn masking(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Makes sure that the run's artifact folder is there.
    pub fn artifacts(&self) -> Result<PathBuf> {
        self.project.hide_own_folders()?;
        let folder = Project::artifacts_in(self.project.root(), &self.run);
        fs::create_dir_all(&folder).at(&folder)?;
        Ok(folder)
    }

    fn repository(&self) -> Result<&Repository> {
        self.project.repository()
    }

    /// The tree of the files as they are now.
    pub fn tree(&self) -> Result<String> {
        let repository = self.repository()?;
        self.project.hide_own_folders()?;
        repository.keep_tree(&self.refs, &self.spool)
    }

    /// An agent without write tools may be unable to run git, so it gets the run's changes as a file.
    pub fn write_diff(&self, from: &str, to: &str) -> Result<()> {
        let diff =
            if from == to { Vec::new() } else { self.project.diff(from, to, &["--patch-with-stat"])? };
        self.replace(DIFF, self.secrets.mask(&String::from_utf8_lossy(&diff)).as_bytes())
    }

    /// Where a hosted run's subagents find the present phase's prompt.
    pub fn brief(&self) -> PathBuf {
        Project::artifacts_in(self.project.root(), &self.run).join(BRIEF)
    }

    pub fn write_brief(&self, prompt: &str) -> Result<()> {
        self.refresh(BRIEF, prompt.as_bytes())
    }

    fn refresh(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let is_there = fs::read(self.artifacts()?.join(name)).is_ok_and(|there| there == bytes);
        if is_there { Ok(()) } else { self.replace(name, bytes) }
    }

    /// Nobody sees half a file, and a link in its place is replaced rather than followed.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let folder = self.artifacts()?;
        // A hook and a driver may be writing at once.
        let (path, draft) = (folder.join(name), folder.join(format!("{DRAFT}-{}", std::process::id())));
        let _ = fs::remove_file(&draft);
        fs::File::create_new(&draft).and_then(|mut file| file.write_all(bytes)).at(&path)?;
        fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| fs::rename(&draft, &path))
            .at(&path)
    }

    /// What the attempt has been seen to do since `offset`, a line for each thing. It moves `offset` on.
    pub fn activity(&self, attempt: &AttemptId, offset: &mut u64) -> Vec<String> {
        let mut more = Vec::new();
        let _ = fs::File::open(Spool::of(&self.spool, attempt).activity()).and_then(|mut file| {
            // The file starts again once it is large.
            *offset = Some(*offset)
                .filter(|offset| file.metadata().is_ok_and(|about| *offset <= about.len()))
                .unwrap_or(0);
            file.seek(io::SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut more))
        });
        more.truncate(more.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        *offset += more.len() as u64;
        String::from_utf8_lossy(&more).lines().map(str::to_owned).collect()
    }

    /// What the attempt has reported so far. None of it is in the log yet.
    pub fn report_so_far(&self, attempt: &AttemptId) -> Option<Report> {
        let spool = Spool::of(&self.spool, attempt);
        spool.report().or_else(|| spool.progress())
    }

    /// Removes what crashes left in the spool. Only for a run that has no call under way.
    pub fn clear_spool(&self) {
        let _ = fs::remove_dir_all(&self.spool);
    }

    /// Makes the run a checkout of its own, with the files of `tree` or else these as they are now.
    pub fn add_worktree(&self, tree: Option<&str>) -> Result<Project> {
        tree.map_or(Ok(()), |tree| self.repository()?.check_tree(tree))?;
        let path = Project::worktree_in(self.project.root(), &self.run);
        if self.repository()?.head().is_none() {
            return Err(AdapterError::NoCommit);
        }
        if path.exists() {
            return Err(AdapterError::WorktreeExists(path));
        }
        // Git gives every file the usual permissions, also one that was private.
        fs::create_dir_all(&path)
            .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o700)))
            .at(&path)?;
        let added = self.remove_files().and_then(|()| {
            self.repository()?
                .add_worktree(&path, &tree.map_or_else(|| self.tree(), |tree| Ok(tree.to_owned()))?)
        });
        added.inspect_err(|_| drop(self.remove_worktree())).and_then(|()| Project::discover(&path))
    }

    /// Keeps another run's trees from garbage collection for this one too, as far as they are here.
    pub fn keep_trees(&self, trees: &[String]) {
        let Ok(repository) = self.repository() else { return };
        for tree in std::collections::BTreeSet::from_iter(trees) {
            let _ = repository.check_tree(tree).and_then(|()| repository.keep(&self.refs, tree));
        }
    }

    pub fn remove_worktree(&self) -> Result<()> {
        self.repository()?.remove_worktree(&Project::worktree_in(self.project.root(), &self.run))
    }

    /// Merges the change from the tree `base` to the tree `changed` into these files.
    pub fn apply(&self, base: &str, changed: &str, with_markers: bool) -> Result<Applied> {
        self.repository()?.apply(
            [base, &self.tree()?, changed],
            with_markers,
            &self.project.root().join(RUNS),
        )
    }

    /// Removes the run's artifacts, its spool and its refs.
    pub fn remove_files(&self) -> Result<()> {
        self.clear_spool();
        let artifacts = Project::artifacts_in(self.project.root(), &self.run);
        if artifacts.exists() {
            fs::remove_dir_all(&artifacts).at(&artifacts)?;
        }
        self.repository().map_or(Ok(()), |repository| repository.release_trees(&self.refs))
    }

    pub(crate) fn read_masked(&self, path: &Path, name: &str) -> std::result::Result<Vec<u8>, BoxError> {
        match String::from_utf8(fs::read(path).at(path)?) {
            Ok(text) => Ok(self.secrets.mask(&text).as_bytes().to_vec()),
            Err(error) if self.secrets.found_in(&String::from_utf8_lossy(error.as_bytes())).is_none() => {
                Ok(error.into_bytes())
            }
            Err(_) => Err(format!("{name} holds a secret, and is not text").into()),
        }
    }

    fn view(&self) -> Result<WorkspaceView> {
        let mut view = WorkspaceView::default();
        view.artifacts = Some(format!("{RUNS}/{}", self.run));
        let Ok(repository) = self.repository() else { return Ok(view) };
        view.diff = Some(format!("{RUNS}/{}/{DIFF}", self.run));
        std::thread::scope(|threads| {
            let head = threads.spawn(|| repository.head());
            view.tree = Some(self.tree()?);
            view.has_commit = matches!(head.join(), Ok(Some(_)));
            Ok(view)
        })
    }
}

#[async_trait]
impl Workspace for RunWorkspace {
    async fn look(&self) -> std::result::Result<WorkspaceView, BoxError> {
        let workspace = self.clone();
        Ok(tokio::task::spawn_blocking(move || workspace.view()).await??)
    }

    async fn untracked_changes(
        &self,
        from: &str,
        to: &str,
    ) -> std::result::Result<Option<UntrackedChanges>, BoxError> {
        Ok(self.repository()?.untracked_changes(from, to)?)
    }

    async fn put_artifact(&self, name: &str, bytes: &[u8]) -> std::result::Result<(), BoxError> {
        Ok(self.refresh(name, bytes)?)
    }

    /// Links, and what begins with a dot, are left out.
    async fn collect(
        &self,
        folder: &str,
        limits: &Limits,
    ) -> std::result::Result<Vec<(String, Vec<u8>)>, BoxError> {
        let (artifacts, mut files, mut total) = (self.artifacts()?, Vec::new(), 0usize);
        if !artifacts.join(folder).exists() {
            return Ok(files);
        }
        let walk = walkdir::WalkDir::new(artifacts.join(folder))
            .follow_root_links(false)
            .min_depth(1)
            .sort_by_file_name();
        for entry in
            walk.into_iter().filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let entry = entry?;
            if !entry.file_type().is_file() {
                continue;
            }
            total = total.saturating_add(usize::try_from(entry.metadata()?.len())?);
            limits.check(Limit::Text, total, "their size").and(limits.check(
                Limit::Items,
                files.len() + 1,
                "their number",
            ))?;
            let name = entry.path().strip_prefix(&artifacts)?.to_str().ok_or("a name is not UTF-8")?;
            files.push((name.to_owned(), self.read_masked(entry.path(), name)?));
        }
        Ok(files)
    }

    async fn commit(&self, tree: &str, message: &str) -> std::result::Result<Option<String>, BoxError> {
        let repository = self.repository()?;
        if self.tree()? == tree {
            return Ok(Some(repository.commit(&self.run, &self.refs, tree, message)?));
        }
        Ok(repository.earlier_commit(&self.run, tree))
    }
}
