//! Committing the run's own change, and nothing of the user's.

mod credential_files;
mod on_branch;
mod plan;
mod questions;
mod selection;

use std::collections::BTreeSet;

pub(super) use credential_files::is_private_key;
pub(crate) use credential_files::{has_credential_name, is_credential_file};
use gatefold::internal::{Commit, CommitRequest, Secrets};
use gatefold_core::{Baseline, RunId};
pub use plan::Candidate;
use plan::Planned;

use super::entry::{Difference, Edit};
use super::trees::set_entries;
use super::{Repository, Snapshots, after_tab, fields, path_from, path_list};
use crate::error::{AdapterError, Result};

/// The note that has the snapshot of the run's latest commit.
const LAST_COMMITTED: &str = "last-committed";
const TRAILER: &str = "Gatefold-Run";
const UNFINISHED_OPERATIONS: [&str; 5] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
];

/// Builds the commit of a run's change.
pub(crate) struct Committer<'a> {
    pub(crate) snapshots: &'a Snapshots,
    pub(crate) repository: &'a Repository,
    pub(crate) run: &'a RunId,
    /// What no committed file may have.
    pub(crate) secrets: &'a Secrets,
    pub(crate) mask: &'a dyn Fn(&str) -> String,
    /// Makes a folder in the trash.
    pub(crate) trash: &'a dyn Fn() -> Result<&'a std::path::Path>,
}

