//! Comparing, editing and merging trees, one file at a time.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::entry::{Difference, Edit, Entry};
use super::{Git, Snapshots, fields, path_from, path_list};
use crate::error::{AdapterError, At, Result};

/// A batch is in memory as a whole.
const BLOBS_PER_BATCH: usize = 32;

/// What to do where both sides changed the same lines.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnConflict {
    GiveUp,
    TakeTheirs,
    WriteMarkers,
}

impl Snapshots {
    pub(super) fn empty_tree(&self) -> Result<String> {
        self.remember("empty", || {
            self.git(&["hash-object", "-t", "tree", "--stdin"]).text()
        })
    }

    /// The paths that differ between two trees. `options` are passed to `git diff-tree`.
    pub(super) fn changes(
        &self,
        from: &str,
        to: &str,
        options: &[&str],
    ) -> Result<BTreeMap<PathBuf, Difference>> {
        self.changes_in(from, to, options, &[])
    }

    /// As [`changes`](Self::changes), for the files that match `pathspecs`, or all if there is none.
    pub(super) fn changes_in(
        &self,
        from: &str,
        to: &str,
        options: &[&str],
        pathspecs: &[String],
    ) -> Result<BTreeMap<PathBuf, Difference>> {
        if from == to {
            return Ok(BTreeMap::new());
        }
        let question = [
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
        ];
        let trees = ["--end-of-options", from, to, "--"];
        let pathspecs = Vec::from_iter(pathspecs.iter().map(String::as_str));
        let listing = self.ask_about_objects(&[&question, options, &trees, &pathspecs].concat())?;
        let mut fields = fields(&listing);
        let mut changes = BTreeMap::new();
        // Each is ":OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS", and then its path.
        while let Some((about, path)) = fields.next().zip(fields.next()) {
            let about = String::from_utf8_lossy(&about[1..]);
            let [old_mode, new_mode, old, new, ..] = Vec::from_iter(about.split(' '))[..] else {
                continue;
            };
            let entry = |mode: &str, id: &str| {
                (mode != "000000").then(|| Entry {
                    mode: mode.into(),
                    id: id.into(),
                })
            };
            // A file that becomes a folder is listed twice.
            let change = changes
                .entry(path_from(path))
                .or_insert(Difference { old: None, new: None });
            change.old = change.old.take().or(entry(old_mode, old));
            change.new = change.new.take().or(entry(new_mode, new));
        }
        Ok(changes)
    }

    /// `tree` with these edits. A folder can only take the place of a submodule, or of nothing.
    pub(super) fn edit(&self, tree: &str, edits: &[Edit]) -> Result<String> {
        if edits.is_empty() {
            return Ok(tree.to_owned());
        }
        let scratch = self.scratch()?;
        let git = |arguments: &[&str]| {
            self.git(arguments)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git(&["read-tree", tree]).run()?;
        let files = edits
            .iter()
            .map(|(path, entry)| (path, entry.as_ref().filter(|entry| !entry.is_folder())));
        set_entries(git(&["update-index", "-z", "--index-info"]), files, tree.len())?;
        for (path, entry) in edits {
            if let Some(folder) = entry.as_ref().filter(|entry| entry.is_folder()) {
                git(&["read-tree"])
                    .argument(prefix(path))
                    .argument(&folder.id)
                    .run()?;
            }
        }
        git(&["write-tree"]).text()
    }

    /// Writes these files of `tree` under the folder `to`, as a checkout would.
    pub(super) fn check_out(&self, tree: &str, paths: &[&PathBuf], to: &Path) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let scratch = self.scratch()?;
        let git = |arguments: &[&str]| {
            self.git(arguments)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
        };
        git(&["read-tree", tree]).run()?;
        git(&["checkout-index", "-z", "--stdin"])
            .argument(prefix(to))
            .input(&path_list(paths))?
            .run()
            .map(drop)
    }

    /// The paths below `folder`, relative to it, each with its blob if it is a regular file.
    pub(crate) fn files_under(&self, tree: &str, folder: &Path) -> Result<Vec<(PathBuf, Option<String>)>> {
        let all = self.changes(&self.empty_tree()?, tree, &[])?.into_iter();
        let inside = all.filter_map(|(path, change)| {
            Some((
                path.strip_prefix(folder).ok()?.to_owned(),
                change.new.filter(Entry::is_file).map(|file| file.id),
            ))
        });
        Ok(inside.collect())
    }

    pub(crate) fn blob(&self, id: &str) -> Result<Vec<u8>> {
        Ok(self.ask_about_objects(&["cat-file", "blob", id])?.to_vec())
    }

    /// The blob's content. Empty unless the entry is a regular file.
    pub(super) fn content(&self, entry: Option<&Entry>) -> Result<Vec<u8>> {
        let file = entry.filter(|entry| entry.is_file());
        file.map_or(Ok(Vec::new()), |file| self.blob(&file.id))
    }

