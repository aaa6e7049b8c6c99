//! Hashing a work tree without touching the user's index, branch or files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gatefold::machine::RunId;
use serde::{Deserialize, Serialize};

use crate::error::{AdapterError, At, Result};

/// Settings that would run the user's programs for our private index, or leave files of it in their repository.
const OVERRIDES: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub(crate) root: PathBuf,
    /// This checkout's own git directory.
    pub(crate) git_dir: PathBuf,
    /// The one that all checkouts of the repository share.
    pub(crate) common_dir: PathBuf,
    index: PathBuf,
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // In a group of its own, Ctrl-C cannot stop it while it holds one of git's lock files.
    command.current_dir(folder).env("LC_ALL", "C").stdin(Stdio::null()).process_group(0);
    command.args(OVERRIDES.into_iter().flat_map(|setting| ["-c", setting]));
    command
}

fn run(mut command: Command, arguments: &[&str]) -> Result<Vec<u8>> {
    let failed = |cause| AdapterError::Git { command: arguments[0].to_owned(), cause };
    let ran = command.args(arguments).output().map_err(|error| failed(error.to_string()))?;
    if ran.status.success() {
        return Ok(ran.stdout.trim_ascii_end().to_vec());
    }
    Err(failed(format!("{} ({})", String::from_utf8_lossy(&ran.stderr).trim(), ran.status)))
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
        let answer = match run(git(folder), &question.split(' ').collect::<Vec<_>>()) {
            Err(AdapterError::Git { cause, .. }) if cause.contains("not a git repository") => {
                return Ok(None);
            }
            answer => answer?,
        };
        let paths: Vec<PathBuf> =
            answer.split(|byte| *byte == b'\n').map(|line| OsStr::from_bytes(line).into()).collect();
        let [root, git_dir, common_dir, index] = paths.try_into().map_err(|_| AdapterError::Git {
            command: "rev-parse".into(),
            cause: "its answer was not four paths; Gatefold needs git 2.31 or later".into(),
        })?;
        Ok(Some(Self { root, git_dir, common_dir, index }))
    }

    pub(crate) fn has_commit(&self) -> bool {
        run(git(&self.root), &["rev-parse", "--quiet", "--verify", "HEAD"]).is_ok()
    }

    pub(crate) fn user_name(&self) -> Option<String> {
        String::from_utf8(run(git(&self.root), &["config", "user.name"]).ok()?).ok()
    }

    /// The hash of every file that git does not ignore, kept from garbage collection on behalf of `run`.
    pub(crate) fn keep_tree(&self, run_id: &RunId, scratch: &Path) -> Result<String> {
        fs::create_dir_all(scratch).at(scratch)?;
        let private = tempfile::tempdir_in(scratch).at(scratch)?;
        let index = private.path().join("index");
        // The user's index spares us reading unchanged files. Git compares their times with the index's own,
        // so the copy must be no younger, or an edit made in the index's last second would go unseen.
        if let Ok(modified) = fs::metadata(&self.index).and_then(|about| about.modified()) {
            fs::copy(&self.index, &index).at(&index)?;
            File::open(&index).and_then(|copy| copy.set_modified(modified)).at(&index)?;
        }
        let privately = || {
            let mut command = git(&self.root);
            command.env("GIT_INDEX_FILE", &index);
            command
        };
        run(privately(), &["add", "--all"])?;
        let tree = String::from_utf8_lossy(&run(privately(), &["write-tree"])?).into_owned();

        // A power cut can leave a ref's lock file behind, and any other name keeps the tree as well.
        let keep = |name: String| {
            run(git(&self.root), &["update-ref", &format!("refs/gatefold/{run_id}/{name}"), &tree])
        };
        keep(tree.clone()).or_else(|_| keep(format!("{tree}-{}", fastrand::u32(..))))?;
        Ok(tree)
    }

    pub(crate) fn write_diff(&self, from: &str, to: &str, file: File) -> Result<()> {
        let mut command = git(&self.root);
        command.stdout(file);
        run(command, &["diff-tree", "--patch-with-stat", "--find-renames", "--end-of-options", from, to])
            .map(drop)
    }
}