impl Committer<'_> {
    /// Finds a recent commit that the run made for the snapshot `tree`. A crash may have kept it out of the
    /// log.
    pub(crate) fn earlier_commit(&self, tree: &str) -> Option<Commit> {
        let committed = self.snapshots.note(&Snapshots::note_name("committed", tree));
        let ending = format!(" {} {}", committed.as_deref().unwrap_or(tree), self.run);
        let format = format!("--format=%H %T %(trailers:key={TRAILER},valueonly,separator=%x20)");
        let log = self
            .repository
            .git(&["log", "--max-count=100", "--no-show-signature", &format])
            .text()
            .ok()?;
        log.lines()
            .find_map(|line| line.strip_suffix(&ending))
            .map(|id| Commit {
                id: id.into(),
                left_out: Vec::new(),
            })
    }

    /// Commits the run's change. No hook runs, since a hook could change what is committed.
    pub(crate) fn commit(&self, request: &CommitRequest, baseline: &Baseline) -> Result<Commit> {
        let CommitRequest {
            tree, message, check, ..
        } = request;
        let Self {
            snapshots,
            repository,
            run,
            ..
        } = *self;
        self.forget_unseen_question(request.key)?;
        if UNFINISHED_OPERATIONS
            .iter()
            .any(|marker| repository.git_dir.join(marker).exists())
        {
            return Err(AdapterError::CannotCommit(
                "a merge or a rebase is under way".into(),
            ));
        }
        let head = repository.head();
        if let Some(check) = check.as_ref().filter(|check| check.parent != head) {
            let by_hand = head.filter(|head| repository.tree_of(head).is_ok_and(|tree| tree == check.tree));
            let made = self.earlier_commit(tree).or(by_hand.map(|id| Commit {
                id,
                left_out: Vec::new(),
            }));
            return made.ok_or_else(|| {
                AdapterError::CannotCommit("HEAD has moved since the commit was checked".into())
            });
        }
        let Planned {
            parent_tree: head_tree,
            tree: new_tree,
            edits,
            withheld,
            outputs,
        } = self.plan(baseline, head.as_deref(), tree)?;
        if check.as_ref().is_some_and(|check| check.tree != new_tree) {
            return Err(AdapterError::CannotCommit(
                "the files have changed since the commit was checked".into(),
            ));
        }
        let left_out = withheld
            .iter()
            .chain(&outputs)
            .map(|path| path.display().to_string())
            .collect();
        self.ask_about_copies(request.key, &edits)?;
        self.ask_about_undone_files(request.key, baseline, tree)?;
        if let Some(id) = head.clone()
            && new_tree == head_tree
        {
            return Ok(Commit { id, left_out });
        }
        self.ask_about_earlier_objection(request, baseline, head.as_deref(), &new_tree)?;
        self.ask_about_stale_passes(
            request.key,
            &request.stale_passes,
            baseline,
            head.as_deref(),
            [&head_tree, &new_tree],
        )?;
        self.ask_about_branch(request.key)?;
        self.publish(&new_tree, &head_tree)?;
        let parents: Vec<&str> = head.iter().flat_map(|head| ["-p", head]).collect();
        let message = (self.mask)(message);
        let message = format!("{}\n\n{TRAILER}: {run}\n", message.trim().replace('\0', ""));
        let commit_tree = repository.git(&[&["commit-tree", &new_tree], &parents[..]].concat());
        let id = commit_tree.input(message.as_bytes())?.text()?;
        snapshots.set_note(&Snapshots::note_name("committed", tree), &new_tree)?;
        // Update the index before HEAD: after a crash in between, the files merely look staged.
        self.update_index(&head_tree, &edits, tree)?;
        let old = head.as_deref().unwrap_or_default();
        repository
            .git(&["update-ref", "-m", "gatefold: commit", "HEAD", &id, old])
            .run()?;
        snapshots.set_note(LAST_COMMITTED, tree)?;
        snapshots.note_commit_if_worktree(&id)?;
        Ok(Commit { id, left_out })
    }

    /// Copies the objects of `tree` into the user's repository, which has those of `known`.
    fn publish(&self, tree: &str, known: &str) -> Result<()> {
        let objects = format!("{tree}\n^{known}\n");
        let pack = self
            .snapshots
            .git(&["pack-objects", "--quiet", "--revs", "--stdout"])
            .input(objects.as_bytes())?
            .run()?;
        self.repository
            .git(&["unpack-objects", "-q"])
            .input(&pack)?
            .run()
            .map(drop)
    }

    /// Makes the user's index agree with the commit in these paths, and leaves the others as they are.
    fn update_index(&self, head_tree: &str, edits: &[Edit], now: &str) -> Result<()> {
        let Self {
            snapshots,
            repository,
            ..
        } = *self;
        let staged = repository.git(&["write-tree"]).text()?;
        let since_head = snapshots.changes(head_tree, &staged, &[])?;
        let unstaged = snapshots.changes(&staged, now, &[])?;
        // Content that exists only in the index would be lost, so save it to the trash.
        let only_staged = edits.iter().filter(|(path, new)| {
            let differs =
                |change: &Difference| change.new.is_some() && change.new != *new && !change.is_of_submodule();
            since_head.get(path).is_some_and(differs) && unstaged.contains_key(path)
        });
        let only_staged = Vec::from_iter(only_staged.map(|(path, _)| path));
        if !only_staged.is_empty() {
            snapshots.check_out(&staged, &only_staged, &(self.trash)()?.join("staged"))?;
        }
        let listing = repository.git(&["ls-files", "-v", "--stage", "-z"]).run()?;
        let kept = BTreeSet::from_iter(
            edits
                .iter()
                .filter(|(_, entry)| entry.is_some())
                .map(|(path, _)| path),
        );
        let entries = edits.iter().map(|(path, entry)| (path, entry.as_ref()));
        set_entries(
            repository.git(&["update-index", "-z", "--index-info"]),
            entries,
            head_tree.len(),
        )?;
        // Replacing an entry clears these flags. Restore them, or the user's next commit would include the
        // edits that they hide.
        for (mark, tags) in [("--skip-worktree", b"Ss"), ("--assume-unchanged", b"hs")] {
            let marked = fields(&listing)
                .filter(|entry| tags.contains(&entry[0]))
                .map(|entry| path_from(after_tab(entry)));
            let marked = path_list(marked.filter(|path| kept.contains(path)));
            if !marked.is_empty() {
                repository
                    .git(&["update-index", "-z", mark, "--stdin"])
                    .input(&marked)?
                    .run()?;
            }
        }
        Ok(())
    }
}
