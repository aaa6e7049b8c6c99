//! Committing a snapshot's change on the run's branch. No checkout of the user's is touched.

use std::path::PathBuf;

use gatefold::internal::BranchRequest;
use gatefold_core::{Baseline, BranchCommit, QuestionKey};

use super::plan::Planned;
use super::{Committer, TRAILER, has_credential_name};
use crate::error::Result;

use crate::layout::TRASH;
use crate::walk::changed_at;

impl Committer<'_> {
    /// Safe to repeat. With `may_commit` false, it only looks for the commit, which a crash may have kept out of the log.
    pub(crate) fn commit_on_branch(
        &self,
        request: &BranchRequest,
        baseline: &Baseline,
        may_commit: bool,
    ) -> Result<Option<BranchCommit>> {
        let Self {
            snapshots,
            repository,
            run,
            ..
        } = *self;
        let BranchRequest {
            branch, tree: passed, ..
        } = request;
        self.forget_unseen_question(request.key)?;
        // An imported log could name anything.
        let parent = repository.commit_of(&branch.commit)?;
        let Planned {
            parent_tree,
            tree,
            edits,
            withheld,
            ..
        } = self.plan(baseline, Some(&parent), passed)?;
        if let Some(path) = withheld.first().filter(|_| snapshots.part.is_some()) {
            let why = "may be private, and without it the commit would not be the files that passed; have git ignore it";
            return Err(crate::AdapterError::CannotCommit(format!(
                "{} {why}",
                path.display()
            )));
        }
        let trailer = format!("{TRAILER}: {run}");
        // No snapshot has these, but the check may have used them.
        let ignored = snapshots.ignored_sources(passed, baseline.since.into())?;
        let commit = match repository.earlier_commit_on(branch, &tree, &trailer) {
            Some(commit) => commit,
            None if !may_commit => return Ok(None),
            None => {
                self.refuse_rejected(request, baseline, &parent, &tree)?;
                self.refuse_agents_code(&ignored, request)?;
                self.ask_about_copies(request.key, &edits)?;
                self.ask_about_missing_verdicts(request.key, &request.still_objecting)?;
                self.ask_about_stale_passes(
                    request.key,
                    &request.stale_passes,
                    baseline,
                    Some(&parent),
                    [&parent_tree, &tree],
                )?;
                self.ask_about_missing_sources(request.key)?;
                let mut commit = parent;
                if tree != parent_tree {
                    self.publish(&tree, &parent_tree)?;
                    commit = repository.write_commit(
                        branch,
                        &tree,
                        &format!("{}\n\n{trailer}\n", (self.mask)(&request.message)),
                    )?;
                }
                repository.move_branch(branch, &commit)?;
                commit
            }
        };
        if may_commit {
            snapshots.move_worktree_to(&commit)?;
        }
        let left_out = self.left_out(&tree, passed)?.into_iter().map(|(path, _)| path);
        let left_out = left_out
            .chain(ignored)
            .map(|path| path.display().to_string())
            .collect();
        Ok(Some(BranchCommit {
            commit,
            tree,
            passed: passed.clone(),
            left_out,
        }))
    }

    /// Stages what a commit of the snapshot `tree` on `parent` would have. Returns that as a snapshot, and the paths in which
    /// it differs from `tree`.
    pub(crate) fn stage_commit(
        &self,
        baseline: &Baseline,
        parent: &str,
        tree: &str,
    ) -> Result<(String, Vec<PathBuf>)> {
        let planned = self.plan(baseline, Some(&self.repository.commit_of(parent)?), tree)?;
        if planned.tree != planned.parent_tree {
            self.publish(&planned.tree, &planned.parent_tree)?;
        }
        self.snapshots.stage(&planned.tree)?;
        let snapshots = self.snapshots;
        let mut left_out = self.left_out(&planned.tree, tree)?;
        let submodules = self.repository.submodules()?;
        if !submodules.is_empty() {
            let by_run = snapshots.changes(&baseline.tree, tree, &[])?;
            let by_set_up = snapshots
                .changes(&snapshots.start()?.tree, &baseline.tree, &[])?
                .into_iter();
            let is_inside = |path: &PathBuf| {
                submodules
                    .iter()
                    .any(|(submodule, _)| path.starts_with(submodule))
            };
            let inside = by_set_up.filter(|(path, _)| is_inside(path) && !by_run.contains_key(path));
            left_out.extend(inside.map(|(path, change)| (path, change.old)));
        }
        Ok((
            snapshots.edit(tree, &left_out)?,
            left_out.into_iter().map(|(path, _)| path).collect(),
        ))
    }

    fn refuse_rejected(
        &self,
        request: &BranchRequest,
        baseline: &Baseline,
        parent: &str,
        tree: &str,
    ) -> Result<()> {
        match self.objection_to_commit(&request.rejected, baseline, Some(parent), tree) {
            Some(phase) => Err(crate::AdapterError::CannotCommit(format!(
                "the commit would have just the files that {phase} objects to, since all later changes stay out of it; end the run and `continue` it"
            ))),
            None => Ok(()),
        }
    }

    /// What a command generates, a fresh clone can generate again. What an agent wrote would be missing there.
    fn refuse_agents_code(&self, ignored: &[PathBuf], request: &BranchRequest) -> Result<()> {
        let set_up = self.snapshots.made_by_set_up();
        let is_by_agent = |path: &&PathBuf| {
            !set_up.contains(&*path.to_string_lossy())
                && changed_at(&self.snapshots.root.join(path))
                    .is_some_and(|time| request.baseline.had_agent_at(time))
        };
        // The pass may rest on the file, so it stays refused if the file is removed.
        let note = format!("ignored-code-{}", request.tree);
        if let Some(path) = ignored.iter().find(is_by_agent) {
            self.snapshots.set_note(&note, &path.to_string_lossy())?;
        }
        match self.snapshots.note(&note) {
            Some(path) => Err(crate::AdapterError::CannotCommit(format!(
                "an agent wrote {path}, which git ignores, so the commit would not be the files that passed; stop ignoring it in {}, or end the run and `continue` it without that file",
                self.snapshots.root.display()
            ))),
            None => Ok(()),
        }
    }

    /// The check has passed without these, but they may be meant for the commit.
    fn ask_about_missing_sources(&self, key: QuestionKey) -> Result<()> {
        let missing = self.snapshots.missing_sources();
        let Some(path) = missing.first() else {
            return Ok(());
        };
        let more = if missing.len() > 1 {
            " and other source files"
        } else {
            ""
        };
        let question = format!(
            "an agent wrote {}{more}, which git ignores, and the work has passed without that",
            path.display()
        );
        let root = self.snapshots.root.display();
        self.ask(
            key,
            question,
            &format!(
                "commits it so, unless you first copy it from {TRASH} to {root} and stop ignoring it there"
            ),
        )?;
        self.snapshots.forget_removed_sources()
    }

    /// The commit that has the files as they would be without the run: the one that it began from, or HEAD. If neither
    /// has, the files that differ from the first.
    pub(crate) fn base_commit(
        &self,
        baseline: &Baseline,
    ) -> Result<std::result::Result<String, Vec<PathBuf>>> {
        let without_run = self.snapshots.without_run(baseline)?.tree;
        let set_up = self.snapshots.made_by_set_up();
        let uncommitted = |tree: &str| -> Result<Vec<PathBuf>> {
            let changes = self.snapshots.changes(tree, &without_run, &[])?.into_iter();
            // Like ignored files, credentials and the set-up's files are never expected in a commit.
            let is_expected =
                |path: &PathBuf| !has_credential_name(path) && !set_up.contains(&*path.to_string_lossy());
            Ok(changes
                .filter(|(path, change)| change.old.is_some() || is_expected(path))
                .map(|(path, _)| path)
                .collect())
        };
        let start = self.snapshots.start()?;
        let at_start = uncommitted(&start.tree)?;
        Ok(match (start.commit, self.repository.head()) {
            (Some(commit), _) if at_start.is_empty() => Ok(commit),
            (_, Some(head)) if uncommitted(&self.snapshots.committed_tree(Some(&head))?)?.is_empty() => {
                Ok(head)
            }
            _ => Err(at_start),
        })
    }
}
