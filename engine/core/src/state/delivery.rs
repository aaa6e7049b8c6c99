//! What a run hands on: the tree that passed, its branch, and its follow-ups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stale_passes::Pass;
use crate::{
    Activity, Address, Branch, BranchCommit, CommitCheck, Committed, Decision, EarlierObjection, EarlierRun,
    Fact, LastVerdict, Observation, Progress, QuestionKey, RunId, State, Tree, outcome,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub branch: Option<Branch>,
    /// The branch before the run's first commit.
    pub branch_at_start: Option<Branch>,
    pub commits: Vec<BranchCommit>,
    /// Set while the run's own files lack what its parts have landed: the branch as those files have it.
    pub behind: Option<Branch>,
    /// The snapshots that a run without a branch has committed.
    pub(super) committed: Vec<String>,
    /// For those commits that lack only what no commit has: the snapshot and the files left out, by the commit's tree.
    snapshots_by_commit: BTreeMap<String, (String, Vec<String>)>,
    /// The check of the commit that was last asked for.
    pub check: Option<CommitCheck>,
    /// Whether the checks have passed when they last ran on a commit's files alone, by that commit's tree.
    passed_alone: BTreeMap<String, bool>,
    /// The git tree on which the outermost mode has returned `done`, if that counts as a pass.
    pub passed: Option<String>,
    pub last_verdict: LastVerdict,
    /// The files after release commands that began on those of the last verdict.
    pub published: Option<String>,
    /// The [rejected trees](State::rejected_trees) when the outermost mode ended.
    rejected: Vec<(String, String)>,
    /// The [objections from before the first write](State::rejected_before_work) at that time.
    rejected_before_work: Vec<(String, String)>,
    /// The passes of the run's change at that time.
    pub(super) passes: Vec<Pass>,
    /// The mode has returned `done` only because a person settled a phase.
    pub is_overridden: bool,
    /// The rule that does not hold for the files that the mode has ended on, or that a phase was to commit.
    pub broken_rule: Option<String>,
    pub has_signed_responses: bool,
    pub follows: Option<EarlierRun>,
    /// The objections of that run which still stand.
    pub inherited_objections: Vec<EarlierObjection>,
    pub follow_ups: Vec<RunId>,
    /// The visit whose commit is the run's last step.
    pub ending: Option<Address>,
    questions: QuestionKey,
    /// The number of the event that started the first call with write tools.
    pub(super) first_write: Option<u64>,
}

impl Delivery {
    /// Whether the run has ended on this tree, or has committed it.
    pub fn has_handed_on(&self, tree: &str) -> bool {
        self.trees_handed_on().any(|own| own == tree)
    }

    pub fn trees_handed_on(&self) -> impl Iterator<Item = &str> {
        self.commits
            .iter()
            .map(|commit| &commit.tree)
            .chain(&self.passed)
            .chain(&self.committed)
            .chain(self.snapshots_by_commit.keys())
            .map(String::as_str)
    }

    #[doc(hidden)]
    pub fn question_key(&self) -> QuestionKey {
        self.questions
    }

    /// Whether the checks have passed on a commit with this tree alone. None if they have not been repeated there.
    pub fn has_passed_alone(&self, tree: &str) -> Option<bool> {
        self.passed_alone.get(tree).copied()
    }

    /// The visit whose command has failed on the files of the commit that was last asked for.
    pub fn failed_alone(&self) -> Option<&Address> {
        self.check
            .as_ref()
            .filter(|check| check.failure.is_some())?
            .repeated
            .last()
    }

    /// The snapshot behind a commit that is on no branch of the run's, and the files that the commit leaves out.
    pub fn snapshot_of(&self, tree: &str) -> Option<&(String, Vec<String>)> {
        self.snapshots_by_commit.get(tree)
    }

    /// The check for a commit of this snapshot.
    pub fn check_of(&self, tree: &str) -> Option<&CommitCheck> {
        self.check.as_ref().filter(|check| check.passed == tree)
    }

    fn note_check(&mut self, check: &CommitCheck) {
        if !check.repeated.is_empty() {
            self.passed_alone
                .insert(check.tree.clone(), check.failure.is_none());
        }
        self.check = Some(check.clone());
    }

    fn note_commit(&mut self, snapshot: &str) {
        self.committed.push(snapshot.to_owned());
        let whole = self
            .check_of(snapshot)
            .filter(|check| check.uncommitted.is_empty());
        if let Some(CommitCheck {
            passed,
            tree,
            left_out,
            ..
        }) = whole.filter(|check| check.tree != snapshot).cloned()
        {
            self.snapshots_by_commit.insert(tree, (passed, left_out));
        }
    }

