//! Authorising and carrying out a role's call of a workflow tool.

use std::time::Duration;

use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::tools::{TaskRef, bundle_name};
use crate::{
    Activity, Address, AttemptId, Decision, Denial, Grant, Kind, Proposal, RegistryChange, Request, Rights,
    ToolContext, WaitKind, Work, WorkflowTool,
};

/// A caller is stopped after this many repeated, denied or deduplicated tool calls without progress.
const MOST_REPEATS: u32 = 16;
const STALLED_AFTER: Duration = Duration::from_secs(60);

pub(in crate::machine) type Allowed = Result<Option<Decision>, Denial>;

impl<'a> Machine<'a> {
    pub(in crate::machine) fn tool_called(
        &mut self,
        attempt: &AttemptId,
        tool: Option<WorkflowTool>,
        request: &Request,
        sight: &ToolContext,
    ) -> Judged {
        self.check_active()?;
        if self
            .state
            .current(attempt)
            .is_none_or(|visit| !matches!(visit.activity, Activity::Calling { .. }) || visit.is_stopping())
        {
            return Err(Refusal::NotCalling);
        }
        let here = self.locate(&attempt.at)?;
        let rights = here.phase.rights.as_deref().ok_or(Refusal::NotCalling)?;
        if tool.is_some_and(|tool| !request.is_of(tool)) {
            return Err(Refusal::Invalid("the request is not of its tool"));
        }
        self.accept();

        let at = here.at.clone();
        let lead = &self.state.leads[&here.at];
        if !lead.is_circling && lead.repeats >= MOST_REPEATS {
            self.emit(Decision::LeadCircles { at: at.clone() });
        }
        match self.allow(&here, rights, tool, request, sight) {
            Ok(Some(decision)) => self.carry_out(&here, decision, sight),
            Ok(None) => {}
            Err(because) => self.emit(Decision::ToolDenied { at, because }),
        }
        Ok(())
    }

    fn carry_out(&mut self, caller: &VisitRef<'a>, decision: Decision, sight: &ToolContext) {
        self.emit(decision.clone());
        if let Decision::MessageQueued { to, .. } = &decision
            && let Ok(recipient) = self.locate(to)
        {
            self.wake_if_due(&recipient);
        }
        if let Decision::TaskOpened {
            at,
            work: Work::Person { question, .. } | Work::Proposal { question, .. },
            ..
        } = decision
            && let Some(phase) = caller.mode.phase(at.phase())
        {
            let kind = if matches!(phase.kind, Kind::Ask) {
                WaitKind::Question
            } else {
                WaitKind::Approval
            };
            let tree = self.tree(sight.tree.as_deref());
            let task = VisitRef { at, phase, ..*caller };
            self.open_proposal(&task);
            self.ask(&task, kind, Some(question), tree);
        }
    }

    fn allow(
        &self,
        here: &VisitRef,
        rights: &Rights,
        tool: Option<WorkflowTool>,
        request: &Request,
        sight: &ToolContext,
    ) -> Allowed {
        let at = here.at.clone();
        let lead = &self.state.leads[&here.at];
        let tool = match tool {
            _ if lead.is_circling => return Err(Denial::LoopDetected),
            None => return Err(Denial::UnknownTool),
            Some(WorkflowTool::AgentSpawn) if rights.spawns.is_empty() && rights.agents.is_empty() => {
                return Err(Denial::CapabilityMissing("spawns".into()));
            }
            Some(tool) if !rights.uses.contains(&tool) => {
                return Err(Denial::CapabilityMissing(format!("uses: {}", tool.name())));
            }
            Some(tool) => tool,
        };
        if let Some(unknown) = request
            .cites()
            .iter()
            .find(|cited| !self.state.records.bundles.contains_key(*cited))
        {
            return Err(Denial::UnknownArtifact(unknown.clone()));
        }
        match request {
            Request::Malformed { .. } => Err(Denial::InvalidInput),
            Request::Spawn { .. } => self.spawn(here, rights, request, &self.tree(sight.tree.as_deref())),
            Request::Invoke { .. } => self.invoke(here, rights, request),
            Request::LookUp { .. } => Ok(None),
            Request::Missing { what } => Err(Denial::NotFound(what.clone())),
            Request::CreateRevision { revision, .. } => {
                let change = RegistryChange::Created(revision.clone().ok_or(Denial::InvalidInput)?);
                Ok(Some(Decision::RegistryChangeDue { at, change }))
            }
            Request::StoreNote {
                note,
                for_project: true,
            } => Ok(Some(Decision::RegistryChangeDue {
                at,
                change: RegistryChange::NoteStored(note.clone()),
            })),
            Request::StoreNote { note, .. } => Ok(Some(Decision::NoteStored {
                at,
                note: note.clone(),
            })),
            Request::Credential { name, question, .. } => {
                self.propose(here, rights, tool, &Proposal::Credential(name.clone()), *question)
            }
            Request::Propose { question, proposal } => {
                self.propose(here, rights, tool, proposal, Some(*question))
            }
            Request::Message { to, text } => self.send_message(here, to, *text),
            Request::State => Ok(Some(Decision::TasksSeen { at })),
            Request::Wait { tasks } => {
                for id in tasks {
                    self.own_task(here, id)?;
                }
                let sees_all = tasks.is_empty()
                    || lead
                        .unseen()
                        .iter()
                        .all(|ended| tasks.iter().any(|key| ended.key == key));
                Ok(sees_all.then_some(Decision::TasksSeen { at }))
            }
            Request::Force { task, failed } => self.force(here, task, *failed, sight),
            Request::Ask { text, grant, .. } => self.ask_person(
                here,
                rights,
                tool,
                Work::Person {
                    question: *text,
                    grant: grant.clone(),
                },
            ),
            Request::ApprovalOf { task } => {
                let kind = here
                    .mode
                    .phase(self.own_task(here, task)?.kind())
                    .map(|phase| &phase.kind);
                if matches!(kind, Some(Kind::Approve { .. })) {
                    Ok(None)
                } else {
                    Err(Denial::NotAnApproval(task.clone()))
                }
            }
            Request::Build if sight.files.is_empty() => Err(Denial::InvalidInput),
            Request::Build => {
                let files = sight.files.clone();
                let tree = self.tree(sight.tree.as_deref());
                Ok(Some(Decision::BundleBuilt {
                    at,
                    bundle: bundle_name(&files),
                    files,
                    tree,
                }))
            }
            Request::Read { task, .. } => {
                if let Some(id) = task {
                    self.own_task(here, id)?;
                }
                Ok(None)
            }
        }
    }

