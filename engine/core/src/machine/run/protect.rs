//! Protected files. A run may change them and go on working. But it cannot commit, make a `once` or `as_user` call
//! or end until a person has approved those changes.

use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::Target;
use crate::{Decision, HeldStep, Inspection, Stage, WaitKind};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn change_inspected(&mut self, inspection: &Inspection) -> Judged {
        if self.state.stage == Stage::Active && *self.state.sandbox.inspection != *inspection {
            self.accept();
        }
        Ok(())
    }

    /// Returns true if the step must wait.
    pub(in crate::machine) fn hold_for_approval(&mut self, here: &VisitRef, step: HeldStep) -> bool {
        let files = self.state.sandbox.unapproved_in(self.state.sandbox_at(&here.at));
        if files.is_empty() {
            return false;
        }
        let at = here.at.clone();
        self.emit(Decision::HeldForApproval { at, step, files });
        self.pause(here, WaitKind::Protected, None);
        true
    }

    /// The step is held again if more has changed since the person was asked.
    pub(in crate::machine) fn approve_protected(&mut self, here: &VisitRef<'a>) -> Judged {
        let held = self.visit(here).held.clone();
        let (step, _) = held.ok_or(Refusal::Invalid("nothing is held back"))?;
        self.accept();
        match step {
            HeldStep::Call => self.emit(Decision::RetryScheduled {
                at: here.at.clone(),
                delay: None,
            }),
            HeldStep::Commit if self.request_commit(here) => {}
            // An objection has come up during the wait.
            HeldStep::Commit => self.advance(here),
            HeldStep::End(outcome) => self.follow(here, "", &Target::End(outcome)),
        }
        Ok(())
    }
}
