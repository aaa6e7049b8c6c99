//! Swapping a worktree's files for those of a fresh clone while a command runs, and back.
//!
//! The two differ by what the commit leaves out and by what `worktree_setup` makes of it. Neither belongs to the run's change,
//! so no recorded tree may show the swap. Notes carry it across a crash.

use std::fs;
use std::path::PathBuf;

use gatefold_core::Baseline;

use super::Snapshots;
use super::entry::Entry;
use super::worktree::CLEAN_COMMIT;
use crate::TrashFolder;
use crate::error::{At, Result};
use crate::layout::is_runs_worktree;
use crate::trash::make_folders_writable;

/// The tree as the latest command has left it. While the files are still that, the set-up's work is up to date.
const FRESH: &str = "fresh";
/// The run's tree at the latest set-up, and the fresh clone's.
const DIFFERENCE: &str = "fresh-difference";
/// The tree just after the worktree's first set-up.
const SET_UP_TREE: &str = "set-up-tree";
const IS_COPY: &str = "is-copy";

/// The note that has the tree to go back to after `call`, and then the one that its command began on.
fn swap_note(call: &str) -> String {
    format!("swap-{call}")
}

impl Snapshots {
    /// Whether the worktree has nothing of the user's checkout, as that of a branch does.
    pub(crate) fn began_at_commit(&self) -> bool {
        is_runs_worktree(&self.root) && self.note(CLEAN_COMMIT).is_some()
    }

    /// Call once a new worktree is set up. `recorded` is the snapshot that its files are to be, whatever the set-up has done.
    pub(crate) fn finish_worktree(&self, recorded: Option<&str>, trash: &TrashFolder) -> Result<()> {
        self.note_set_up()?;
        if self.began_at_commit() {
            let tree = self.take_unnoted()?;
            self.set_note(SET_UP_TREE, &tree)?;
            self.set_note(DIFFERENCE, "")?;
            self.set_note(FRESH, if recorded.is_some() { "" } else { &tree })?;
            self.forget_staged();
        }
        let Some(recorded) = recorded else { return Ok(()) };
        self.replace_files(recorded, trash)?;
        trash.discard();
        self.note_if_worktree(recorded)
    }

    /// Has a part's worktree count as a copy of a branch's, whose change so far is part of its own.
    pub(crate) fn mark_as_copy(&self) -> Result<()> {
        self.set_note(IS_COPY, "")
    }

    /// What tells the files that would go on the branch from the set-up's.
    pub(crate) fn baseline_of_commit(&self, mut baseline: Baseline) -> Baseline {
        if let Some(tree) = self.note(IS_COPY).and(self.note(SET_UP_TREE)) {
            baseline.tree = tree;
        }
        baseline
    }

    /// Gives the files the line endings of a checkout. That changes no tree.
    pub(crate) fn check_out_again(&self, tree: &str, paths: &[PathBuf]) -> Result<()> {
        let scratch = self.scratch()?;
        self.check_out(tree, &Vec::from_iter(paths), scratch.path())?;
        for path in paths {
            let (file, fresh) = (self.root.join(path), fs::read(scratch.path().join(path)).ok());
            let is_file = file.symlink_metadata().is_ok_and(|about| about.is_file());
            if let Some(fresh) =
                fresh.filter(|fresh| is_file && fs::read(&file).is_ok_and(|own| own != *fresh))
            {
                fs::write(&file, fresh).at(&file)?;
            }
        }
        Ok(())
    }

    /// A file that a fresh clone has otherwise than the run, unless a command has only left it.
    pub(crate) fn unlike_fresh_clone(&self, baseline: &Baseline) -> Result<Option<PathBuf>> {
        let difference = self.note(DIFFERENCE).unwrap_or_default();
        let Some((own, fresh)) = difference.split_once(' ') else {
            return Ok(None);
        };
        let mut outputs = std::collections::BTreeSet::from_iter(self.earlier_outputs().into_keys());
        for (before, after) in baseline.outputs.iter() {
            outputs.extend(self.changes(before, after, &[])?.into_keys());
        }
        Ok(self
            .changes(own, fresh, &[])?
            .into_keys()
            .find(|path| !outputs.contains(path)))
    }

    pub(crate) fn is_fresh(&self, tree: &str) -> bool {
        self.note(FRESH).is_some_and(|fresh| fresh == tree)
    }

    /// Has the next command get a new set-up, if the command for that has changed.
    pub(crate) fn note_set_up_command(&self, command: &str) -> Result<()> {
        const COMMAND: &str = "set-up-command";
        if self.remember(COMMAND, || Ok(command.to_owned()))? != command {
            self.mark_stale()?;
            self.set_note(COMMAND, command)?;
        }
        Ok(())
    }

