//! A run's branch and its follow-ups. Only a tree that has passed goes on the branch.

use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::Reach;
use crate::{Activity, Branch, BranchCommit, CommitCheck, Decision, RunId, Stage, Tree};

impl Machine<'_> {
    pub(in crate::machine) fn choose_branch(&mut self, branch: &Branch) -> Judged {
        if self.state.delivery.branch.as_ref() == Some(branch) {
            return Ok(());
        }
        if self.committing().next().is_some() {
            return Err(Refusal::Incomplete(
                "a commit is under way, so resume the run first",
            ));
        }
        self.accept();
        Ok(())
    }

    /// The trees whose commit has been requested.
    fn committing(&self) -> impl Iterator<Item = &str> {
        self.state
            .busy()
            .filter_map(|at| match &self.state.visits.get(at)?.activity {
                Activity::Committing {
                    tree: Some(Tree::Git(tree)),
                    ..
                } => Some(tree.as_str()),
                _ => None,
            })
    }

    pub(in crate::machine) fn branch_moved(&mut self, to: &BranchCommit) -> Judged {
        let delivery = &self.state.delivery;
        let branch = delivery
            .branch
            .as_ref()
            .ok_or(Refusal::Invalid("the run has no branch"))?;
        if branch.exists && delivery.commits.last() == Some(to) {
            return Ok(());
        }
        self.check_has_passed(&to.passed)?;
        self.check_may_commit(&to.passed)?;
        self.accept();
        Ok(())
    }

    pub(in crate::machine) fn commit_checked(&mut self, check: &CommitCheck) -> Judged {
        if self.state.delivery.check.as_ref() != Some(check) {
            self.check_has_passed(&check.passed)?;
            self.accept();
        }
        Ok(())
    }

    fn check_has_passed(&self, tree: &str) -> Judged {
        let mut passed = self.committing().chain(self.state.delivery.passed.as_deref());
        if passed.any(|passed| passed == tree) {
            return Ok(());
        }
        Err(Refusal::Invalid("that tree has not passed"))
    }

    pub(in crate::machine) fn check_may_commit(&self, tree: &str) -> Judged {
        match self.state.delivery.check_of(tree) {
            Some(check) if check.failure.is_some() => {
                Err(Refusal::Invalid("a check has failed on that commit's files"))
            }
            _ => Ok(()),
        }
    }

    /// None also if the run has worked on the files since their verdict.
    fn passing_final_tree(&self) -> Option<&str> {
        let is_current = |tree: &str, last: &str| last == tree || self.state.stands_for_last_verdict(last);
        self.state
            .passing_tree()
            .filter(|tree| self.state.final_tree().is_none_or(|last| is_current(tree, last)))
    }

    /// A run does not insist that `check` has passed, so its mode may judge other files last than its rules demand.
    pub(in crate::machine) fn enforce_end_rules(&mut self, here: &VisitRef) {
        let Some(tree) = self.passing_final_tree().map(|tree| Tree::Git(tree.to_owned())) else {
            return;
        };
        let mut rules = here.mode.rules.iter().filter(|rule| rule.reach == Reach::End);
        let published = self.state.delivery.published.clone().map(Tree::Git);
        let is_unmet = |rule: &&crate::mode::Rule| {
            [&tree]
                .into_iter()
                .chain(&published)
                .all(|tree| self.scope(here).unmet(&rule.only_after, tree).is_some())
        };
        if let Some(rule) = rules.find(is_unmet) {
            self.emit(Decision::RuleBroken {
                rule: rule.name.clone(),
            });
        }
    }

    /// Requests the commit that a run with a branch ends with, and returns whether it needs one. A mode that has `commit`
    /// says itself what is committed.
    pub(in crate::machine) fn request_last_commit(&mut self, here: &VisitRef) -> bool {
        let delivery = &self.state.delivery;
        if delivery.branch.is_none() || self.workflow.commits() {
            return false;
        }
        let Some(tree) = self
            .passing_final_tree()
            .filter(|tree| !delivery.has_committed(tree))
        else {
            return false;
        };
        let tree = Some(Tree::Git(tree.to_owned()));
        self.emit(Decision::LastCommitDue { at: here.at.clone() });
        self.emit(Decision::CommitRequested {
            at: here.at.clone(),
            message: self.state.goal,
            tree,
        });
        true
    }

    pub(in crate::machine) fn is_ending(&self, here: &VisitRef) -> bool {
        self.state.delivery.ending.as_ref() == Some(&here.at)
    }

    pub(in crate::machine) fn follow_run(&mut self) -> Judged {
        if self.state.base_tree.is_some() || self.state.delivery.follows.is_some() {
            return Err(Refusal::Invalid("the run has begun its work"));
        }
        self.accept_if_active()
    }

    pub(in crate::machine) fn inherit_history(&mut self) -> Judged {
        if self.state.delivery.follows.is_none() {
            return Err(Refusal::Invalid("the run follows no other"));
        }
        self.accept_if_active()
    }

    pub(in crate::machine) fn follow_up_started(&mut self, run: &RunId) -> Judged {
        if !matches!(self.state.stage, Stage::Ended(_)) {
            return Err(Refusal::Incomplete("the run has not ended"));
        }
        if !self.state.delivery.follow_ups.contains(run) {
            self.accept();
        }
        Ok(())
    }
}
