//! Creating and moving a run's branch, by compare-and-swap.

use std::fs;
use std::path::PathBuf;

use gatefold_core::Branch;

use super::snapshots::is_id;
use super::{Repository, fields, path_from};
use crate::error::{AdapterError, Result};
use crate::walk::paths_in;

const OTHER_NAME: &str = "choose another name with `apply --branch`, or undo that";

fn refusal(name: &str, why: impl std::fmt::Display) -> AdapterError {
    AdapterError::CannotCommit(format!("the branch {name:?} {why}"))
}

fn reference(name: &str) -> String {
    format!("refs/heads/{name}")
}

impl Repository {
    /// The id of the commit that `revision` names.
    pub fn commit_of(&self, revision: &str) -> Result<String> {
        self.refuse_ambiguous(revision)?;
        let found = self.git(&[
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ]);
        found
            .text()
            .map_err(|_| AdapterError::UnknownRevision(revision.to_owned()))
    }

    /// Git would take a tag before a branch of the same name, and anybody who can push a tag could choose the commit.
    fn refuse_ambiguous(&self, revision: &str) -> Result<()> {
        if is_id(revision) {
            return Ok(());
        }
        let name = revision.split(['~', '^', '@', ':']).next().unwrap_or_default();
        let full_names = ["tags", "heads", "remotes"].map(|kind| format!("refs/{kind}/{name}"));
        let exists = |full: &&String| self.git(&["show-ref", "--quiet", "--verify", full]).run().is_ok();
        match Vec::from_iter(full_names.iter().filter(exists))[..] {
            [one, other, ..] => Err(AdapterError::AmbiguousRevision([one.clone(), other.clone()])),
            _ => Ok(()),
        }
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(&[
            "rev-parse",
            "--verify",
            &format!("{}^{{tree}}", self.commit_of(commit)?),
        ])
        .text()
    }

    /// None if there is no such branch.
    pub fn tip_of(&self, name: &str) -> Option<String> {
        self.git(&["show-ref", "--hash", "--verify", &reference(name)])
            .text()
            .ok()
    }

    /// The branch `name` with its next commit on `from`. Without `from`, that is its tip, or HEAD for a new branch.
    ///
    /// Refuses now whatever would keep a commit from going on it, including a missing identity or signing key.
    pub fn plan_branch(&self, name: &str, from: Option<&str>) -> Result<Branch> {
        let is_valid = self
            .git(&["check-ref-format", "--branch", name])
            .text()
            .is_ok_and(|full| full == name);
        if !is_valid || name.starts_with("refs/") {
            return Err(AdapterError::BranchUnusable(
                name.into(),
                "is no name that git takes for a branch".into(),
            ));
        }
        let unusable = |why: String| AdapterError::BranchUnusable(name.into(), why);
        if let Ok(target) = self.git(&["symbolic-ref", "--quiet", &reference(name)]).text() {
            return Err(unusable(format!("is another name for {target}")));
        }
        let tip = self.tip_of(name);
        if tip.is_none() && from.is_none() {
            let of_remotes = self
                .git(&[
                    "for-each-ref",
                    "--count=1",
                    "--format=%(refname:short)",
                    &format!("refs/remotes/*/{name}"),
                ])
                .text()?;
            if !of_remotes.is_empty() {
                return Err(unusable(format!(
                    "exists only as {of_remotes}; say where it begins, with `--from {of_remotes}` or `--from HEAD`"
                )));
            }
        }
        let commit = match from {
            Some(from) => self.commit_of(from)?,
            None => tip.clone().or(self.head()).ok_or(AdapterError::NoCommit)?,
        };
        let branch = Branch {
            name: name.to_owned(),
            tree: self.tree_of(&commit)?,
            exists: tip.is_some(),
            commit,
        };
        if tip.is_some_and(|tip| tip != branch.commit) {
            return Err(unusable(format!(
                "exists, and is not at {:.12}, where the change begins",
                branch.commit
            )));
        }
        if let Some(folder) = self.checkout_with(name)? {
            return Err(unusable(format!("is checked out in {}", folder.display())));
        }
        self.swap(&branch, &branch.commit, "abort")
            .map_err(|error| unusable(format!("cannot be made: {error}")))?;
        self.write_commit(
            &branch,
            &branch.tree,
            "A trial of the identity and the signing key.\n",
        )?;
        Ok(branch)
    }

