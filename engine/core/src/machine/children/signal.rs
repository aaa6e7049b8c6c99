//! Signals: values that are sent to a run, and kept until a task of their name takes them.

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, VisitRef, check_key};
use crate::{Activity, Cause, Decision, Hash, Time, WaitKind, Work, outcome};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn signal_sent(&mut self, name: &str, id: Option<&str>) -> Judged {
        if id.is_some_and(|id| self.state.mailbox.ids.contains(&(name.to_owned(), id.to_owned()))) {
            return Ok(());
        }
        self.check_active()?;
        if !self.workflow.is_function() {
            return Err(crate::machine::Refusal::Incomplete(
                "only the run of a function takes signals",
            ));
        }
        [name].into_iter().chain(id).try_for_each(check_key)?;
        self.accept();
        self.hand_over_signal(name);
        Ok(())
    }

    pub(in crate::machine) fn expect_signal(&mut self, here: &VisitRef<'a>, deadline: Option<Time>) {
        match self.oldest_signal(here.at.task().unwrap_or_default()) {
            Some(value) => self.take_signal(here, value),
            None => self.open_wait(here, WaitKind::Signal, None, None, deadline),
        }
    }

    /// Gives the oldest signal of this name to the task that has waited longest. A task past its deadline is
    /// skipped, even if its timer has not fired yet.
    pub(in crate::machine) fn hand_over_signal(&mut self, name: &str) {
        let of_name = self.state.leads.keys().flat_map(|lead| {
            self.state
                .visits
                .range(lead.with_task(Work::SIGNAL, name, 0)..=lead.with_task(Work::SIGNAL, name, u32::MAX))
        });
        let mut waiting = of_name.filter_map(|(_, visit)| match visit.activity {
            Activity::Waiting(wait) => self.state.waits.get(&wait),
            _ => None,
        });
        let taker = waiting.find(|wait| !self.is_overdue(wait));
        if let Some(wait) = taker
            && let Ok(here) = self.locate(&wait.at)
            && let Some(value) = self.oldest_signal(name)
        {
            self.lift_wait(&here);
            self.take_signal(&here, value);
        }
    }

    fn oldest_signal(&self, name: &str) -> Option<Hash> {
        self.state.mailbox.untaken.get(name)?.values().next().copied()
    }

    fn take_signal(&mut self, here: &VisitRef<'a>, value: Hash) {
        self.emit(Decision::SignalTaken { at: here.at.clone() });
        self.conclude(here, Finding::new(outcome::DONE, Cause::Signal).text(Some(value)));
    }
}