    /// Gives `visit` each item with the [content](Self::content) of its entry. One git reads many of them.
    pub(super) fn for_each_content<T>(
        &self,
        items: &[T],
        entry_of: impl Fn(&T) -> Option<&Entry>,
        mut visit: impl FnMut(&T, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let file_of = |item| entry_of(item).filter(|entry| entry.is_file());
        for batch in items.chunks(BLOBS_PER_BATCH) {
            let ids = String::from_iter(
                batch
                    .iter()
                    .filter_map(file_of)
                    .map(|file| format!("{}\n", file.id)),
            );
            let printed = self
                .git(&["cat-file", "--batch=%(objectsize)"])
                .input(ids.as_bytes())?
                .run()?;
            let mut rest = &printed[..];
            for item in batch {
                let content = match file_of(item) {
                    Some(file) => next_blob(&mut rest).ok_or_else(|| AdapterError::Git {
                        command: "cat-file".into(),
                        cause: format!("the object {} is missing", file.id),
                    })?,
                    None => &[],
                };
                visit(item, content)?;
            }
        }
        Ok(())
    }

    /// Merges the change from `base` to `theirs` into `ours`. The outer None is a conflict.
    pub(super) fn merge_file(
        &self,
        [base, ours, theirs]: [Option<&Entry>; 3],
        on_conflict: OnConflict,
    ) -> Result<Option<Option<Entry>>> {
        if ours == base || ours == theirs {
            return Ok(Some(theirs.cloned()));
        } else if theirs == base {
            return Ok(Some(ours.cloned()));
        }
        let (Some(base), Some(ours), Some(theirs)) = (base, ours, theirs) else {
            return Ok(None);
        };
        if !(base.is_file() && ours.is_file() && theirs.is_file()) {
            return Ok(None);
        }
        let mode = if ours.mode == base.mode {
            &theirs.mode
        } else {
            &ours.mode
        }
        .clone();
        let scratch = self.scratch()?;
        let mut merge = self.git(&[
            "merge-file",
            "--stdout",
            "-L",
            "your files",
            "-L",
            "before",
            "-L",
            "the run",
        ]);
        if on_conflict == OnConflict::TakeTheirs {
            merge = merge.argument("--theirs");
        }
        for (name, entry) in [("ours", ours), ("base", base), ("theirs", theirs)] {
            let path = scratch.path().join(name);
            fs::write(&path, self.content(Some(entry))?).at(&path)?;
            merge = merge.argument(path);
        }
        // The status is the number of conflicts, up to 127. It is 255 for a file that is not text.
        let merged = merge.output(255)?;
        let most_conflicts = if on_conflict == OnConflict::WriteMarkers {
            127
        } else {
            0
        };
        if merged.status.code() > Some(most_conflicts) {
            return Ok(None);
        }
        let id = self
            .git(&["hash-object", "-w", "--stdin"])
            .input(&merged.stdout)?
            .text()?;
        Ok(Some(Some(Entry { mode, id })))
    }

    /// Takes the base, ours and theirs. None if they conflict.
    pub(crate) fn merge_cleanly(&self, trees: [&str; 3]) -> Result<Option<String>> {
        let (merged, conflicts) = self.merge_by_path(trees, OnConflict::GiveUp)?;
        Ok(conflicts.is_empty().then_some(merged))
    }

    /// Merges the change from `base` to `theirs` into `ours`, without rename detection. Returns the tree and
    /// the conflicting paths, which keep their content from `ours` unless markers can be written.
    pub(super) fn merge_by_path(
        &self,
        [base, ours, theirs]: [&str; 3],
        on_conflict: OnConflict,
    ) -> Result<(String, Vec<PathBuf>)> {
        let own = self.changes(base, ours, &[])?;
        let mut edits = Vec::new();
        let mut conflicts = Vec::new();
        for (path, Difference { old, new }) in self.changes(base, theirs, &[])? {
            let sides = [
                old.as_ref(),
                own.get(&path).map_or(&old, |own| &own.new).as_ref(),
                new.as_ref(),
            ];
            let mut merged = self.merge_file(sides, OnConflict::GiveUp)?;
            if merged.is_none() {
                conflicts.push(path.clone());
            }
            if merged.is_none() && on_conflict != OnConflict::GiveUp {
                merged = self.merge_file(sides, on_conflict)?;
            }
            if let Some(entry) = merged {
                edits.push((path, entry));
            }
        }
        Ok((self.edit(ours, &edits)?, conflicts))
    }
}

/// Gives `git update-index -z --index-info` its entries. Object ids have `id_length` digits.
pub(super) fn set_entries<'a>(
    update_index: Git,
    entries: impl Iterator<Item = (&'a PathBuf, Option<&'a Entry>)>,
    id_length: usize,
) -> Result<()> {
    let mut removals = Vec::new();
    let mut additions = Vec::new();
    for (path, entry) in entries {
        let (list, about) = match entry {
            Some(Entry { mode, id }) => (&mut additions, format!("{mode} {id}\t")),
            None => (&mut removals, format!("0 {}\t", "0".repeat(id_length))),
        };
        list.extend([about.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
    }
    update_index
        .input(&[removals, additions].concat())?
        .run()
        .map(drop)
}

pub(super) fn prefix(folder: &Path) -> OsString {
    let mut option = OsString::from("--prefix=");
    option.push(folder.join(""));
    option
}

/// Takes a size, a newline, that many bytes and another newline off the front of `printed`.
fn next_blob<'p>(printed: &mut &'p [u8]) -> Option<&'p [u8]> {
    let (size, rest) = printed.split_at(printed.iter().position(|byte| *byte == b'\n')?);
    let (blob, rest) = rest[1..].split_at_checked(std::str::from_utf8(size).ok()?.parse().ok()?)?;
    *printed = rest.get(1..)?;
    Some(blob)
}
