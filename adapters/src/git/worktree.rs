//! A run's private git worktree.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gatefold_store::ProcessLock;

use super::{Git, Repository, Snapshots, path_from};
use crate::error::{AdapterError, At, Result};
use crate::layout::is_runs_worktree;

/// The notes from which a worktree is restored.
const LAST_TREE: &str = "worktree-tree";
const LAST_COMMIT: &str = "worktree-commit";
/// Set if nothing of the user's checkout counts, not even where its submodules are.
pub(super) const CLEAN_COMMIT: &str = "clean-commit";

/// The git directory that the `.git` file in `folder` names.
fn linked_git_dir(folder: &Path) -> Option<PathBuf> {
    let link = fs::read(folder.join(".git")).ok()?;
    Some(folder.join(path_from(link.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

impl Repository {
    /// Serialises worktree changes: git fails on a worktree that another git is still adding or removing.
    fn lock_worktrees(&self) -> Result<ProcessLock> {
        let path = self.common_dir.join("gatefold-worktrees");
        loop {
            match ProcessLock::take(&path, "held").at(&path)? {
                Ok(lock) => return Ok(lock),
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    pub(crate) fn has_worktree_at(&self, folder: &Path) -> bool {
        let git_dir = linked_git_dir(folder).and_then(|git_dir| git_dir.canonicalize().ok());
        git_dir.is_some_and(|git_dir| git_dir.parent() == Some(&self.common_dir.join("worktrees")))
    }

    /// Repairs the absolute paths that link a worktree and its git directory, after the project was moved or
    /// copied. `git worktree repair` is unsafe here: in a copy, it can steal the original's worktree.
    pub(crate) fn relink_worktree(&self, path: &Path) -> Result<()> {
        if self.has_worktree_at(path) {
            return Ok(());
        }
        let old = linked_git_dir(path);
        let git_dir = old.and_then(|old| Some(self.common_dir.join("worktrees").join(old.file_name()?)));
        let Some(git_dir) = git_dir.filter(|git_dir| git_dir.is_dir()) else {
            return Ok(());
        };
        let link = path.join(".git");
        let back = git_dir.join("gitdir");
        fs::write(&back, [link.as_os_str().as_bytes(), b"\n"].concat()).at(&back)?;
        fs::write(
            &link,
            [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat(),
        )
        .at(&link)
    }

    /// Adds a worktree with a detached HEAD at `commit`, including the submodules that are checked out here.
    fn add_worktree(&self, path: &Path, commit: &str, is_clean: bool) -> Result<Self> {
        let lock = self.lock_worktrees()?;
        let add = self.git(&[
            "worktree",
            "add",
            "--quiet",
            "--force",
            "--force",
            "--detach",
            "--no-checkout",
        ]);
        add.argument(path).argument(commit).run()?;
        drop(lock);
        let worktree = Self::at(path)?.ok_or_else(|| AdapterError::WorkspaceGone(path.to_owned()))?;
        // git-crypt looks for its key in each checkout's own git directory.
        let key = self.git_dir.join("git-crypt");
        if key.exists() {
            std::os::unix::fs::symlink(&key, worktree.git_dir.join("git-crypt")).at(&key)?;
        }
        worktree.git(&["read-tree", "--reset", "-u", "HEAD"]).run()?;
        self.clone_submodules(path, is_clean.then_some(commit))?;
        Ok(worktree)
    }

    /// Clones each submodule. A worktree would share the submodule's config, which `git submodule update`
    /// rewrites. Each is at the commit that `pinned_by` gives it, or else at its own HEAD.
    fn clone_submodules(&self, into: &Path, pinned_by: Option<&str>) -> Result<()> {
        for (path, submodule) in self.submodules()? {
            let head = match pinned_by {
                Some(commit) => self
                    .git(&[
                        "rev-parse",
                        "--quiet",
                        "--verify",
                        &format!("{commit}:{}", path.display()),
                    ])
                    .text()
                    .ok(),
                None => submodule.head(),
            };
            let (Some(head), copy) = (head, into.join(path)) else {
                continue;
            };
            let clone = Git::new(into, &["clone", "--quiet", "--no-checkout", "--"]);
            clone
                .settings(["protocol.file.allow=always"])
                .argument(&submodule.root)
                .argument(&copy)
                .run()?;
            Git::new(&copy, &["checkout", "--quiet", "--detach", &head]).run()?;
            // A push from the copy must not reach the user's own checkout.
            match submodule.git(&["remote", "get-url", "origin"]).text() {
                Ok(url) => Git::new(&copy, &["config", "remote.origin.url", &url]).run()?,
                Err(_) => {
                    Git::new(&copy, &["config", "--remove-section", "remote.origin"])
                        .output(128)?
                        .stdout
                }
            };
            submodule.clone_submodules(&copy, pinned_by.and(Some(&head)))?;
        }
        Ok(())
    }

    /// Has git forget a worktree whose folder is gone.
    pub(crate) fn forget_worktree(&self, path: &Path) -> Result<()> {
        let _lock = self.lock_worktrees()?;
        let _ = self
            .git(&["worktree", "remove", "--force", "--force"])
            .argument(path)
            .run();
        Ok(())
    }
}

impl Snapshots {
    /// Has the run begin at this commit instead of HEAD. It must come before the first snapshot.
    pub(crate) fn begin_at(&self, commit: &str) -> Result<()> {
        self.set_note(CLEAN_COMMIT, commit)
    }

    pub(crate) fn start_commit(&self) -> Result<Option<String>> {
        Ok(self.start()?.commit)
    }

    /// The same store and notes, for the worktree at `path`.
    pub(crate) fn at(&self, path: &Path) -> Result<Self> {
        Ok(match &self.repository {
            Some(_) => {
                self.of(Repository::at(path)?.ok_or_else(|| AdapterError::WorkspaceGone(path.to_owned()))?)
            }
            None => Self {
                root: path.to_owned(),
                ..self.clone()
            },
        })
    }

    /// Fills the empty folder `path`. It gets the files of `tree`, or else only those that are committed. That of a branch gets
    /// `tree` only from [`finish_worktree`](Self::finish_worktree).
    pub(crate) fn add_worktree(&self, path: &Path, tree: Option<&str>) -> Result<()> {
        let worktree = match &self.repository {
            Some(repository) => {
                let clean = self.note(CLEAN_COMMIT);
                let commit = match self.note(LAST_COMMIT).or(clean.clone()) {
                    Some(commit) => commit,
                    None => self.start()?.commit.ok_or(AdapterError::NoCommit)?,
                };
                let worktree = self.of(repository.add_worktree(path, &commit, clean.is_some())?);
                worktree.start()?;
                worktree
            }
            None => self.at(path)?,
        };
        // A branch's set-up is meant for a commit's files, which lack its own edits.
        let Some(tree) = tree.filter(|_| !worktree.began_at_commit()) else {
            return worktree.note_before_set_up();
        };
        let aside = tempfile::Builder::new()
            .prefix(".new")
            .tempdir_in(path.with_file_name(""))
            .at(path)?;
        worktree
            .prepare_replacement(&worktree.take_unnoted()?, tree, aside.path())?
            .carry_out()?;
        worktree.note_if_worktree(tree)?;
        worktree.note_before_set_up()
    }

    /// The latest snapshot of the run's worktree. The log does not have it until its call has been recorded.
    pub(crate) fn last_worktree_tree(&self) -> Option<String> {
        self.note(LAST_TREE)
    }

    pub(super) fn note_if_worktree(&self, tree: &str) -> Result<()> {
        if is_runs_worktree(&self.root) {
            self.set_note(LAST_TREE, tree)
        } else {
            Ok(())
        }
    }

    /// Sets a worktree's HEAD and index, and leaves its files alone.
    pub(super) fn move_worktree_to(&self, commit: &str) -> Result<()> {
        let Some(repository) = self.repository.as_ref().filter(|_| is_runs_worktree(&self.root)) else {
            return Ok(());
        };
        self.forget_staged();
        repository.git(&["read-tree", "--reset", "-i", commit]).run()?;
        repository
            .git(&["update-ref", "--no-deref", "HEAD", commit])
            .run()?;
        self.note_commit_if_worktree(commit)
    }

    /// Has a part's worktree count as beginning at this commit from now on.
    pub(crate) fn begin_again_at(&self, commit: &str) -> Result<()> {
        let _ = fs::remove_file(self.notes().join(super::snapshots::START));
        self.begin_at(commit)
            .and_then(|()| self.set_note(LAST_COMMIT, commit))
    }

    pub(super) fn note_commit_if_worktree(&self, commit: &str) -> Result<()> {
        if is_runs_worktree(&self.root) {
            self.set_note(LAST_COMMIT, commit)
        } else {
            Ok(())
        }
    }
}
