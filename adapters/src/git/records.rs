//! Runs' records in git, and reading a base branch.
//!
//! A record is a commit with one file, the run's export. Its ref is named after the tree that passed, so it is found
//! after a squash. No ref is ever changed, so two people's records cannot conflict, and no plain push or clone copies them.

use std::path::Path;

use super::Repository;
use crate::error::{At, Result};

const RECORDS: &str = "refs/gatefold-records";
const FILE: &str = "run.jsonl";

impl Repository {
    /// Pushes the record for each of `trees`. The same record always makes the same commit.
    pub fn push_record(&self, remote: &str, trees: &[&str], export: &[u8]) -> Result<()> {
        let blob = self
            .git(&["hash-object", "-w", "--no-filters", "--stdin"])
            .input(export)?
            .text()?;
        let folder = self
            .git(&["mktree"])
            .input(format!("100644 blob {blob}\t{FILE}\n").as_bytes())?
            .text()?;
        let mut commit = self.git(&[
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "The record of a Gatefold run",
            &folder,
        ]);
        for who in ["AUTHOR", "COMMITTER"] {
            for (what, value) in [
                ("NAME", "gatefold"),
                ("EMAIL", "gatefold@example.invalid"),
                ("DATE", "2000-01-01T00:00:00Z"),
            ] {
                commit = commit.env(&format!("GIT_{who}_{what}"), value);
            }
        }
        let commit = commit.text()?;
        let push = self.git(&[
            "push",
            "--quiet",
            "--no-follow-tags",
            "--no-recurse-submodules",
            "--",
            remote,
        ]);
        trees
            .iter()
            .fold(push, |push, tree| {
                push.argument(format!("{commit}:{RECORDS}/{tree}/{commit:.16}"))
            })
            .run()
            .map(drop)
    }

    pub fn has_remote(&self, remote: &str) -> bool {
        self.git(&["remote", "get-url", "--", remote]).run().is_ok()
    }

    pub fn fetch_records(&self, remote: &str, tree: &str) -> Result<()> {
        let refs = format!("{RECORDS}/{tree}/*");
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
        ];
        self.git(&[&options[..], &["--", remote, &format!("+{refs}:{refs}")]].concat())
            .run()
            .map(drop)
    }

    /// The refs of the records here that claim to be about `tree`.
    pub fn records_of(&self, tree: &str) -> Result<Vec<String>> {
        let refs = self
            .git(&[
                "for-each-ref",
                "--format=%(refname)",
                &format!("{RECORDS}/{tree}/"),
            ])
            .text()?;
        Ok(refs.lines().map(str::to_owned).collect())
    }

    pub fn read_record(&self, name: &str) -> Result<Vec<u8>> {
        self.git(&["cat-file", "blob", &format!("{name}:{FILE}")]).run()
    }

    /// The remote's default branch, or else the first of the usual ones that exists.
    pub fn default_base(&self, remote: &str) -> Option<String> {
        let of_remote = ["HEAD", "main", "master"].map(|name| format!("refs/remotes/{remote}/{name}"));
        let own = ["main", "master"].map(|name| format!("refs/heads/{name}"));
        of_remote
            .into_iter()
            .chain(own)
            .find(|name| self.commit_of(name).is_ok())
    }

    /// None if they have no common ancestor here, as in a shallow clone.
    pub fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        self.git(&["merge-base", "--end-of-options", one, other])
            .text()
            .ok()
    }

    /// Writes the commit's files at or under `paths` into `folder`.
    pub fn extract(&self, commit: &str, paths: &[&Path], folder: &Path) -> Result<()> {
        let scratch = tempfile::tempdir().at(folder)?;
        let git = |arguments: &[&str]| {
            self.git(arguments)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
                .env("GIT_LITERAL_PATHSPECS", "1")
        };
        git(&["read-tree", "--no-sparse-checkout", commit]).run()?;
        let files = paths
            .iter()
            .fold(git(&["ls-files", "-z", "--"]), |git, path| git.argument(path))
            .run()?;
        git(&["checkout-index", "--force", "-z", "--stdin"])
            .argument(super::trees::prefix(folder))
            .input(&files)?
            .run()
            .map(drop)
    }
}
