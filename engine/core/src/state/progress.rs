//! Folding the events by which a phase begins and comes to something.

use crate::{Activity, Address, Cause, CollectedFile, Hash, Origin, Outcome, State, Visit};

impl State {
    pub(super) fn enter(&mut self, at: &Address, origin: &Origin, feedback: Option<Hash>) {
        let objected = |from: &String| {
            let outcome =
                self.scopes.get(&at.scope()).and_then(|scope| scope.phases.get(from)?.outcome.as_ref());
            from != at.phase() && outcome.is_some_and(Outcome::objects)
        };
        let sent_back = match origin {
            Origin::Route { from, .. } => objected(from),
            _ => *origin == Origin::Person && self.progress(at).is_some_and(|progress| progress.sent_back),
        };
        let fed_by = match origin {
            Origin::Route { from, .. } => {
                self.scopes.get(&at.scope()).and_then(|scope| scope.phases.get(from)?.judged_at.clone())
            }
            _ => None,
        };
        let position =
            if let Origin::Part(position) = origin { usize::try_from(*position).ok() } else { None };
        if let (Some(fan), Some(position)) = (self.fan_of(at), position) {
            fan.begun = fan.begun.max(position.saturating_add(1));
        }
        self.latest = at.clone();
        if !at.is_item() {
            self.phase(at, |phase| (phase.visits, phase.sent_back) = (at.visit(), sent_back));
        }
        self.visits.insert(
            at.clone(),
            Visit { feedback, fed_by, position, turn: 1, attempt: 1, ..Visit::default() }.into(),
        );
        self.busy.insert(at.clone());
    }

    pub(super) fn digest(&mut self, text: Hash) {
        self.artifacts_digest = Hash::of(&[self.artifacts_digest.0, text.0].concat());
    }

    /// The folder's files replace those that it had.
    pub(super) fn collect(&mut self, at: &Address, files: &[CollectedFile]) {
        let Some(folder) =
            self.visits.get(at).and_then(|visit| visit.collect.as_ref()).map(|folder| format!("{folder}/"))
        else {
            return;
        };
        let earlier = self
            .artifacts
            .range(folder.clone()..)
            .map(|(name, _)| name)
            .take_while(|name| name.starts_with(&folder));
        for name in earlier.cloned().collect::<Vec<_>>() {
            self.artifacts.remove(&name);
            self.binary_artifacts.remove(&name);
        }
        self.binary_artifacts.extend(files.iter().filter(|file| file.binary).map(|file| file.name.clone()));
        self.phase(at, |phase| {
            if !at.is_item() {
                phase.files.clear();
            }
            phase.files.extend(files.iter().map(|file| file.name.clone()));
        });
    }

    pub(super) fn reach(&mut self, at: &Address, outcome: &Outcome) {
        self.visit(at, |visit| (visit.activity, visit.outcome) = (Activity::Idle, Some(outcome.clone())));
        let Some(visit) = self.visits.get(at) else { return };
        let (position, idle) =
            (visit.position, visit.first_tree.is_some() && visit.first_tree == outcome.tree);
        if let Some(part) = self.fan_of(at).and_then(|fan| fan.parts.get_mut(position?)) {
            part.outcome = Some(outcome.clone());
            part.rounds += u32::from(outcome.round.is_some());
        }
        // Only the join, or what the lead returns, is a verdict of the phase.
        if at.is_item() || at.task().is_some() {
            return;
        }
        if outcome.round.is_some() {
            *self.rounds.entry(at.path()).or_default() += 1;
        }
        outcome
            .text
            .into_iter()
            .filter(|_| matches!(outcome.cause, Cause::Parts { .. }))
            .for_each(|text| self.digest(text));
        let parts = self.fans.remove(at).map(|fan| fan.parts).unwrap_or_default();
        self.phase(at, |phase| {
            if outcome.round.is_some() {
                phase.idle_rounds = if idle { phase.idle_rounds + 1 } else { 0 };
            }
            phase.rounds = outcome.round.unwrap_or(phase.rounds);
            phase.outcome = Some(outcome.clone());
            (phase.judged_at, phase.parts, phase.exhausted) = (Some(at.clone()), parts, false);
        });
        self.scope(at, |scope| {
            if outcome.cause != Cause::Condition {
                scope.output = outcome.text;
                if outcome.judges_files() || !scope.has_judged {
                    (scope.tree, scope.has_judged) = (outcome.tree.clone(), outcome.judges_files());
                }
            }
            if outcome.round.is_some() && outcome.cap.is_some() {
                scope.refusals = 0;
            }
        });
    }
}
