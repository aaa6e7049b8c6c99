//! A run's own git object store, which keeps the user's uncommitted files out of their repository.
//!
//! The store reads the start commit's objects through git alternates, and copies every other object of its
//! trees. It also holds the run's [notes](super::notes).

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::entry::{Entry, SUBMODULE};
use super::notes::write_durably;
use super::{Git, HeadCache, ObjectCache, Repository, fields};
use crate::error::{AdapterError, At, Result};

const PLAIN_MERGE: &str = "git merge-file -L 'your files' -L before -L 'the run' %A %O %B";
pub(super) const START: &str = "start";
/// The prefix of the notes that record the first snapshot. A fork inherits these and [`START`].
pub(super) const FIRST: &str = "first";
pub(super) const INDEXES: &str = "indexes";

/// The snapshots of one run, and the files that they are taken of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshots {
    pub(crate) root: PathBuf,
    /// None for a plain folder, for which `folder` is the git directory.
    pub(crate) repository: Option<Repository>,
    pub(crate) folder: PathBuf,
    /// The prefix of the refs under which a run of format 1 has its trees in the user's repository.
    pub(crate) refs: String,
    /// The name of a part's worktree. Each shares the run's objects, and has notes of its own.
    #[serde(default)]
    pub(crate) part: Option<String>,
    /// The submodule's path, if these snapshots are of a submodule.
    #[serde(skip)]
    pub(super) submodule: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) cache: ObjectCache,
    #[serde(skip)]
    pub(crate) head: HeadCache,
}

/// The note that has the branch on which the run commits in place. It is empty for a detached HEAD.
pub(super) const BRANCH: &str = "branch";

/// Where the run began.
pub(super) struct Start {
    /// None before the first commit, and outside git.
    pub(super) commit: Option<String>,
    /// That commit's tree, with the committed files of each submodule in its place.
    pub(super) tree: String,
}

/// The user's git settings that affect how files are read.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) overrides: Vec<String>,
    pub(super) is_sparse: bool,
}

