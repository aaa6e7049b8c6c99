//! Files that a run has made equal to one of the user's uncommitted or ignored files. Only the user knows whether such a file is private.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gatefold_core::Baseline;

use super::copied_credentials::CredentialChanges;
use super::originals::Originals;
use super::private_files::name_of;
use super::{Snapshots, UsersFiles};
use crate::error::Result;
use crate::folder_cache::FolderCache;
use crate::layout::is_runs_worktree;
use crate::writes::{Authors, Move};

pub(super) const COPIES: &str = "copied-files";
/// Those among them that have only a credential of the user's. They are no copies once that is gone.
pub(super) const WITH_CREDENTIALS: &str = "files-with-credentials";
/// The latest tree whose copies are noted, and what it would be without the run.
const SEARCHED: &str = "searched-tree";
const WITHOUT_RUN: &str = "searched-without-run";
/// Files with fewer, such as `{}`, hide nothing.
const FEWEST_LETTERS: usize = 4;

impl Snapshots {
    /// The user's file, by its copy. A part's copies count for the whole run, into which they are merged.
    pub(super) fn copies(&self) -> BTreeMap<String, String> {
        self.of_run().json_note(COPIES).unwrap_or_default()
    }

    fn add_copies(&self, more: Vec<(String, String)>) -> Result<()> {
        self.of_run()
            .update_note(COPIES, |copies: &mut BTreeMap<_, _>| copies.extend(more))
    }

    pub(super) fn follow_copies(&self, moves: &[Move]) -> Result<()> {
        let copies = self.copies();
        let moved = moves
            .iter()
            .filter_map(|Move { from, to, .. }| Some((name_of(to), copies.get(&name_of(from))?.clone())));
        self.add_copies(moved.collect())
    }

    /// Call at each look. What a worktree begins with, such as an earlier run's change, is no new copy.
    pub(crate) fn note_first_tree(&self, tree: &str) -> Result<()> {
        self.remember(SEARCHED, || Ok(tree.to_owned())).map(drop)
    }

    /// Call before `tree` is recorded. In the checkout, copies are noted after each call instead, when its writes are known.
    pub(crate) fn note_copies_in_tree(
        &self,
        baseline: &Baseline,
        tree: &str,
        cache: &FolderCache,
    ) -> Result<()> {
        let before = self.note(SEARCHED).unwrap_or_else(|| baseline.tree.clone());
        let without_run = self.without_run(baseline)?.tree;
        if is_runs_worktree(&self.root) {
            let users = || self.users_files_in_checkout(cache);
            self.note_copies([&without_run, &before, tree], &Authors::default(), users)?;
        }
        self.set_note(WITHOUT_RUN, &without_run)?;
        self.set_note(SEARCHED, tree)
    }

    /// Searches the files that have been added or changed since the tree `before`.
    pub(crate) fn note_copies(
        &self,
        [without_run, before, after]: [&str; 3],
        authors: &Authors,
        users: impl FnOnce() -> Result<UsersFiles>,
    ) -> Result<()> {
        let changes = self.changes(before, after, &[])?;
        if changes.values().all(|change| change.new.is_none()) || self.repository.is_none() {
            return Ok(());
        }
        let users = users()?;
        let written = BTreeMap::from_iter(changes.iter().filter_map(|(path, change)| {
            let entry = change.new.as_ref().filter(|entry| entry.is_file())?;
            (!users.uncommitted.contains_key(path)).then_some((path, entry))
        }));
        let public = || self.public_trees([without_run, before], &users);
        self.note_credentials(self.files_with_credentials(&written, &changes, &users, public)?)?;

        let originals = Originals::new(&self.root, &changes, &users, &self.copies(), authors);
        let mut twins = Vec::from_iter(
            written
                .into_iter()
                .filter_map(|(path, entry)| Some((path, entry, originals.of(path, &changes[path])?))),
        );
        if twins.is_empty() {
            return Ok(());
        }
        let mut blobs = BTreeSet::new();
        for tree in public()? {
            let files = self.changes(&self.empty_tree()?, &tree, &[])?.into_values();
            blobs.extend(files.filter_map(|file| Some(file.new?.id)));
        }
        twins.retain(|(_, entry, _)| !blobs.contains(&entry.id));
        let mut found = Vec::new();
        self.for_each_content(
            &twins,
            |(_, entry, _)| Some(entry),
            |(path, _, twin), content| {
                let letters = content
                    .iter()
                    .filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
                found.extend((letters.count() >= FEWEST_LETTERS).then(|| (name_of(path), twin.clone())));
                Ok(())
            },
        )?;
        self.of_run()
            .update_note(WITH_CREDENTIALS, |files: &mut BTreeSet<String>| {
                found.iter().for_each(|(name, _)| _ = files.remove(name));
            })?;
        self.add_copies(found)
    }

    fn note_credentials(&self, CredentialChanges { gained, mut cleared }: CredentialChanges) -> Result<()> {
        if gained.is_empty() && cleared.is_empty() {
            return Ok(());
        }
        let (run, copies) = (self.of_run(), self.copies());
        run.update_note(WITH_CREDENTIALS, |files: &mut BTreeSet<String>| {
            files.extend(
                gained
                    .iter()
                    .map(|(name, _)| name.clone())
                    .filter(|name| !copies.contains_key(name)),
            );
            // Another part may have a copy under the same name.
            cleared.retain(|name| self.part.is_none() && files.remove(name));
        })?;
        run.update_note(COPIES, |copies: &mut BTreeMap<String, String>| {
            cleared.iter().for_each(|name| _ = copies.remove(name));
            copies.extend(gained);
        })
    }

    /// What is committed, or what the run has written before, is no secret of the user's.
    fn public_trees(&self, [without_run, before]: [&str; 2], users: &UsersFiles) -> Result<Vec<String>> {
        let mut trees = vec![
            users.committed.clone(),
            self.without_users_files(without_run, before)?,
        ];
        let run = self.of_run();
        if let (Some(_), Some(without_run), Some(tree)) =
            (&self.part, run.note(WITHOUT_RUN), run.note(SEARCHED))
        {
            trees.push(run.without_users_files(&without_run, &tree)?);
        }
        Ok(trees)
    }

    fn without_users_files(&self, without_run: &str, tree: &str) -> Result<String> {
        let named = self.private_files().into_iter().chain(self.copies().into_keys());
        let mut users = self.uncommitted_in(without_run)?;
        users.extend(named.map(Into::into));
        let paths = self.paths_of(tree)?;
        let removals = users.into_iter().filter(|path| paths.has_file(Path::new(path)));
        self.edit(tree, &Vec::from_iter(removals.map(|path| (path, None))))
    }
}
