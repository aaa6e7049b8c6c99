//! An agent that leads: whom it may spawn, when they begin, and when it yields and is woken.

use super::tool::Allowed;
use super::{Here, Machine};
use crate::tools::TaskRef;
use crate::{
    Activity, Address, Decision, Denial, EndedTask, Request, Rights, Stage, Tree, WaitKind, Work, outcome,
};

/// How many tasks of one lead work at once.
const ROLES_AT_ONCE: usize = 8;

impl<'a> Machine<'a> {
    /// A task that exists is returned before any limit is looked at, since that starts nothing.
    pub(super) fn spawn(&self, here: &Here, rights: &Rights, request: &Request, tree: &Tree) -> Allowed {
        let Request::Spawn { role, message, faults, answers, again, .. } = request else { return Ok(None) };
        let phase = here.mode.phase(role).filter(|_| rights.spawns.contains(role));
        let phase = phase.ok_or_else(|| Denial::RoleNotAllowed(role.clone()))?;
        if let Some(id) = answers {
            let has_asked =
                |ended: &EndedTask| ended.kind == *role && ended.outcome == outcome::CLARIFICATION_NEEDED;
            if !matches!(self.own_task(here, id)?, TaskRef::Ended(ended) if has_asked(ended)) {
                return Err(Denial::NoClarificationNeeded(id.clone()));
            }
        }
        if faults.is_some() {
            return Err(Denial::SchemaValidationFailed);
        }
        let reused = |task| Ok(Some(Decision::TaskReused { at: here.at.clone(), task }));
        let is_singleton = phase.rights.as_ref().is_some_and(|rights| rights.singleton);
        let is_of_role = |at: &&Address| {
            at.task().is_some() && at.phase() == role && self.state.scopes[&at.scope()].mode == here.mode.key
        };
        if let Some(live) = self.state.visits.keys().filter(|_| is_singleton).find(is_of_role) {
            return reused(live.clone());
        }
        let is_same = |task: &TaskRef| task.kind() == role && task.input() == Some(*message);
        let same = self.state.all_tasks(&here.at).filter(is_same).max_by_key(TaskRef::number);
        match &same {
            Some(TaskRef::Ended(ended)) if *again && !ended.vouches_for(tree) => {}
            Some(task) => return reused(here.at.with_task(role, task.id(), 1)),
            None => {}
        }
        if let Some(restarted) = answers.as_ref().and_then(|id| self.state.leads[&here.at].answered.get(id)) {
            return Err(Denial::AlreadyAnswered(restarted.clone()));
        }
        self.check_room(here, rights)?;
        let work = Work::Role { message: *message };
        Ok(Some(Decision::TaskOpened { at: self.next_task(&here.at, role), work, again: same.is_some() }))
    }

    fn is_approval_pending(&self) -> bool {
        self.state.waits.values().any(|wait| wait.kind == WaitKind::Approval)
    }

    fn check_room(&self, here: &Here, rights: &Rights) -> Result<(), Denial> {
        let leads = [here.at.clone()].into_iter().chain(here.at.ancestors());
        let depths = leads.filter_map(|at| {
            Some(
                self.workflow
                    .phase(self.state, &at)?
                    .rights
                    .as_ref()
                    .filter(|_| self.state.leads.contains_key(&at))?
                    .max_depth,
            )
        });
        if self.is_approval_pending() {
            Err(Denial::ApprovalPending)
        } else if self.state.leads[&here.at].children >= rights.max_children {
            Err(Denial::MaxChildrenReached(rights.max_children))
        } else if depths.zip(1..).any(|(most, depth)| depth > most) {
            Err(Denial::MaxDepthReached)
        } else if self.is_over_budget(here) {
            Err(Denial::BudgetExhausted)
        } else {
            Ok(())
        }
    }

    /// In the order in which they were spawned. One that may write works alone, so that each verdict is about files
    /// that stand still, and does not begin while a person is asked to approve the files.
    pub(super) fn begin_held_tasks(&mut self) {
        if self.state.leads.is_empty() || self.workflow.is_function() || self.state.stage != Stage::Active {
            return;
        }
        for lead in Vec::from_iter(self.state.leads.keys().cloned()) {
            if self.state.leads[&lead].awaits_approval
                && let Ok(here) = self.locate(&lead)
            {
                self.wake_if_due(&here);
            }
            let roles = self.state.tasks(&lead).filter(|(_, task)| matches!(task.work, Work::Role { .. }));
            let mut roles =
                Vec::from_iter(roles.map(|(at, task)| (TaskRef::Open(at, task).number(), at.clone())));
            roles.sort();
            for (before, (_, at)) in roles.into_iter().enumerate().take(ROLES_AT_ONCE) {
                let writes = self.workflow.phase(self.state, &at).is_some_and(|phase| phase.conduct.writes);
                let may_begin = !writes || (before == 0 && !self.is_approval_pending());
                if self.state.visits[&at].activity == Activity::Held && may_begin {
                    self.emit(Decision::TaskBegan { at });
                }
                if writes {
                    break;
                }
            }
        }
    }

    pub(super) fn has_open_tasks(&self, here: &Here) -> bool {
        self.state.leads.get(&here.at).is_some_and(|lead| lead.open > 0)
    }

    /// Whether it has a task that is not over, or whose end it has not been shown, or one that it could not spawn yet.
    pub(super) fn has_unfinished_business(&self, here: &Here) -> bool {
        self.state
            .leads
            .get(&here.at)
            .is_some_and(|lead| lead.open > 0 || !lead.unseen().is_empty() || lead.awaits_approval)
    }

    pub(super) fn yield_to_tasks(&mut self, here: &Here) {
        self.emit(Decision::LeadYielded { at: here.at.clone() });
        self.wake_if_due(here);
    }

    /// Once all its tasks have ended, or one needs it, or a person has responded to it.
    pub(super) fn wake_if_due(&mut self, here: &Here) {
        let needs_it =
            |ended: &EndedTask| ended.outcome == outcome::CLARIFICATION_NEEDED || ended.by.is_some();
        let is_due = self.state.leads.get(&here.at).is_some_and(|lead| {
            let is_blocked = lead.awaits_approval && self.is_approval_pending();
            (lead.open == 0 && !is_blocked) || lead.unseen().iter().any(needs_it)
        });
        if is_due && self.visit(here).activity == Activity::Nested {
            self.emit(Decision::LeadWoken { at: here.at.clone() });
        }
    }
}
