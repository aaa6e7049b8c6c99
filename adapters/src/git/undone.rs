//! Changes during a call that were undone before its end, and so show in neither of its trees.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use gatefold::internal::UndoneEdits;
use gatefold_core::Time;

use super::hashing::EDITORS_FILES;
use super::untracked::is_source;
use super::{Snapshots, TreePaths, fields, path_from, path_list};
use crate::error::Result;
use crate::walk::{changed_at, was_moved};

/// Vim makes and removes a file of this name whenever it saves.
const VIM_PROBE: &str = "4913";

impl Snapshots {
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
        let unchanged = varied
            .into_iter()
            .filter(|path| !changes.contains_key(path) || in_tree.has(path) && is_folder(path));
        let (mut paths, mut others): (Vec<_>, Vec<_>) = unchanged.partition(|path| in_tree.has(path));
        others.retain(|path| self.root.join(path).symlink_metadata().is_err() && !is_editors(path));
        let mut temporary = BTreeSet::new();
        if !others.is_empty() {
            let tracked = self.tracked_files()?;
            let is_tracked = |path: &PathBuf| {
                tracked
                    .range(path.clone()..)
                    .next()
                    .is_some_and(|file| file.starts_with(path))
            };
            paths.extend(others.extract_if(.., |path| is_tracked(path)));
            for path in self.not_ignored(others)? {
                if is_source(&path) && !has_temporary_name(&path) {
                    paths.push(path);
                } else {
                    temporary.insert(pattern_of(&path));
                }
            }
        }
        Ok(UndoneEdits {
            paths: names(paths),
            temporary: Vec::from_iter(temporary),
        })
    }

    fn not_ignored(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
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

fn names(paths: impl IntoIterator<Item = PathBuf>) -> Vec<String> {
    paths
        .into_iter()
        .map(|path| path.to_string_lossy().into_owned())
        .collect()
}

fn is_folder(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

pub(crate) fn is_editors(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let matches = |pattern: &&str| {
        glob::Pattern::new(&pattern.replace('\\', "")).is_ok_and(|pattern| pattern.matches(&name))
    };
    name == VIM_PROBE || EDITORS_FILES.iter().any(matches)
}

/// Such as `vite.config.ts.timestamp-1700000000.mjs`, which has another name in each run.
fn has_temporary_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("tmp") || name.starts_with('.') || name.matches(|c: char| c.is_ascii_digit()).count() > 1
}

/// Keeps only what a command's temporary files have in common from one run to the next.
fn pattern_of(path: &Path) -> String {
    let extension = path.extension().filter(|_| is_source(path));
    path.with_file_name("*")
        .with_extension(extension.unwrap_or_default())
        .to_string_lossy()
        .into_owned()
}
