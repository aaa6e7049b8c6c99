//! One task of a lead: taking its turn, being dropped, and ending.

use super::flow::Finding;
use super::{Here, Judged, Machine};
use crate::state::inside;
use crate::{Activity, Address, Cause, Decision, Stage, Task, Work, outcome};

/// Further steps of one lead queue, so that the cost of a step does not grow with how many were asked for.
const STEPS_AT_ONCE: usize = 128;

impl<'a> Machine<'a> {
    pub(super) fn task(&self, here: &Here) -> Option<&Task> {
        self.visit(here).task.as_ref()
    }

    /// How many of the lead's tasks, other than `except`, want work done.
    fn busy_tasks(&self, lead: &Address, except: &Address) -> usize {
        let is_step = |at: &&Address| *at != except && at.phase() == Work::STEP;
        inside(&self.state.busy, lead).filter(is_step).take(STEPS_AT_ONCE).count()
    }

    pub(super) fn begin_step(&mut self, here: &Here) {
        let Some((lead, attempt)) = here.at.lead().zip(self.state.attempt(&here.at)) else { return };
        if self.state.busy.len() > STEPS_AT_ONCE && self.busy_tasks(&lead, &here.at) == STEPS_AT_ONCE {
            self.emit(Decision::CallQueued { at: here.at.clone() });
        } else {
            self.begin_call(here, &attempt, None, self.tree(None));
        }
    }

    /// Gives the place of a step that has ended, or waits for a person, to one that has queued.
    pub(super) fn attend_leads(&mut self) {
        while self.state.stage == Stage::Active
            && let Some((lead, next)) =
                self.state.queued.first().and_then(|next| {
                    Some((next.lead().filter(|_| self.workflow.is_function())?, next.clone()))
                })
            && self.state.stall().is_none()
            && self.busy_tasks(&lead, &next) < STEPS_AT_ONCE
            && let Ok(here) = self.locate(&next)
        {
            self.begin_step(&here);
        }
    }

    pub(super) fn task_dropped(&mut self, at: &Address) -> Judged {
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

    /// It ends at once, unless it has a call or a run that must stop first.
    pub(super) fn stop_task(&mut self, here: &Here<'a>) {
        let Some(task) = self.task(here).filter(|task| !task.stopping) else { return };
        let is_child = matches!(task.work, Work::Child { .. });
        self.lift_wait(here);
        if is_child || matches!(self.visit(here).activity, Activity::Calling { .. }) {
            self.emit(Decision::TaskStopping { at: here.at.clone() });
        } else {
            self.end_dropped(here);
        }
    }

    pub(super) fn lift_wait(&mut self, here: &Here) {
        if let Activity::Waiting(wait) = self.visit(here).activity {
            self.emit(Decision::WaitLifted { at: here.at.clone(), wait });
        }
    }

    pub(super) fn end_dropped(&mut self, here: &Here<'a>) {
        let mut finding = match self.task(here).and_then(|task| task.forced) {
            Some(failed) => Finding::new(if failed { outcome::FAILED } else { outcome::DONE }, Cause::Forced),
            None => Finding::new(outcome::CANCELLED, Cause::Dropped),
        };
        finding.overridden = self.task(here).is_some_and(|task| task.forced.is_some());
        self.conclude(here, finding);
    }

    /// A task has no routes: what follows from its outcome is for its lead to say.
    pub(super) fn end_task(&mut self, here: &Here) {
        if let Some(Task { work: Work::Person { grant: Some(grant), .. }, .. }) = self.task(here)
            && self.verdict(here).is_some_and(|outcome| outcome.passed && !outcome.overridden)
        {
            self.emit(Decision::Granted { at: here.at.clone(), grant: grant.clone() });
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
