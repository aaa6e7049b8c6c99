//! The part of a call's change that somebody else has made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gatefold::internal::OutsideEdits;
use gatefold_core::Time;

use super::entry::{Difference, Edit, Entry};
use super::{Git, Repository, Snapshots, TreePaths, is_editors, names};
use crate::error::{At, Result};
use crate::walk::{changed_at, is_executable, is_same_to_git};
use crate::writes::{History, Move, Version, Writes};

/// A file's entries before and after each of its outside edits.
type EditsOfFiles = BTreeMap<PathBuf, Vec<[Option<Entry>; 2]>>;

const UNKNOWN_WRITES: &str = "unknown-writes";
const MOST_ARGUMENTS: usize = 500;

impl Snapshots {
    pub(crate) fn note_unknown_writes(&self) -> Result<()> {
        self.set_note(UNKNOWN_WRITES, "")
    }

    pub(crate) fn has_unknown_writes(&self) -> bool {
        self.note(UNKNOWN_WRITES).is_some()
    }

    /// Says that anybody may have made each change between the trees.
    pub(crate) fn unknown_writes(&self, before: &str, after: &str) -> Result<Writes> {
        Ok(Writes::mixed_in(self.changes(before, after, &[])?.into_keys()))
    }

    /// The call began on `before`, which was read at the time `since`, and ended on `after`.
    pub(crate) fn outside_edits(
        &self,
        writes: &Writes,
        (before, since): (&TreePaths, Time),
        after: &str,
    ) -> Result<OutsideEdits> {
        let changes = self.changes(&before.tree, after, &[])?;
        let mut edits = self.edits_of_written_files(writes, before, &changes)?;
        // Such a file can change what a snapshot has of others, without a write to those.
        let has_new_rules = changes
            .keys()
            .any(|path| path.ends_with(".gitignore") || path.ends_with(".gitattributes"));
        for path in moved_with_edits(writes, &edits, before) {
            if let Some(change) = changes.get(path) {
                edits
                    .entry(path.clone())
                    .or_default()
                    .push(self.inseparable_edit(change.new.clone())?);
            }
        }
        for (path, change) in changes {
            let is_untouched =
                has_new_rules && changed_at(&self.root.join(&path)).is_some_and(|time| time < since);
            if !writes.include(&path) && !is_untouched && !change.is_of_submodule() {
                edits.insert(path, vec![[change.old, change.new]]);
            }
        }
        let tree_of = |round: usize, side: usize| {
            let entries = edits
                .iter()
                .filter_map(|(path, own)| Some((path.clone(), own.get(round)?[side].clone())));
            let tree = self.edit(&before.tree, &Vec::<Edit>::from_iter(entries))?;
            self.keep(&tree).map(|()| tree)
        };
        let rounds = edits.values().map(Vec::len).max().unwrap_or(0);
        let trees = (0..rounds)
            .map(|round| Ok((tree_of(round, 0)?, tree_of(round, 1)?)))
            .collect::<Result<_>>()?;
        Ok(OutsideEdits {
            paths: names(edits.into_keys()),
            trees,
        })
    }

    fn edits_of_written_files(
        &self,
        writes: &Writes,
        before: &TreePaths,
        changes: &BTreeMap<PathBuf, Difference>,
    ) -> Result<EditsOfFiles> {
        let mut candidates = BTreeMap::new();
        for (path, history) in &writes.histories {
            let is_real = |edit: &&[Version; 2]| {
                **edit != [Version::AtStart, Version::Missing] || before.has_file(path)
            };
            let earlier = Vec::from_iter(history.edits.iter().filter(is_real));
            let left = history.left.as_ref().filter(|left| !self.is_on_disk(path, left));
            if !earlier.is_empty() || left.is_some() || (history.is_mixed && changes.contains_key(path)) {
                candidates.insert(path.clone(), (earlier, left, history.is_mixed));
            }
        }
        let is_in_trees = |path: &Path| before.has_file(path) || changes.contains_key(path);
        let unknown = candidates
            .keys()
            .filter(|path| !is_in_trees(path) && !is_editors(path));
        let not_ignored = BTreeSet::from_iter(self.not_ignored(unknown.cloned().collect())?);
        candidates.retain(|path, _| is_in_trees(path) || not_ignored.contains(path));
        if candidates.is_empty() {
            return Ok(EditsOfFiles::new());
        }

        let at_start = self.changes(&self.empty_tree()?, &before.tree, &[])?;
        let submodules = self.all_submodules()?;
        let first_found = candidates
            .values()
            .filter_map(|(earlier, ..)| match earlier.first()? {
                [Version::AtStart, Version::Copy(copy)] if !copy.is_symlink() => Some(copy),
                _ => None,
            });
        let unfiltered = self.unfiltered_entries(first_found.collect())?;
        let mut edits = EditsOfFiles::new();
        for (path, (earlier, left, is_mixed)) in candidates {
            let first = at_start.get(&path).and_then(|file| file.new.clone());
            let last = changes
                .get(&path)
                .map_or(first.clone(), |change| change.new.clone());
            let (owner, inside) = submodules
                .iter()
                .rev()
                .find_map(|(folder, own)| Some((own, path.strip_prefix(folder).ok()?)))
                .unwrap_or((self, &path));
            let entry = |version: &Version| match version {
                Version::AtStart => Ok(first.clone()),
                Version::Missing => Ok(None),
                Version::Copy(copy) if first.is_some() && unfiltered.get(copy) == first.as_ref() => {
                    Ok(first.clone())
                }
                Version::Copy(copy) => owner
                    .store(copy, inside, last.as_ref().or(first.as_ref()))
                    .map(Some),
            };
            let mut own = earlier
                .iter()
                .map(|[from, to]| Ok([entry(from)?, entry(to)?]))
                .collect::<Result<Vec<_>>>()?;
            if is_mixed {
                own.push(self.inseparable_edit(last.clone())?);
            } else if let Some(left) = left {
                own.push([entry(left)?, last.clone()]);
            }
            own.retain(|[from, to]| from != to);
            if !own.is_empty() {
                edits.insert(path, own);
            }
        }
        Ok(edits)
    }

