//! Folding the events that enter a phase or give it an outcome.

use super::Outputs;
use crate::{Activity, Address, Cause, Hash, Origin, Outcome, Part, Progress, Scope, State, Tree, Visit};

impl State {
    pub(super) fn enter(&mut self, at: &Address, origin: &Origin, feedback: Option<Hash>) {
        let objected = |from: &String| {
            let outcome = self
                .scopes
                .get(&at.scope())
                .and_then(|scope| scope.phases.get(from)?.outcome.as_ref());
            from != at.phase() && outcome.is_some_and(Outcome::objects)
        };
        let sent_back = match origin {
            Origin::Route { from, .. } => objected(from),
            _ => *origin == Origin::Person && self.progress(at).is_some_and(|progress| progress.sent_back),
        };
        let fed_by = match origin {
            Origin::Route { from, .. } => self
                .scopes
                .get(&at.scope())
                .and_then(|scope| scope.phases.get(from)?.judged_at.clone()),
            _ => None,
        };
        let position = if let Origin::Part(position) = origin {
            usize::try_from(*position).ok()
        } else {
            None
        };
        if let (Some(fan), Some(position)) = (self.fan_of(at), position) {
            fan.begun = match fan.plan {
                Some(_) => fan.begun + usize::from(at.visit() == 1),
                None => fan.begun.max(position.saturating_add(1)),
            };
        }
        let mut visit = Visit {
            feedback,
            fed_by,
            position,
            turn: 1,
            attempt: 1,
            ..Visit::default()
        };
        self.record_origin(at, origin, &mut visit);
        self.latest = at.clone();
        if !at.is_item() {
            self.phase(at, |phase| {
                phase.visits = at.visit();
                phase.sent_back = sent_back;
            });
        }
        self.visits.insert(at.clone(), visit.into());
        self.busy.insert(at.clone());
    }

    /// A nested mode or a join is a verdict on the files only if there was one inside it.
    fn cause_of(&self, at: &Address, outcome: &Outcome) -> Cause {
        let has_judging_part = || {
            let parts = self.fans.get(at).into_iter().flat_map(|fan| &fan.parts);
            parts.flat_map(|part| &part.outcome).any(Outcome::judges_files)
        };
        let is_mode_unjudged = self.visits.get(at).is_some_and(|visit| visit.is_mode_unjudged);
        match outcome.cause {
            Cause::NestedMode if is_mode_unjudged && outcome.judges_files() => Cause::UnjudgedMode,
            Cause::Parts { judged: true } => Cause::Parts {
                judged: has_judging_part(),
            },
            cause => cause,
        }
    }

    pub(super) fn reach(&mut self, at: &Address, outcome: &Outcome) {
        // Version 1 of the rules could name a later tree than the nested mode had judged.
        let visit = self
            .visits
            .get(at)
            .filter(|_| outcome.cause == Cause::NestedMode && outcome.tree.is_some());
        let judged = visit.and_then(|visit| visit.judged_by_mode.as_ref());
        let outcome = &Outcome {
            cause: self.cause_of(at, outcome),
            tree: judged.or(outcome.tree.as_ref()).cloned(),
            ..outcome.clone()
        };
        self.end_visit(at, outcome);
        self.judge_uncommitted(at, outcome);
        let Some(visit) = self.visits.get(at) else { return };
        let idle = visit.first_tree.is_some() && visit.first_tree == outcome.tree;
        let was_repeated = |phase: &Progress| phase.earlier_changes != Outputs::default();
        if outcome.passed && (visit.repeats > 0 || self.progress(at).is_some_and(was_repeated)) {
            let changes = visit.changes.clone().unwrap_or_default();
            self.phase(at, |phase| phase.outputs.add(changes));
        }
        self.note_verdict(at, outcome);
        self.withdraw_inherited_objection(at, outcome);
        if !at.is_item() {
            self.note_objection(at, outcome);
        }
        // Only the join, or what the lead returns, is a verdict of the phase.
        if at.is_item() || at.task().is_some() {
            return;
        }
        if outcome.round.is_some() {
            *self.rounds.entry(at.path()).or_default() += 1;
        }
        if let (Cause::Parts { .. }, Some(text)) = (outcome.cause, outcome.text) {
            self.digest(text);
        }
        self.forget_earlier_branches(at);
        let parts = self.fans.remove(at).map(|fan| fan.parts).unwrap_or_default();
        let seq = self.seq;
        self.phase(at, |phase| {
            if outcome.round.is_some() {
                let is_back =
                    matches!(outcome.tree, Some(Tree::Git(_))) && outcome.tree == phase.earlier_tree;
                phase.idle_rounds = if idle || is_back { phase.idle_rounds + 1 } else { 0 };
                phase.earlier_tree = phase.outcome.as_ref().and_then(|last| last.tree.clone());
            }
            if outcome.cause == Cause::Condition {
                phase.files.clear();
            }
            phase.rounds = outcome.round.unwrap_or(phase.rounds);
            phase.outcome = Some(outcome.clone());
            phase.judged_at = Some(at.clone());
            phase.judged_seq = seq;
            phase.earlier_changes = Outputs::default();
            phase.parts = parts;
            phase.exhausted = false;
        });
        self.scope(at, |scope| {
            scope.record_output(outcome);
            scope.returns.remove(at.phase());
            if outcome.round.is_some() && outcome.cap.is_some() {
                scope.refusals = 0;
            }
        });
    }

