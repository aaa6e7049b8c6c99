//! Running git.

mod apply;
mod change_files;
mod commit;
mod tree;
mod untracked;
mod worktree;

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde::{Deserialize, Serialize};

use crate::error::{AdapterError, Result};
pub use apply::Applied;

/// Settings that would run the user's programs for our private index, leave files of it in their repository, or
/// hide an edit.
const OVERRIDES: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.safecrlf=false",
    "core.ignoreStat=false",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub(crate) root: PathBuf,
    /// This checkout's own git directory.
    pub(crate) git_dir: PathBuf,
    /// The one that all checkouts of the repository share.
    pub(crate) common_dir: PathBuf,
    index: PathBuf,
}

/// One run of git.
struct Git {
    command: Command,
    name: String,
}

impl Git {
    fn new(folder: &Path, arguments: &[&str]) -> Self {
        let mut command = Command::new("git");
        // In a group of its own, Ctrl-C cannot stop it while it holds one of git's lock files.
        command.current_dir(folder).env("LC_ALL", "C").stdin(Stdio::null()).process_group(0);
        command.args(OVERRIDES.into_iter().flat_map(|setting| ["-c", setting])).args(arguments);
        Self { command, name: arguments[0].to_owned() }
    }

    fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    fn argument(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    /// Through a file, so that neither side can block on a full pipe.
    fn input(mut self, bytes: &[u8]) -> Result<Self> {
        let file = tempfile::tempfile()
            .and_then(|mut file| file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file));
        self.command.stdin(file.map_err(|error| self.failed(&error))?);
        Ok(self)
    }

    fn failed(&self, cause: &dyn std::fmt::Display) -> AdapterError {
        AdapterError::Git { command: self.name.clone(), cause: cause.to_string() }
    }

    /// Takes an exit status up to `highest` for an answer.
    fn output(mut self, highest: i32) -> Result<Output> {
        let ran = self.command.output().map_err(|error| self.failed(&error))?;
        if ran.status.code().is_some_and(|status| status <= highest) {
            return Ok(ran);
        }
        Err(self.failed(&format!("{} ({})", String::from_utf8_lossy(&ran.stderr).trim(), ran.status)))
    }

    fn run(self) -> Result<Vec<u8>> {
        Ok(self.output(0)?.stdout)
    }

    fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }
}

impl Repository {
    /// The repository that `folder` is in, if it is in one.
    pub(crate) fn discover(folder: &Path) -> Result<Option<Self>> {
        if !folder.ancestors().any(|above| above.join(".git").exists())
            && std::env::var_os("GIT_DIR").is_none()
        {
            return Ok(None);
        }
        let question =
            "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir --git-path index";
        let answer = match Git::new(folder, &question.split(' ').collect::<Vec<_>>()).run() {
            Err(AdapterError::Git { cause, .. }) if cause.contains("not a git repository") => {
                return Ok(None);
            }
            answer => answer?,
        };
        let lines = answer.trim_ascii_end().split(|byte| *byte == b'\n');
        let paths: Vec<PathBuf> = lines.map(|line| OsStr::from_bytes(line).into()).collect();
        let [root, git_dir, common_dir, index] = paths.try_into().map_err(|_| AdapterError::Git {
            command: "rev-parse".into(),
            cause: "its answer was not four paths; Gatefold needs git 2.38 or later".into(),
        })?;
        Ok(Some(Self { root, git_dir, common_dir, index }))
    }

    fn git(&self, arguments: &[&str]) -> Git {
        Git::new(&self.root, arguments)
    }

    /// None before the first commit.
    pub(crate) fn head(&self) -> Option<String> {
        self.git(&["rev-parse", "--quiet", "--verify", "HEAD"]).text().ok()
    }

    /// HEAD, if no branch or tag leads to it.
    pub(crate) fn loose_head(&self) -> Option<String> {
        let loose = self
            .git(&["rev-list", "--max-count=1", "HEAD", "--not", "--branches", "--tags", "--remotes"])
            .text();
        loose.ok().filter(|commit| !commit.is_empty())
    }

    pub(crate) fn is_dirty(&self) -> bool {
        self.git(&["status", "--porcelain"])
            .env("GIT_OPTIONAL_LOCKS", "0")
            .run()
            .is_ok_and(|changes| !changes.is_empty())
    }

    pub(crate) fn user_name(&self) -> Option<String> {
        self.git(&["config", "user.name"]).text().ok()
    }
}
