//! The user's repository, and a run's private snapshots of its files.

mod apply;
mod branch;
mod change;
mod command;
mod commit;
mod copied_credentials;
mod copied_files;
mod credentials_in_settings;
mod entry;
mod fresh;
mod hashing;
mod head_cache;
mod ignored_work;
mod inspect;
mod installed_copies;
mod left_files;
pub(crate) mod logins;
mod merging;
mod notes;
mod object_cache;
mod originals;
mod outputs;
mod outside_edits;
mod pack;
mod private_files;
mod programs;
mod records;
mod replace;
mod replaced_work;
mod saved_versions;
mod set_up;
mod snapshots;
mod staging;
mod trees;
mod undone;
mod untracked;
mod users_credentials;
mod users_files;
mod weakened_tests;
mod worktree;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use apply::Merge;
pub use change::Change;
use command::Git;
pub(crate) use command::{REPOSITORY_VARIABLES, program_for};
pub use commit::Candidate;
pub(crate) use commit::{Committer, has_credential_name};
#[cfg(feature = "testing")]
pub(crate) use credentials_in_settings::credentials_in_settings;

pub(crate) use head_cache::HeadCache;
pub(crate) use installed_copies::StaleCopy;
pub(crate) use object_cache::ObjectCache;
pub use pack::SnapshotPack;
pub use replace::Replacement;
use serde::{Deserialize, Serialize};
pub(crate) use snapshots::Snapshots;
pub(crate) use undone::is_editors;
#[cfg(target_os = "linux")]
pub(crate) use untracked::is_generated;
pub(crate) use untracked::{TreePaths, committed_text};
pub(crate) use users_credentials::label_of;
pub(crate) use users_files::UsersFiles;
#[cfg(feature = "testing")]
pub(crate) use weakened_tests::settings_of;

use crate::error::{AdapterError, Result};
use crate::layout::checkout_of;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub(crate) root: PathBuf,
    /// This checkout's own git directory.
    pub(crate) git_dir: PathBuf,
    /// The git directory that all checkouts of the repository share.
    pub(crate) common_dir: PathBuf,
    /// Settings for every command. See [`Self::filters_from`].
    #[serde(default)]
    overrides: Vec<String>,
}

