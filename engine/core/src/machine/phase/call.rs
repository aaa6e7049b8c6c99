//! Rules shared by agent calls and commands: attempts, retry delays, and enforcing read-only access.

use super::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{
    Activity, AttemptId, Cause, Decision, Ending, Hash, Kind, Reading, Stage, Tree, WaitKind, outcome,
};

/// How often a call is made again because the files changed, before the run pauses.
const MOST_REPEATS: u32 = 2;

impl<'a> Machine<'a> {
    pub(in crate::machine) fn begin_call(
        &mut self,
        here: &VisitRef,
        attempt: &AttemptId,
        prompt: Option<Hash>,
        tree: Tree,
    ) {
        let role = match (&here.phase.kind, self.visit(here).revision()) {
            (Kind::Agent { .. }, Some(installed)) => Some(installed.agent.clone()),
            (Kind::Agent { role, .. }, None) => Some(role.clone()),
            _ => None,
        };
        self.emit(Decision::CallStarted {
            attempt: attempt.clone(),
            role,
            prompt,
            round: self.rounds_used(here) + 1,
            writes: here.phase.writes(),
            tree,
        });
    }

    pub(in crate::machine) fn call_ended(
        &mut self,
        attempt: &AttemptId,
        ending: &Ending,
        git: Option<&str>,
        adopted: bool,
    ) -> Judged {
        let Some(Activity::Calling { tree: before, .. }) = self.activity(attempt) else {
            return Ok(());
        };
        let here = self.locate(&attempt.at)?;
        match (ending, &here.phase.kind) {
            (Ending::Replied { reading, .. }, Kind::Agent { gate, .. }) => {
                crate::machine::phase::agent::check_fit(gate, reading)?
            }
            (Ending::Replied { .. }, Kind::Step)
            | (Ending::Exited { .. }, Kind::Run { .. })
            | (Ending::Failed { .. }, _) => {}
            _ => return Err(Refusal::Invalid("the phase makes another kind of call")),
        }
        self.accept();
        if self.state.stage == Stage::Cancelling {
            self.end_if_all_stopped();
            return Ok(());
        }
        if self.state.is_dropping(&here.at) {
            return Ok(());
        }

        let tree = self.tree(git);
        // A failure without a tree does not show whether the files changed, or who changed them.
        let tree_is_known = git.is_some() || !matches!(ending, Ending::Failed { .. });
        let has_changed =
            here.is_read_only() && tree_is_known && tree != before && !self.shares_tree(&here.at);
        if self
            .state
            .leads
            .get(&here.at)
            .is_some_and(|lead| lead.is_circling)
        {
            self.pause(&here, WaitKind::NoProgress, None);
            return Ok(());
        }
        if has_changed && !self.visit(&here).was_edited && !self.may_object(&here, ending) {
            self.conclude(
                &here,
                Finding::new(outcome::ERROR, Cause::ForbiddenWrite).on(tree),
            );
            return Ok(());
        }
        match ending {
            Ending::Replied { .. }
                if self.has_pending_tasks(&here)
                    || (!has_changed && self.must_read_messages(&here, ending)) =>
            {
                self.yield_to_tasks(&here)
            }
            Ending::Replied { output, .. } if matches!(here.phase.kind, Kind::Step) => self.conclude(
                &here,
                Finding::new(outcome::DONE, Cause::Reply).text(Some(*output)),
            ),
            Ending::Failed { .. } if self.task(&here).is_some_and(|task| task.stopping) => {
                self.end_dropped(&here)
            }
            Ending::Replied { output, reading, .. } => {
                self.replied(&here, *output, reading, tree, has_changed.then_some(before))
            }
            Ending::Exited { status, output } => self.exited(&here, *status, *output, &before, tree),
            Ending::Failed { failure, detail } => self.failed(&here, *failure, *detail, adopted),
        }
        Ok(())
    }

    /// For an observation that only adds to what is known about an attempt.
    pub(in crate::machine) fn accept_if_calling(&mut self, attempt: &AttemptId) -> Judged {
        if self.state.is_calling(attempt) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn edited_meanwhile(&mut self, attempt: &AttemptId) -> Judged {
        let visit = self.state.current(attempt).filter(|visit| !visit.was_edited);
        if visit.is_some_and(|visit| matches!(visit.activity, Activity::Calling { .. }))
            && self.locate(&attempt.at)?.is_read_only()
        {
            self.accept();
        }
        Ok(())
    }

    /// Repeats a call during which the files changed, because its result is no evidence about them.
    pub(in crate::machine) fn repeat_or_pause(&mut self, here: &VisitRef) {
        if self.visit(here).repeats < MOST_REPEATS {
            self.emit(Decision::CallRepeated { at: here.at.clone() });
        } else {
            self.pause(here, WaitKind::Stale, None);
        }
    }

    /// Whether the result is a failing verdict, or may become one after a repair. A failing verdict counts
    /// even if the files changed.
    pub(in crate::machine) fn may_object(&self, here: &VisitRef, ending: &Ending) -> bool {
        match ending {
            Ending::Replied { .. } if self.has_pending_tasks(here) => false,
            Ending::Replied {
                reading: Reading::Unreadable(_),
                ..
            } if self.may_repair(here) => true,
            Ending::Replied { reading, .. } => {
                here.is_objection(crate::machine::phase::agent::outcome_of(here, reading).0)
            }
            Ending::Exited { status, .. } => {
                here.is_objection(crate::machine::phase::command::outcome_of(here, *status))
            }
            Ending::Failed { .. } => false,
        }
    }

    pub(in crate::machine) fn timer_fired(&mut self, attempt: &AttemptId) -> Judged {
        if self.state.stage != Stage::Active {
            return Ok(());
        }
        match self.activity(attempt) {
            Some(Activity::Sleeping { until, .. }) if until <= self.now => self.accept(),
            Some(Activity::Waiting(wait)) => return self.expire_if_due(wait),
            _ => {}
        }
        Ok(())
    }
}
