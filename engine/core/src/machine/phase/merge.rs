//! `merge` and `take` phases, and the merge queue.
//!
//! A part commits only at the head of the queue, and only if its files have the branch's tip. So the tree that passed
//! is the tree that lands.

use super::flow::Finding;
use crate::machine::{Judged, Machine, VisitRef};
use crate::{
    Activity, Address, AttemptId, Cause, Decision, Delay, Fact, Hash, Kind, MergeRequest, MergeSource,
    MergedFiles, Observation, Origin, Stage, Staleness, Tree, WaitKind, WorktreeStage, outcome,
};

impl<'a> Machine<'a> {
    /// Starts a `merge` phase.
    pub(in crate::machine) fn merge(&mut self, here: &VisitRef<'a>, tree: &Tree) {
        if self.is_behind_another_part(here) {
            self.emit(Decision::MergeQueued { at: here.at.clone() });
        } else if !self.request_branch(here, tree) {
            self.conclude(here, Finding::new(outcome::ERROR, Cause::Merge));
        }
    }

    fn is_behind_another_part(&self, here: &VisitRef) -> bool {
        let own = self.state.worktree_key(&here.at);
        own.zip(self.state.merge_queue.head.as_ref())
            .is_some_and(|(own, head)| own != head)
    }

    /// Returns false if the run has no branch.
    fn request_branch(&mut self, here: &VisitRef, tree: &Tree) -> bool {
        let (Some(base), Some(tip)) = (self.state.branch_at(&here.at), self.state.delivery.branch.clone())
        else {
            return false;
        };
        self.request_merge(here, Some(tree), base.tree, MergeSource::Branch(tip));
        true
    }

    fn request_merge(&mut self, here: &VisitRef, tree: Option<&Tree>, from: String, source: MergeSource) {
        let tree = if let Some(Tree::Git(tree)) = tree {
            Some(tree.clone())
        } else {
            None
        };
        self.emit(Decision::MergeRequested {
            at: here.at.clone(),
            request: MergeRequest { tree, from, source },
        });
    }

    /// Before a join, brings what the parts have landed into the run's own files. Returns whether it has to.
    pub(in crate::machine) fn catch_up_with_branch(&mut self, here: &VisitRef, tree: &Tree) -> bool {
        let lands = here.phase.fan.as_ref().is_some_and(|fan| fan.lands);
        lands && self.state.delivery.behind.is_some() && self.request_branch(here, tree)
    }

    /// Starts a `take` phase. `key` is the hash of a part's key.
    pub(in crate::machine) fn take(&mut self, here: &VisitRef<'a>, key: Option<Hash>, tree: &Tree) {
        let chosen = self
            .context(here)
            .parts_to_take()
            .into_iter()
            .find(|(own, _)| Some(Hash::of(own.as_bytes())) == key);
        if !chosen
            .map(|(_, part)| part)
            .is_some_and(|part| self.request_change_of(here, part, Some(tree)))
        {
            self.conclude(here, Finding::new(outcome::ERROR, Cause::Merge));
        }
    }

    /// Before a task ends, brings its change to its lead. Returns whether it has to.
    pub(in crate::machine) fn hand_change_to_lead(&mut self, here: &VisitRef) -> bool {
        let has_passed = self
            .verdict(here)
            .is_some_and(|outcome| outcome.passed && !outcome.overridden);
        let has_change = self
            .state
            .worktrees
            .get(&here.at)
            .and_then(|own| own.change())
            .is_some_and(|(from, to)| from != to);
        has_passed && has_change && self.request_change_of(here, here.at.clone(), None)
    }

    fn request_change_of(&mut self, here: &VisitRef, part: Address, tree: Option<&Tree>) -> bool {
        let Some((from, to)) = self.state.worktrees[&part].change() else {
            return false;
        };
        let (from, source) = (
            from.to_owned(),
            MergeSource::Part {
                tree: to.to_owned(),
                at: part,
            },
        );
        self.request_merge(here, tree, from, source);
        true
    }

