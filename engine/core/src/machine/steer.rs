//! Getting a paused run going again: `extend`, `retry`, `settle`, and checkpoints.

use super::flow::Finding;
use super::{Here, Judged, Machine, Refusal};
use crate::mode::Target;
use crate::{Cause, Decision, Hash, Origin, WaitKind, outcome, suggest};

impl<'a> Machine<'a> {
    pub(super) fn extend(&mut self, here: &Here<'a>, rounds: u32) -> Judged {
        if rounds == 0 {
            return Err(Refusal::Incomplete("an extension needs at least one round"));
        }
        self.accept();
        self.emit(Decision::CapRaised { at: here.at.clone(), rounds });
        // A verdict in the last round was kept from its route. It takes that route now.
        match self.verdict(here).map(|outcome| outcome.name.clone()) {
            Some(name) if here.phase.routes.get(&name) != Some(&Target::Pause) => self.route(here, &name),
            _ => self.visit_again(here),
        }
        Ok(())
    }

    pub(super) fn retry(&mut self, here: &Here, kind: WaitKind) -> Judged {
        self.accept();
        self.try_again(here, kind);
        Ok(())
    }

    pub(super) fn try_again(&mut self, here: &Here, kind: WaitKind) {
        // A call without a verdict is still the same call, and keeps its key.
        let lacks_verdict =
            matches!(kind, WaitKind::Error | WaitKind::InDoubt | WaitKind::Login | WaitKind::Budget);
        if lacks_verdict && self.visit(here).has_run {
            self.emit(Decision::CallReopened { at: here.at.clone(), afresh: kind == WaitKind::Error });
        } else if kind != WaitKind::Commit || !self.request_commit(here) {
            self.visit_again(here);
        }
    }

    pub(super) fn set_checkpoints(&mut self, after: &[String]) -> Judged {
        self.check_active()?;
        after.iter().try_for_each(|path| self.workflow.check_path(path))?;
        if self.state.checkpoints != after {
            self.accept();
        }
        Ok(())
    }

    pub(super) fn pass_checkpoint(&mut self, here: &Here<'a>) -> Judged {
        let reached = self.verdict(here).ok_or(Refusal::Misfit("the phase has no outcome"))?.name.clone();
        self.accept();
        self.route(here, &reached);
        Ok(())
    }

    fn visit_again(&mut self, here: &Here) {
        self.move_to(here, &here.phase.name, Origin::Person, self.visit(here).feedback);
    }

    pub(super) fn settle(&mut self, here: &Here<'a>, name: &str, reason: Option<Hash>) -> Judged {
        let phase = here.phase;
        // An outcome that would only pause again settles nothing, unless it passes: the run then goes on.
        let target = |name: &str| match phase.routes.get(name) {
            Some(Target::Pause) if phase.passes(name) => Some(&phase.next),
            Some(Target::Pause) | None => None,
            Some(target) => Some(target).filter(|_| name != outcome::SKIPPED),
        };
        let Some(onward) = target(name) else {
            let possible = phase.routes.keys().filter(|name| target(name).is_some());
            return Err(Refusal::UnknownOutcome { given: name.to_owned(), help: suggest(name, possible) });
        };
        if reason.is_none() {
            return Err(Refusal::Incomplete("an override needs a reason"));
        }
        self.accept();
        self.record_outcome(here, Finding::new(name, Cause::Override).text(reason));
        self.follow(here, name, onward);
        Ok(())
    }
}