    /// The checkout that has the branch, or is rebasing it.
    fn checkout_with(&self, name: &str) -> Result<Option<PathBuf>> {
        let listing = self.git(&["worktree", "list", "--porcelain", "-z"]).run()?;
        let mut folder = &b""[..];
        for field in fields(&listing) {
            folder = field.strip_prefix(b"worktree ").unwrap_or(folder);
            if field.strip_prefix(b"branch ") == Some(reference(name).as_bytes()) {
                return Ok(Some(path_from(folder)));
            }
        }
        let mut git_dirs = paths_in(&self.common_dir.join("worktrees")).chain([self.common_dir.clone()]);
        let is_rebasing = |git_dir: &PathBuf| {
            ["rebase-merge/head-name", "rebase-apply/head-name"]
                .iter()
                .any(|file| {
                    fs::read_to_string(git_dir.join(file))
                        .is_ok_and(|rebased| rebased.trim_end() == reference(name))
                })
        };
        Ok(git_dirs.find(is_rebasing))
    }

    /// Makes a commit on top of the branch, without moving that. It is signed if `git commit` would sign it.
    pub(super) fn write_commit(&self, branch: &Branch, tree: &str, message: &str) -> Result<String> {
        let signs = self
            .setting("commit.gpgSign", "bool")
            .is_some_and(|signs| signs == "true");
        let signing = if signs { "--gpg-sign" } else { "--no-gpg-sign" };
        self.git(&["commit-tree", signing, "-p", &branch.commit, tree])
            .input(message.as_bytes())?
            .text()
    }

    /// `ending` is `commit`, or `abort` for a trial.
    fn swap(&self, branch: &Branch, to: &str, ending: &str) -> Result<()> {
        let name = reference(&branch.name);
        let change = if branch.exists {
            format!("update {name} {to} {}", branch.commit)
        } else {
            format!("create {name} {to}")
        };
        let update = self.git(&[
            "update-ref",
            "--no-deref",
            "--create-reflog",
            "-m",
            "gatefold: commit",
            "--stdin",
        ]);
        update
            .input(format!("start\n{change}\nprepare\n{ending}\n").as_bytes())?
            .run()
            .map(drop)
    }

    /// Refuses unless the branch is as the run expects it, and nobody is working on it.
    pub(super) fn move_branch(&self, branch: &Branch, to: &str) -> Result<()> {
        let name = &branch.name;
        let tip = self.tip_of(name);
        if tip.as_deref() == Some(to) {
            return Ok(());
        }
        if tip.as_ref() != branch.exists.then_some(&branch.commit) {
            return Err(refusal(
                name,
                format_args!(
                    "has been moved, made or deleted by somebody else or by another run; {OTHER_NAME}"
                ),
            ));
        }
        match self.checkout_with(name)? {
            Some(folder) => Err(refusal(
                name,
                format_args!("is checked out in {}; {OTHER_NAME}", folder.display()),
            )),
            None => self.swap(branch, to, "commit"),
        }
    }

    /// A commit with this tree and last line that is on the branch already, right after the commit that the run expects.
    pub(super) fn earlier_commit_on(&self, branch: &Branch, tree: &str, last_line: &str) -> Option<String> {
        let range = format!("{}..{}", branch.commit, self.tip_of(&branch.name)?);
        let log = self
            .git(&[
                "log",
                "-z",
                "--first-parent",
                "--no-show-signature",
                "--format=%H %T %P%n%B",
                &range,
                "--",
            ])
            .run()
            .ok()?;
        let oldest = String::from_utf8_lossy(fields(&log).last()?).into_owned();
        let (id, rest) = oldest.split_once(' ')?;
        let is_own = rest.starts_with(&format!("{tree} {}\n", branch.commit))
            && rest.lines().any(|line| line == last_line);
        is_own.then(|| id.to_owned())
    }
}
