//! Changes during a call that were undone before its end, and so show in neither of its trees.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use gatefold::internal::UndoneEdits;
use gatefold_core::Time;

use super::hashing::EDITORS_FILES;
use super::untracked::is_source;
use super::{Snapshots, TreePaths, fields, names, path_from, path_list};
use crate::error::Result;
use crate::walk::{changed_at, was_moved};

/// Vim makes and removes a file of this name whenever it saves.
const VIM_PROBE: &str = "4913";

impl Snapshots {
    /// The folders in which a change could show in a snapshot.
    #[cfg(target_os = "linux")]
    pub(crate) fn folders_to_watch(&self, tree: &TreePaths) -> Result<BTreeSet<PathBuf>> {
        let untracked = self
            .git(&["ls-files", "-z", "--others", "--exclude-standard", "--directory"])
            .run()?;
        let enters = |folder: &Path| tree.has_folder(folder) || !super::is_generated(&self.root.join(folder));
        let mut folders = BTreeSet::from_iter(tree.folders().map(Path::to_owned));
        for top in fields(&untracked)
            .map(path_from)
            .filter(|top| is_folder(top) && enters(top))
        {
            let inside = crate::walk::entries_below(&self.root, top.clone(), enters);
            folders
                .extend(inside.filter_map(|(path, is_folder)| (is_folder && enters(&path)).then_some(path)));
            folders.insert(top);
        }
        Ok(folders)
    }

