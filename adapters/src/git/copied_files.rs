//! New files that equal one of the user's uncommitted or ignored files. Only the user knows whether such a file is private.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gatefold_core::Baseline;

use super::entry::Difference;
use super::private_files::name_of;
use super::{Repository, Snapshots};
use crate::error::Result;
use crate::walk::is_same_file;

pub(super) const COPIES: &str = "copied-files";
/// Files with fewer, such as `{}`, hide nothing.
const FEWEST_LETTERS: usize = 4;

impl Snapshots {
    /// The user's file, by its copy.
    pub(super) fn copies(&self) -> BTreeMap<String, String> {
        self.note(COPIES)
            .and_then(|note| serde_json::from_str(&note).ok())
            .unwrap_or_default()
    }

    fn add_copies(&self, more: Vec<(String, String)>) -> Result<()> {
        if more.is_empty() {
            return Ok(());
        }
        let mut copies = self.copies();
        copies.extend(more);
        self.set_note(COPIES, &serde_json::json!(copies).to_string())
    }

    pub(super) fn follow_copies(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        let copies = self.copies();
        let moved = moves
            .iter()
            .filter_map(|(from, to)| Some((name_of(to), copies.get(&name_of(from))?.clone())));
        self.add_copies(moved.collect())
    }

    /// Looks among the `changes` of a call that began on the tree `before`. `kept` has the ignored files as they were then.
    pub(super) fn note_copies(
        &self,
        baseline: &Baseline,
        (before, changes): (&str, BTreeMap<PathBuf, Difference>),
        kept: &Path,
    ) -> Result<()> {
        let mut added = changes;
        added.retain(|_, change| change.old.is_none());
        if added.is_empty() || self.repository.is_none() {
            return Ok(());
        }
        let uncommitted = self.changes(&self.start()?.tree, &self.without_run(baseline)?.tree, &[])?;
        let by_blob = BTreeMap::from_iter(
            uncommitted
                .iter()
                .filter_map(|(path, change)| Some((&change.new.as_ref()?.id, path))),
        );
        let private = self.private_files();
        let size = |file: PathBuf| Some(file.symlink_metadata().ok()?.len());
        let by_size = BTreeSet::from_iter(
            private
                .iter()
                .filter_map(|name| Some((size(kept.join(name))?, name.as_str()))),
        );
        let ignored_twin = |path: &Path| {
            let (file, length) = (self.root.join(path), size(self.root.join(path))?);
            let mut alike = by_size.range((length, "")..(length + 1, ""));
            alike
                .find(|(_, name)| is_same_file(&kept.join(name), &file))
                .map(|(_, name)| (*name).to_owned())
        };
        let twins = Vec::from_iter(added.iter().filter_map(|(path, change)| {
            let entry = change
                .new
                .as_ref()
                .filter(|entry| entry.is_file() && !uncommitted.contains_key(path))?;
            let twin = by_blob
                .get(&entry.id)
                .map(|own| name_of(own))
                .or_else(|| ignored_twin(path))?;
            Some((path, entry, twin))
        }));
        if twins.is_empty() {
            return Ok(());
        }
        // What is committed, or what the run has written before, is no secret of the user's.
        let head = self.committed_tree(self.repository.as_ref().and_then(Repository::head).as_deref())?;
        let mut known = self.changes(&self.empty_tree()?, before, &[])?;
        let copies = self.copies();
        known.retain(|path, _| {
            !uncommitted.contains_key(path)
                && !private.contains(&name_of(path))
                && !copies.contains_key(&name_of(path))
        });
        let public = known
            .into_values()
            .chain(self.changes(&self.empty_tree()?, &head, &[])?.into_values());
        let public = BTreeSet::from_iter(public.filter_map(|file| Some(file.new?.id)));
        let mut found = Vec::new();
        for (path, entry, twin) in twins
            .into_iter()
            .filter(|(_, entry, _)| !public.contains(&entry.id))
        {
            let content = self.content(Some(entry))?;
            let letters = content
                .iter()
                .filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
            found.extend((letters.count() >= FEWEST_LETTERS).then(|| (name_of(path), twin)));
        }
        self.add_copies(found)
    }
}
