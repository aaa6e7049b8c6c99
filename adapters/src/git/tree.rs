//! Hashing a work tree without touching the user's index, branch or files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gatefold::machine::RunId;

use super::Repository;
use crate::error::{At, Result};

impl Repository {
    /// The hash of every file that git does not ignore, kept from garbage collection on behalf of `run`.
    pub(crate) fn keep_tree(&self, run: &RunId, scratch: &Path) -> Result<String> {
        fs::create_dir_all(scratch).at(scratch)?;
        let private = tempfile::tempdir_in(scratch).at(scratch)?;
        let index = private.path().join("index");
        // The user's index spares us reading unchanged files. Git compares their times with the index's own,
        // so the copy must be no younger, or an edit made in the index's last second would go unseen.
        if let Ok(modified) = fs::metadata(&self.index).and_then(|about| about.modified()) {
            fs::copy(&self.index, &index).at(&index)?;
            File::open(&index).and_then(|copy| copy.set_modified(modified)).at(&index)?;
            self.look_at_hidden_files(&index)?;
        }
        self.git(&["add", "--all", "--sparse"]).env("GIT_INDEX_FILE", &index).run()?;
        let tree = self.git(&["write-tree"]).env("GIT_INDEX_FILE", &index).text()?;

        // A power cut can leave a ref's lock file behind, and any other name keeps the tree as well.
        let keep = |name: String| self.git(&["update-ref", &format!("{}{name}", refs_of(run)), &tree]).run();
        keep(tree.clone()).or_else(|_| keep(format!("{tree}-{}", fastrand::u32(..))))?;
        Ok(tree)
    }

    /// A file can be marked so that git never looks at it, and its edits must void a review all the same.
    fn look_at_hidden_files(&self, index: &Path) -> Result<()> {
        let listing = self.git(&["ls-files", "-v", "-z"]).env("GIT_INDEX_FILE", index).run()?;
        let mut hidden = Vec::new();
        for entry in listing.split_inclusive(|byte| *byte == 0) {
            let [tag, b' ', path @ .., 0] = entry else { continue };
            // What a sparse checkout leaves out has not been deleted.
            let is_there = || self.root.join(OsStr::from_bytes(path)).symlink_metadata().is_ok();
            if *tag == b'h' || (tag.eq_ignore_ascii_case(&b'S') && is_there()) {
                hidden.extend(&entry[2..]);
            }
        }
        for unmark in
            ["--no-assume-unchanged", "--no-skip-worktree"].into_iter().filter(|_| !hidden.is_empty())
        {
            self.git(&["update-index", unmark, "-z", "--stdin"])
                .env("GIT_INDEX_FILE", index)
                .input(&hidden)?
                .run()?;
        }
        Ok(())
    }

    /// Lets git collect the trees that were kept for `run`.
    pub(crate) fn release_trees(&self, run: &RunId) -> Result<()> {
        let deletions = self.git(&["for-each-ref", "--format=delete %(refname)", &refs_of(run)]).run()?;
        self.git(&["update-ref", "--stdin"]).input(&deletions)?.run().map(drop)
    }

    /// `format` is options of `git diff-tree`.
    pub(crate) fn diff(&self, from: &str, to: &str, format: &[&str]) -> Result<Vec<u8>> {
        self.git(&[&["diff-tree", "-r", "--find-renames"], format, &["--end-of-options", from, to]].concat())
            .run()
    }
}

fn refs_of(run: &RunId) -> String {
    format!("refs/gatefold/{run}/")
}