    pub(in crate::machine) fn merge_ended(
        &mut self,
        attempt: &AttemptId,
        files: Option<&MergedFiles>,
        text: Option<Hash>,
    ) -> Judged {
        let (Stage::Active, Some(Activity::Merging(request))) = (self.state.stage, self.activity(attempt))
        else {
            return Ok(());
        };
        let here = self.locate(&attempt.at)?;
        self.accept();
        let failure = Finding::new(outcome::ERROR, Cause::Merge).text(text);
        let is_join = self.state.fans.contains_key(&here.at);
        match files {
            None if is_join => self.pause(&here, WaitKind::Worktree, text),
            Some(_) if is_join => self.emit(Decision::RetryScheduled {
                at: here.at,
                delay: None,
            }),
            _ if here.at.task().is_some() => {
                if files.is_none() {
                    self.record_outcome(&here, failure);
                }
                self.end_task(&here);
            }
            None => self.conclude(&here, failure),
            Some(files) => {
                let name = if files.conflicts.is_empty() {
                    outcome::DONE
                } else {
                    outcome::CONFLICT
                };
                let text = match &request.source {
                    MergeSource::Part { at, .. } => self.state.worktrees[at]
                        .outcome
                        .as_ref()
                        .and_then(|last| last.text),
                    MergeSource::Branch(_) => text,
                };
                let tree = (!files.was_edited).then(|| Tree::Git(files.tree.clone()));
                self.conclude(&here, Finding::new(name, Cause::Merge).text(text).on(tree));
            }
        }
        Ok(())
    }

    /// Sends a part back to its `merge` phase if it may not commit now. Returns whether it did.
    pub(in crate::machine) fn return_to_merge(&mut self, here: &VisitRef) -> bool {
        let has_tip = self.state.branch_at(&here.at) == self.state.delivery.branch;
        let Some(merge) = here
            .mode
            .merge_phase()
            .filter(|_| !has_tip || self.is_behind_another_part(here))
        else {
            return false;
        };
        self.emit(Decision::EvidenceRefused {
            at: here.at.clone(),
            required: merge.name.clone(),
            because: Staleness::TreeChanged,
        });
        self.move_to(
            here,
            &merge.name,
            Origin::Required {
                by: here.phase.name.clone(),
            },
            None,
        );
        true
    }

    pub(in crate::machine) fn advance_merge_queue(&mut self) {
        if let Some(head) = self
            .state
            .merge_queue
            .head
            .clone()
            .filter(|head| self.must_leave_queue(head))
        {
            self.emit(Decision::MergeQueueLeft { at: head });
        }
        if self.state.merge_queue.head.is_none()
            && let Some(next) = self.state.merge_queue.waiting.front().cloned()
        {
            self.emit(Decision::MergeDequeued { at: next });
        }
    }

    /// A part keeps its place while its conflicts are resolved, or it could meet new ones for ever.
    fn must_leave_queue(&self, head: &Address) -> bool {
        let ends_turn = |fact: &&Fact| match fact {
            Fact::Observed(Observation::CommitEnded { .. })
            | Fact::Decided(
                Decision::WaitOpened { .. }
                | Decision::RetryScheduled {
                    delay: Some((Delay::RateLimit | Delay::Outage, _)),
                    ..
                },
            ) => true,
            Fact::Decided(Decision::OutcomeReached { outcome, .. }) => {
                outcome.objects() && outcome.cause != Cause::Merge
            }
            _ => false,
        };
        let mut places = self
            .events
            .iter()
            .map(|event| &event.fact)
            .filter(ends_turn)
            .filter_map(Fact::address);
        self.state.worktrees[head].stage != WorktreeStage::Open
            || places.any(|at| self.state.worktrees_around(at).any(|(key, _)| key == head))
    }
}

impl crate::visit::VisitContext<'_> {
    /// Whether the visit merges again what its phase has merged before, with no change since.
    pub(crate) fn is_own_merge(&self, tree: &Tree) -> bool {
        matches!(self.phase.kind, Kind::Merge)
            && self.visit.catch_up == crate::CatchUp::Stale
            && self
                .state
                .progress(self.at)
                .and_then(|phase| phase.outcome.as_ref())
                .is_some_and(|latest| latest.passed && latest.tree.as_ref() == Some(tree))
    }
}
