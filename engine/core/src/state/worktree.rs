//! The parts and tasks that work in worktrees of their own, and the merge queue through which they land.

use std::collections::BTreeSet;
use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stale_passes::Pass;
use crate::{
    Address, Baseline, Branch, Budget, Cause, Decision, Fact, Hash, Observation, Outcome, SandboxRecord,
    State, Time, Tree, UsageTotal, Wait, WaitKind,
};

/// A part or a task with a worktree. Its record outlives the worktree and the run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub stage: WorktreeStage,
    /// Its place among the parts of its fan-out.
    pub position: usize,
    /// The text that has its item, and the item's place in that text.
    pub value: Option<(Hash, Range<usize>)>,
    /// The keys of the parts that it waits for.
    pub after: Vec<String>,
    pub(crate) dependents: Vec<String>,
    /// Whether it commits on the run's branch.
    pub lands: bool,
    pub budget: Budget,
    pub usage: UsageTotal,
    /// Names its folder. Empty until it has begun.
    pub name: String,
    /// The run's branch as of the latest commit that the worktree has.
    pub base: Option<Branch>,
    /// The git tree from which its own change begins, and when it began.
    pub(super) baseline: Option<(String, Time)>,
    pub(super) agent_calls: Arc<Vec<RangeInclusive<Time>>>,
    /// As [`State::latest_tree`].
    pub(crate) latest_tree: Option<String>,
    /// Only what concerns protected files. Calls and approvals are counted for the run.
    pub(crate) sandbox: SandboxRecord,
    pub(super) outputs: Arc<Vec<(String, String)>>,
    /// The conflicts of its latest merge.
    pub conflicts: Vec<String>,
    /// Whether a commit was asked for and made. A part that changed nothing adds none to `commits`.
    pub has_landed: bool,
    pub commits: Vec<String>,
    /// Its change has been merged into the files around it.
    pub is_taken: bool,
    /// Until then it keeps these for its phase, since it may be one of several candidates.
    pub(super) objected_to: BTreeSet<Tree>,
    pub(super) passes: Vec<Pass>,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorktreeStage {
    #[default]
    Pending,
    Open,
    /// It has been dropped, and its calls have not all stopped.
    Dropping,
    Ended,
    Dropped,
}

/// Only the part at the head may merge and commit, so the branch cannot move between its merge and its commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MergeQueue {
    /// The key of its worktree.
    pub(crate) head: Option<Address>,
    /// Visits of `merge` phases, in the order of their arrival.
    pub(crate) waiting: VecDeque<Address>,
}

impl Worktree {
    pub fn is_over(&self) -> bool {
        matches!(self.stage, WorktreeStage::Ended | WorktreeStage::Dropped)
    }

    /// Whether the parts that wait for it may begin.
    pub fn has_delivered(&self) -> bool {
        let stands = |last: &Outcome| !last.overridden && (last.passed || last.cause == Cause::Condition);
        self.stage == WorktreeStage::Ended && (self.has_landed || self.outcome.as_ref().is_some_and(stands))
    }

    /// The git trees before and after its own change.
    pub fn change(&self) -> Option<(&str, &str)> {
        let (from, _) = self.baseline.as_ref()?;
        Some((from, self.latest_tree.as_ref().unwrap_or(from)))
    }

    pub fn baseline(&self) -> Option<Baseline> {
        let (tree, since) = self.baseline.clone()?;
        Some(Baseline {
            tree,
            outside_edits: Arc::default(),
            agent_calls: self.agent_calls.clone(),
            outputs: self.outputs.clone(),
            since,
        })
    }
}

#[doc(hidden)]
impl State {
    /// The keys of the worktrees in the merge queue, its head first.
    pub fn merge_order(&self) -> impl Iterator<Item = &Address> {
        let waiting = self
            .merge_queue
            .waiting
            .iter()
            .filter_map(|at| self.worktree_key(at));
        self.merge_queue.head.iter().chain(waiting)
    }

