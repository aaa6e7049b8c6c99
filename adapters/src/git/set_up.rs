//! What a worktree has that no commit does: the files and edits of `worktree_setup`, and agents' source files that were removed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gatefold_core::Time;

use super::entry::Entry;
use super::{Snapshots, names};
use crate::error::Result;
use crate::walk::{changed_at, entries_below, has_packages};

const SET_UP: &str = "set-up";
const BEFORE_SET_UP: &str = "before-set-up";
const REMOVED_SOURCES: &str = "removed-sources";

impl Snapshots {
    /// Call before a worktree is set up. It may have files of the run's already.
    pub(crate) fn note_before_set_up(&self) -> Result<()> {
        self.set_paths(BEFORE_SET_UP, self.uncommitted_paths()?)
    }

    /// Call once a worktree's set-up has ended.
    pub(crate) fn note_set_up(&self) -> Result<()> {
        let (before, earlier) = (self.paths_in(BEFORE_SET_UP), self.made_by_set_up());
        let mut made = self.uncommitted_paths()?;
        made.retain(|path| !before.contains(path) || earlier.contains(path));
        // Its time must be that of this set-up, even if the names are the same as the last one's.
        _ = std::fs::remove_file(self.notes().join(SET_UP));
        self.set_paths(SET_UP, made)
    }

    /// A folder of installed packages is one path, and so is another repository's `.git`.
    fn uncommitted_paths(&self) -> Result<Vec<String>> {
        let committed = self.paths_of(&self.start()?.tree)?;
        let enters = |folder: &Path| {
            committed.has_folder(folder)
                || !(folder.ends_with(".git") || has_packages(&self.root.join(folder)))
        };
        let paths =
            entries_below(&self.root, PathBuf::new(), enters).filter(|(path, _)| !committed.has(path));
        Ok(names(paths.map(|(path, _)| path)))
    }

    /// `present` without the lines that the set-up has added to `committed` to make `set_up`, where those are still there. Git's
    /// merge gives up on edits that only lie next to each other.
    pub(super) fn without_set_up(&self, [committed, set_up, present]: [&Entry; 3]) -> Result<Entry> {
        let diff = [
            "diff",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--unified=0",
            &committed.id,
            &set_up.id,
        ];
        let patch = self.git(&diff).run()?;
        let content = self.content(Some(present))?;
        let mut lines = Vec::from_iter(content.split_inclusive(|byte| *byte == b'\n'));
        let patch = Vec::from_iter(patch.split_inclusive(|byte| *byte == b'\n'));
        for hunk in patch.split(|line| line.starts_with(b"@@")).skip(1) {
            let side = |sign: u8| Vec::from_iter(hunk.iter().filter_map(|line| line.strip_prefix(&[sign])));
            let added = side(b'+');
            let places = Vec::from_iter(
                (0..lines.len()).filter(|start| !added.is_empty() && lines[*start..].starts_with(&added)),
            );
            if let [start] = places[..] {
                lines.splice(start..start + added.len(), side(b'-'));
            }
        }
        let id = self
            .git(&["hash-object", "-w", "--no-filters", "--stdin"])
            .input(&lines.concat())?
            .text()?;
        Ok(Entry {
            id,
            ..present.clone()
        })
    }

    /// The files and the folders.
    pub(crate) fn made_by_set_up(&self) -> BTreeSet<String> {
        self.paths_in(SET_UP)
    }

    pub(crate) fn set_up_at(&self) -> Option<Time> {
        changed_at(&self.notes().join(SET_UP))
    }

    pub(crate) fn note_removed_sources<'p>(&self, more: impl Iterator<Item = &'p PathBuf>) -> Result<()> {
        let mut paths = BTreeSet::from_iter(more.cloned());
        if paths.is_empty() {
            return Ok(());
        }
        paths.extend(self.paths_in(REMOVED_SOURCES).into_iter().map(PathBuf::from));
        self.set_paths(REMOVED_SOURCES, &paths)
    }

    /// Those that no command has made again, and no agent has written again.
    pub(crate) fn missing_sources(&self) -> Vec<PathBuf> {
        let removed = self.paths_in(REMOVED_SOURCES).into_iter().map(PathBuf::from);
        removed.filter(|path| !self.root.join(path).exists()).collect()
    }

    pub(super) fn forget_removed_sources(&self) -> Result<()> {
        self.set_note(REMOVED_SOURCES, "")
    }

    pub(super) fn set_paths(&self, note: &str, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let texts = paths
            .into_iter()
            .map(|path| path.as_ref().to_string_lossy().into_owned());
        self.set_note(note, &Vec::from_iter(texts).join("\0"))
    }

    pub(super) fn paths_in(&self, note: &str) -> BTreeSet<String> {
        self.note(note)
            .unwrap_or_default()
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }
}
