//! A project as one run sees it: its trees, its artifact files and its spool.

mod changes;
mod copies;
mod delivery;
mod ignored;
mod lifecycle;
mod lost_files;
mod outside_edits;
mod parts;
mod protection;
mod revision;
mod set_up;
mod tools;
mod trial;
mod uncommittable;
mod users_credentials;

use std::fs;
use std::io::{self, Read, Seek, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use async_trait::async_trait;
use gatefold::internal::{BranchRequest, Commit, CommitRequest, Merging, Secrets, WorktreeRequest};
use gatefold::{BoxError, Clock, Report, SystemClock, Workspace};
use gatefold_core::{
    AttemptId, Baseline, BranchCommit, Hash, Inspection, Limit, Limits, MergedFiles, Revision, RunId, Texts,
    Time, UntrackedChanges, WorkspaceView,
};
pub use protection::{Protection, fingerprint};
pub use set_up::ForCall;
pub(crate) use set_up::Freshened;
pub(crate) use uncommittable::listed;
pub(crate) use users_credentials::CREDENTIALS_PAUSE;
pub use users_credentials::PrivateCredentials;

use crate::TrashFolder;
use crate::checkout::Checkout;
use crate::error::{AdapterError, At, Result};
use crate::folder_cache::FolderCache;
use crate::git::logins::{own_variable, settings_files};
use crate::git::{HeadCache, ObjectCache, Snapshots, TreePaths};
use crate::layout::{RUNS, STORE, refuse_links, users_root};
use crate::seen_credentials::{self, SeenCredentials};
use crate::spool::Spool;

/// No artifact's name begins with a dot, so these cannot clash with one.
const DIFF: &str = ".changes.diff";
const BRIEF: &str = ".brief.md";
const DRAFT: &str = ".draft";
/// The hash of each version of an artifact that has been written as a file.
const WRITTEN: &str = ".written";

/// A [`Checkout`] as one run sees it.
#[derive(Clone, Debug)]
pub struct RunWorkspace {
    pub(crate) checkout: Checkout,
    pub(crate) run: RunId,
    pub(crate) spool: PathBuf,
    snapshots: PathBuf,
    /// See [`Snapshots::refs`].
    refs: String,
    secrets: Secrets,
    protection: Protection,
    /// The worktree's name, if this is the workspace of a part or a task.
    part: Option<String>,
    set_up: Option<set_up::SetUp>,
    /// The latest answer of [`Self::paths_of`].
    listed: Arc<Mutex<Option<Arc<TreePaths>>>>,
    /// The tree of the latest look at the files, and when that look began.
    looked: Arc<Mutex<Option<(String, Time)>>>,
    /// Shared by all calls. See [`Self::note_credentials_saved_since`].
    next_credentials_look: Arc<Mutex<Option<Instant>>>,
    filtered: Arc<Mutex<ignored::Filtered>>,
    folders: FolderCache,
    objects: ObjectCache,
    head: HeadCache,
}

impl RunWorkspace {
    /// The calls and the snapshots of `run` are kept under `store`.
    pub fn new(checkout: Checkout, run: &RunId, store: &Path) -> Self {
        // Two stores may each have a run of this name.
        let is_usual = checkout
            .repository()
            .is_some_and(|repository| repository.common_dir.join(STORE) == store);
        let owner = if is_usual {
            String::new()
        } else {
            format!("@{:.8}", Hash::of(store.as_os_str().as_encoded_bytes()))
        };
        let refs = format!("refs/gatefold/{run}{owner}/");
        Self {
            checkout,
            run: run.clone(),
            spool: store.join("calls").join(run.as_str()),
            snapshots: store.join("snapshots").join(run.as_str()),
            refs,
            secrets: Secrets::default(),
            protection: Protection::default(),
            part: None,
            set_up: None,
            listed: Arc::default(),
            looked: Arc::default(),
            next_credentials_look: Arc::default(),
            filtered: Arc::default(),
            folders: FolderCache::default(),
            objects: ObjectCache::default(),
            head: HeadCache::default(),
        }
    }

    /// Masks `secrets` in collected files and in the diff.
    #[must_use]
    pub fn masking(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// What to mask now: the secrets that it was given, and the credentials that it has seen in the project's files.
    pub fn secrets(&self) -> Secrets {
        self.seen_credentials().add_to(self.secrets.clone())
    }

    /// What no file that is handed on may have.
    fn users_secrets(&self) -> Secrets {
        self.seen_credentials().add_users_to(self.secrets.clone())
    }

    pub(crate) fn seen_credentials(&self) -> SeenCredentials {
        let root = self.checkout.root();
        SeenCredentials {
            cache: self.folders.clone(),
            folder: self.snapshots.join(seen_credentials::FOLDER),
            git_settings: settings_files(&self.checkout.git_folders(), &own_variable),
            roots: [root, users_root(root)].map(Path::to_owned).into(),
        }
    }

    #[must_use]
    pub fn protecting(self, protection: Protection) -> Self {
        Self { protection, ..self }
    }

    /// The folders and dotfiles that git ignores.
    pub fn installed_files(&self) -> Result<Vec<PathBuf>> {
        self.snapshots()?.installed_files()
    }

    /// The artifact folder, once it is sure that `name` is really inside it.
    fn artifacts_with(&self, name: &str) -> Result<PathBuf> {
        let folder = self.artifacts()?;
        refuse_links(&folder, Path::new(name).parent().unwrap_or(Path::new("")))?;
        Ok(folder)
    }

    /// Makes sure that the run's artifact folder is there.
    pub fn artifacts(&self) -> Result<PathBuf> {
        self.checkout.hide_own_folders()?;
        let folder = Checkout::artifacts_in(self.checkout.root(), &self.run);
        refuse_links(&folder.with_file_name(""), self.run.as_str().as_ref())?;
        fs::create_dir_all(&folder).at(&folder)?;
        Ok(folder)
    }

    pub(crate) fn artifacts_in_prompts(&self) -> String {
        format!("{RUNS}/{}", self.run)
    }

    pub fn copy_artifacts_to(&self, other: &Self) -> Result<()> {
        self.copy_artifacts(&[String::new()], &other.artifacts()?)
    }

    /// Copies the regular files that have these names, or are in folders that do.
    pub(crate) fn copy_artifacts(&self, names: &[String], to: &Path) -> Result<()> {
        let folder = self.artifacts()?;
        for name in names
            .iter()
            .filter(|name| !name.contains("..") && refuse_links(&folder, name.as_ref()).is_ok())
        {
            let entries = walkdir::WalkDir::new(folder.join(name)).into_iter().flatten();
            for file in entries.filter(|entry| entry.file_type().is_file()) {
                let Ok(inside) = file.path().strip_prefix(&folder) else {
                    continue;
                };
                let copy = to.join(inside);
                fs::create_dir_all(copy.with_file_name(""))
                    .and_then(|()| fs::copy(file.path(), &copy))
                    .at(&copy)?;
            }
        }
        Ok(())
    }

    pub(crate) fn snapshots(&self) -> Result<Snapshots> {
        let mut snapshots = Snapshots::open(
            self.checkout.root(),
            self.checkout.repository(),
            self.snapshots.clone(),
            self.refs.clone(),
        )?;
        snapshots.part.clone_from(&self.part);
        snapshots.cache = self.objects.clone();
        snapshots.head = self.head.clone();
        Ok(snapshots)
    }

    fn paths_of(&self, tree: &str) -> Result<Arc<TreePaths>> {
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        let paths = match listed.take().filter(|paths| paths.tree == tree) {
            Some(paths) => paths,
            None => Arc::new(self.snapshots()?.paths_of(tree)?),
        };
        Ok(listed.insert(paths).clone())
    }

    /// The tree of the files as they are now.
    pub fn tree(&self) -> Result<String> {
        self.checkout.hide_own_folders()?;
        self.snapshots()?.take()
    }

    /// Where a hosted run's subagents find the present phase's prompt.
    pub fn brief(&self) -> PathBuf {
        Checkout::artifacts_in(self.checkout.root(), &self.run).join(BRIEF)
    }

    pub fn write_brief(&self, prompt: &str) -> Result<()> {
        self.refresh(BRIEF, prompt.as_bytes())
    }

    /// Moves the artifact's file to the trash if a person edited it: it is neither `wanted` nor a version
    /// that Gatefold wrote.
    fn set_aside_if_edited(&self, name: &str, wanted: &[u8]) -> Result<()> {
        let folder = self.artifacts_with(name)?;
        let path = folder.join(name);
        let list = folder.join(WRITTEN);
        refuse_links(&folder, WRITTEN.as_ref())?;
        let found = read_if_regular(&path);
        if found.as_deref() == Some(wanted) {
            return Ok(());
        }
        // A collected file differs from its artifact if it has a secret, and must not be kept with that.
        if let Some(found) = found
            && !fs::read_to_string(&list).is_ok_and(|written| written.contains(&Hash::of(&found).to_string()))
            && self.secrets().mask_file(found).as_deref() != Some(wanted)
        {
            TrashFolder::new(&self.checkout, &self.run, "edited").take(&path, name)?;
        }
        let mut list_file = fs::File::options()
            .create(true)
            .append(true)
            .open(&list)
            .at(&list)?;
        list_file
            .write_all(format!("{}\n", Hash::of(wanted)).as_bytes())
            .at(&list)
    }

    fn refresh(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let is_there = read_if_regular(&self.artifacts()?.join(name)).is_some_and(|there| there == bytes);
        if is_there {
            Ok(())
        } else {
            self.replace(name, bytes)
        }
    }

    /// Writes a file atomically. A symlink at its path is replaced, not followed.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let folder = self.artifacts_with(name)?;
        // A hook and a driver may be writing at once.
        let path = folder.join(name);
        let draft = folder.join(format!("{DRAFT}-{}", std::process::id()));
        let _ = fs::remove_file(&draft);
        fs::File::create_new(&draft)
            .and_then(|mut file| file.write_all(bytes))
            .at(&path)?;
        fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| fs::rename(&draft, &path))
            .at(&path)
    }

    /// The attempt's activity lines after `offset`, which is advanced past them.
    pub fn activity(&self, attempt: &AttemptId, offset: &mut u64) -> Vec<String> {
        let mut more = Vec::new();
        let _ = fs::File::open(Spool::of(&self.spool, attempt).activity()).and_then(|mut file| {
            // The file is truncated when it grows large.
            if !file.metadata().is_ok_and(|about| *offset <= about.len()) {
                *offset = 0;
            }
            file.seek(io::SeekFrom::Start(*offset))
                .and_then(|_| file.read_to_end(&mut more))
        });
        more.truncate(
            more.iter()
                .rposition(|byte| *byte == b'\n')
                .map_or(0, |end| end + 1),
        );
        *offset += more.len() as u64;
        if more.is_empty() {
            return Vec::new();
        }
        // The supervisor knows only the credentials from before the call.
        self.saved_secrets()
            .mask(&String::from_utf8_lossy(&more))
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// What the attempt has reported so far. None of it is in the log yet.
    pub fn report_so_far(&self, attempt: &AttemptId) -> Option<Report> {
        let spool = Spool::of(&self.spool, attempt);
        spool.report().or_else(|| spool.progress())
    }

    fn view(&self) -> Result<WorkspaceView> {
        let mut view = WorkspaceView::default();
        view.artifacts = Some(self.artifacts_in_prompts());
        view.diff = Some(format!("{RUNS}/{}/{DIFF}", self.run));
        let (began, tree) = (SystemClock.now(), self.tree()?);
        *self.looked.lock().unwrap_or_else(PoisonError::into_inner) = Some((tree.clone(), began));
        let snapshots = self.snapshots()?;
        snapshots.note_first_tree(&tree)?;
        view.tree = Some(tree);
        view.has_commit = snapshots.has_commit()?;
        Ok(view)
    }
}

fn read_masked(path: &Path, name: &str, secrets: &Secrets) -> std::result::Result<Vec<u8>, BoxError> {
    let masked = secrets.mask_file(fs::read(path).at(path)?);
    masked.ok_or_else(|| format!("{name} holds a secret, and is not text").into())
}

/// A call may have left a link or a pipe in the file's place.
fn read_if_regular(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    fs::read(path).ok()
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
        Ok(self.snapshots()?.untracked_changes(from, to)?)
    }

    async fn rewritten(
        &self,
        [before, after]: [&str; 2],
        during: RangeInclusive<Time>,
        is_review: bool,
    ) -> std::result::Result<Vec<String>, BoxError> {
        Ok(self
            .snapshots()?
            .rewritten(before, &*self.paths_of(after)?, &during, is_review)?)
    }

    async fn inspect(
        &self,
        baseline: &Baseline,
        tree: &str,
        earlier: &Inspection,
    ) -> std::result::Result<Inspection, BoxError> {
        match self
            .snapshots()?
            .note_copies_in_tree(&self.baseline(baseline), tree, &self.folders)
        {
            // The run began on another machine.
            Err(AdapterError::UnknownTree(_)) => {}
            noted => noted?,
        }
        Ok(self.inspect_change(baseline, tree, earlier)?)
    }

    fn is_shared(&self) -> bool {
        !self.checkout.is_runs_worktree()
    }

    async fn put_artifact(&self, name: &str, bytes: &[u8]) -> std::result::Result<(), BoxError> {
        self.set_aside_if_edited(name, bytes)?;
        Ok(self.refresh(name, bytes)?)
    }

    /// Skips symlinks and dotfiles.
    async fn collect(
        &self,
        folder: &str,
        limits: &Limits,
    ) -> std::result::Result<Vec<(String, Vec<u8>)>, BoxError> {
        let artifacts = self.artifacts_with(folder)?;
        let mut files = Vec::new();
        let mut total = 0usize;
        if !artifacts.join(folder).exists() {
            return Ok(files);
        }
        let secrets = self.secrets();
        let walk = walkdir::WalkDir::new(artifacts.join(folder))
            .follow_root_links(false)
            .min_depth(1)
            .sort_by_file_name();
        for entry in walk
            .into_iter()
            .filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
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
            let name = entry
                .path()
                .strip_prefix(&artifacts)?
                .to_str()
                .ok_or("a name is not UTF-8")?;
            files.push((name.to_owned(), read_masked(entry.path(), name, &secrets)?));
        }
        Ok(files)
    }

    async fn commit_change(&self, request: &CommitRequest) -> std::result::Result<Option<Commit>, BoxError> {
        Ok(self.commit_own_change(request)?)
    }

    async fn commit_on_branch(
        &self,
        request: &BranchRequest,
    ) -> std::result::Result<Option<BranchCommit>, BoxError> {
        let present = self.tree()?;
        Ok(self.put_on_branch(
            request,
            present == request.tree || Some(present) == request.published,
        )?)
    }

    async fn worktree(&self, worktree: WorktreeRequest) -> std::result::Result<Arc<dyn Workspace>, BoxError> {
        let workspace = self.clone();
        Ok(Arc::new(
            tokio::task::spawn_blocking(move || workspace.open_part(&worktree)).await??,
        ))
    }

    async fn remove_worktree(&self, worktree: WorktreeRequest) -> std::result::Result<(), BoxError> {
        let workspace = self.clone();
        Ok(tokio::task::spawn_blocking(move || workspace.remove_part(&worktree)).await??)
    }

    fn revision(
        &self,
        tree: &str,
        folder: &str,
        limits: &Limits,
        texts: &mut Texts,
    ) -> std::result::Result<Revision, BoxError> {
        self.read_revision(tree, folder, limits, texts)
    }

    async fn merge_in(&self, merging: &Merging) -> std::result::Result<MergedFiles, BoxError> {
        let trash = TrashFolder::new(&self.users_checkout()?, &self.run, "merge");
        let merged = self.snapshots()?.merge_in(merging, &trash)?;
        self.note_merge(&merged.tree);
        Ok(merged)
    }
}
