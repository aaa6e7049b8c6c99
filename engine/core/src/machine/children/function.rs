//! A function's run as a whole: cleaning up, continuing as new, and being retried. Also what its code and steps report.

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{
    Address, AttemptId, Cause, Decision, EndedTask, Hash, Inputs, Lead, Origin, RunEnd, Stage, WaitKind,
    Work, Workflow, outcome,
};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn set_crash_limit(&mut self, at: &Address, crashes: u32) -> Judged {
        let task = self.state.visits.get(at).and_then(|visit| visit.task.as_ref());
        if task.is_some_and(|task| task.crash_limit != Some(crashes)) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn result_picked(&mut self, at: &Address, seen: u64) -> Judged {
        let is_new = |lead: &Lead| {
            !lead
                .picks
                .iter()
                .rev()
                .take_while(|(then, _)| *then >= seen)
                .any(|(_, picked)| picked == at)
        };
        if at.lead().and_then(|lead| self.leading(&lead)).is_some_and(is_new) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn patch_applied(&mut self, at: &Address, name: &str) -> Judged {
        if self.leading(at).is_some_and(|lead| !lead.patches.contains(name)) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn fault_named(&mut self, at: &Address) -> Judged {
        if self.leading(at).is_some() && self.state.function.fault.is_none() {
            self.accept();
        }
        Ok(())
    }

    /// A step must not take a report for recorded when it is not.
    pub(in crate::machine) fn step_reported(&mut self, attempt: &AttemptId) -> Judged {
        if !self.workflow.is_function() || !self.state.is_calling(attempt) {
            return Err(Refusal::Incomplete("the step's attempt is over"));
        }
        self.accept();
        Ok(())
    }

    pub(in crate::machine) fn lead_continued(&mut self, at: &Address, function: &str) -> Judged {
        Workflow::check_versioned(function).map_err(|_| Refusal::Invalid("it names no function"))?;
        self.lead_returned(at)
    }

    /// The new lead is another visit, so that its steps have new idempotency keys.
    pub(super) fn continue_as_new(&mut self, here: &VisitRef, function: String, input: Hash) {
        self.emit(Decision::PhaseLeft { at: here.at.clone() });
        self.emit(Decision::RunContinued { function, input });
        self.enter(&here.at.scope(), here.at.phase(), Origin::Order, None);
    }

    /// Tells a function that has asked to hear of a cancellation. Returns false if it has not, or cannot act.
    pub(in crate::machine) fn begin_clean_up(&mut self) -> Result<bool, Refusal> {
        let Some(lead) = self
            .state
            .leads
            .keys()
            .find(|at| self.leading(at).is_some())
            .cloned()
        else {
            return Ok(false);
        };
        let mut listeners = self.open_tasks(&lead)?;
        listeners.retain(|task| task.at.phase() == Work::CANCELLATION);
        if listeners.is_empty() || self.state.awaits_admission() {
            return Ok(false);
        }
        self.accept();
        self.emit(Decision::CleanUpBegan { at: lead });
        listeners.iter().for_each(|task| self.tell_of_cancellation(task));
        Ok(true)
    }

    pub(super) fn tell_of_cancellation(&mut self, task: &VisitRef<'a>) {
        self.conclude(task, Finding::new(outcome::DONE, Cause::Person));
    }

    /// Records nothing for a run that could not be reopened anyway.
    pub(in crate::machine) fn begin_deletion(&mut self) -> Judged {
        let Stage::Ended(end) = self.state.stage else {
            return Err(Refusal::Incomplete("the run has not ended"));
        };
        if self.workflow.is_function() && end != RunEnd::Completed && !self.state.function.is_being_deleted {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn retry_run(&mut self) -> Judged {
        match self.state.stage {
            _ if self.state.function.is_being_deleted => {
                return Err(Refusal::Incomplete(
                    "the run is being deleted, so start a new one",
                ));
            }
            _ if !self.workflow.is_function() => {
                return Err(Refusal::Incomplete(
                    "only a function's run can be reopened; fork a mode's",
                ));
            }
            Stage::Active | Stage::Ready if self.state.function.retries > 0 => return Ok(()),
            Stage::Ended(RunEnd::Completed) => return Err(Refusal::Ended(RunEnd::Completed)),
            Stage::Ended(RunEnd::Cancelled) if self.state.function.is_cleaning_up => {
                return Err(Refusal::Incomplete(
                    "the run has been told to undo its work, so start a new one",
                ));
            }
            Stage::Ended(_) => {}
            _ => return Err(Refusal::Incomplete("the run has not failed")),
        }
        let former = self.state.function.former_lead.as_deref();
        let mode = self.workflow.root();
        let lead = former.map_or(self.state.latest.clone(), |(at, _)| at.clone());
        let mut reopened = former.map(|(_, lead)| to_reopen(lead)).unwrap_or_default();
        reopened.retain(|ended| !self.state.function.is_cleaning_up || ended.cause != Cause::Dropped);
        self.accept();
        let (at, goal) = (Address::default(), self.state.goal);
        self.emit(Decision::ModeEntered {
            at,
            mode: mode.key.clone(),
            goal,
            inputs: Inputs::new(),
        });
        self.emit(Decision::PhaseEntered {
            at: lead.clone(),
            origin: Origin::Person,
            feedback: None,
        });
        self.emit(Decision::LeadBegan { at: lead.clone() });
        for ended in reopened {
            let Some(remains) = ended.remains else { continue };
            let at = lead.with_task(&ended.kind, &ended.key, ended.visit);
            let work = remains.task.work;
            self.emit(Decision::TaskReopened {
                at: at.clone(),
                work: work.clone(),
                attempt: remains.attempt + 1,
            });
            let Ok(here) = self.locate(&at) else { continue };
            match work {
                Work::Step { policy, .. } if policy.once && ended.cause == Cause::Dropped => {
                    self.pause(&here, WaitKind::InDoubt, None)
                }
                // A step starts once a driver has its code.
                Work::Step { .. } => {}
                _ => self.begin_task(&here, &work),
            }
        }
        Ok(())
    }
}

/// The tasks without a value that the function has not reacted to with more work: those at the end, and the one whose
/// error it returned. The latest comes first, so that each is quick to remove.
fn to_reopen(lead: &Lead) -> Vec<EndedTask> {
    let last_reaction = lead.ended.iter().rposition(|ended| ended.was_acted_on);
    let is_cause =
        |ended: &EndedTask| lead.failed_by.as_deref() == Some(&ended.key) && ended.cause != Cause::Dropped;
    let reopened = lead.ended.iter().enumerate().rev().filter(|(position, ended)| {
        (!ended.passed || ended.is_refused)
            && !ended.was_acted_on
            && (Some(*position) > last_reaction || is_cause(ended))
    });
    reopened.map(|(_, ended)| ended.clone()).collect()
}
