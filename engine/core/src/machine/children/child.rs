//! Child runs. Parent and child each log the notification that they owe the other until it is delivered.

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, Refusal};
use crate::{Activity, Address, Cause, Hash, RunEnd, RunId, Stage, Task, WaitKind, Work, outcome};

impl Machine<'_> {
    pub(in crate::machine) fn child_told(&mut self, at: &Address, to_stop: bool) -> Judged {
        let visit = self
            .state
            .visits
            .get(at)
            .filter(|visit| visit.activity == Activity::Telling);
        if visit
            .and_then(|visit| visit.task.as_ref())
            .is_some_and(|task| task.stopping == to_stop)
        {
            let here = self.locate(at)?;
            self.accept();
            self.pause(&here, WaitKind::Child, None);
        }
        Ok(())
    }

    pub(in crate::machine) fn child_ended(
        &mut self,
        at: &Address,
        ended: &RunId,
        end: RunEnd,
        output: Option<Hash>,
    ) -> Judged {
        let task = self.state.visits.get(at).and_then(|visit| visit.task.as_ref());
        if !matches!(task, Some(Task { work: Work::Child { run, .. }, .. }) if run == ended) {
            return Ok(());
        }
        let here = self.locate(at)?;
        self.accept();
        self.lift_wait(&here);
        let name = match end {
            RunEnd::Completed => outcome::DONE,
            RunEnd::Failed => outcome::FAILED,
            RunEnd::Cancelled => outcome::CANCELLED,
        };
        self.conclude(&here, Finding::new(name, Cause::ChildRun).text(output));
        if self.state.stage == Stage::Cancelling {
            self.end_if_all_stopped();
        }
        Ok(())
    }

    /// The open tasks that are child runs.
    pub(in crate::machine) fn children(&self) -> impl Iterator<Item = &Address> {
        let tasks = self.state.leads.keys().flat_map(|lead| self.state.tasks(lead));
        tasks
            .filter(|(_, task)| matches!(task.work, Work::Child { .. }))
            .map(|(at, _)| at)
    }

    pub(in crate::machine) fn parent_named(&mut self) -> Judged {
        self.check_active()?;
        if self.state.parent.is_some() {
            return Err(Refusal::Invalid("the run has a parent"));
        }
        self.accept();
        Ok(())
    }

    pub(in crate::machine) fn parent_informed(&mut self, informed: &RunId) -> Judged {
        let is_owed = self.state.parent.as_ref().is_some_and(|(run, _)| run == informed);
        if is_owed && matches!(self.state.stage, Stage::Ended(_)) {
            self.accept();
        }
        Ok(())
    }
}
