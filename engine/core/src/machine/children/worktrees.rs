//! Parts that have worktrees: their dependencies, and adding and dropping items while the fan-out is under way.

use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::task_list;
use crate::state::inside;
use crate::{
    Activity, Address, AttemptId, Decision, Fact, Hash, Inspection, Stage, WaitKind, WorktreeStage, suggest,
};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn check_worktrees(
        &self,
        here: &VisitRef,
        parts: &[(String, u64)],
        after: &[Vec<String>],
    ) -> Judged {
        let order = Vec::from_iter(
            parts
                .iter()
                .zip(after)
                .map(|((key, _), after)| (key.clone(), after.clone())),
        );
        let has_order = here.phase.has_dependencies() && task_list::check_order(&order).is_ok();
        let is_unique =
            std::collections::BTreeSet::from_iter(order.iter().map(|(key, _)| key)).len() == parts.len();
        if here.phase.worktree && is_unique && (has_order || after.iter().all(Vec::is_empty)) {
            Ok(())
        } else {
            Err(Refusal::Invalid("the phase has other parts"))
        }
    }

    pub(in crate::machine) fn plan_worktrees(
        &mut self,
        here: &VisitRef,
        after: &[Vec<String>],
        budget: crate::Budget,
    ) {
        let Some(fan) = &here.phase.fan else { return };
        self.emit(Decision::WorktreesPlanned {
            at: here.at.clone(),
            after: after.to_vec(),
            budget,
            lands: fan.lands,
        });
    }

    /// A part that lands begins at the branch's tip, which has all that it waited for.
    pub(in crate::machine) fn open_worktree(&mut self, at: Address) {
        let lands = self
            .state
            .worktrees
            .get(&at)
            .is_some_and(|worktree| worktree.lands);
        let base = self.state.delivery.branch.clone().filter(|_| lands);
        // A folder that an earlier run with this id has left must not be taken for this one.
        let identity = format!(
            "{} {at} {:?}",
            self.state.started.0,
            base.as_ref().map(|base| &base.commit)
        );
        let name = format!("{:.12}", Hash::of(identity.as_bytes()));
        self.emit(Decision::WorktreeOpened { at, name, base });
    }

    pub(in crate::machine) fn worktree_failed(&mut self, attempt: &AttemptId, error: Hash) -> Judged {
        if self.state.stage == Stage::Active && self.activity(attempt) == Some(Activity::Preparing) {
            let here = self.locate(&attempt.at)?;
            self.accept();
            self.pause(&here, WaitKind::Worktree, Some(error));
        }
        Ok(())
    }

    pub(in crate::machine) fn worktree_inspected(&mut self, at: &Address, inspection: &Inspection) -> Judged {
        let known = self
            .state
            .worktrees
            .get(at)
            .map(|worktree| &*worktree.sandbox.inspection);
        if self.state.stage == Stage::Active && known.is_some_and(|known| known != inspection) {
            self.accept();
        }
        Ok(())
    }

    /// Refuses unless the visit is a fan-out whose items can still be added and dropped.
    fn check_open_to_items(&self, at: &Address) -> Judged {
        self.check_active()?;
        let is_open = self.state.fans.contains_key(at) && self.state.visits[at].activity == Activity::Nested;
        if is_open && self.locate(at)?.phase.has_dependencies() {
            Ok(())
        } else {
            Err(Refusal::Incomplete(
                "the run is not working through a list of tasks",
            ))
        }
    }

    fn check_known(&self, whole: &Address, key: &str) -> Judged {
        if self.state.worktrees.contains_key(&whole.item_part(key, 1)) {
            return Ok(());
        }
        let help = suggest(key, self.state.fans[whole].parts.iter().map(|part| &part.key));
        Err(Refusal::BadItem(format!("the run has no task {key:?}; {help}")))
    }

    pub(in crate::machine) fn add_item(
        &mut self,
        whole: &Address,
        key: &str,
        after: &[String],
        value: Hash,
    ) -> Judged {
        let part = whole.item_part(key, 1);
        let is_same = |(text, _): &(Hash, _)| *text == value;
        if self.state.worktrees.get(&part).is_some_and(|known| {
            known.value.as_ref().is_some_and(is_same) && known.stage != WorktreeStage::Dropped
        }) {
            return Ok(());
        }
        self.check_open_to_items(whole)?;
        task_list::check_id(key).map_err(Refusal::BadItem)?;
        if self.state.fans[whole]
            .parts
            .iter()
            .any(|part| part.key.to_lowercase() == key.to_lowercase())
        {
            return Err(Refusal::BadItem(format!(
                "the run has or had a task {key:?}, so choose another id"
            )));
        }
        for needed in after {
            self.check_known(whole, needed)?;
            let worktree = &self.state.worktrees[&whole.item_part(needed, 1)];
            if worktree.stage == WorktreeStage::Dropping || (worktree.is_over() && !worktree.has_delivered())
            {
                return Err(Refusal::BadItem(format!(
                    "the task {needed:?} will never be done, so no other can wait for it"
                )));
            }
        }
        self.accept();
        self.release_if_due(part);
        Ok(())
    }

    pub(in crate::machine) fn drop_items(&mut self, whole: &Address, keys: &[String]) -> Judged {
        let stage = |key: &String| {
            self.state
                .worktrees
                .get(&whole.item_part(key, 1))
                .map(|worktree| worktree.stage)
        };
        let is_gone =
            |key: &String| matches!(stage(key), Some(WorktreeStage::Dropping | WorktreeStage::Dropped));
        if keys.iter().all(is_gone) {
            return Ok(());
        }
        self.check_open_to_items(whole)?;
        for key in keys.iter().filter(|key| !is_gone(key)) {
            self.check_known(whole, key)?;
            let part = whole.item_part(key, 1);
            let worktree = &self.state.worktrees[&part];
            // The commit may be on the branch already.
            let is_landing = self
                .activities_in(&part)
                .any(|activity| matches!(activity, Activity::Committing { .. }));
            if worktree.has_landed || worktree.is_over() || is_landing {
                return Err(Refusal::BadItem(format!(
                    "the task {key:?} has ended or is landing, so it cannot be dropped"
                )));
            }
            if let Some(dependent) = worktree
                .dependents
                .iter()
                .find(|other| !keys.contains(other) && !is_gone(other))
            {
                return Err(Refusal::BadItem(format!(
                    "the task {dependent:?} waits for {key:?}, so drop them together"
                )));
            }
        }
        self.accept();
        Ok(())
    }

    /// The present visit of the part that has this worktree.
    fn visit_of_part(&self, part: &Address) -> Option<&Address> {
        let (at, _) = self.state.visits.range(part..).next()?;
        (at.first_visit() == *part).then_some(at)
    }

    fn activities_in(&self, part: &Address) -> impl Iterator<Item = &Activity> {
        let busy = self
            .visit_of_part(part)
            .into_iter()
            .flat_map(|at| inside(&self.state.busy, at).chain([at]));
        busy.map(|at| &self.state.visits[at].activity)
    }

    /// Runs after each observation, before the fan-outs are filled.
    pub(in crate::machine) fn schedule_worktrees(&mut self) {
        if self.state.worktrees.is_empty() || self.state.stage != Stage::Active || self.events.is_empty() {
            return;
        }
        self.end_dropped_parts();
        self.release_dependents();
        self.advance_merge_queue();
    }

    fn end_dropped_parts(&mut self) {
        for part in self.state.dropping.clone() {
            let is_calling = self
                .activities_in(&part)
                .any(|activity| matches!(activity, Activity::Calling { .. }));
            if is_calling || !self.state.dropping.contains(&part) {
                continue;
            }
            if let Some(Ok(here)) = self.visit_of_part(&part).map(|at| self.locate(at)) {
                self.leave_parts(&here.at);
                self.lift_wait(&here);
                self.emit(Decision::PhaseLeft { at: here.at });
            }
            self.emit(Decision::PartDropped { at: part });
        }
    }

    /// Dropping a dependent adds an event, whose own dependents are then dropped too.
    fn release_dependents(&mut self) {
        let mut seen = 0;
        while let Some(event) = self.events.get(seen) {
            seen += 1;
            let Fact::Decided(Decision::PartEnded { at } | Decision::PartDropped { at }) = &event.fact else {
                continue;
            };
            let (Some(whole), Some(ended)) =
                (at.whole(), self.state.worktrees.get(&at.first_visit()).cloned())
            else {
                continue;
            };
            for dependent in ended.dependents.iter().map(|key| whole.item_part(key, 1)) {
                match self.state.worktrees[&dependent].stage {
                    WorktreeStage::Pending if ended.has_delivered() => self.release_if_due(dependent),
                    WorktreeStage::Pending => self.emit(Decision::PartDropped { at: dependent }),
                    _ => {}
                }
            }
        }
    }

    fn release_if_due(&mut self, part: Address) {
        let whole = part.whole().unwrap_or_default();
        let has_delivered = |key: &String| self.state.worktrees[&whole.item_part(key, 1)].has_delivered();
        if self.state.worktrees[&part].after.iter().all(has_delivered) {
            self.emit(Decision::PartReady { at: part });
        }
    }
}