    /// An agent may change what no tree shows.
    pub(crate) fn mark_stale(&self) -> Result<()> {
        self.set_note(FRESH, "")
    }

    /// Returns the files as they are, to which [`swap_back`](Self::swap_back) goes.
    pub(crate) fn begin_swap(&self, call: &str) -> Result<String> {
        let own = self.take_unnoted()?;
        self.set_note(&swap_note(call), &own)?;
        Ok(own)
    }

    /// Call once the files are `fresh`, as a clone has them after its set-up.
    pub(crate) fn note_fresh(&self, call: &str, [own, fresh]: [&str; 2], has_worked: bool) -> Result<()> {
        self.set_note(
            DIFFERENCE,
            &if fresh == own {
                String::new()
            } else {
                format!("{own} {fresh}")
            },
        )?;
        self.set_note(FRESH, if has_worked { own } else { "" })?;
        self.set_note(&swap_note(call), &format!("{own} {fresh}"))
    }

    /// For a further command on the same files, for which the set-up need not run again.
    pub(crate) fn swap_again(&self, call: &str, trash: &TrashFolder) -> Result<()> {
        let difference = self.note(DIFFERENCE).unwrap_or_default();
        let Some((then, fresh)) = difference.split_once(' ') else {
            return Ok(());
        };
        let own = self.begin_swap(call)?;
        // What an earlier command has written since stays.
        let since = self.changes(then, &own, &[])?;
        let edits = self
            .changes(then, fresh, &[])?
            .into_iter()
            .filter(|(path, _)| !since.contains_key(path));
        let target = self.edit(
            &own,
            &Vec::from_iter(edits.map(|(path, change)| (path, change.new))),
        )?;
        self.replace_files(&target, trash)?;
        self.set_note(&swap_note(call), &format!("{own} {}", self.take_unnoted()?))
    }

    pub(crate) fn is_swapped(&self, call: &str) -> bool {
        self.note(&swap_note(call)).is_some()
    }

    /// Gives the run its own files again, with whatever the command has changed. Returns their tree, unless there was no
    /// swap. Safe to repeat.
    pub(crate) fn swap_back(&self, call: &str, trash: &TrashFolder) -> Result<Option<String>> {
        let Some(note) = self.note(&swap_note(call)) else {
            return Ok(None);
        };
        let target = match note.split_once(' ') {
            Some((own, began_on)) if own == began_on => return Ok(None),
            Some((own, began_on)) => {
                let changes = self.changes(began_on, &self.take_unnoted()?, &[])?.into_iter();
                self.edit(
                    own,
                    &Vec::from_iter(changes.map(|(path, change)| (path, change.new))),
                )?
            }
            None => note,
        };
        self.replace_files(&target, trash)?;
        self.take().map(Some)
    }

    pub(crate) fn forget_swap(&self, call: &str) {
        _ = fs::remove_file(self.notes().join(swap_note(call)));
    }

    /// `may_be_check` is false for a command that is declared to write.
    pub(crate) fn note_command(&self, [before, after]: [&str; 2], may_be_check: bool) -> Result<()> {
        if before != after
            && may_be_check
            && self.is_fresh(before)
            && self.untracked_changes(before, after)?.is_some()
        {
            self.set_note(FRESH, after)?;
        }
        Ok(())
    }

    /// The files that are replaced go to `trash`.
    pub(crate) fn replace_files(&self, target: &str, trash: &TrashFolder) -> Result<()> {
        // A changed `.gitignore` can bring more files into view.
        for pass in ["first", "second"] {
            let now = self.take_unnoted()?;
            if now == target {
                break;
            }
            let aside = tempfile::Builder::new().prefix(pass).tempdir_in(trash.open()?);
            let aside = aside.at(&self.root)?.keep();
            make_folders_writable(&self.root, self.changes(&now, target, &[])?.keys());
            self.prepare_replacement(&now, target, &aside)?.carry_out()?;
        }
        Ok(())
    }

    /// The regular files of `tree` that differ from the commit that the worktree began at.
    pub(crate) fn changed_since_start(&self, tree: &str) -> Result<Vec<PathBuf>> {
        let changes = self.changes(&self.start()?.tree, tree, &[])?.into_iter();
        Ok(changes
            .filter(|(_, change)| change.new.as_ref().is_some_and(Entry::is_file))
            .map(|(path, _)| path)
            .collect())
    }
}
