//! Handing a run's files on: to a branch, to a follow-up, or in an export.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gatefold::internal::BranchRequest;
use gatefold_core::{Baseline, BranchCommit, QuestionKey};

use super::RunWorkspace;
use crate::error::Result;
use crate::{Candidate, SnapshotPack};

const EARLIER_RUNS: &str = "earlier-runs";

impl RunWorkspace {
    /// Has the run's worktree begin at this commit, with nothing of the user's checkout.
    pub fn begin_at(&self, commit: &str) -> Result<()> {
        self.snapshots()?.begin_at(commit)
    }

    /// The commit that the run began from.
    pub fn start_commit(&self) -> Result<Option<String>> {
        self.snapshots()?.start_commit()
    }

    /// The commit on which the run's change gives the very files that it had. Otherwise the uncommitted files that it had too.
    pub fn base_commit(&self, baseline: &Baseline) -> Result<std::result::Result<String, Vec<PathBuf>>> {
        self.with_committer(|committer| committer.base_commit(baseline))
    }

    /// The paths in which the snapshot `tree` differs from the commit that the run began from.
    pub fn uncommitted_in(&self, tree: &str) -> Result<BTreeSet<PathBuf>> {
        self.snapshots()?.uncommitted_in(tree)
    }

    /// With `may_commit` false, returns the commit only if it is on the branch already.
    pub fn put_on_branch(&self, request: &BranchRequest, may_commit: bool) -> Result<Option<BranchCommit>> {
        self.with_committer(|committer| {
            committer.commit_on_branch(request, &self.baseline(&request.baseline), may_commit)
        })
    }

    /// The commit of the snapshot `tree` on `parent`, or else on HEAD. `key` is the same for each try, until a person has
    /// seen the result.
    pub fn candidate(
        &self,
        baseline: &Baseline,
        parent: Option<&str>,
        tree: &str,
        key: QuestionKey,
    ) -> Result<Candidate> {
        self.with_committer(|committer| {
            let parent = parent.map(str::to_owned).or_else(|| committer.repository.head());
            committer.candidate(&self.baseline(baseline), parent, tree, key)
        })
    }

    /// The phase that has rejected this snapshot, or one that would give the same commit.
    pub(crate) fn objection_to<'r>(
        &self,
        rejected: &'r [(String, String)],
        baseline: &Baseline,
        tree: &str,
    ) -> Result<Option<&'r str>> {
        if rejected.is_empty() {
            return Ok(None);
        }
        self.with_committer(|committer| {
            Ok(committer.objection_to_snapshot(rejected, &self.baseline(baseline), tree))
        })
    }

    /// Whether the run has made a commit of this snapshot on HEAD.
    pub fn has_committed(&self, tree: &str) -> Result<bool> {
        self.with_committer(|committer| Ok(committer.earlier_commit(tree).is_some()))
    }

    /// A commit on no branch. It has the candidate's files, or what a commit of an `earlier` snapshot would have.
    pub fn trial_commit(
        &self,
        candidate: &Candidate,
        earlier: Option<&(String, Baseline)>,
    ) -> Result<String> {
        let earlier = earlier.map(|(tree, baseline)| (tree.as_str(), self.baseline(baseline)));
        self.with_committer(|committer| committer.trial_commit(candidate, earlier))
    }

    /// Copies those of `trees` that another run has.
    pub fn borrow_trees(&self, other: &Self, trees: &[String]) -> Result<()> {
        self.snapshots()?.borrow_trees(&other.snapshots, trees)
    }

    /// `tree` with the difference between `from` and `to`. None if that conflicts.
    pub fn carry_over(&self, [from, to]: &[String; 2], tree: &str) -> Result<Option<String>> {
        self.snapshots()?.merge_cleanly([from, to, tree])
    }

    /// What was last given to [`Self::note_earlier_runs`].
    pub fn earlier_runs(&self) -> Option<String> {
        std::fs::read_to_string(self.snapshots.join(EARLIER_RUNS)).ok()
    }

    pub fn note_earlier_runs(&self, runs: &str) -> Result<()> {
        self.snapshots()?.set_note(EARLIER_RUNS, runs)
    }

    pub fn pack_trees(&self, trees: &BTreeSet<String>) -> Result<SnapshotPack> {
        self.snapshots()?.pack_trees(trees, &self.users_secrets())
    }

    pub fn unpack(&self, pack: &SnapshotPack) -> Result<()> {
        self.snapshots()?.unpack(pack)
    }
}
