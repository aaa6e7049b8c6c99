//! What a role puts before a person: a plan, a schedule, or the need for a credential.

use super::tool::Allowed;
use crate::machine::{Machine, VisitRef};
use crate::mode::name_matches;
use crate::tools::plan_artifact;
use crate::{Decision, Denial, Hash, Proposal, RegistryChange, Rights, Task, Work, WorkflowTool};

impl Machine<'_> {
    /// Without a question, the call only asks whether a credential is there.
    pub(super) fn propose(
        &self,
        here: &VisitRef,
        rights: &Rights,
        tool: WorkflowTool,
        proposal: &Proposal,
        question: Option<Hash>,
    ) -> Allowed {
        match proposal {
            Proposal::Credential(name) if !name_matches(&rights.services, &name.service) => {
                return Err(Denial::CapabilityMissing(format!("services: {}", name.service)));
            }
            Proposal::Schedule(schedule) if !name_matches(&rights.schedules, &schedule.agent) => {
                return Err(Denial::CapabilityMissing(format!(
                    "schedules: {}",
                    schedule.agent
                )));
            }
            _ => {}
        }
        let Some(question) = question else { return Ok(None) };
        let is_same =
            |task: &Task| matches!(&task.work, Work::Proposal { proposal: open, .. } if open == proposal);
        if let Some((task, _)) = self.state.tasks(&here.at).find(|(_, task)| is_same(task)) {
            return Ok(Some(Decision::TaskReused {
                at: here.at.clone(),
                task: task.clone(),
            }));
        }
        // While an agent is at work, an edit of the plan could be that agent's.
        if matches!(proposal, Proposal::Plan(_)) && self.has_open_tasks(here) {
            return Err(Denial::TasksUnderWay);
        }
        let work = Work::Proposal {
            question,
            proposal: proposal.clone(),
        };
        Ok(Some(Decision::TaskOpened {
            at: self.next_task(&here.at, tool.name()),
            work,
            again: false,
        }))
    }

    pub(super) fn open_proposal(&mut self, task: &VisitRef) {
        if let Some(Task {
            work:
                Work::Proposal {
                    proposal: Proposal::Plan(plan),
                    ..
                },
            ..
        }) = self.task(task)
        {
            self.write_artifact(&task.at, plan_artifact(task.at.task().unwrap_or_default()), *plan);
        }
    }

    /// Carries out what a person has approved.
    pub(super) fn accept_proposal(&mut self, task: &VisitRef) {
        if let Some(Task {
            work:
                Work::Proposal {
                    proposal: Proposal::Schedule(schedule),
                    ..
                },
            by,
            ..
        }) = self.task(task)
        {
            let change = RegistryChange::Scheduled {
                schedule: schedule.clone(),
                queue: self.state.queue.clone(),
                approved_by: by.clone().unwrap_or_default(),
            };
            self.emit(Decision::RegistryChangeDue {
                at: task.at.clone(),
                change,
            });
        }
    }

    /// Whether a person has approved the lead's latest plan.
    pub(super) fn has_approved_plan(&self, lead: &VisitRef) -> bool {
        let mut ended = self.state.leads[&lead.at].ended.iter();
        let latest = ended.rfind(|task| task.kind == WorkflowTool::PlanPropose.name());
        latest.is_some_and(|plan| plan.passed && !plan.overridden)
    }
}