    /// A save in a folder has the call copy each file that it changes there. One process finds those that nobody has edited.
    fn unfiltered_entries<'c>(&self, copies: Vec<&'c PathBuf>) -> Result<BTreeMap<&'c PathBuf, Entry>> {
        let mut entries = BTreeMap::new();
        for copies in copies.chunks(MOST_ARGUMENTS) {
            let hash = self.git(&["hash-object", "--no-filters", "--"]);
            let ids = copies.iter().fold(hash, Git::argument).text()?;
            for (copy, id) in copies.iter().zip(ids.lines()) {
                entries.insert(*copy, Entry::file(id.into(), is_executable(copy)));
            }
        }
        Ok(entries)
    }

    /// For a file whose version without the edit is unknown. An edit of a binary file conflicts with any other, which holds up
    /// a commit.
    fn inseparable_edit(&self, after: Option<Entry>) -> Result<[Option<Entry>; 2]> {
        let binary = self.git(&["hash-object", "-w", "--stdin"]).input(b"\0")?.text()?;
        Ok([Some(Entry::file(binary, false)), after])
    }

    fn is_on_disk(&self, path: &Path, version: &Version) -> bool {
        let file = self.root.join(path);
        match version {
            Version::Copy(copy) => is_same_to_git(copy, &file),
            _ => !file
                .symlink_metadata()
                .is_ok_and(|about| about.is_file() || about.is_symlink()),
        }
    }

    /// Each submodule comes before those inside it.
    fn all_submodules(&self) -> Result<Vec<(PathBuf, Self)>> {
        let mut all = Vec::new();
        for (path, repository) in self
            .repository
            .as_ref()
            .map_or(Ok(Vec::new()), |own| own.submodules())?
        {
            let own = self.of_submodule(&path, repository);
            let inner = own.all_submodules()?;
            all.push((path.clone(), own));
            all.extend(inner.into_iter().map(|(inner, own)| (path.join(inner), own)));
        }
        Ok(all)
    }

    /// Stores `copy` as a snapshot would store it at `path`. It gets the mode of `like` if git is set to ignore modes.
    fn store(&self, copy: &Path, path: &Path, like: Option<&Entry>) -> Result<Entry> {
        let hash = self.git(&["hash-object", "-w", "--stdin"]);
        if let Ok(target) = fs::read_link(copy) {
            return Ok(Entry::link(hash.input(target.as_os_str().as_bytes())?.text()?));
        }
        let filtered = hash
            .settings(self.settings()?.overrides)
            .argument("--path")
            .argument(path);
        let id = filtered.input(&fs::read(copy).at(copy)?)?.text()?;
        let ignores_modes =
            |repository: &Repository| repository.setting("core.fileMode", "bool").as_deref() == Some("false");
        let like = like.filter(|like| like.is_file() && self.repository.as_ref().is_some_and(ignores_modes));
        Ok(match like {
            Some(like) => Entry { id, ..like.clone() },
            None => Entry::file(id, is_executable(copy)),
        })
    }
}

/// The new names of the files that the call has renamed or linked after somebody else had saved them.
fn moved_with_edits<'w>(
    writes: &'w Writes,
    edits: &EditsOfFiles,
    before: &TreePaths,
) -> BTreeSet<&'w PathBuf> {
    let mut moved = BTreeSet::new();
    for Move { from, to, is_link } in &writes.moves {
        let is_ignored_and_saved = |history: &History| {
            !before.has_file(from)
                && history.is_touched
                && history.edits.iter().any(|[_, found]| *found != Version::Missing)
        };
        let has_edit = if *is_link {
            moved.contains(from)
        } else {
            moved.remove(from)
        };
        if has_edit
            || edits.contains_key(from)
            || writes.histories.get(from).is_some_and(is_ignored_and_saved)
        {
            moved.insert(to);
        }
    }
    moved
}