    /// Sorts out what a watcher has seen: the paths that had more than one state. A folder's path ends in `/`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(crate) fn undone_among(
        &self,
        [before, after]: [&str; 2],
        varied: BTreeSet<PathBuf>,
    ) -> Result<UndoneEdits> {
        if varied.is_empty() {
            return Ok(UndoneEdits::default());
        }
        let (changes, in_tree) = (self.changes(before, after, &["-t"])?, self.paths_of(after)?);
        let tracked = self.tracked_files()?;
        let is_tracked = |path: &PathBuf| {
            tracked
                .range(path.clone()..)
                .next()
                .is_some_and(|file| file.starts_with(path))
        };
        // A folder that came and went stands for all that was in it.
        let is_gone = |path: &PathBuf| {
            self.root.join(path).symlink_metadata().is_err()
                && self.root.join(path).parent().is_some_and(Path::is_dir)
        };
        let sources = BTreeSet::from_iter(
            varied
                .iter()
                .filter(|path| {
                    is_source(path) && !has_random_name(path) && !path.ancestors().any(is_temporary)
                })
                .cloned(),
        );
        let unchanged = varied
            .into_iter()
            .filter(|path| !changes.contains_key(path) || (in_tree.has(path) && is_folder(path)));
        let (mut own, mut others): (Vec<_>, Vec<_>) = unchanged.partition(|path| in_tree.has(path));
        others.retain(|path| is_gone(path) && !is_editors(path));
        own.extend(others.extract_if(.., |path| is_tracked(path)));
        let (random, plain): (Vec<_>, Vec<_>) = self
            .not_ignored(others)?
            .into_iter()
            .partition(|path| has_random_name(path));
        let has_source = |path: &PathBuf| {
            let in_folder = || {
                is_folder(path)
                    && in_tree
                        .files()
                        .any(|file| file.starts_with(path) && is_source(file))
            };
            let is_own = in_tree.has(path) && !path.ancestors().any(is_temporary);
            sources
                .range(path.clone()..)
                .next()
                .is_some_and(|file| file.starts_with(path))
                || (is_own && (is_source(path) || in_folder()))
        };
        let (paths, outputs): (Vec<_>, Vec<_>) = own
            .into_iter()
            .chain(plain)
            .partition(|path| is_tracked(path) || has_source(path));
        let temporary = BTreeSet::from_iter(
            outputs
                .into_iter()
                .chain(random.iter().map(|path| pattern_of(path))),
        );
        Ok(UndoneEdits {
            paths: names(paths),
            temporary: names(temporary),
        })
    }

    pub(super) fn not_ignored(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        // With the index, git refuses a path in a submodule.
        let question = self.git(&["check-ignore", "--no-index", "-z", "--stdin"]);
        let literal = paths.iter().map(|path| Path::new(".").join(path));
        let answer = question.input(&path_list(literal))?.output(1)?.stdout;
        let ignored = BTreeSet::from_iter(fields(&answer).map(path_from));
        paths.retain(|path| !ignored.contains(&Path::new(".").join(path)));
        Ok(paths)
    }

    /// See [`gatefold::Workspace::rewritten`].
    pub(crate) fn rewritten(
        &self,
        before: &str,
        after: &TreePaths,
        during: &RangeInclusive<Time>,
        is_review: bool,
    ) -> Result<Vec<String>> {
        let is_written =
            |path: &&Path| changed_at(&self.root.join(path)).is_some_and(|time| during.contains(&time));
        // Moving a folder leaves no mark on its files.
        let (moved, used): (BTreeSet<_>, BTreeSet<_>) = after
            .folders()
            .filter(is_written)
            .partition(|folder| was_moved(&self.root.join(folder)));
        let mut paths =
            BTreeSet::from_iter(after.files().filter(is_written).chain(moved).map(Path::to_owned));
        // A deleted file that has come back for a while leaves a mark only on the folder around it.
        if !used.is_empty() {
            let may_have_been_back = |file: &PathBuf| {
                let around = file.ancestors().find(|path| after.has(path));
                around.is_some_and(|folder| used.contains(folder))
                    && self.root.join(file).symlink_metadata().is_err()
            };
            paths.extend(self.tracked_files()?.into_iter().filter(may_have_been_back));
        }
        paths.remove(Path::new(""));
        // A review makes no files of its own. An editor's file or an ignored one explains a change to its folder.
        if is_review {
            let has_new_entry = |folder: &Path| {
                let entries = std::fs::read_dir(self.root.join(folder))
                    .into_iter()
                    .flatten()
                    .flatten();
                entries
                    .filter_map(|entry| entry.metadata().ok()?.created().ok())
                    .any(|made| made >= (*during.start()).into())
            };
            paths.extend(
                used.iter()
                    .filter(|folder| !has_new_entry(folder))
                    .map(|folder| folder.join("*")),
            );
        }
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // The call may have ended long ago, and a later edit shows in the next snapshot.
        for [from, to] in [[before, &after.tree], [&after.tree, &self.take()?]] {
            let changes = self.changes(from, to, &["-t"])?;
            paths.retain(|path| !changes.contains_key(path));
        }
        Ok(names(paths))
    }
}

fn is_folder(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

pub(crate) fn is_editors(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let matches = |pattern: &&str| {
        glob::Pattern::new(&pattern.replace('\\', "")).is_ok_and(|pattern| pattern.matches(&name))
    };
    name == VIM_PROBE || name.contains("___jb_") || EDITORS_FILES.iter().any(matches)
}

/// Such as `tmpAbc` or `vite.config.ts.timestamp-1700000000.mjs`, which is another name in each run.
fn has_random_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let digits = name.matches(|c: char| c.is_ascii_digit()).count();
    let has_mixed_case = name
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    // A word with a number, such as `fix2` or `s3utils2.py`, is a name that somebody chose.
    let has_inner_digit = name
        .as_bytes()
        .windows(2)
        .any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic());
    is_temporary(path) || digits > 2 || (!is_source(path) && (has_inner_digit || has_mixed_case))
}

fn is_temporary(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_start_matches(['.', '_']);
    name.starts_with("tmp") || name.split(['.', '-', '_']).next() == Some("temp")
}

/// Keeps only what a command's temporary files have in common from one run to the next.
fn pattern_of(path: &Path) -> PathBuf {
    let extension = path.extension().filter(|_| is_source(path));
    path.with_file_name("*")
        .with_extension(extension.unwrap_or_default())
}