impl Snapshots {
    /// Creates `folder` if needed, but not the store that contains it.
    pub(crate) fn open(
        root: &Path,
        repository: Option<&Repository>,
        folder: PathBuf,
        refs: String,
    ) -> Result<Self> {
        let head = folder.join("HEAD");
        if !head.exists() {
            let all_runs = folder.parent().unwrap_or(&folder);
            fs::metadata(all_runs.with_file_name("")).at(all_runs)?;
            for inner in ["objects/pack", "refs"] {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder.join(inner))
                    .at(&folder)?;
            }
            write_durably(&head, "ref: refs/heads/none\n")?;
        }
        Ok(Self {
            root: root.to_owned(),
            repository: repository.cloned(),
            folder,
            refs,
            part: None,
            submodule: None,
            cache: ObjectCache::default(),
            head: HeadCache::default(),
        })
    }

    pub(crate) fn is_intact(&self) -> bool {
        self.root.is_dir() && self.repository.as_ref().is_none_or(Repository::is_intact)
    }

    /// The same store, for the files of another repository.
    pub(super) fn of(&self, repository: Repository) -> Self {
        Self {
            root: repository.root.clone(),
            repository: Some(repository),
            ..self.clone()
        }
    }

    pub(super) fn of_submodule(&self, path: &Path, repository: Repository) -> Self {
        Self {
            submodule: Some(self.submodule.clone().unwrap_or_default().join(path)),
            ..self.of(repository)
        }
    }

    /// Updates the stored paths after the folder `from`, or one of its ancestors, moved so that it is now
    /// `to`.
    pub(crate) fn follow_move(&mut self, from: &Path, to: &Path) {
        let same = from
            .iter()
            .rev()
            .zip(to.iter().rev())
            .take_while(|(old, new)| old == new)
            .count();
        let (Some(from), Some(to)) = (from.ancestors().nth(same), to.ancestors().nth(same)) else {
            return;
        };
        let of_git = self
            .repository
            .iter_mut()
            .flat_map(|git| [&mut git.root, &mut git.git_dir, &mut git.common_dir]);
        for path in [&mut self.root, &mut self.folder].into_iter().chain(of_git) {
            if let Ok(inside) = path.strip_prefix(from)
                && !path.exists()
            {
                *path = to.iter().chain(inside).collect();
            }
        }
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    /// A git command that reads both the user's objects and ours, and writes only ours.
    pub(super) fn git(&self, arguments: &[&str]) -> Git {
        self.git_borrowing(None, arguments)
    }

    fn git_borrowing(&self, more: Option<PathBuf>, arguments: &[&str]) -> Git {
        let git = match &self.repository {
            Some(repository) => repository.git(arguments),
            None => Git::new(&self.root, arguments)
                .env("GIT_DIR", &self.folder)
                .env("GIT_WORK_TREE", &self.root),
        };
        let borrowed = self
            .repository
            .iter()
            .map(|repository| repository.common_dir.join("objects"))
            .chain(more);
        let borrowed = Vec::from_iter(borrowed.map(|path| quoted(&path))).join(&b':');
        git.env("GIT_OBJECT_DIRECTORY", self.objects())
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsString::from_vec(borrowed))
            // The log refers to these objects, so they must be as durable as the log.
            .settings(["core.fsync=objects", "core.fsyncMethod=batch"])
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        let names =
            r"^(filter\..*\.(clean|process)|diff\..*\.cachetextconv|merge\..*\.driver|core\.sparsecheckout)$";
        let found = self
            .git(&["config", "-z", "--type=bool-or-str", "--get-regexp", names])
            .output(1)?
            .stdout;
        let mut settings = Settings::default();
        for setting in fields(&found).map(String::from_utf8_lossy) {
            let (name, value) = setting.split_once('\n').unwrap_or((&setting, ""));
            match name.rsplit_once('.') {
                // Otherwise, when the filter fails, git stores the file unfiltered, possibly unencrypted.
                Some((filter, "clean" | "process")) if value != "false" => {
                    settings.overrides.push(format!("{filter}.required=true"))
                }
                // The textconv cache would be a ref in the user's repository that points at our objects.
                Some((_, "cachetextconv")) => settings.overrides.push(format!("{name}=false")),
                // A merge driver such as `ours` would silently drop the run's change.
                Some((_, "driver")) => settings.overrides.push(format!("{name}={PLAIN_MERGE}")),
                Some((_, "sparsecheckout")) => settings.is_sparse = value == "true",
                _ => {}
            }
        }
        Ok(settings)
    }

    pub(super) fn scratch(&self) -> Result<TempDir> {
        tempfile::tempdir_in(&self.folder).at(&self.folder)
    }

    pub(super) fn start(&self) -> Result<Start> {
        let note = self.remember(START, || {
            let commit = self.repository.as_ref().and_then(Repository::head);
            if let (Some(repository), None) = (&self.repository, &self.submodule) {
                self.set_note(BRANCH, &repository.current_branch())?;
            }
            Ok(format!(
                "{} {}",
                self.committed_tree(commit.as_deref())?,
                commit.unwrap_or_default()
            ))
        })?;
        let (tree, commit) = note.split_once(' ').unwrap_or((&note, ""));
        Ok(Start {
            commit: (!commit.is_empty()).then(|| commit.to_owned()),
            tree: tree.to_owned(),
        })
    }

    /// Git is asked only if the run began before the first commit.
    pub(crate) fn has_commit(&self) -> Result<bool> {
        Ok(self
            .start()?
            .commit
            .or_else(|| self.repository.as_ref()?.head())
            .is_some())
    }

    /// The tree of `commit`, in which each submodule has the files of its own HEAD.
    pub(super) fn committed_tree(&self, commit: Option<&str>) -> Result<String> {
        let (Some(repository), Some(commit)) = (self.repository.as_ref(), commit) else {
            return self.empty_tree();
        };
        let tree = repository
            .git(&["rev-parse", &format!("{commit}^{{tree}}")])
            .text()?;
        if self.submodule.is_some() {
            self.keep(&tree)?;
        }
        let inner = repository.submodules()?.into_iter().map(|(path, inner)| {
            let head = inner.head();
            let tree = self.of_submodule(&path, inner).committed_tree(head.as_deref())?;
            Ok((path, Some(Entry::folder(tree))))
        });
        self.edit(&tree, &inner.collect::<Result<Vec<_>>>()?)
    }

    /// Copies the objects of `tree` that only the user's repository has, since git may prune them there.
    pub(super) fn keep(&self, tree: &str) -> Result<()> {
        let name = Self::note_name("kept", &self.submodule);
        let whole = match self.note(&name) {
            Some(kept) => kept,
            None if self.submodule.is_some() => self.empty_tree()?,
            None => self.start()?.tree,
        };
        if whole != tree {
            let changes = self.changes(&whole, tree, &["-t"])?;
            let entries = changes.values().filter_map(|change| change.new.as_ref());
            let ids = entries
                .filter(|entry| entry.mode != SUBMODULE)
                .map(|entry| entry.id.as_str())
                .chain([tree]);
            let is_ours = |id: &&str| self.objects().join(&id[..2]).join(&id[2..]).exists();
            let lacking = String::from_iter(ids.filter(|id| !is_ours(id)).flat_map(|id| [id, "\n"]));
            if !lacking.is_empty() {
                self.pack(self.git(&["pack-objects", "--quiet", "--window=0"]), &lacking)?;
            }
        }
        self.set_note(&name, tree)
    }

    fn pack(&self, pack_objects: Git, input: &str) -> Result<()> {
        pack_objects
            .argument(self.objects().join("pack/pack"))
            .input(input.as_bytes())?
            .run()
            .map(drop)
    }

    /// Copies another run's start notes, and those of `trees` that it has. `parent` is that run's snapshot
    /// folder.
    pub(crate) fn inherit(&self, parent: &Path, trees: &[String]) -> Result<()> {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|name| {
                [START, super::worktree::CLEAN_COMMIT].contains(name) || name.starts_with(FIRST)
            }) {
                self.set_note(name, &fs::read_to_string(entry.path()).at(&entry.path())?)?;
            }
        }
        self.borrow_trees(parent, trees)
    }

    /// Copies those of `trees` that the run with the snapshot folder `parent` has.
    pub(crate) fn borrow_trees(&self, parent: &Path, trees: &[String]) -> Result<()> {
        let start = self.start()?;
        let objects = Some(parent.join("objects")).filter(|objects| objects.exists());
        let firsts = fs::read_dir(&self.folder).at(&self.folder)?.flatten();
        let firsts = firsts.filter_map(|entry| {
            self.note(
                entry
                    .file_name()
                    .to_str()
                    .filter(|name| name.starts_with(FIRST))?,
            )
        });
        let wanted = firsts
            .chain([start.tree])
            .chain(trees.iter().filter(|tree| is_id(tree)).cloned());
        let wanted = String::from_iter(wanted.map(|tree| tree + "\n"));
        let question = ["cat-file", "--batch-check=%(objectname) %(objecttype)"];
        let found = self
            .git_borrowing(objects.clone(), &question)
            .input(wanted.as_bytes())?
            .text()?;
        let found = found
            .lines()
            .filter_map(|line| line.strip_suffix(" tree"))
            .map(|tree| format!("{tree}\n"));
        let borrowed = start.commit.map(|commit| format!("^{commit}^{{tree}}\n"));
        let pack_objects = self.git_borrowing(objects, &["pack-objects", "--quiet", "--revs"]);
        self.pack(pack_objects, &String::from_iter(found.chain(borrowed)))
    }

    /// Checks that `tree` is the id of a stored tree. An imported log could contain any text.
    pub(crate) fn check_tree(&self, tree: &str) -> Result<()> {
        let is_there = is_id(tree)
            && self
                .ask_about_objects(&["cat-file", "-e", &format!("{tree}^{{tree}}")])
                .is_ok();
        if is_there {
            Ok(())
        } else {
            Err(AdapterError::UnknownTree(tree.to_owned()))
        }
    }

    /// The difference between two trees, as a person reads it. `format` is options of `git diff-tree`.
    pub(crate) fn diff(&self, from: &str, to: &str, format: &[&str]) -> Result<Vec<u8>> {
        let options = ["diff-tree", "-r", "--find-renames", "--textconv"];
        let diff = self.git(&[&options, format, &["--end-of-options", from, to]].concat());
        diff.settings(
            self.settings()?
                .overrides
                .iter()
                .filter(|setting| setting.starts_with("diff.")),
        )
        .run()
    }

    /// Removes the cached indexes, which only speed up the next snapshot.
    pub(crate) fn clear_caches(folder: &Path) {
        let _ = fs::remove_dir_all(folder.join(INDEXES));
    }
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Quotes a path for a colon-separated list.
fn quoted(path: &Path) -> Vec<u8> {
    let escaped = |byte: &u8| b"\\\"".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    [b'"']
        .into_iter()
        .chain(path.as_os_str().as_bytes().iter().flat_map(escaped))
        .chain([b'"'])
        .collect()
}
