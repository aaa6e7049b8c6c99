//! From an outcome to the next phase: rounds, artifacts, routes and pauses.

use crate::machine::{Machine, VisitRef};
use crate::mode::Target;
use crate::{
    Address, Cause, Decision, Hash, HeldStep, Origin, Outcome, Thread, Time, Tree, WaitId, WaitKind, outcome,
};

/// An outcome before its round is counted.
pub(in crate::machine) struct Finding<'n> {
    name: &'n str,
    cause: Cause,
    text: Option<Hash>,
    pub(in crate::machine) tree: Option<Tree>,
    pub(in crate::machine) overridden: bool,
    /// The last verdict inside it objects to the files, so it does not pass, whatever its name.
    pub(in crate::machine) has_objection: bool,
}

impl<'n> Finding<'n> {
    pub(in crate::machine) fn new(name: &'n str, cause: Cause) -> Self {
        Self {
            name,
            cause,
            text: None,
            tree: None,
            overridden: cause == Cause::Override,
            has_objection: false,
        }
    }

    pub(in crate::machine) fn text(self, text: Option<Hash>) -> Self {
        Self { text, ..self }
    }

    pub(in crate::machine) fn on(self, tree: impl Into<Option<Tree>>) -> Self {
        Self {
            tree: tree.into(),
            ..self
        }
    }
}

impl<'a> Machine<'a> {
    pub(in crate::machine) fn enter(
        &mut self,
        scope: &Address,
        phase: &str,
        origin: Origin,
        feedback: Option<Hash>,
    ) {
        let visits = self.state.scopes[scope]
            .phases
            .get(phase)
            .map_or(0, |progress| progress.visits);
        self.emit(Decision::PhaseEntered {
            at: scope.child(phase, visits + 1),
            origin,
            feedback,
        });
    }

    pub(in crate::machine) fn move_to(
        &mut self,
        here: &VisitRef,
        phase: &str,
        origin: Origin,
        feedback: Option<Hash>,
    ) {
        self.emit(Decision::PhaseLeft { at: here.at.clone() });
        self.enter(&here.at.scope(), phase, origin, feedback);
    }

    /// Gives the visit its outcome, and acts on it.
    pub(in crate::machine) fn conclude(&mut self, here: &VisitRef<'a>, finding: Finding) {
        // No task outlives its lead: the lead gets another turn once its tasks have ended.
        if self.has_open_tasks(here) {
            return self.yield_to_tasks(here);
        }
        let outcome = self.record_outcome(here, finding);
        if here.at.task().is_some() {
            if !self.hand_change_to_lead(here) {
                self.end_task(here);
            }
            return;
        }
        // An item ends on a looping outcome only if it had no round left.
        let loops = here.phase.item_loops.contains(&outcome.name);
        let spent = if loops && !here.at.is_item() {
            outcome.cap
        } else {
            self.spent_cap(here)
        };
        let cap_applies = loops || !here.at.is_item();
        match spent {
            Some(cap) if cap_applies && outcome.objects() => self.exhaust(here, cap),
            _ if outcome.round.is_some() && self.makes_no_progress(here) => {
                self.pause(here, WaitKind::NoProgress, self.visit(here).feedback)
            }
            _ if self.request_commit(here) => {}
            _ => self.advance(here),
        }
    }

    /// Takes the route of the visit's outcome, unless a person asked for a pause here.
    pub(in crate::machine) fn advance(&mut self, here: &VisitRef<'a>) {
        let name = self
            .verdict(here)
            .map(|outcome| outcome.name.clone())
            .unwrap_or_default();
        let pauses_anyway = here.phase.routes.get(&name) == Some(&Target::Pause);
        if !pauses_anyway && here.at.whole().is_none() && self.state.checkpoints.contains(&here.at.path()) {
            self.pause(here, WaitKind::Checkpoint, self.output(here));
        } else {
            self.route(here, &name);
        }
    }

