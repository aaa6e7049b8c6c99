//! Getting a paused run going again: `extend`, `retry` and `settle`.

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
        let latest = self.state.progress(&here.at).and_then(|progress| progress.outcome.as_ref());
        let held = latest.filter(|_| self.visit(here).judged).map(|outcome| outcome.name.clone());
        match held {
            Some(name) if here.phase.routes.get(&name) != Some(&Target::Pause) => self.route(here, &name),
            _ => self.visit_again(here),
        }
        Ok(())
    }

    pub(super) fn retry(&mut self, here: &Here, kind: WaitKind) -> Judged {
        self.accept();
        // A call without a verdict is still the same call, and keeps its key.
        if here.phase.is_call()
            && self.visit(here).has_run
            && !matches!(kind, WaitKind::Paused | WaitKind::Stale)
        {
            self.emit(Decision::CallReopened { at: here.at.clone(), afresh: kind == WaitKind::Error });
        } else {
            self.visit_again(here);
        }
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
