//! Writing out the versions of files that only a snapshot still has, for the trash.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gatefold_core::Baseline;

use super::Snapshots;
use super::change::{MixedFile, builds_on};
use super::entry::{Difference, Entry};
use crate::error::Result;

type Changes = BTreeMap<PathBuf, Difference>;

impl Snapshots {
    /// Saves the user's edits of the run's own lines that a call has overwritten, since no merge can put those back.
    /// `earlier` and `later` are the baselines before and after the call. A file may have been edited several times, so
    /// `to` gives a folder for 0, and for each outside edit during the call.
    pub(crate) fn write_overwritten_edits(
        &self,
        [earlier, later]: [&Baseline; 2],
        [before, after]: [&str; 2],
        to: &dyn Fn(usize) -> Result<PathBuf>,
    ) -> Result<()> {
        if later.outside_edits.is_empty() {
            return Ok(());
        }
        let mixed = self.without_run(later)?.mixed;
        let mut by_call = self.changes(before, after, &[])?;
        for (number, (from, saved)) in (1..).zip(&later.outside_edits[earlier.outside_edits.len()..]) {
            let mut edits = self.changes(from, saved, &[])?;
            // Among much other uncommitted work in its file, the loss of an edit would pass for a rewrite.
            let uncommitted = self.uncommitted_in(from)?;
            edits
                .retain(|path, _| mixed.contains_key(&*path.to_string_lossy()) || uncommitted.contains(path));
            // There the user has replaced their earlier edit themselves.
            by_call.retain(|path, change| edits.get(path).is_none_or(|edit| edit.old != change.old));
            if !edits.is_empty() {
                self.write_lost(edits, &self.changes(saved, after, &[])?, after, &|| to(number))?;
            }
        }
        let as_edit = |(path, MixedFile { runs, users }): (String, _)| {
            let [old, new] = [runs, users].map(|id| id.map(|id| Entry::file(id, false)));
            (path.into(), Difference { old, new })
        };
        let edits = self.without_run(earlier)?.mixed.into_iter().map(as_edit);
        self.write_lost(edits.collect(), &by_call, after, &|| to(0))
    }

    /// Saves those of the `edits` that the `later` changes do not build on. Those lead to the tree `after`.
    fn write_lost(
        &self,
        edits: Changes,
        later: &Changes,
        after: &str,
        to: &dyn Fn() -> Result<PathBuf>,
    ) -> Result<()> {
        let mut lost = Vec::new();
        for (path, Difference { old, new: users }) in edits {
            let Some(change) = later
                .get(&path)
                .filter(|_| users.as_ref().is_some_and(Entry::is_file))
            else {
                continue;
            };
            let [runs, theirs, new] = [&old, &users, &change.new].map(|entry| self.content(entry.as_ref()));
            if !builds_on(&runs?, &theirs?, &new?) {
                lost.push((path, users));
            }
        }
        if lost.is_empty() {
            return Ok(());
        }
        let paths = Vec::from_iter(lost.iter().map(|(path, _)| path));
        self.check_out(&self.edit(after, &lost)?, &paths, &to()?)
    }

    /// Saves the files that have been added or changed since the snapshot `tree`.
    pub(crate) fn write_changed_files(&self, tree: &str, to: &dyn Fn() -> Result<PathBuf>) -> Result<()> {
        let now = self.take()?;
        let mut changes = self.changes(tree, &now, &[])?;
        changes.retain(|_, change| change.new.is_some() && !change.is_of_submodule());
        if changes.is_empty() {
            return Ok(());
        }
        self.check_out(&now, &Vec::from_iter(changes.keys()), &to()?)
    }

    /// Saves each version of a user's file that `now` no longer has, in numbered folders under `to`.
    pub(crate) fn write_replaced_work(&self, baseline: &Baseline, now: &str, to: &Path) -> Result<()> {
        let at_start = (self.start()?.tree, baseline.tree.clone());
        for (number, (before, saved)) in
            (1..).zip([&at_start].into_iter().chain(baseline.outside_edits.iter()))
        {
            let own = self.changes(before, saved, &[])?;
            let later = self.changes(saved, now, &[])?;
            let own = own
                .iter()
                .filter(|(_, change)| change.new.is_some() && !change.is_of_submodule());
            let replaced = Vec::from_iter(own.map(|(path, _)| path).filter(|path| later.contains_key(*path)));
            self.check_out(saved, &replaced, &to.join(number.to_string()))?;
        }
        Ok(())
    }
}
