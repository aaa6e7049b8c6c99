//! Hashing a work tree without touching the user's index, branch or files.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gatefold_core::Hash;

use super::{Git, Repository};
use crate::error::{AdapterError, At, Result};

/// Begins the name of the index that was used last. A stamp of the user's index follows, then the tree.
const LAST_INDEX: &str = "index-";

/// An index of our own, and the repository that it is for.
struct Private<'a>(&'a Repository, &'a Path);

impl Repository {
    /// The hash of every file that git does not ignore. It is kept from garbage collection under the prefix `refs`,
    /// and the files of the first tree kept there count even once they are ignored.
    pub(crate) fn keep_tree(&self, refs: &str, scratch: &Path) -> Result<String> {
        fs::create_dir_all(scratch).at(scratch)?;
        let user_index = fs::metadata(&self.index)
            .map(|about| (about.len(), about.ino(), about.ctime(), about.ctime_nsec()));
        let stamp =
            format!("{LAST_INDEX}{:.16}-", Hash::of(format!("{refs} {:?}", user_index.ok()).as_bytes()));
        if let Some(tree) = self.unchanged_tree(scratch, &stamp) {
            return Ok(tree);
        }
        let folder = tempfile::tempdir_in(scratch).at(scratch)?;
        let index = folder.path().join("index");
        // The user's index spares us reading unchanged files. Git compares their times with the index's own,
        // so the copy must be no younger, or an edit made in the index's last second would go unseen.
        if let Ok(modified) = fs::metadata(&self.index).and_then(|about| about.modified()) {
            fs::copy(&self.index, &index).at(&index)?;
            File::open(&index).and_then(|copy| copy.set_modified(modified)).at(&index)?;
        }
        let (private, first) = (Private(self, &index), format!("{refs}first"));
        let mut lacks_files = false;
        while private.uncover(&mut lacks_files)? {}
        private.git(&["add", "--all", "--sparse"]).run()?;
        let has_first = private.add_newly_ignored(&first, &mut lacks_files)?;
        let tree = private.git(&["write-tree"]).text()?;

        if !has_first {
            self.git(&["update-ref", &first, &tree]).run()?;
        }
        self.keep(refs, &tree)?;
        last_indexes(scratch).for_each(|name| drop(fs::remove_file(scratch.join(name))));
        // A file that is gone is in no index, and git would not tell of its return if it is ignored.
        if lacks_files {
            return Ok(tree);
        }
        fs::rename(&index, scratch.join(format!("{stamp}{tree}"))).at(&index).map(|()| tree)
    }

    /// The last tree, if no file differs from the index that it was made from. That takes one run of git, not five.
    fn unchanged_tree(&self, scratch: &Path, stamp: &str) -> Option<String> {
        let name = last_indexes(scratch).find(|name| name.starts_with(stamp))?;
        let index = scratch.join(&name);
        let private = Private(self, &index);
        let question = ["ls-files", "-v", "-z", "--cached", "--modified", "--others", "--exclude-standard"];
        let is_same = private.git(&question).run().ok()?.split(|byte| *byte == 0).all(|entry| match entry {
            [] | [b'H', ..] => true,
            [b'S' | b's', b' ', path @ ..] => private.on_disk(path).is_none(),
            _ => false,
        });
        // To git a missing index is an empty one.
        (is_same && index.exists()).then(|| name[stamp.len()..].to_owned())
    }

    pub(crate) fn keep(&self, refs: &str, tree: &str) -> Result<()> {
        if self.common_dir.join(refs).join(tree).exists() {
            return Ok(());
        }
        // A power cut can leave a ref's lock file behind, and any other name keeps the tree as well.
        let keep = |name: &str| self.git(&["update-ref", &format!("{refs}{name}"), tree]).run();
        keep(tree).or_else(|_| keep(&format!("{tree}-{}", fastrand::u32(..)))).map(drop)
    }

    /// A log from elsewhere may name any text as a tree.
    pub(crate) fn check_tree(&self, tree: &str) -> Result<()> {
        let is_hash = tree.len() >= 40 && tree.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_there = is_hash && self.git(&["cat-file", "-e", &format!("{tree}^{{tree}}")]).run().is_ok();
        if is_there { Ok(()) } else { Err(AdapterError::UnknownTree(tree.to_owned())) }
    }

