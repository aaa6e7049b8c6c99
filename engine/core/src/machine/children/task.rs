//! The lifecycle of a lead's task: being cancelled, and ending.

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, VisitRef};
use crate::{Activity, Address, Cause, Decision, Stage, Task, Work, outcome};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn task(&self, here: &VisitRef) -> Option<&Task> {
        self.visit(here).task.as_ref()
    }

    pub(in crate::machine) fn task_dropped(&mut self, at: &Address) -> Judged {
        if self.state.stage != Stage::Active || !self.workflow.is_function() {
            return Ok(());
        }
        if self.state.mailbox.taken.contains_key(at) {
            self.accept();
            self.hand_over_signal(at.task().unwrap_or_default());
        } else if self
            .state
            .visits
            .get(at)
            .and_then(|visit| visit.task.as_ref())
            .is_some_and(|task| !task.stopping)
        {
            let here = self.locate(at)?;
            self.accept();
            self.stop_task(&here);
        }
        Ok(())
    }

    /// Cancels a task. The task ends at once, unless a call or a child run must stop first.
    pub(in crate::machine) fn stop_task(&mut self, here: &VisitRef<'a>) {
        let Some(task) = self.task(here).filter(|task| !task.stopping) else {
            return;
        };
        // Its change may be in its lead's files already.
        if matches!(self.visit(here).activity, Activity::Merging(_)) {
            return;
        }
        let is_child = matches!(task.work, Work::Child { .. });
        self.lift_wait(here);
        if is_child || matches!(self.visit(here).activity, Activity::Calling { .. }) {
            self.emit(Decision::TaskStopping { at: here.at.clone() });
        } else {
            self.end_dropped(here);
        }
    }

    pub(in crate::machine) fn lift_wait(&mut self, here: &VisitRef) {
        if let Activity::Waiting(wait) = self.visit(here).activity {
            self.emit(Decision::WaitLifted {
                at: here.at.clone(),
                wait,
            });
        }
    }

    pub(in crate::machine) fn end_dropped(&mut self, here: &VisitRef<'a>) {
        let mut finding = match self.task(here).and_then(|task| task.forced) {
            Some(failed) => Finding::new(
                if failed { outcome::FAILED } else { outcome::DONE },
                Cause::Forced,
            ),
            None => Finding::new(outcome::CANCELLED, Cause::Dropped),
        };
        finding.overridden = self.task(here).is_some_and(|task| task.forced.is_some());
        self.conclude(here, finding);
    }

    /// Ends a task and notifies its lead. A task has no routes, so the lead decides what follows.
    pub(in crate::machine) fn end_task(&mut self, here: &VisitRef) {
        if self
            .verdict(here)
            .is_some_and(|outcome| outcome.passed && !outcome.overridden)
        {
            if let Some(Task {
                work: Work::Person {
                    grant: Some(grant), ..
                },
                ..
            }) = self.task(here)
            {
                self.emit(Decision::Granted {
                    at: here.at.clone(),
                    grant: grant.clone(),
                });
            }
            self.accept_proposal(here);
        }
        self.emit(Decision::TaskEnded { at: here.at.clone() });
        if self.state.stage == Stage::Active
            && let Some(Ok(lead)) = here.at.lead().map(|lead| self.locate(&lead))
        {
            self.wake_if_due(&lead);
            self.conclude_lead_if_over(&lead);
        }
    }
}
