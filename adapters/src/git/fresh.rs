//! Swapping a worktree's files for those of a fresh clone while a command runs, and back.
//!
//! The two differ by what the commit leaves out and by what `worktree_setup` makes of it. Neither belongs to the run's change,
//! so no recorded tree may show the swap. Notes carry it across a crash.

use std::path::PathBuf;

use super::Snapshots;
use super::worktree::CLEAN_COMMIT;
use crate::TrashFolder;
use crate::error::{At, Result};

/// The tree as the latest command has left it. While the files are still that, the set-up's work is up to date.
const FRESH: &str = "fresh";
/// The run's tree at the latest set-up, and the fresh clone's.
const DIFFERENCE: &str = "fresh-difference";
/// The trees before and after each command that changed only what may be caches and reports.
const OUTPUTS: &str = "command-outputs";

/// The note that has the tree to go back to after `call`, and then the one that its command began on.
fn swap_note(call: &str) -> String {
    format!("swap-{call}")
}

impl Snapshots {
    /// Whether the worktree has nothing of the user's checkout, as that of a branch does.
    pub(crate) fn began_at_commit(&self) -> bool {
        self.note(CLEAN_COMMIT).is_some()
    }

    pub(crate) fn note_first_set_up(&self) -> Result<()> {
        self.note_set_up()?;
        match self.note(FRESH) {
            _ if !self.began_at_commit() => Ok(()),
            None => self.set_note(FRESH, &self.take_unnoted()?),
            Some(_) => self.mark_stale(),
        }
    }

    pub(crate) fn is_fresh(&self, tree: &str) -> bool {
        self.note(FRESH).is_some_and(|fresh| fresh == tree)
    }

    /// For an agent, which may change what no tree shows, and for a worktree that is made from a snapshot.
    pub(crate) fn mark_stale(&self) -> Result<()> {
        self.set_note(FRESH, "")
    }

    pub(crate) fn outputs_of_commands(&self) -> Vec<(String, String)> {
        let note = self.note(OUTPUTS).unwrap_or_default();
        let pairs = note.lines().filter_map(|line| line.split_once(' '));
        pairs
            .map(|(before, after)| (before.to_owned(), after.to_owned()))
            .collect()
    }

    /// Returns the files as they are, to which [`swap_back`](Self::swap_back) goes.
    pub(crate) fn begin_swap(&self, call: &str) -> Result<String> {
        let own = self.take_unnoted()?;
        self.set_note(&swap_note(call), &own)?;
        Ok(own)
    }

    /// Call once the set-up has ended.
    pub(crate) fn note_fresh(&self, call: &str, own: &str, has_worked: bool) -> Result<()> {
        let fresh = self.take_unnoted()?;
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
        _ = std::fs::remove_file(self.notes().join(swap_note(call)));
    }

    /// `may_be_check` is false for a command that is declared to write.
    pub(crate) fn note_command(&self, [before, after]: [&str; 2], may_be_check: bool) -> Result<()> {
        if before == after {
            return Ok(());
        }
        if may_be_check && self.untracked_changes(before, after)?.is_some() {
            self.set_note(
                OUTPUTS,
                &format!("{}{before} {after}\n", self.note(OUTPUTS).unwrap_or_default()),
            )?;
        }
        if self.is_fresh(before) {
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
            self.prepare_replacement(&now, target, &aside)?.carry_out()?;
        }
        Ok(())
    }

    /// The files of `tree` that differ from the commit that the worktree began at.
    pub(crate) fn changed_since_start(&self, tree: &str) -> Result<Vec<PathBuf>> {
        Ok(self
            .changes(&self.start()?.tree, tree, &[])?
            .into_keys()
            .collect())
    }
}
