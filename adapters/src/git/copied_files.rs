//! Files that a call has made equal to one of the user's uncommitted or ignored files. Only the user knows whether such a file is private.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use gatefold_core::Baseline;

use super::private_files::name_of;
use super::{Repository, Snapshots};
use crate::error::Result;
use crate::walk::hash_of_file;
use crate::writes::{Fingerprint, Move, Writes};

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

    pub(super) fn follow_copies(&self, moves: &[Move]) -> Result<()> {
        let copies = self.copies();
        let moved = moves
            .iter()
            .filter_map(|Move { from, to, .. }| Some((name_of(to), copies.get(&name_of(from))?.clone())));
        self.add_copies(moved.collect())
    }

    /// Looks among the files that a call has added or changed since the tree `before`. `ignored` gives each version of the user's ignored files,
    /// with the file's name.
    pub(crate) fn note_copies(
        &self,
        baseline: &Baseline,
        [before, after]: [&str; 2],
        writes: &Writes,
        ignored: &dyn Fn() -> Result<Vec<(PathBuf, PathBuf)>>,
    ) -> Result<()> {
        let mut written = self.changes(before, after, &[])?;
        written.retain(|_, change| change.new.is_some());
        if written.is_empty() || self.repository.is_none() {
            return Ok(());
        }
        let uncommitted = self.changes(&self.start()?.tree, &self.without_run(baseline)?.tree, &[])?;
        let by_blob = BTreeMap::from_iter(
            uncommitted
                .iter()
                .filter_map(|(path, change)| Some((&change.new.as_ref()?.id, path))),
        );
        let (private, ignored) = (self.private_files(), ignored()?);
        let size = |file: &Path| Some(file.symlink_metadata().ok().filter(Metadata::is_file)?.len());
        let sizes = BTreeSet::from_iter(written.keys().filter_map(|path| size(&self.root.join(path))));
        let mut alike = BTreeMap::<_, HashMap<_, Vec<_>>>::new();
        for (name, file) in &ignored {
            if let Some(size) = size(file).filter(|size| sizes.contains(size))
                && let Some(hash) = hash_of_file(file)
            {
                alike
                    .entry(size)
                    .or_default()
                    .entry(hash)
                    .or_default()
                    .push((name, file));
            }
        }
        let ignored_twin = |path: &Path, is_new: bool| {
            let own = self.root.join(path);
            let mut equal = alike.get(&size(&own)?)?.get(&hash_of_file(&own)?)?.iter();
            // The user's watcher copies each edit into an ignored folder, so an edit is compared only with earlier versions of other files.
            let twin = equal.find(|(name, file)| is_new || (*name != path && **file != self.root.join(name)));
            twin.map(|(name, _)| name_of(name))
        };
        let saved_sizes = BTreeSet::from_iter(writes.from_outside.keys().map(|content| content.bytes));
        let saved_twin = |path: &Path| {
            let own = Some(self.root.join(path))
                .filter(|own| size(own).is_some_and(|size| saved_sizes.contains(&size)))?;
            let names = writes.from_outside.get(&Fingerprint::of(&own)?)?;
            names.iter().find(|name| *name != path).map(|name| name_of(name))
        };
        let twins = Vec::from_iter(written.iter().filter_map(|(path, change)| {
            let entry = change
                .new
                .as_ref()
                .filter(|entry| entry.is_file() && !uncommitted.contains_key(path))?;
            let twin = by_blob
                .get(&entry.id)
                .map(|own| name_of(own))
                .or_else(|| ignored_twin(path, change.old.is_none()))
                .or_else(|| saved_twin(path))?;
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