    /// The worktrees that the visit `at` is inside of, the innermost first, each with its key.
    pub fn worktrees_around<'s>(
        &'s self,
        at: &Address,
    ) -> impl Iterator<Item = (&'s Address, &'s Worktree)> + use<'s> {
        let innermost = (!self.worktrees.is_empty()).then(|| at.clone());
        std::iter::successors(innermost, |at| at.ancestors().next())
            .filter(|at| at.is_item() || at.task().is_some())
            .filter_map(|at| self.worktrees.get_key_value(&at.first_visit()))
            .map(|(key, worktree)| (key, &**worktree))
    }

    /// The item whose budget the wait is about, if it is about one.
    pub fn item_with_budget(&self, wait: &Wait) -> Option<(&Address, &Worktree)> {
        let mut around = self
            .worktrees_around(&wait.at)
            .filter(|_| wait.kind == WaitKind::ItemBudget);
        around.find(|(_, item)| item.budget != Budget::default())
    }

    /// None if the visit works on the run's own files.
    pub fn worktree_of(&self, at: &Address) -> Option<(&Address, &Worktree)> {
        self.worktrees_around(at).next()
    }

    /// The key of the visit's worktree. Two visits share their files if their keys are equal.
    pub fn worktree_key(&self, at: &Address) -> Option<&Address> {
        self.worktree_of(at).map(|(key, _)| key)
    }

    /// The visit whose files are changed by a merge of the visit `at`. A task's change goes to its lead.
    pub fn merge_target(&self, at: &Address) -> Address {
        at.lead().unwrap_or_else(|| at.clone())
    }

    /// The worktree whose files the event is about.
    pub fn worktree_of_event(&self, fact: &Fact) -> Option<(&Address, &Worktree)> {
        let at = fact.address()?;
        match fact {
            Fact::Observed(Observation::MergeEnded { .. })
            | Fact::Decided(Decision::MergeRequested { .. }) => self.worktree_of(&self.merge_target(at)),
            _ => self.worktree_of(at),
        }
    }

    /// The [`baseline`](Self::baseline) of the files that the visit works on.
    pub fn baseline_at(&self, at: &Address) -> Option<Baseline> {
        self.worktree_of(at)
            .map_or_else(|| self.baseline(), |(_, worktree)| worktree.baseline())
    }

    /// The run's branch, as a commit of the visit's files must find it.
    pub fn branch_at(&self, at: &Address) -> Option<Branch> {
        let branch = self.delivery.branch.as_ref()?;
        let base = self
            .worktree_of(at)
            .map_or(&self.delivery.behind, |(_, worktree)| &worktree.base);
        let Branch { commit, tree, .. } = base.as_ref().unwrap_or(branch).clone();
        Some(Branch {
            commit,
            tree,
            ..branch.clone()
        })
    }

    /// What is left of the budgets of the items that the visit is inside of.
    pub fn item_budget_left(&self, at: &Address) -> Budget {
        self.worktrees_around(at)
            .fold(Budget::default(), |left, (_, item)| {
                left.at_most(item.budget.minus(item.usage.consumed()))
            })
    }

    /// The key of the item at `at`, and then the keys of all that wait for it, directly or not, and are not dropped.
    pub fn with_dependents<'s>(&'s self, at: &'s Address) -> Vec<&'s str> {
        let Some((whole, key)) = at.whole().zip(at.item()) else {
            return Vec::new();
        };
        let item = |key: &str| self.worktrees.get(&whole.item_part(key, 1));
        let (mut keys, mut seen) = (vec![key], std::collections::BTreeSet::new());
        let mut next = 0;
        while let Some(key) = keys.get(next).copied() {
            let dependents = item(key).into_iter().flat_map(|own| &own.dependents);
            let waiting =
                dependents.filter(|key| item(key).is_some_and(|own| own.stage == WorktreeStage::Pending));
            keys.extend(waiting.map(String::as_str).filter(|key| seen.insert(*key)));
            next += 1;
        }
        keys
    }

    pub fn is_dropping(&self, at: &Address) -> bool {
        !self.dropping.is_empty()
            && self
                .worktrees_around(at)
                .any(|(key, _)| self.dropping.contains(key))
    }

    /// Whether the artifact was written inside or around the worktree, rather than beside it.
    pub fn is_artifact_of(&self, worktree: &Address, name: &str) -> bool {
        let written_in = self
            .artifact_writers
            .get(name)
            .and_then(|writer| self.worktree_key(writer));
        written_in.is_none_or(|written_in| self.worktrees_around(worktree).any(|(key, _)| key == written_in))
    }

    pub(crate) fn latest_tree_at(&self, at: &Address) -> Option<&str> {
        self.worktree_of(at)
            .map_or(&self.latest_tree, |(_, worktree)| &worktree.latest_tree)
            .as_deref()
    }

    pub(super) fn set_latest_tree(&mut self, at: &Address, tree: Option<&str>) {
        let Some(tree) = tree.map(str::to_owned) else {
            return;
        };
        match self.worktree_mut(at) {
            Some(worktree) => worktree.latest_tree = Some(tree),
            None => self.latest_tree = Some(tree),
        }
    }

    /// The visit's worktree, if its mode's other visits do not share it.
    pub(super) fn worktree_of_part(&mut self, at: &Address) -> Option<&mut Worktree> {
        let is_own = self.worktree_key(at) != self.worktree_key(&at.scope());
        self.worktree_mut(at).filter(|_| is_own)
    }

    pub(super) fn worktree_mut(&mut self, at: &Address) -> Option<&mut Worktree> {
        let key = self.worktree_key(at)?.clone();
        self.worktrees.get_mut(&key).map(Arc::make_mut)
    }
}
