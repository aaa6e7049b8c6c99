//! What a worktree has that no commit does: the files and edits of `worktree_setup`, and agents' source files that were removed.

use std::collections::{BTreeSet, HashMap};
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
        let content = undo_hunks(&patch, &self.content(Some(present))?);
        let id = self
            .git(&["hash-object", "-w", "--no-filters", "--stdin"])
            .input(&content)?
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
}

fn lines_of(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Undoes each hunk whose added lines stand together in exactly one place of `content`.
fn undo_hunks(patch: &[u8], content: &[u8]) -> Vec<u8> {
    let lines = lines_of(content);
    let mut positions = HashMap::<_, Vec<_>>::new();
    for (position, line) in lines.iter().enumerate() {
        positions.entry(*line).or_default().push(position);
    }
    let mut replacements = vec![None; lines.len()];
    for hunk in lines_of(patch).split(|line| line.starts_with(b"@@")).skip(1) {
        let side = |sign: u8| Vec::from_iter(hunk.iter().filter_map(|line| line.strip_prefix(&[sign])));
        let added = side(b'+');
        // Searching from the rarest line keeps a lock file with thousands of hunks quick.
        let found = added
            .iter()
            .map(|line| positions.get(line).map_or(&[][..], Vec::as_slice));
        let Some((offset, found)) = found.enumerate().min_by_key(|(_, found)| found.len()) else {
            continue;
        };
        let starts = found.iter().filter_map(|position| position.checked_sub(offset));
        let places = starts.map(|start| start..start + added.len()).filter(|place| {
            lines[place.start..].starts_with(&added)
                && replacements[place.clone()].iter().all(Option::is_none)
        });
        if let [place] = &Vec::from_iter(places.take(2))[..] {
            replacements[place.clone()].fill(Some(Vec::new()));
            replacements[place.start] = Some(side(b'-').concat());
        }
    }
    let undone = replacements
        .iter()
        .zip(lines)
        .map(|(replacement, line)| replacement.as_deref().unwrap_or(line));
    Vec::from_iter(undone).concat()
}
