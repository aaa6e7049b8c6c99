//! Folding the events of worktrees and of the merge queue.

use std::ops::Bound;
use std::sync::Arc;

use crate::state::worktree::MergeQueue;
use crate::{
    Activity, Address, Cause, Committed, Decision, Fact, MergeSource, MergedFiles, Observation, Outcome,
    Part, State, Worktree, WorktreeStage, outcome,
};

impl State {
    /// The worktree of the part or task `at` itself.
    fn own_worktree(&mut self, at: &Address, change: impl FnOnce(&mut Worktree)) {
        if let Some(worktree) = self.worktrees.get_mut(&at.first_visit()) {
            change(Arc::make_mut(worktree));
        }
    }

    /// The part of [`evolve`](Self::evolve) that concerns worktrees and merges. It needs the visits as they were before.
    pub(super) fn evolve_worktrees(&mut self, fact: &Fact) {
        match fact {
            Fact::Observed(observation) => self.note_in_worktrees(observation),
            Fact::Decided(decision) => self.apply_to_worktrees(decision),
        }
    }

    fn note_in_worktrees(&mut self, observation: &Observation) {
        match observation {
            Observation::MergeEnded { attempt, files, .. } => self.end_merge(&attempt.at, files.as_ref()),
            _ if self.worktrees.is_empty() => {}
            Observation::PhasePrepared { attempt, view, .. } => {
                let now = self.updated;
                if let Some(worktree) = self
                    .worktree_mut(&attempt.at)
                    .filter(|own| own.baseline.is_none())
                {
                    worktree.baseline = view.tree.clone().map(|tree| (tree, now));
                }
            }
            Observation::CallEnded {
                attempt,
                ending,
                usage,
                millis,
                ..
            } => {
                let Some(visit) = self.visits.get(&attempt.at).cloned() else {
                    return;
                };
                let Activity::Calling { agent, .. } = &visit.activity else {
                    return;
                };
                for key in Vec::from_iter(self.worktrees_around(&attempt.at).map(|(key, _)| key.clone())) {
                    let of_agent = (*agent && ending.has_run()).then_some(*usage);
                    self.own_worktree(&key, |worktree| worktree.usage.add_call(of_agent, *millis));
                }
            }
            Observation::CommitEnded {
                attempt,
                result: Committed::As(commit),
            } => {
                let branch = self.delivery.branch.clone();
                if let Some(worktree) = self.worktree_mut(&attempt.at) {
                    let before = std::mem::replace(&mut worktree.base, branch);
                    worktree.commits.extend(
                        before
                            .filter(|base| base.commit != *commit)
                            .map(|_| commit.clone()),
                    );
                    worktree.has_landed = true;
                }
            }
            Observation::ItemAdded {
                at,
                key,
                after,
                value,
                ..
            } => {
                let Some(fan) = self.fans.get_mut(at) else { return };
                fan.parts.push(Part::added(key.clone(), *value));
                let position = fan.parts.len() - 1;
                self.add_worktree(at, position, after);
                self.add_dependent(at, position);
            }
            Observation::ItemsDropped { at, keys, .. } => {
                for part in keys.iter().map(|key| at.item_part(key, 1)) {
                    if self
                        .worktrees
                        .get(&part)
                        .is_some_and(|worktree| !worktree.is_over())
                    {
                        self.own_worktree(&part, |worktree| worktree.stage = WorktreeStage::Dropping);
                        self.dropping.insert(part);
                    }
                }
            }
            Observation::ItemBudgetRaised { at, more, .. } => {
                self.own_worktree(at, |worktree| worktree.budget = worktree.budget.plus(*more))
            }
            _ => {}
        }
    }

    fn apply_to_worktrees(&mut self, decision: &Decision) {
        match decision {
            Decision::WorktreesPlanned {
                at,
                after,
                budget,
                lands,
            } => {
                let Some(fan) = self.fans.get_mut(at) else { return };
                let ready =
                    (0..after.len().min(fan.parts.len())).filter(|position| after[*position].is_empty());
                fan.plan = Some(crate::state::fan::Plan {
                    ready: ready.collect(),
                    budget: *budget,
                    lands: *lands,
                });
                for (position, after) in after.iter().enumerate() {
                    self.add_worktree(at, position, after);
                }
                (0..after.len()).for_each(|position| self.add_dependent(at, position));
            }
            Decision::WorktreeOpened { at, name, base } => {
                let worktree = Arc::make_mut(self.worktrees.entry(at.clone()).or_default());
                worktree.stage = WorktreeStage::Open;
                worktree.name.clone_from(name);
                worktree.base.clone_from(base);
                if base.is_none() {
                    self.copy_outputs(&at.scope(), at);
                }
                self.set_ready(at, false);
            }
            Decision::MergeRequested { at, request } => {
                if matches!(request.source, MergeSource::Branch(_)) {
                    self.head_merge_queue(at);
                }
                self.visit(at, |visit| {
                    visit.activity = Activity::Merging(request.clone().into())
                });
            }
            _ if self.worktrees.is_empty() => {}
            Decision::PartReady { at } => self.set_ready(at, true),
            Decision::OutcomeReached { at, outcome } => {
                self.own_worktree(at, |worktree| worktree.outcome = Some(outcome.clone()))
            }
            Decision::PartEnded { at } | Decision::TaskEnded { at } => {
                self.close_worktree(at, WorktreeStage::Ended)
            }
            Decision::PartDropped { at } => self.drop_part(at),
            Decision::CommitRequested { at, .. } => self.head_merge_queue(at),
            Decision::MergeQueued { at } => {
                self.merge_queue.waiting.push_back(at.clone());
                self.visit(at, |visit| visit.activity = Activity::Held);
            }
            Decision::MergeDequeued { at } => {
                self.merge_queue.waiting.retain(|waiting| waiting != at);
                self.head_merge_queue(at);
                self.visit(at, |visit| visit.retry(None));
            }
            Decision::MergeQueueLeft { .. } => self.merge_queue.head = None,
            Decision::PhaseLeft { at } => {
                self.merge_queue.waiting.retain(|waiting| waiting != at);
                let inside = self.worktrees.range((Bound::Excluded(at), Bound::Unbounded));
                let left = inside
                    .take_while(|(key, _)| at.contains(key))
                    .filter(|(_, worktree)| !worktree.is_over());
                for key in Vec::from_iter(left.map(|(key, _)| key.clone())) {
                    self.close_worktree(&key, WorktreeStage::Dropped);
                }
            }
            Decision::RunEnded { .. } => self.merge_queue = MergeQueue::default(),
            _ => {}
        }
    }