    /// Whether the latest commit on the branch was made from this snapshot.
    pub fn has_committed(&self, tree: &str) -> bool {
        self.commits.last().is_some_and(|last| last.passed == tree)
    }
}

impl State {
    /// The tree that was last judged, unless a phase objects to that tree or was overridden. A run without verdicts has the
    /// files as its mode left them.
    pub(crate) fn passing_tree(&self) -> Option<&str> {
        let judged = match &self.delivery.last_verdict {
            LastVerdict::Absent => self.scopes.get(&Address::default())?.tree.as_ref()?,
            LastVerdict::Unbound => return None,
            LastVerdict::On(tree) => tree,
        };
        let Tree::Git(tree) = judged else { return None };
        let objects = self.has_inherited_objection(judged)
            || self
                .phases_since_work()
                .any(|(_, phase)| phase.objects_to(judged));
        (!objects && !self.is_overridden() && self.delivery.broken_rule.is_none()).then_some(tree)
    }

    /// The snapshots that an objection stands against, each after its phase in the outermost mode, or its path in the
    /// run that this one follows.
    #[doc(hidden)]
    pub fn rejected_trees(&self) -> Vec<(String, String)> {
        if !self.scopes.contains_key(&Address::default()) {
            return self.delivery.rejected.clone();
        }
        let rejected = self.phases_since_work().flat_map(rejected_by);
        let inherited = self.earlier_rejected_trees().into_iter();
        let inherited = inherited.map(|(phase, tree)| (format!("{phase} of an earlier run"), tree));
        Vec::from_iter(BTreeSet::from_iter(rejected.chain(inherited)))
    }

    /// As [`rejected_trees`](Self::rejected_trees), for the verdicts from before the first write. In a follow-up, such a one
    /// may be a review of the earlier change, or only a choice of route.
    pub(super) fn rejected_before_work(&self) -> Vec<(String, String)> {
        let Some(root) = self.scopes.get(&Address::default()) else {
            return self.delivery.rejected_before_work.clone();
        };
        let is_settled = |phase: &Progress| phase.outcome.as_ref().is_some_and(|latest| latest.overridden);
        let early = root
            .phases
            .iter()
            .filter(|(_, phase)| Some(phase.judged_seq) <= self.delivery.first_write && !is_settled(phase));
        Vec::from_iter(early.flat_map(rejected_by))
    }

    /// The snapshots that an earlier run's objection stands against, each after its phase.
    #[doc(hidden)]
    pub fn earlier_rejected_trees(&self) -> Vec<(String, String)> {
        let inherited = self.delivery.inherited_objections.iter();
        Vec::from_iter(inherited.flat_map(|EarlierObjection { phase, trees }| {
            trees.iter().map(move |tree| (phase.clone(), tree.clone()))
        }))
    }

    /// Why the files that the mode has returned `done` on have not passed. None if they have.
    #[doc(hidden)]
    pub fn why_not_passed(&self) -> Option<String> {
        let (delivery, last) = (&self.delivery, self.final_tree()?);
        let is_judged =
            |tree: &str| tree == last || delivery.last_verdict == LastVerdict::On(Tree::Git(tree.into()));
        Some(match delivery.rejected.iter().find(|(_, tree)| is_judged(tree)) {
            _ if delivery.passed.as_deref() == Some(last) => return None,
            _ if delivery.is_overridden => "a person has settled a phase".into(),
            Some((phase, _)) => format!("a verdict in {phase} objects to the files that it judged"),
            None if delivery.last_verdict == LastVerdict::Unbound => {
                "the last verdict is unreadable, or the files changed meanwhile, as when checks that run at once write files that git does not ignore".into()
            }
            None if delivery.passed.is_some() => "the files were changed after the last verdict".into(),
            None => "no verdict has passed the files".into(),
        })
    }

    fn is_overridden(&self) -> bool {
        self.phases_since_work()
            .flat_map(|(_, phase)| &phase.outcome)
            .any(|latest| latest.overridden)
    }

    /// The outermost mode's phases with an outcome since the first write. An earlier one, such as a plan's, says nothing
    /// about the work.
    fn phases_since_work(&self) -> impl Iterator<Item = (&String, &Arc<Progress>)> {
        let phases = self
            .scopes
            .get(&Address::default())
            .into_iter()
            .flat_map(|scope| &scope.phases);
        phases.filter(|(_, phase)| Some(phase.judged_seq) > self.delivery.first_write)
    }

