//! Which of a run's objections its follow-up inherits.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Address, EarlierObjection, Outcome, State};

/// An outcome that judges files. The state keeps only the latest, so these come from the log.
#[doc(hidden)]
pub struct LoggedVerdict<'a> {
    pub at: &'a Address,
    /// The key of the worktree whose files it is about, if not the run's own.
    pub worktree: Option<&'a Address>,
    pub outcome: &'a Outcome,
    /// False before the first call with write tools, if the run has one.
    pub is_about_work: bool,
}

impl State {
    /// The objections that still stand, including those of the runs that this one follows. `verdicts` has the oldest first.
    #[doc(hidden)]
    pub fn objections_for_follow_up(&self, verdicts: &[LoggedVerdict]) -> Vec<EarlierObjection> {
        let mut objections = self.objections_to_snapshots(verdicts);
        let phases = self.objecting_to_any_version(verdicts).into_iter();
        objections.extend(phases.map(EarlierObjection::to_any_version));
        objections
    }

    /// Those that no pass of the same files has withdrawn. The latest is last.
    fn objections_to_snapshots(&self, verdicts: &[LoggedVerdict]) -> Vec<EarlierObjection> {
        let counted = verdicts.iter().enumerate().filter(|(_, verdict)| {
            (verdict.is_about_work || self.is_about_base(verdict)) && !verdict.outcome.overridden
        });
        let latest =
            BTreeMap::from_iter(counted.filter_map(|(index, verdict)| {
                Some(((verdict.at.label(), verdict.outcome.git_tree()?), index))
            }));
        let mut standing = Vec::from_iter(latest.into_iter().map(|((_, tree), index)| (index, tree)));
        standing.retain(|&(index, _)| verdicts[index].outcome.rejects_files_at(verdicts[index].at));
        standing.sort();
        let mut objections = self.delivery.inherited_objections.clone();
        objections.retain(|objection| !objection.is_to_any_version());
        objections.extend(standing.iter().map(|&(index, tree)| EarlierObjection {
            phase: verdicts[index].at.label_across_runs(),
            trees: [tree.to_owned()].into(),
        }));
        // A command's report has changed the files since the latest objection.
        if let Some(last) = self.final_tree()
            && self.rejected_trees().iter().any(|(_, tree)| tree == last)
            && !objections.iter().any(|objection| objection.trees.contains(last))
            && let Some((_, judged)) = standing.last()
        {
            for objection in &mut objections {
                objection.carry(judged, last);
            }
        }
        objections
    }

    /// The phases whose last verdict on the change, in this run or an earlier one, is an objection that nobody has set aside.
    fn objecting_to_any_version(&self, verdicts: &[LoggedVerdict]) -> BTreeSet<String> {
        let (delivery, last) = (&self.delivery, self.final_tree().unwrap_or_default());
        let mut phases = BTreeSet::from_iter(self.still_objecting());
        let holding_up = self.still_objecting_to_commit(last);
        if delivery.commits.is_empty() {
            phases.extend(holding_up);
        } else {
            // A person was asked before the commit.
            phases.retain(|phase| !holding_up.contains(phase));
        }
        // A mode may go on from an objection, as when a fix needs no second review.
        let is_last = |tree: &Option<String>| tree.as_deref() == Some(last);
        if delivery.passed.is_some() && (is_last(&delivery.passed) || is_last(&delivery.published)) {
            return phases;
        }
        let mut latest = BTreeMap::from_iter(
            verdicts
                .iter()
                .map(|verdict| (verdict.at.label_across_runs(), verdict)),
        );
        latest.retain(|_, verdict| {
            verdict.outcome.rejects_files_at(verdict.at)
                && !verdict.outcome.overridden
                && self.is_about_own_files(verdict)
                && !self.is_about_base(verdict)
        });
        phases.extend(latest.into_keys());
        phases
    }

    /// Whether it is about the files without any of the change.
    fn is_about_base(&self, verdict: &LoggedVerdict) -> bool {
        verdict.outcome.git_tree().is_some() && verdict.outcome.git_tree() == self.base_tree.as_deref()
    }

    /// Unless a part has been merged, only a verdict on the files that it was given is about the run's own.
    fn is_about_own_files(&self, verdict: &LoggedVerdict) -> bool {
        verdict.worktree.is_none_or(|owner| {
            let worktree = self.worktrees.get(owner);
            let given = worktree.and_then(|own| own.change());
            owner == verdict.at
                || worktree.is_some_and(|own| own.is_taken)
                || given.is_some_and(|(given, _)| verdict.outcome.git_tree() == Some(given))
        })
    }
}
