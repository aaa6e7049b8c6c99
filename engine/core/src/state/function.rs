//! What only the run of a function remembers.

use serde::{Deserialize, Serialize};

use crate::{
    Activity, Address, Cause, Decision, Ending, Fact, Failure, Hash, Lead, Observation, Outcome, RunEnd,
    Stage, State, Task, outcome,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionRecord {
    /// Whether the run is that of a function that has begun.
    pub is_one: bool,
    /// The run was cancelled, and its function has been told so.
    pub is_cleaning_up: bool,
    /// The typed error that the function has returned, as JSON.
    pub fault: Option<Hash>,
    /// How often the run has been reopened.
    pub retries: u32,
    pub is_being_deleted: bool,
    /// The lead of a run that has failed or was cancelled.
    pub(crate) former_lead: Option<Box<(Address, Lead)>>,
}

impl State {
    /// Must come before the event's other effects.
    pub(super) fn evolve_function(&mut self, fact: &Fact) {
        match fact {
            Fact::Observed(observation) => self.note_for_function(observation),
            Fact::Decided(decision) => self.apply_to_function(decision),
        }
    }

    fn task_mut(&mut self, at: &Address, change: impl FnOnce(&mut Task)) {
        self.visit(at, |visit| visit.task.as_mut().map_or((), change));
    }

    fn note_for_function(&mut self, observation: &Observation) {
        match observation {
            Observation::CallEnded {
                attempt,
                ending:
                    Ending::Failed {
                        failure: Failure::Interrupted,
                        ..
                    },
                adopted: true,
                ..
            } if self.function.is_one => self.task_mut(&attempt.at, |task| task.crashes += 1),
            Observation::CrashLimitSet { at, crashes } => {
                self.task_mut(at, |task| task.crash_limit = Some(*crashes))
            }
            Observation::ProgressReported { attempt, value } => {
                self.task_mut(&attempt.at, |task| task.progress = Some(*value))
            }
            Observation::UsageReported { usage, .. } => {
                self.usage.reported = self.usage.reported.plus(*usage)
            }
            Observation::ResultPicked { at, seen } => {
                if let Some(lead) = at.lead().and_then(|lead| self.leads.get_mut(&lead)) {
                    lead.picks.push((*seen, at.clone()));
                }
            }
            Observation::PatchApplied { at, name } if let Some(lead) = self.leads.get_mut(at) => {
                _ = lead.patches.insert(name.clone())
            }
            Observation::LeadContinued { at, function, input } if let Some(lead) = self.leads.get_mut(at) => {
                lead.returned = Some((false, *input));
                lead.continues_as = Some(function.clone());
            }
            Observation::FaultNamed { at, fault, key } if let Some(lead) = self.leads.get_mut(at) => {
                lead.failed_by.clone_from(key);
                self.function.fault = Some(*fault);
            }
            Observation::DeletionBegan {} => self.function.is_being_deleted = true,
            Observation::RetryRequested { .. } => {
                self.stage = Stage::Active;
                self.outcome = None;
                self.output = None;
                self.function.fault = None;
                self.function.retries += 1;
                if let Some(admission) = &mut self.admission {
                    admission.counts_until = None;
                }
            }
            _ => {}
        }
    }

    fn apply_to_function(&mut self, decision: &Decision) {
        match decision {
            Decision::LeadBegan { at } => {
                self.function.is_one = true;
                if let Some((_, lead)) = self.function.former_lead.take().map(|former| *former) {
                    self.leads.insert(
                        at.clone(),
                        Lead {
                            returned: None,
                            continues_as: None,
                            failed_by: None,
                            ..lead
                        },
                    );
                }
            }
            _ if !self.function.is_one => {}
            Decision::CleanUpBegan { .. } => {
                self.stage = Stage::Active;
                self.function.is_cleaning_up = true;
            }
            Decision::TaskReopened { at, work, attempt } => self.reopen_task(at, work, *attempt),
            Decision::PhaseLeft { at } => {
                self.function.former_lead = self.leads.remove_entry(at).map(Box::new)
            }
            Decision::RunContinued { function, input } => {
                self.function.former_lead = None;
                self.goal = *input;
                self.mode.clone_from(function);
                self.queue.clone_from(function);
                self.registered_as = Some(function.clone());
                self.closed_waits.clear();
                self.mailbox.taken.clear();
            }
            Decision::RunEnded {
                end: RunEnd::Completed,
            } => self.function.former_lead = None,
            Decision::RunEnded { .. } => self.keep_lead_of_cancelled_run(),
            _ => {}
        }
    }

    /// Its open tasks count as dropped.
    fn keep_lead_of_cancelled_run(&mut self) {
        let Some(lead) = self.leads.keys().next().cloned() else {
            return;
        };
        let dropped = Outcome::without_verdict(outcome::CANCELLED, Cause::Dropped);
        for at in Vec::from_iter(self.tasks(&lead).map(|(at, _)| at.clone())) {
            self.visit(&at, |visit| visit.outcome = Some(dropped.clone()));
            self.end_task(&at);
        }
        self.function.former_lead = self.leads.pop_first().map(Box::new);
    }

    fn reopen_task(&mut self, at: &Address, work: &crate::Work, attempt: u32) {
        let Some(lead) = at.lead().and_then(|lead| self.leads.get_mut(&lead)) else {
            return;
        };
        let Some(position) = lead.ended.iter().rposition(|ended| ended.is(at)) else {
            return;
        };
        let earlier = lead.ended.remove(position).remains.map(|remains| remains.task);
        let shift = |seen: &mut u64| *seen -= u64::from(*seen > position as u64);
        shift(&mut lead.seen);
        lead.picks.retain(|(_, picked)| picked != at);
        lead.picks.iter_mut().for_each(|(seen, _)| shift(seen));
        self.mailbox.taken.remove(at);
        self.open_task(at, work, None);
        self.visit(at, |visit| {
            visit.attempt = attempt;
            if at.phase() == crate::Work::STEP {
                visit.activity = Activity::Preparing;
            }
            if let (Some(task), Some(earlier)) = (&mut visit.task, earlier) {
                task.progress = earlier.progress;
                task.crash_limit = earlier.crash_limit;
            }
        });
    }

    /// For a run that has no driver: None unless one of its steps may be what brings processes down. Then how many more
    /// crashes there have been since that became likely.
    pub fn suspicious_crashes(&self) -> Option<u32> {
        const SUSPICIOUS: u32 = 2;
        let excess = |at: &Address| {
            let visit = self.visits.get(at).filter(|_| self.function.is_one)?;
            let task = visit.task.as_ref()?;
            let is_cut_off = matches!(visit.activity, Activity::Calling { .. });
            let threshold = task
                .crash_limit
                .map_or(SUSPICIOUS, |limit| limit.saturating_sub(1).clamp(1, SUSPICIOUS));
            (task.crashes + u32::from(is_cut_off)).checked_sub(threshold)
        };
        self.busy().filter_map(excess).max()
    }

    /// Whether the run's queue has yet to let it start.
    pub fn awaits_admission(&self) -> bool {
        self.stage == Stage::Active
            && self
                .admission
                .as_ref()
                .is_some_and(|admission| admission.counts_until.is_none())
    }
}