    pub(in crate::machine) fn record_outcome(&mut self, here: &VisitRef, finding: Finding) -> Outcome {
        let Finding {
            name,
            cause,
            text,
            tree,
            overridden,
            has_objection,
        } = finding;
        let is_verdict = outcome::is_verdict(name) && cause != Cause::Override;
        let outcome = Outcome {
            name: name.to_owned(),
            cause,
            passed: here.passes(name) && !has_objection,
            overridden,
            round: is_verdict.then(|| self.rounds_used(here) + 1),
            cap: here.phase.cap(self.scope(here)),
            text,
            tree: if self.shares_tree(&here.at) { None } else { tree },
        };
        let conversation = self.context(here).conversation();
        self.emit(Decision::OutcomeReached {
            at: here.at.clone(),
            outcome: outcome.clone(),
        });
        if !is_verdict {
            return outcome;
        }
        let Some(reply) = text else { return outcome };
        if let Some(name) = self.visit(here).artifact.clone() {
            self.write_artifact(&here.at, name, reply);
        }
        let visit = self.visit(here);
        let mut turns = Vec::new();
        if let Some((scope, name)) = conversation {
            turns.push((scope, name, visit.prompt));
        }
        if here.phase.keeps_exchange && !here.at.is_item() {
            turns.push((
                here.at.scope(),
                Thread::of_phase(&here.phase.name),
                visit.own_prompt,
            ));
        }
        for (scope, conversation, prompt) in turns {
            self.emit(Decision::TurnKept {
                at: here.at.clone(),
                scope,
                conversation,
                prompt,
                reply,
            });
        }
        outcome
    }

    /// The phase's cap, if it has no round left.
    pub(in crate::machine) fn spent_cap(&self, here: &VisitRef) -> Option<u32> {
        let has_rounds = !here.at.is_item() || self.context(here).has_own_rounds();
        here.phase
            .cap(self.scope(here))
            .filter(|cap| has_rounds && self.rounds_used(here) >= *cap)
    }

    pub(in crate::machine) fn exhaust(&mut self, here: &VisitRef<'a>, cap: u32) {
        self.emit(Decision::RoundsExhausted {
            at: here.at.clone(),
            cap,
        });
        match here.phase.routes.get(outcome::EXHAUSTED) {
            Some(Target::Pause) | None => {
                let findings = self.verdict(here).and_then(|outcome| outcome.text);
                self.pause(here, WaitKind::Exhausted, findings);
            }
            Some(_) if here.at.is_item() => self.end_part(here),
            Some(target) => self.follow(here, outcome::EXHAUSTED, target),
        }
    }

    pub(in crate::machine) fn route(&mut self, here: &VisitRef<'a>, name: &str) {
        match here.at.whole() {
            None if here.at.task().is_some() => self.end_task(here),
            Some(_) if here.phase.item_loops.iter().any(|looping| looping == name) => {
                self.repeat_part(here, self.output(here))
            }
            Some(_) if Self::part_may_end(here, name) => self.end_part(here),
            Some(_) => self.follow(here, name, &Target::Pause),
            None => self.follow(here, name, here.phase.routes.get(name).unwrap_or(&Target::Pause)),
        }
    }

    pub(in crate::machine) fn follow(&mut self, here: &VisitRef<'a>, name: &str, target: &Target) {
        match target {
            Target::Next(position) => {
                self.move_to(here, &here.mode.phases[*position].name, Origin::Order, None)
            }
            Target::Route(position) => {
                let origin = Origin::Route {
                    from: here.phase.name.clone(),
                    outcome: name.to_owned(),
                };
                self.move_to(here, &here.mode.phases[*position].name, origin, self.output(here));
            }
            Target::End(returned) => {
                let may_pass = ![outcome::FAILED, outcome::REJECTED].contains(&returned.as_str());
                if may_pass
                    && here.at.scope().is_root()
                    && self.hold_for_approval(here, HeldStep::End(returned.clone()))
                {
                    return;
                }
                if returned == outcome::DONE && here.at.scope().is_root() {
                    self.enforce_end_rules(here);
                    if self.request_last_commit(here) {
                        return;
                    }
                }
                self.emit(Decision::PhaseLeft { at: here.at.clone() });
                self.end_mode(&here.at.scope(), returned);
            }
            Target::Pause => {
                let kind = if name == outcome::ERROR {
                    WaitKind::Error
                } else {
                    WaitKind::Paused
                };
                self.pause(here, kind, self.output(here));
            }
        }
    }

    fn output(&self, here: &VisitRef) -> Option<Hash> {
        self.verdict(here)
            .or_else(|| self.state.progress(&here.at)?.outcome.as_ref())?
            .text
    }

    pub(in crate::machine) fn pause(&mut self, here: &VisitRef, kind: WaitKind, text: Option<Hash>) {
        self.open_wait(here, kind, text, None, None);
    }

    pub(in crate::machine) fn open_wait(
        &mut self,
        here: &VisitRef,
        kind: WaitKind,
        text: Option<Hash>,
        tree: Option<Tree>,
        deadline: Option<Time>,
    ) {
        let wait = WaitId(self.state.wait_count.saturating_add(1));
        self.emit(Decision::WaitOpened {
            at: here.at.clone(),
            wait,
            kind,
            text,
            tree,
            deadline,
        });
    }
}