    pub(super) fn evolve_delivery(&mut self, fact: &Fact) {
        if let Some(key) = self.delivery.questions.after(fact, self) {
            Arc::make_mut(&mut self.delivery).questions = key;
        }
        if let Fact::Observed(Observation::CommitEnded {
            attempt,
            result: Committed::As(_),
        }) = fact
        {
            self.note_commit_in_scopes(&attempt.at);
        }
        match fact {
            Fact::Observed(Observation::BranchChosen { branch }) => {
                let delivery = Arc::make_mut(&mut self.delivery);
                delivery.branch = Some(branch.clone());
                if delivery.commits.is_empty() {
                    delivery.branch_at_start = Some(branch.clone());
                }
            }
            Fact::Observed(Observation::BranchMoved { to }) => {
                let is_committing = |at: &&Address| {
                    self.visits
                        .get(*at)
                        .is_some_and(|visit| matches!(visit.activity, Activity::Committing { .. }))
                };
                let is_of_part = self
                    .busy()
                    .filter(is_committing)
                    .any(|at| self.worktree_of(at).is_some());
                let delivery = Arc::make_mut(&mut self.delivery);
                if is_of_part && delivery.behind.is_none() {
                    delivery.behind.clone_from(&delivery.branch);
                }
                delivery.commits.push(to.clone());
                if let Some(branch) = &mut delivery.branch {
                    branch.commit.clone_from(&to.commit);
                    branch.tree.clone_from(&to.tree);
                    branch.exists = true;
                }
            }
            Fact::Observed(Observation::CommitEnded {
                attempt,
                result: Committed::As(_),
            }) if self.delivery.branch.is_none()
                && let Some(Activity::Committing {
                    tree: Some(Tree::Git(tree)),
                    ..
                }) = self.visits.get(&attempt.at).map(|visit| &visit.activity) =>
            {
                Arc::make_mut(&mut self.delivery).note_commit(tree)
            }
            Fact::Observed(Observation::CommitChecked { check }) => {
                Arc::make_mut(&mut self.delivery).note_check(check)
            }
            Fact::Decided(Decision::CommitRequested { .. })
                if self.delivery.check.is_some() || self.delivery.broken_rule.is_some() =>
            {
                let delivery = Arc::make_mut(&mut self.delivery);
                delivery.check = None;
                delivery.broken_rule = None;
            }
            Fact::Observed(Observation::RunFollows { earlier }) => {
                self.base_tree = earlier.base.clone().map(|(tree, _)| tree);
                Arc::make_mut(&mut self.delivery).follows = Some(earlier.clone());
            }
            Fact::Observed(Observation::HistoryInherited { history }) => {
                let delivery = Arc::make_mut(&mut self.delivery);
                delivery.inherited_objections.clone_from(&history.objections);
                delivery.last_verdict.clone_from(&history.last_verdict);
            }
            Fact::Observed(Observation::FollowUpStarted { run, .. }) => {
                Arc::make_mut(&mut self.delivery).follow_ups.push(run.clone())
            }
            Fact::Observed(Observation::ResponseSigned { .. }) => {
                Arc::make_mut(&mut self.delivery).has_signed_responses = true
            }
            Fact::Observed(Observation::ReopenRequested { .. }) => {
                let delivery = Arc::make_mut(&mut self.delivery);
                delivery.passed = None;
                delivery.broken_rule = None;
            }
            Fact::Decided(Decision::RuleBroken { rule }) => {
                Arc::make_mut(&mut self.delivery).broken_rule = Some(rule.clone())
            }
            Fact::Decided(Decision::LastCommitDue { at }) => {
                Arc::make_mut(&mut self.delivery).ending = Some(at.clone())
            }
            Fact::Decided(Decision::CallStarted { writes: true, .. })
                if self.delivery.first_write.is_none() =>
            {
                Arc::make_mut(&mut self.delivery).first_write = Some(self.seq)
            }
            Fact::Decided(Decision::ModeEnded { at, outcome }) if at.is_root() => {
                let (passed, is_overridden) = (self.passing_tree().map(str::to_owned), self.is_overridden());
                let (rejected, before_work) = (self.rejected_trees(), self.rejected_before_work());
                let passes = self.passes_at_end();
                let delivery = Arc::make_mut(&mut self.delivery);
                delivery.passes = passes;
                delivery.rejected = rejected;
                delivery.rejected_before_work = before_work;
                if outcome == outcome::DONE {
                    delivery.passed = passed;
                    delivery.is_overridden = is_overridden;
                }
            }
            _ => {}
        }
    }
}

/// The snapshots that a phase objects to, each after the phase's name.
fn rejected_by<'s>((name, phase): (&'s String, &'s Arc<Progress>)) -> impl Iterator<Item = (String, String)> {
    phase.rejected().filter_map(|tree| match tree {
        Tree::Git(tree) => Some((name.clone(), tree.clone())),
        _ => None,
    })
}
