//! The lead's side of a function: asking for tasks, waiting, stalling and returning.

use std::time::Duration;

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{Activity, Address, Cause, Decision, Hash, Lead, Stage, WaitKind, Work, outcome};

/// The most bytes in a task's key, and in a signal's name or id.
const KEY_BYTES: usize = 256;

/// Checks that `key` is valid as a task's key, or as a signal's name or id.
pub fn check_key(key: &str) -> Result<(), Refusal> {
    if key.is_empty() || key.len() > KEY_BYTES || key.contains(char::is_control) {
        return Err(Refusal::Incomplete(
            "a key or a name needs 1 to 256 bytes, and no control characters",
        ));
    }
    Ok(())
}

impl<'a> Machine<'a> {
    /// The lead at `at`, unless it has stalled or returned, or the run is being cancelled.
    pub(super) fn leading(&self, at: &Address) -> Option<&Lead> {
        let is_leading = self.state.visits.get(at)?.activity == Activity::Leading;
        self.state
            .leads
            .get(at)
            .filter(|lead| is_leading && lead.returned.is_none() && self.state.stage == Stage::Active)
    }

    pub(in crate::machine) fn task_asked(&mut self, at: &Address, work: &Work, seen: u64) -> Judged {
        let lead_at = match at.lead() {
            Some(lead_at) if at.phase() == work.kind() => lead_at,
            _ => return Err(Refusal::Invalid("it is not the address of such a task")),
        };
        let Some(lead) = self.leading(&lead_at).filter(|lead| at.visit() > lead.asked(at)) else {
            return Ok(());
        };
        if at.visit() - 1 != lead.asked(at) || !(lead.seen..=lead.ended.len() as u64).contains(&seen) {
            return Err(Refusal::Invalid("the task comes out of turn"));
        }
        check_key(at.task().unwrap_or_default())?;
        let mode = self.locate(&lead_at)?.mode;
        let phase = mode
            .phase(at.phase())
            .ok_or(Refusal::Invalid("the lead has no such tasks"))?;
        self.accept();

        self.begin_task(
            &VisitRef {
                at: at.clone(),
                mode,
                phase,
            },
            work,
        );
        Ok(())
    }

    pub(super) fn begin_task(&mut self, here: &VisitRef<'a>, work: &Work) {
        let after = |millis: Option<u64>| millis.map(|millis| self.now.after(Duration::from_millis(millis)));
        match *work {
            Work::Step { .. } => self.begin_step(here),
            Work::Sleep { millis } => self.open_wait(here, WaitKind::Sleep, None, None, after(Some(millis))),
            Work::Approval {
                question,
                within_millis,
            } => self.open_wait(
                here,
                WaitKind::Approval,
                Some(question),
                None,
                after(within_millis),
            ),
            Work::Signal { within_millis } => self.expect_signal(here, after(within_millis)),
            Work::Cancellation if self.state.function.is_cleaning_up => self.tell_of_cancellation(here),
            Work::Cancellation
            | Work::Child { .. }
            | Work::Role { .. }
            | Work::Person { .. }
            | Work::Installed { .. }
            | Work::Proposal { .. } => {}
        }
    }

    pub(in crate::machine) fn lead_waited(&mut self, at: &Address, seen: u64) -> Judged {
        match self.leading(at) {
            Some(lead) if seen > lead.ended.len() as u64 => {
                return Err(Refusal::Invalid("fewer tasks have ended"));
            }
            Some(lead) if seen > lead.seen => self.accept(),
            _ => {}
        }
        Ok(())
    }

    pub(in crate::machine) fn value_refused(&mut self, at: &Address) -> Judged {
        let unseen = at
            .lead()
            .and_then(|lead| self.leading(&lead))
            .map_or(&[][..], Lead::unseen);
        if unseen.iter().any(|ended| ended.is(at) && !ended.is_refused) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn lead_stalled(&mut self, at: &Address, why: Hash) -> Judged {
        if self.leading(at).is_some() {
            let here = self.locate(at)?;
            self.accept();
            self.pause(&here, WaitKind::Stalled, Some(why));
        }
        Ok(())
    }

    /// Cancels the lead's open tasks, because no task may outlive its lead.
    pub(in crate::machine) fn lead_returned(&mut self, at: &Address) -> Judged {
        if self.leading(at).is_none() {
            return Ok(());
        }
        let here = self.locate(at)?;
        let open = self.open_tasks(at)?;
        self.accept();
        if open.is_empty() {
            self.conclude_lead_if_over(&here);
        }
        for task in &open {
            self.stop_task(task);
        }
        Ok(())
    }

    pub(in crate::machine) fn open_tasks(&self, lead: &Address) -> Result<Vec<VisitRef<'a>>, Refusal> {
        self.state
            .tasks(lead)
            .map(|(task, _)| self.locate(task))
            .collect()
    }

    pub(in crate::machine) fn conclude_lead_if_over(&mut self, here: &VisitRef<'a>) {
        let lead = self.state.leads.get(&here.at).filter(|lead| lead.open == 0);
        let next = lead
            .and_then(|lead| lead.continues_as.clone())
            .filter(|_| !self.state.function.is_cleaning_up);
        if let Some((failed, output)) = lead.and_then(|lead| lead.returned) {
            if let Some(function) = next {
                return self.continue_as_new(here, function, output);
            }
            let name = if failed { outcome::FAILED } else { outcome::DONE };
            self.conclude(here, Finding::new(name, Cause::Returned).text(Some(output)));
        }
    }

    pub(in crate::machine) fn begin_lead(&mut self, here: &VisitRef) {
        self.emit(Decision::LeadBegan { at: here.at.clone() });
    }
}
