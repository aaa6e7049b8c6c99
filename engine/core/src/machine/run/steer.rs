//! Resuming a paused run: `extend`, `retry`, `settle`, and checkpoints.

use crate::machine::phase::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::Target;
use crate::{Cause, Decision, Hash, Kind, Origin, WaitKind, Workflow, outcome, suggest};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn extend(&mut self, here: &VisitRef<'a>, rounds: u32) -> Judged {
        if rounds == 0 {
            return Err(Refusal::Incomplete("an extension needs at least one round"));
        }
        self.accept();
        self.emit(Decision::CapRaised {
            at: here.at.clone(),
            rounds,
        });
        // The cap stopped the last round's verdict from taking its route, so take that route now.
        match self.verdict(here).map(|outcome| outcome.name.clone()) {
            Some(name) if Self::has_onward_route(here, &name) => self.route(here, &name),
            _ => self.visit_again(here),
        }
        Ok(())
    }

    pub(in crate::machine) fn retry(&mut self, here: &VisitRef, kind: WaitKind) -> Judged {
        self.accept();
        self.try_again(here, kind);
        Ok(())
    }

    pub(in crate::machine) fn try_again(&mut self, here: &VisitRef, kind: WaitKind) {
        // Retrying a call that gave no verdict is the same call, with the same idempotency key.
        let lacks_verdict = matches!(
            kind,
            WaitKind::Error | WaitKind::Login | WaitKind::Budget | WaitKind::ItemBudget
        );
        let is_same_call = kind == WaitKind::InDoubt || (lacks_verdict && self.visit(here).has_run);
        let is_circling = self
            .state
            .leads
            .get(&here.at)
            .is_some_and(|lead| lead.is_circling);
        if kind == WaitKind::Stalled {
            self.begin_lead(here);
        } else if kind == WaitKind::Worktree {
            self.emit(Decision::RetryScheduled {
                at: here.at.clone(),
                delay: None,
            });
        } else if is_same_call || here.at.task().is_some() || is_circling {
            self.emit(Decision::CallReopened {
                at: here.at.clone(),
                afresh: kind == WaitKind::Error,
            });
        } else if kind != WaitKind::Commit || !self.request_commit(here) {
            self.visit_again(here);
        }
    }

    pub(in crate::machine) fn set_checkpoints(&mut self, after: &[String]) -> Judged {
        self.check_active()?;
        after.iter().try_for_each(|path| self.workflow.check_path(path))?;
        if self.state.checkpoints != after {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn pass_checkpoint(&mut self, here: &VisitRef<'a>) -> Judged {
        let reached = self
            .verdict(here)
            .ok_or(Refusal::Invalid("the phase has no outcome"))?
            .name
            .clone();
        self.accept();
        self.route(here, &reached);
        Ok(())
    }

    fn visit_again(&mut self, here: &VisitRef) {
        match here.at.whole() {
            Some(_) => self.repeat_part(here, self.visit(here).feedback),
            None => self.move_to(here, &here.phase.name, Origin::Person, self.visit(here).feedback),
        }
    }

    /// Whether the outcome takes the run anywhere but to a pause.
    pub(in crate::machine) fn has_onward_route(here: &VisitRef, name: &str) -> bool {
        match here.at.whole() {
            Some(_) => Self::part_may_end(here, name),
            None if here.at.task().is_some() => true,
            None => here
                .phase
                .routes
                .get(name)
                .is_some_and(|target| *target != Target::Pause),
        }
    }

    pub(in crate::machine) fn settle(
        &mut self,
        here: &VisitRef<'a>,
        name: &str,
        reason: Option<Hash>,
    ) -> Judged {
        // Offer only outcomes that pass or have a route. Any other would pause the run again.
        let own = if here.at.is_item() {
            &here.phase.item_passing[..]
        } else {
            &[]
        };
        let known = here
            .phase
            .routes
            .keys()
            .filter(|name| own.is_empty() || !here.phase.passes(name))
            .chain(own);
        let possible = known.filter(|name| {
            *name != outcome::SKIPPED && (here.passes(name) || Self::has_onward_route(here, name))
        });
        let possible: std::collections::BTreeSet<_> = possible.map(String::as_str).collect();
        if !possible.contains(name) {
            return Err(Refusal::UnknownOutcome {
                given: name.to_owned(),
                help: suggest(name, possible),
            });
        }
        if self.has_open_tasks(here) {
            return Err(Refusal::Incomplete(
                "a lead cannot be settled until its tasks have ended",
            ));
        }
        if reason.is_none() {
            return Err(Refusal::Incomplete("an override needs a reason"));
        }
        self.accept();
        self.record_outcome(here, Finding::new(name, Cause::Override).text(reason));
        if Self::has_onward_route(here, name) {
            self.route(here, name)
        } else {
            self.follow(here, name, &here.phase.next)
        }
        Ok(())
    }
}

#[doc(hidden)]
impl Workflow {
    /// Checks that a path such as `outer/inner` leads to a phase.
    pub fn check_path(&self, path: &str) -> Result<(), Refusal> {
        let mut mode = Some(self.root());
        for name in path.split('/') {
            let Some(phase) = mode
                .and_then(|mode| mode.phase(name))
                .filter(|phase| phase.branch_of.is_none() && !phase.is_task)
            else {
                let known = mode.iter().flat_map(|mode| mode.positions.keys());
                return Err(Refusal::UnknownPhase {
                    given: path.to_owned(),
                    help: suggest(name, known),
                });
            };
            mode = if let Kind::Mode { key, .. } = &phase.kind {
                self.mode(key)
            } else {
                None
            };
        }
        Ok(())
    }
}
