//! Committing exactly one tree.

use gatefold_core::RunId;

use super::Repository;
use crate::error::{AdapterError, Result};

const TRAILER: &str = "Gatefold-Run";
const UNFINISHED_OPERATIONS: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

impl Repository {
    /// A recent commit that `run` has made of `tree`, in case a crash came before it was recorded.
    pub(crate) fn earlier_commit(&self, run: &RunId, tree: &str) -> Option<String> {
        let format = format!("--format=%H %T %(trailers:key={TRAILER},valueonly,separator=%x20)");
        let log = self.git(&["log", "--max-count=100", "--no-show-signature", &format]).text().ok()?;
        log.lines().find_map(|line| line.strip_suffix(&format!(" {tree} {run}"))).map(str::to_owned)
    }

    /// `tree` must be the present files. No hook runs, since a hook could change what is committed.
    pub(crate) fn commit(&self, run: &RunId, refs: &str, tree: &str, message: &str) -> Result<String> {
        if UNFINISHED_OPERATIONS.iter().any(|marker| self.git_dir.join(marker).exists()) {
            return Err(AdapterError::Git {
                command: "commit".into(),
                cause: "a merge or a rebase is under way".into(),
            });
        }
        let head = self.head();
        let commit = match &head {
            Some(head) if self.git(&["rev-parse", "HEAD^{tree}"]).text()? == tree => head.clone(),
            _ => {
                let parents: Vec<&str> = head.iter().flat_map(|head| ["-p", head]).collect();
                let message = format!("{}\n\n{TRAILER}: {run}\n", message.trim().replace('\0', ""));
                self.git(&[&["commit-tree", tree], &parents[..]].concat())
                    .input(message.as_bytes())?
                    .text()?
            }
        };
        // What was only staged would otherwise be nowhere.
        self.keep(refs, &self.git(&["write-tree"]).text()?)?;
        // The index first: after a crash in between, the files merely look staged.
        self.git(&["read-tree", "--reset", tree]).run()?;
        self.git(&[
            "update-ref",
            "-m",
            "gatefold: commit",
            "HEAD",
            &commit,
            head.as_deref().unwrap_or_default(),
        ])
        .run()?;
        Ok(commit)
    }
}