impl Repository {
    /// The repository that `folder` is in, if it is in one.
    pub(crate) fn discover(folder: &Path) -> Result<Option<Self>> {
        if !folder.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        let question = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
        ];
        let answer = match Git::new(folder, &question).run() {
            Err(AdapterError::Git { cause, .. }) if cause.contains("not a git repository") => {
                return Ok(None);
            }
            answer => answer?,
        };
        let paths = Vec::from_iter(
            answer
                .trim_ascii_end()
                .split(|byte| *byte == b'\n')
                .map(path_from),
        );
        let [root, git_dir, common_dir] = paths.try_into().map_err(|_| AdapterError::Git {
            command: "rev-parse".into(),
            cause: "its answer was not three paths; Gatefold needs git 2.38 or later".into(),
        })?;
        let mut repository = Self {
            root,
            git_dir,
            common_dir,
            overrides: Vec::new(),
        };
        if let Some(checkout) = checkout_of(&repository.root) {
            repository.overrides = repository.filters_from(checkout)?;
        }
        Ok(Some(repository))
    }

    /// The repository whose top is `folder`, if there is one.
    fn at(folder: &Path) -> Result<Option<Self>> {
        if !folder.join(".git").exists() {
            return Ok(None);
        }
        Ok(Self::discover(folder)?.filter(|found| found.root == folder))
    }

    /// A git command with an explicit `GIT_DIR`, so that git cannot fall back to a repository in a parent
    /// folder.
    fn git(&self, arguments: &[&str]) -> Git {
        Git::new(&self.root, arguments)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.root)
            .settings(&self.overrides)
    }

    /// Whether git would still find this repository from its folder.
    pub(crate) fn is_intact(&self) -> bool {
        let link = self.root.join(".git");
        self.git_dir.is_dir()
            && if self.git_dir == self.common_dir {
                link.exists()
            } else {
                link.is_file()
            }
    }

    /// None before the first commit.
    pub(crate) fn head(&self) -> Option<String> {
        self.git(&["rev-parse", "--quiet", "--verify", "HEAD"])
            .text()
            .ok()
    }

    /// Empty for a detached HEAD.
    fn current_branch(&self) -> String {
        self.git(&["branch", "--show-current"]).text().unwrap_or_default()
    }

    /// The HEAD commit, if no branch or tag contains it.
    pub(crate) fn loose_head(&self) -> Option<String> {
        let loose = self
            .git(&[
                "rev-list",
                "--max-count=1",
                "HEAD",
                "--not",
                "--branches",
                "--tags",
                "--remotes",
            ])
            .text();
        loose.ok().filter(|commit| !commit.is_empty())
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", older, newer])
            .run()
            .is_ok()
    }

    /// The tracked files whose changes are not committed.
    pub(crate) fn modified_files(&self) -> Result<Vec<PathBuf>> {
        let status = self
            .git(&[
                "status",
                "--porcelain",
                "-z",
                "--no-renames",
                "--untracked-files=no",
            ])
            .run()?;
        // Each is two letters, a space and the path.
        Ok(fields(&status)
            .filter_map(|entry| entry.get(3..))
            .map(path_from)
            .collect())
    }

    /// The submodules that are checked out, each with its path.
    fn submodules(&self) -> Result<Vec<(PathBuf, Self)>> {
        let index = self.git(&["ls-files", "--stage", "-z"]).run()?;
        let links = fields(&index).filter(|entry| entry.starts_with(entry::SUBMODULE.as_bytes()));
        self.checked_out(links.map(|entry| path_from(after_tab(entry))))
    }

    /// The submodules that are at another commit than in `other`, or that only this checkout has.
    pub(crate) fn submodules_unlike(&self, other: &Self) -> Result<Vec<PathBuf>> {
        let mut unlike = Vec::new();
        for (path, inner) in self.submodules()? {
            if Self::at(&other.root.join(&path))?.is_none_or(|other| other.head() != inner.head()) {
                unlike.push(path);
            }
        }
        Ok(unlike)
    }

    fn checked_out(&self, submodules: impl Iterator<Item = PathBuf>) -> Result<Vec<(PathBuf, Self)>> {
        let mut found = Vec::new();
        for path in submodules {
            if let Some(inner) = Self::at(&self.root.join(&path))? {
                self.refuse_filters_of(&inner)?;
                found.push((path, inner));
            }
        }
        Ok(found)
    }

    /// Those of `paths` that git ignores. They need not exist.
    pub(crate) fn ignored(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let question = self
            .git(&["check-ignore", "-z", "--stdin"])
            .input(&path_list(paths));
        let answer = question.and_then(|git| git.output(1)).map(|output| output.stdout);
        fields(&answer.unwrap_or_default()).map(path_from).collect()
    }

    /// `kind` is a type of `git config`, such as `path` or `bool`. None if the setting is not set.
    pub(crate) fn setting(&self, name: &str, kind: &str) -> Option<String> {
        self.git(&["config", &format!("--type={kind}"), name]).text().ok()
    }

    pub(crate) fn user_name(&self) -> Option<String> {
        self.git(&["config", "user.name"]).text().ok()
    }

    /// Deletes the refs whose names begin with `prefix`.
    pub(crate) fn delete_refs(&self, prefix: &str) -> Result<()> {
        let deletions = self
            .git(&["for-each-ref", "--format=delete %(refname)", prefix])
            .run()?;
        self.git(&["update-ref", "--stdin"])
            .input(&deletions)?
            .run()
            .map(drop)
    }
}

/// The fields of what git prints with `-z`.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

fn after_tab(entry: &[u8]) -> &[u8] {
    entry.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default()
}

pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Paths as git reads them with `-z`.
pub(crate) fn path_list(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
        .collect()
}

/// The paths as text, for the log and for notes.
fn names(paths: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    paths
        .into_iter()
        .map(|path| path.to_string_lossy().into_owned())
        .collect()
}
