//! Lead agents: which roles they may spawn, and when they yield and are woken.

use super::tool::Allowed;
use crate::machine::{Machine, VisitRef};
use crate::mode::INSTALLED_WRITER;
use crate::tools::TaskRef;
use crate::{
    Activity, Address, Decision, Denial, EndedTask, INSTALLED, Request, Rights, Tree, WaitKind, Work,
    WorkflowTool, outcome,
};

impl<'a> Machine<'a> {
    /// Decides a spawn request. An existing task is returned before the limits are checked, because that
    /// starts nothing.
    pub(in crate::machine) fn spawn(
        &self,
        here: &VisitRef,
        rights: &Rights,
        request: &Request,
        tree: &Tree,
    ) -> Allowed {
        let Request::Spawn {
            role,
            message,
            faults,
            answers,
            again,
            ..
        } = request
        else {
            return Ok(None);
        };
        if !rights.spawns.contains(role) {
            return Err(Denial::RoleNotAllowed(role.clone()));
        }
        let phase = here
            .mode
            .phase(role)
            .ok_or_else(|| Denial::RoleNotAllowed(role.clone()))?;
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
        let reused = |task| {
            Ok(Some(Decision::TaskReused {
                at: here.at.clone(),
                task,
            }))
        };
        let is_singleton = phase.rights.as_ref().is_some_and(|rights| rights.singleton);
        let is_of_role = |at: &&Address| {
            at.task().is_some() && at.phase() == role && self.state.scopes[&at.scope()].mode == here.mode.key
        };
        if is_singleton && let Some(live) = self.state.visits.keys().find(is_of_role) {
            return reused(live.clone());
        }
        let work = Work::Role { message: *message };
        let same = self.same_task(here, role, &work);
        let may_repeat =
            |same: &TaskRef| *again && same.ended().is_some_and(|ended| !ended.vouches_for(tree));
        if let Some(task) = same.filter(|same| !may_repeat(same)) {
            return reused(here.at.with_task(role, task.id(), 1));
        }
        if let Some(restarted) = answers
            .as_ref()
            .and_then(|id| self.state.leads[&here.at].answered.get(id))
        {
            return Err(Denial::AlreadyAnswered(restarted.clone()));
        }
        if phase.rights.as_ref().is_some_and(|rights| rights.needs_plan) && !self.has_approved_plan(here) {
            return Err(Denial::PlanRequired(role.clone()));
        }
        let can_discover = rights.uses.contains(&WorkflowTool::AgentDiscover);
        if phase.rights.as_ref().is_some_and(|rights| rights.builds_agents)
            && can_discover
            && !self.state.leads[&here.at].has_discovered
        {
            return Err(Denial::DiscoverFirst(role.clone()));
        }
        self.check_room(here, rights)?;
        Ok(Some(Decision::TaskOpened {
            at: self.next_task(&here.at, role),
            work,
            again: same.is_some(),
        }))
    }

    /// As [`spawn`](Self::spawn), for an installed agent.
    pub(super) fn invoke(&self, here: &VisitRef, rights: &Rights, request: &Request) -> Allowed {
        let Request::Invoke {
            agent,
            revision,
            message,
            faults,
            again,
        } = request
        else {
            return Ok(None);
        };
        let Some(revision) = revision
            .as_ref()
            .filter(|found| found.agent == *agent && self.state.revision_to_use(found) == &***found)
        else {
            return Err(Denial::NotFound(format!("role or installed agent `{agent}`")));
        };
        if !rights.may_invoke(agent) {
            return Err(Denial::RoleNotAllowed(agent.clone()));
        }
        if faults.is_some() {
            return Err(Denial::SchemaValidationFailed);
        }
        let kind = if revision.writes() {
            INSTALLED_WRITER
        } else {
            INSTALLED
        };
        let work = Work::Installed {
            revision: revision.clone(),
            message: *message,
        };
        let same = self.same_task(here, kind, &work);
        // Its answer may depend on more than the files, so a lead may always ask again.
        if let Some(task) = same.filter(|same| !*again || same.ended().is_none()) {
            return Ok(Some(Decision::TaskReused {
                at: here.at.clone(),
                task: here.at.with_task(kind, task.id(), 1),
            }));
        }
        self.check_room(here, rights)?;
        Ok(Some(Decision::TaskOpened {
            at: self.next_task(&here.at, kind),
            work,
            again: same.is_some(),
        }))
    }

    /// The lead's latest task with this very work.
    fn same_task<'s>(&'s self, lead: &'s VisitRef, kind: &str, work: &Work) -> Option<TaskRef<'s>> {
        let is_same = |task: &TaskRef| task.kind() == kind && task.signature() == work.signature();
        self.state
            .all_tasks(&lead.at)
            .filter(is_same)
            .max_by_key(TaskRef::number)
    }

    pub(in crate::machine) fn is_approval_pending(&self) -> bool {
        self.state
            .waits
            .values()
            .any(|wait| wait.kind == WaitKind::Approval)
    }

    fn check_room(&self, here: &VisitRef, rights: &Rights) -> Result<(), Denial> {
        let leads = [here.at.clone()].into_iter().chain(here.at.ancestors());
        let depths = leads
            .filter(|at| self.state.leads.contains_key(at))
            .filter_map(|at| {
                let rights = self.workflow.phase(self.state, &at)?.rights.as_ref()?;
                Some(rights.max_depth)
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

    pub(in crate::machine) fn has_open_tasks(&self, here: &VisitRef) -> bool {
        self.state.leads.get(&here.at).is_some_and(|lead| lead.open > 0)
    }

    /// Whether the lead has an open task, a result that it has not seen, or a spawn that a pending approval
    /// blocked.
    pub(in crate::machine) fn has_pending_tasks(&self, here: &VisitRef) -> bool {
        self.state
            .leads
            .get(&here.at)
            .is_some_and(|lead| lead.open > 0 || !lead.unseen().is_empty() || lead.awaits_approval)
    }

    pub(in crate::machine) fn yield_to_tasks(&mut self, here: &VisitRef) {
        self.emit(Decision::LeadYielded { at: here.at.clone() });
        self.wake_if_due(here);
    }

    /// Wakes a lead once all its tasks have ended, a task needs clarification, a person has responded, or a message has come.
    pub(in crate::machine) fn wake_if_due(&mut self, here: &VisitRef) {
        let needs_it =
            |ended: &EndedTask| ended.outcome == outcome::CLARIFICATION_NEEDED || ended.by.is_some();
        let is_due = self.state.leads.get(&here.at).is_some_and(|lead| {
            let is_blocked = lead.awaits_approval && self.is_approval_pending();
            (lead.open == 0 && !is_blocked) || lead.unseen().iter().any(needs_it)
        });
        if (is_due || self.has_new_messages(&here.at)) && self.visit(here).activity == Activity::Nested {
            self.emit(Decision::LeadWoken { at: here.at.clone() });
        }
    }
}