    fn add_worktree(&mut self, whole: &Address, position: usize, after: &[String]) {
        let Some(fan) = self.fans.get(whole) else { return };
        let (Some(part), Some(plan)) = (fan.parts.get(position), &fan.plan) else {
            return;
        };
        let worktree = Worktree {
            position,
            value: fan.value_of(part),
            after: after.to_vec(),
            lands: plan.lands,
            budget: plan.budget,
            ..Worktree::default()
        };
        self.worktrees
            .insert(whole.item_part(&part.key, 1), worktree.into());
    }

    fn add_dependent(&mut self, whole: &Address, position: usize) {
        let Some(key) = self
            .fans
            .get(whole)
            .and_then(|fan| Some(fan.parts.get(position)?.key.clone()))
        else {
            return;
        };
        let Some(dependent) = self.worktrees.get(&whole.item_part(&key, 1)).cloned() else {
            return;
        };
        for needed in &dependent.after {
            self.own_worktree(&whole.item_part(needed, 1), |needed| {
                needed.dependents.push(key.clone())
            });
        }
    }

    fn set_ready(&mut self, part: &Address, is_ready: bool) {
        let Some(position) = self.worktrees.get(part).map(|worktree| worktree.position) else {
            return;
        };
        match self.fan_of(part).and_then(|fan| fan.plan.as_mut()) {
            Some(plan) if is_ready => _ = plan.ready.insert(position),
            Some(plan) => _ = plan.ready.remove(&position),
            None => {}
        }
    }

    fn close_worktree(&mut self, at: &Address, stage: WorktreeStage) {
        self.own_worktree(at, |worktree| worktree.stage = stage);
        self.dropping.remove(&at.first_visit());
    }

    /// The join counts a dropped part as skipped.
    fn drop_part(&mut self, at: &Address) {
        let Some(dropped) = self.worktrees.get(at).cloned() else {
            return;
        };
        self.set_ready(at, false);
        self.close_worktree(at, WorktreeStage::Dropped);
        let Some(fan) = self.fan_of(at) else { return };
        fan.begun += usize::from(dropped.name.is_empty());
        fan.ended += 1;
        if let Some(part) = fan.parts.get_mut(dropped.position) {
            part.outcome = Some(Outcome::without_verdict(outcome::SKIPPED, Cause::Condition));
        }
    }

    fn head_merge_queue(&mut self, at: &Address) {
        self.merge_queue.head = self.worktree_key(at).cloned().or(self.merge_queue.head.take());
    }

    fn end_merge(&mut self, at: &Address, files: Option<&MergedFiles>) {
        let Some(Activity::Merging(request)) = self.visits.get(at).map(|visit| visit.activity.clone()) else {
            return;
        };
        self.visit(at, |visit| {
            visit.activity = Activity::Idle;
            visit.attempt += 1;
        });
        let Some(files) = files else { return };
        let target = self.merge_target(at);
        if let MergeSource::Part { at: part, .. } = &request.source {
            self.take_verdicts_of(part, &target, &files.tree);
        }
        self.set_latest_tree(&target, Some(&files.tree));
        match (request.source, self.worktree_mut(at)) {
            (MergeSource::Part { at: part, .. }, _) => {
                self.own_worktree(&part, |part| part.is_taken = true);
                self.copy_outputs(&part, &target);
            }
            (MergeSource::Branch(tip), Some(worktree)) => {
                worktree.base = Some(tip);
                worktree.conflicts.clone_from(&files.conflicts);
                if let (Some((tree, _)), Some(moved)) = (&mut worktree.baseline, &files.baseline) {
                    tree.clone_from(moved);
                }
            }
            (MergeSource::Branch(_), None) => Arc::make_mut(&mut self.delivery).behind = None,
        }
    }
}
