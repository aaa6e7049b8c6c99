//! Separates the run's own change from the user's uncommitted work.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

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
    /// The files from which the run removed the user's uncommitted work. The change excludes those removals.
    pub reverted: Vec<PathBuf>,
    /// The files in which the change has somebody else's edit of the run's own lines.
    pub mixed: Vec<PathBuf>,
    /// The submodules that the run checked out. The change excludes their files.
    pub submodules: Vec<PathBuf>,
}

/// The files as they would be without the run.
#[derive(Serialize, Deserialize)]
pub(crate) struct WithoutRun {
    pub(crate) tree: String,
    /// The files in which somebody has edited what the run wrote. The tree does not have those edits.
    pub(super) mixed: BTreeMap<String, MixedFile>,
    /// The files in which somebody has taken back what the run wrote, as `git stash` does, each with the blob that this left.
    pub(super) undone: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct MixedFile {
    /// The run's blob, before the first outside edit.
    pub(super) runs: Option<String>,
    /// The user's blob, after the last outside edit.
    pub(super) users: Option<String>,
}

impl Snapshots {
    pub(crate) fn uncommitted_in(&self, tree: &str) -> Result<BTreeSet<PathBuf>> {
        Ok(self
            .changes(&self.start()?.tree, tree, &[])?
            .into_keys()
            .collect())
    }

    pub(crate) fn without_run(&self, baseline: &Baseline) -> Result<WithoutRun> {
        self.check_tree(&baseline.tree)?;
        let mut files = WithoutRun {
            tree: baseline.tree.clone(),
            mixed: BTreeMap::new(),
            undone: BTreeMap::new(),
        };
        for (before, after) in baseline.outside_edits.iter() {
            let name = Self::note_name(
                "edited",
                (&files.tree, &files.mixed, &files.undone, before, after),
            );
            if let Some(known) = self.json_note(&name) {
                files = known;
                continue;
            }
            [before, after]
                .into_iter()
                .try_for_each(|tree| self.check_tree(tree))?;
            let (tree, conflicts) = self.merge_by_path([before, &files.tree, after], OnConflict::GiveUp)?;
            let mut edited = self.changes(before, after, &[])?;
            let (was_runs, users_own) = (
                self.changes(&files.tree, before, &[])?,
                self.changes(&files.tree, &tree, &[])?,
            );
            let undone = edited
                .iter()
                .filter(|(path, _)| was_runs.contains_key(*path) && !users_own.contains_key(*path));
            files.undone.extend(undone.filter_map(|(path, change)| {
                Some((
                    path.to_string_lossy().into_owned(),
                    change.new.as_ref()?.id.clone(),
                ))
            }));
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
            self.set_json_note(&name, &files)?;
        }
        Ok(files)
    }

    /// The run's own change. `now` is the tree that the run left.
    pub(crate) fn own_change(&self, baseline: &Baseline, now: &str) -> Result<Change> {
        self.own_change_since(baseline, None, now)
    }

    /// Only what the run has changed since it had the tree `earlier`, if that is given.
    pub(crate) fn own_change_since(
        &self,
        baseline: &Baseline,
        earlier: Option<&str>,
        now: &str,
    ) -> Result<Change> {
        let WithoutRun {
            tree: users_files,
            mixed,
            ..
        } = self.without_run(baseline)?;
        let without_run = earlier.map_or(users_files.clone(), str::to_owned);
        [&without_run, now]
            .into_iter()
            .try_for_each(|tree| self.check_tree(tree))?;
        let changes = self.changes(&without_run, now, &[])?;
        let uncommitted = if self.repository.is_some() && !changes.is_empty() {
            self.changes(&self.start()?.tree, &users_files, &[])?
        } else {
            Default::default()
        };
        let mut change = Change::default();
        let mut from = Vec::new();
        let mut to = Vec::new();
        for (path, Difference { old: users, new }) in &changes {
            if change
                .submodules
                .last()
                .is_some_and(|submodule| path.starts_with(submodule))
            {
                continue;
            }
            if let Some(file) = mixed.get(&*path.to_string_lossy())
                && new.as_ref().map(|entry| &entry.id) != file.runs.as_ref()
            {
                change.mixed.push(path.clone());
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
                if kept.is_none() || kept != *new {
                    change.reverted.push(path.clone());
                }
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

    /// The run's version of a file, with any uncommitted work that the run merely reverted put back. `None`
    /// if the run reset the file to the committed version, or deleted it.
    fn with_users_work(&self, versions: [Option<&Entry>; 3]) -> Result<Option<Entry>> {
        // This takes several gits, and is asked before each agent's call.
        let note = self.remember(&Self::note_name("with-users-work", versions), || {
            let kept = self.put_back_users_work(versions)?;
            Ok(kept
                .map(|entry| format!("{} {}", entry.mode, entry.id))
                .unwrap_or_default())
        })?;
        let entry = |(mode, id): (&str, &str)| Entry {
            mode: mode.into(),
            id: id.into(),
        };
        Ok(note.split_once(' ').map(entry))
    }

    fn put_back_users_work(&self, versions: [Option<&Entry>; 3]) -> Result<Option<Entry>> {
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
}

/// Whether the run's version keeps at least half of the user's edit, measured by added lines or, if there are
/// none, by removed lines. A run may rewrite some lines, but a reset keeps hardly any.
pub(super) fn builds_on(committed: &[u8], users: &[u8], runs: &[u8]) -> bool {
    let [committed, users, runs] = [committed, users, runs].map(|text| {
        let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        BTreeSet::from_iter(lines.filter(|line| !line.iter().all(|byte| byte.is_ascii_punctuation())))
    });
    let added = &users - &committed;
    let removed = &committed - &users;
    if added.is_empty() {
        2 * removed.difference(&runs).count() >= removed.len()
    } else {
        2 * added.intersection(&runs).count() >= added.len()
    }
}

fn has_conflict_markers(text: &[u8]) -> bool {
    [b"<<<<<<< ", b">>>>>>> "].iter().all(|marker| {
        text.split(|byte| *byte == b'\n')
            .any(|line| line.starts_with(*marker))
    })
}