    /// Lets git collect the trees that were kept under `refs`.
    pub(crate) fn release_trees(&self, refs: &str) -> Result<()> {
        let deletions = self.git(&["for-each-ref", "--format=delete %(refname)", refs]).run()?;
        self.git(&["update-ref", "--stdin"]).input(&deletions)?.run().map(drop)
    }

    /// `format` is options of `git diff-tree`.
    pub(crate) fn diff(&self, from: &str, to: &str, format: &[&str]) -> Result<Vec<u8>> {
        self.git(&[&["diff-tree", "-r", "--find-renames"], format, &["--end-of-options", from, to]].concat())
            .run()
    }
}

fn last_indexes(scratch: &Path) -> impl Iterator<Item = String> {
    let names = fs::read_dir(scratch)
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|entry| entry.file_name().into_string());
    names.filter(|name| name.starts_with(LAST_INDEX))
}

impl Private<'_> {
    fn git(&self, arguments: &[&str]) -> Git {
        self.0.git(arguments).env("GIT_INDEX_FILE", self.1)
    }

    /// `entries` each end in a zero byte.
    fn update(&self, options: &[&str], entries: &[u8]) -> Result<()> {
        if !entries.is_empty() {
            self.git(&[&["update-index", "-z"], options].concat()).input(entries)?.run()?;
        }
        Ok(())
    }

    fn on_disk(&self, path: &[u8]) -> Option<fs::Metadata> {
        self.0.root.join(OsStr::from_bytes(path)).symlink_metadata().ok()
    }

    /// Has git look where it would not: at files that are marked as never changing, and into repositories that are
    /// not submodules. An edit there must void a review like any other. Returns whether there may be more to find.
    fn uncover(&self, lacks_files: &mut bool) -> Result<bool> {
        let listing = self
            .git(&["ls-files", "-v", "-z", "--cached", "--deleted", "--others", "--exclude-standard"])
            .run()?;
        let (mut marked, mut repositories) = (Vec::new(), Vec::new());
        for entry in listing.split(|byte| *byte == 0) {
            match entry {
                [b'?', b' ', folder @ .., b'/'] => repositories.push(folder),
                [b'R' | b'r', ..] => *lacks_files = true,
                [b'h', b' ', path @ ..] => marked.extend([path, b"\0"].concat()),
                // What a sparse checkout leaves out has not been deleted.
                [b'S' | b's', b' ', path @ ..] if self.on_disk(path).is_some() => {
                    marked.extend([path, b"\0"].concat())
                }
                _ => {}
            }
        }
        self.update(&["--no-assume-unchanged", "--stdin"], &marked)?;
        self.update(&["--no-skip-worktree", "--stdin"], &marked)?;
        if repositories.is_empty() {
            return Ok(false);
        }
        // Git takes a folder for an ordinary one if the index has anything in it. `git add` drops the stand-in again.
        let empty = self.git(&["hash-object", "--stdin"]).text()?;
        let stand_in = |folder: &&[u8]| {
            [format!("100644 {empty}\t").as_bytes(), folder, b"/.gatefold-stand-in\0"].concat()
        };
        let before = fs::read(self.1).ok();
        self.update(&["--add", "--index-info"], &repositories.iter().flat_map(stand_in).collect::<Vec<_>>())?;
        // Git passes over a path that it will not have, and that folder would be found again for ever.
        Ok(fs::read(self.1).ok() != before)
    }

    /// A file that only became ignored must not look deleted, or applying the run would delete it. Returns false if
    /// there is no tree `first`.
    fn add_newly_ignored(&self, first: &str, lacks_files: &mut bool) -> Result<bool> {
        let question = ["diff-index", "--cached", "--name-only", "--diff-filter=D", "-z", first, "--"];
        let Ok(missing) = self.git(&question).run() else { return Ok(false) };
        // A path that leads through a link is no file of this checkout.
        let is_file = |path: &&[u8]| {
            let mut folders =
                path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(end, _)| &path[..end]);
            self.on_disk(path).is_some_and(|about| !about.is_dir())
                && folders.all(|folder| self.on_disk(folder).is_some_and(|about| about.is_dir()))
        };
        let kept: Vec<u8> = missing
            .split(|byte| *byte == 0)
            .filter(is_file)
            .flat_map(|path| [path, b"\0"].concat())
            .collect();
        *lacks_files |= kept != missing;
        self.update(&["--add", "--stdin"], &kept).map(|()| true)
    }
}