    pub(in crate::machine) fn own_task<'s>(
        &'s self,
        here: &'s VisitRef,
        id: &str,
    ) -> Result<TaskRef<'s>, Denial> {
        self.state
            .all_tasks(&here.at)
            .find(|task| task.id() == id)
            .ok_or_else(|| Denial::UnknownTask(id.to_owned()))
    }

    pub(in crate::machine) fn next_task(&self, lead: &Address, kind: &str) -> Address {
        lead.with_task(kind, &self.state.next_task_id(), 1)
    }

    /// Opens a task that asks a person, unless the same request is open or the grant is already held.
    fn ask_person(&self, here: &VisitRef, rights: &Rights, tool: WorkflowTool, work: Work) -> Allowed {
        if let Work::Person {
            grant: Some(grant), ..
        } = &work
        {
            if !rights.covers(grant) {
                return Err(Denial::CapabilityMissing(match grant {
                    Grant::Host(host) => format!("hosts: {host}"),
                    Grant::Secret(name) => format!("credentials: {name}"),
                }));
            }
            if self.state.records.grants.contains(grant) {
                return Ok(None);
            }
        }
        Ok(Some(
            match self.state.tasks(&here.at).find(|(_, open)| open.work == work) {
                Some((task, _)) => Decision::TaskReused {
                    at: here.at.clone(),
                    task: task.clone(),
                },
                None => Decision::TaskOpened {
                    at: self.next_task(&here.at, tool.name()),
                    work,
                    again: false,
                },
            },
        ))
    }

    /// Force-completes a stalled agent task. A mode cannot be forced, because that would bypass its gates.
    fn force(&self, here: &VisitRef, id: &str, failed: bool, sight: &ToolContext) -> Allowed {
        let TaskRef::Open(at, task) = self.own_task(here, id)? else {
            return Err(Denial::NotForceable(id.to_owned()));
        };
        let is_alone = self.state.leads.get(at).is_none_or(|lead| lead.open == 0);
        if !matches!(self.state.visits[at].activity, Activity::Calling { .. }) || task.stopping || !is_alone {
            return Err(Denial::NotForceable(id.to_owned()));
        }
        if !failed
            && !self
                .state
                .records
                .bundles
                .values()
                .any(|bundle| bundle.builders.contains(at))
        {
            return Err(Denial::ForceCompleteNoEvidence);
        }
        if self.now.since(task.touched.max(sight.active.unwrap_or_default())) < STALLED_AFTER {
            return Err(Denial::TaskNotStalled);
        }
        Ok(Some(Decision::TaskForced {
            at: at.clone(),
            failed,
        }))
    }

    pub(in crate::machine) fn revoke(&mut self, grant: &Grant) -> Judged {
        self.check_active()?;
        if self.state.records.grants.contains(grant) {
            self.accept();
        }
        Ok(())
    }
}
