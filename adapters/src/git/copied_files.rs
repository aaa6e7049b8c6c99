//! Files that a call has made equal to one of the user's uncommitted or ignored files. Only the user knows whether such a file is private.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use gatefold_core::Baseline;

use super::originals::Originals;
use super::private_files::name_of;
use super::saved_versions::SavedVersion;
use super::{Repository, Snapshots};
use crate::error::Result;
use crate::writes::{Authors, Move};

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
        (authors, saved): (&Authors, &[SavedVersion]),
        ignored: &dyn Fn() -> Result<Vec<(PathBuf, PathBuf)>>,
    ) -> Result<()> {
        let changes = self.changes(before, after, &[])?;
        if changes.values().all(|change| change.new.is_none()) || self.repository.is_none() {
            return Ok(());
        }
        let uncommitted = self.changes(&self.start()?.tree, &self.without_run(baseline)?.tree, &[])?;
        let written = Vec::from_iter(changes.iter().filter_map(|(path, change)| {
            let entry = change
                .new
                .as_ref()
                .filter(|entry| entry.is_file() && !uncommitted.contains_key(path))?;
            Some((path, entry, change.old.is_none()))
        }));
        let (private, mut ignored) = (self.private_files(), ignored()?);
        self.add_copies(self.files_with_credentials(
            written.iter().map(|(path, ..)| *path),
            &ignored,
            before,
        ))?;

        // Each blob has its file's name, and whether it was there before the call.
        let (mut by_blob, copies) = (HashMap::<_, Vec<_>>::new(), self.copies());
        for (path, change) in &uncommitted {
            let during = changes.get(path);
            let earlier = during
                .and_then(|change| change.old.as_ref())
                .map(|entry| (entry, true));
            for (entry, is_old) in change
                .new
                .iter()
                .map(|entry| (entry, during.is_none()))
                .chain(earlier)
            {
                by_blob
                    .entry(&entry.id)
                    .or_default()
                    .push((name_of(path), is_old));
            }
        }
        // An earlier copy may have outlasted its original.
        for (copy, original) in &copies {
            match changes.get(Path::new(copy)).map(|change| &change.old) {
                Some(Some(entry)) => by_blob
                    .entry(&entry.id)
                    .or_default()
                    .push((original.clone(), true)),
                Some(None) => {}
                None => ignored.push((original.into(), self.root.join(copy))),
            }
        }
        let originals = Originals::new(
            &self.root,
            written.iter().map(|(path, ..)| *path),
            &ignored,
            (authors, saved),
        );
        let twins = Vec::from_iter(written.iter().filter_map(|(path, entry, is_new)| {
            let mut equal = by_blob.get(&entry.id).into_iter().flatten();
            let uncommitted =
                equal.find(|(name, is_old)| *is_old || !originals.is_later(Path::new(name), path));
            let twin = uncommitted
                .map(|(name, _)| name.clone())
                .or_else(|| originals.of(path, *is_new))?;
            Some((*path, *entry, twin))
        }));
        if twins.is_empty() {
            return Ok(());
        }
        // What is committed, or what the run has written before, is no secret of the user's.
        let head = self.committed_tree(self.repository.as_ref().and_then(Repository::head).as_deref())?;
        let mut known = self.changes(&self.empty_tree()?, before, &[])?;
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
