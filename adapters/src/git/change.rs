//! Telling the run's own change from the user's uncommitted work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use gatefold_core::Baseline;
use serde::{Deserialize, Serialize};

use super::Snapshots;
use super::entry::{Difference, Entry, SUBMODULE};
use super::trees::OnConflict;
use crate::error::Result;

/// What the run itself has changed, as the difference between two trees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    pub from: String,
    pub to: String,
    /// The files as they would be without the run.
    pub without_run: String,
    /// The files in which the run has removed uncommitted work of the user's. That is no part of the change.
    pub reverted: Vec<PathBuf>,
    /// The submodules that the run has checked out. Their files are no part of it either.
    pub submodules: Vec<PathBuf>,
}

/// The files as they would be without the run.
#[derive(Serialize, Deserialize)]
pub(super) struct WithoutRun {
    pub(super) tree: String,
    /// The files in which somebody has edited what the run wrote. The tree does not have those edits.
    pub(super) mixed: BTreeMap<String, MixedFile>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct MixedFile {
    /// The blob before the first such edit.
    pub(super) runs: Option<String>,
    /// The blob after the last.
    pub(super) users: Option<String>,
}

impl Snapshots {
    pub(super) fn without_run(&self, baseline: &Baseline) -> Result<WithoutRun> {
        self.check_tree(&baseline.tree)?;
        let mut files = WithoutRun {
            tree: baseline.tree.clone(),
            mixed: BTreeMap::new(),
        };
        for (before, after) in baseline.outside_edits.iter() {
            let name = Self::note_name("edited", (&files.tree, &files.mixed, before, after));
            if let Some(known) = self.note(&name).and_then(|note| serde_json::from_str(&note).ok()) {
                files = known;
                continue;
            }
            [before, after]
                .into_iter()
                .try_for_each(|tree| self.check_tree(tree))?;
            let (tree, conflicts) = self.merge_by_path([before, &files.tree, after], OnConflict::GiveUp)?;
            let mut edited = self.changes(before, after, &[])?;
            for path in conflicts {
                let Some(Difference { old, new }) = edited.remove(&path) else {
                    continue;
                };
                let first = MixedFile {
                    runs: old.map(|entry| entry.id),
                    users: None,
                };
                let mixed = files
                    .mixed
                    .entry(path.to_string_lossy().into_owned())
                    .or_insert(first);
                mixed.users = new.map(|entry| entry.id);
            }
            files.tree = tree;
            self.set_note(&name, &serde_json::json!(files).to_string())?;
        }
        Ok(files)
    }

    /// `now` is the files as the run has left them.
    pub(crate) fn own_change(&self, baseline: &Baseline, now: &str) -> Result<Change> {
        let without_run = self.without_run(baseline)?.tree;
        self.check_tree(now)?;
        let changes = self.changes(&without_run, now, &[])?;
        let uncommitted = match self.repository.is_some() && !changes.is_empty() {
            true => self.changes(&self.start()?.tree, &without_run, &[])?,
            false => Default::default(),
        };
        let (mut change, mut from, mut to) = (Change::default(), Vec::new(), Vec::new());
        for (path, Difference { old: users, new }) in &changes {
            if change
                .submodules
                .last()
                .is_some_and(|submodule| path.starts_with(submodule))
            {
                continue;
            }
            let has_files = || {
                changes
                    .range(path.clone()..)
                    .nth(1)
                    .is_some_and(|(next, _)| next.starts_with(path))
            };
            if users.as_ref().is_some_and(|entry| entry.mode == SUBMODULE) && has_files() {
                to.push((path.clone(), users.clone()));
                change.submodules.push(path.clone());
            } else if let Some(Difference { old: committed, .. }) = uncommitted.get(path) {
                let kept = self.with_users_work([committed.as_ref(), users.as_ref(), new.as_ref()])?;
                change
                    .reverted
                    .extend((kept.is_none() || kept != *new).then(|| path.clone()));
                match kept {
                    Some(kept) => to.push((path.clone(), Some(kept))),
                    None => from.push((path.clone(), committed.clone())),
                }
            }
        }
        Ok(Change {
            from: self.edit(&without_run, &from)?,
            to: self.edit(now, &to)?,
            without_run,
            ..change
        })
    }

    /// The run's version of a file with uncommitted work, with those parts of that work put back that the run has only
    /// reverted. None if the run has gone back to the committed version, or has deleted the file.
    fn with_users_work(&self, versions: [Option<&Entry>; 3]) -> Result<Option<Entry>> {
        let [committed, users, runs] = versions;
        // Resolving a merge removes lines on purpose.
        if runs.is_some() && has_conflict_markers(&self.content(users)?) {
            return Ok(runs.cloned());
        }
        if runs == committed
            || ![users, runs]
                .iter()
                .all(|version| version.is_some_and(Entry::is_file))
        {
            return Ok(None);
        }
        if let Some(merged) = self.merge_file(versions, OnConflict::GiveUp)? {
            return Ok(merged);
        }
        if !builds_on(
            &self.content(committed)?,
            &self.content(users)?,
            &self.content(runs)?,
        ) {
            return Ok(None);
        }
        Ok(self
            .merge_file(versions, OnConflict::TakeTheirs)?
            .unwrap_or(runs.cloned()))
    }

    /// Writes each version of a file that the user has saved, and that `now` does not have, under a numbered folder
    /// in `to`.
    pub(crate) fn write_replaced_work(&self, baseline: &Baseline, now: &str, to: &Path) -> Result<()> {
        let at_start = (self.start()?.tree, baseline.tree.clone());
        for (number, (before, saved)) in
            (1..).zip([&at_start].into_iter().chain(baseline.outside_edits.iter()))
        {
            let (own, later) = (self.changes(before, saved, &[])?, self.changes(saved, now, &[])?);
            let own = own
                .iter()
                .filter(|(_, change)| change.new.is_some() && !change.is_of_submodule());
            let replaced = Vec::from_iter(own.map(|(path, _)| path).filter(|path| later.contains_key(*path)));
            self.check_out(saved, &replaced, &to.join(number.to_string()))?;
        }
        Ok(())
    }
}

/// Whether the run's version shows at least half of the user's edit: of the lines that they added, or else of those
/// that they removed. A run may rewrite some of them, but one that has reset the file has hardly any.
fn builds_on(committed: &[u8], users: &[u8], runs: &[u8]) -> bool {
    let [committed, users, runs] = [committed, users, runs].map(|text| {
        let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        BTreeSet::from_iter(lines.filter(|line| !line.iter().all(|byte| byte.is_ascii_punctuation())))
    });
    let (added, removed) = (&users - &committed, &committed - &users);
    match added.is_empty() {
        false => 2 * added.intersection(&runs).count() >= added.len(),
        true => 2 * removed.difference(&runs).count() >= removed.len(),
    }
}

fn has_conflict_markers(text: &[u8]) -> bool {
    [b"<<<<<<< ", b">>>>>>> "].iter().all(|marker| {
        text.split(|byte| *byte == b'\n')
            .any(|line| line.starts_with(*marker))
    })
}