    /// Gives the visit its phase's latest outcome, without using a round.
    pub(super) fn keep_result(&mut self, at: &Address) {
        let Some(outcome) = self.progress(at).and_then(|phase| phase.outcome.clone()) else {
            return;
        };
        self.end_visit(at, &outcome);
        if outcome.judges_files() {
            self.set_last_verdict(at, &outcome);
        }
        self.scope(at, |scope| scope.record_output(&outcome));
    }

    fn end_visit(&mut self, at: &Address, outcome: &Outcome) {
        self.visit(at, |visit| {
            visit.activity = Activity::Idle;
            visit.outcome = Some(outcome.clone());
        });
        let position = self.visits.get(at).and_then(|visit| visit.position);
        if let Some(part) = self.fan_of(at).and_then(|fan| fan.parts.get_mut(position?)) {
            part.outcome = Some(outcome.clone());
            part.rounds += u32::from(outcome.round.is_some());
        }
    }

    /// Clears the results of branches that did not run this time, as when a `parallel` is skipped, so that
    /// results from an earlier round are not shown.
    fn forget_earlier_branches(&mut self, at: &Address) {
        let Some(scope) = self.scopes.get(&at.scope()) else {
            return;
        };
        let Some(earlier) = scope.phases.get(at.phase()) else {
            return;
        };
        let now = self.fans.get(at).map_or(&[][..], |fan| &fan.parts);
        let is_left_out = |(position, part): &(usize, &Part)| {
            let whole = scope
                .phases
                .get(&part.key)
                .and_then(|branch| branch.judged_at.as_ref()?.whole());
            whole.is_some_and(|whole| whole.phase() == at.phase())
                && now.get(*position).is_none_or(|part| part.outcome.is_none())
        };
        let left_out = earlier.parts.iter().enumerate().filter(is_left_out);
        for name in Vec::from_iter(left_out.map(|(_, part)| part.key.clone())) {
            self.phase(&at.branch_part(&name, 1), |branch| {
                branch.outcome = None;
                branch.judged_at = None;
                branch.exhausted = false;
                branch.parts.clear();
                branch.files.clear();
            });
        }
    }
}

impl Scope {
    /// The phases whose latest outcome is a pass on these files.
    #[doc(hidden)]
    pub fn passes_on<'s>(&'s self, tree: &'s Tree) -> impl Iterator<Item = (&'s str, &'s Outcome)> {
        let latest = self
            .phases
            .iter()
            .filter_map(|(name, phase)| Some((name.as_str(), phase.outcome.as_ref()?)));
        latest.filter(move |(_, latest)| {
            latest.passed && latest.judges_files() && !latest.overridden && latest.tree.as_ref() == Some(tree)
        })
    }

    fn record_output(&mut self, outcome: &Outcome) {
        if outcome.cause == Cause::Condition {
            return;
        }
        self.output = outcome.text;
        if outcome.judges_files() || !self.has_judged {
            self.tree = outcome.tree.clone();
            self.has_judged = outcome.judges_files();
            self.is_rejected = outcome.rejects_files();
        }
    }
}
