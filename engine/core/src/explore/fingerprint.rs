//! Fingerprints of states. States with the same possible futures share one, so a search visits only one of
//! them.
//!
//! Texts, times, visit numbers and state that is never read again are left out. For a tree, all that matters
//! is whether it is the current one, because in a search files never change back. Any new state that the
//! machine's rules read must be added here; otherwise a test of `check` on generated modes fails.

use serde::Serialize;

use super::relevance::Relevance;
use super::{Explorer, Watched};
use crate::event::encode_into;
use crate::machine::{IDLE_ROUNDS, can_keep};
use crate::mode::Phases;
use crate::visit::VisitContext;
use crate::{
    Activity, CatchUp, Cause, Decision, Event, Fact, Hash, Outcome, Phase, Progress, Scope, State, Tree,
    WaitKind,
};

/// It is equal for states with the same possible futures.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint {
    /// All but the counters' values.
    pub control: Hash,
    /// Those of the phases that are not under way. A move neither reads nor changes one unless it [touches](Counter::is_touched_by) it.
    pub counters: Vec<(Counter, Count)>,
}

/// What one phase remembers of its rounds, in one entry into its mode.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Counter {
    scope: String,
    phase: String,
    /// The `parallel` that it is a branch of, or else itself.
    whole: String,
}

/// A counter's value. It is one number, since a search hashes millions of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Count(u64);

impl Count {
    fn of(phase: &Phase, scope: &Scope, progress: &Progress) -> Self {
        let left = phase.cap(scope).map(|cap| cap.saturating_sub(progress.rounds));
        // An exhausted phase's route counts as sending the next phase back if its last verdict failed.
        let objects = left == Some(0) && progress.outcome.as_ref().is_some_and(Outcome::objects);
        let idle = if phase.must_progress() {
            progress.idle_rounds.min(IDLE_ROUNDS)
        } else {
            0
        };
        let is_extended = phase.repeats() && progress.extra_rounds > 0;
        let left = left.map_or(0, |left| u64::from(left) + 1);
        Self(left << 16 | u64::from(idle) << 2 | u64::from(objects) << 1 | u64::from(is_extended))
    }
}

impl Counter {
    pub fn is_touched_by(&self, event: &Event) -> bool {
        match &event.fact {
            Fact::Decided(Decision::ModeEntered { at, .. }) => at.label() == self.scope,
            fact => fact.address().is_some_and(|at| {
                [&self.phase, &self.whole].iter().any(|name| *name == at.phase())
                    && at.scope().label() == self.scope
            }),
        }
    }
}

impl Explorer<'_> {
    /// `tree` is the current tree.
    pub fn fingerprint(&self, run: &Watched, tree: &Tree) -> Fingerprint {
        let mut fingerprint = Fingerprinter {
            bytes: Vec::with_capacity(256),
            counters: Vec::new(),
            tree,
        };
        fingerprint.add((run.state.stage, &run.state.outcome));
        for context in run
            .state
            .visits
            .keys()
            .filter_map(|at| VisitContext::of(self.workflow, &run.state, at))
        {
            fingerprint.add_visit(&context);
            fingerprint.add_parts(&context);
            if context.at.whole().is_none() {
                fingerprint.add_scope(&context, &self.relevance[context.mode.key.as_str()], run);
            }
        }
        let is_undone = |base: &String| matches!(tree, Tree::Git(tree) if tree == base);
        fingerprint.add(Vec::from_iter(self.workflow.leftovers(&run.state).map(is_undone)));
        fingerprint.add_once_calls(&run.state, &self.once_phases);
        Fingerprint {
            control: Hash::of(&fingerprint.bytes),
            counters: fingerprint.counters,
        }
    }
}

struct Fingerprinter<'t> {
    bytes: Vec<u8>,
    counters: Vec<(Counter, Count)>,
    tree: &'t Tree,
}

impl Fingerprinter<'_> {
    fn add(&mut self, part: impl Serialize) {
        encode_into(&mut self.bytes, &part);
    }

    fn is_fresh(&self, tree: Option<&Tree>) -> bool {
        tree == Some(self.tree)
    }

    fn add_outcome(&mut self, outcome: Option<&Outcome>) {
        self.add(outcome.map(|outcome| {
            let is_fresh = outcome.round.is_some() && self.is_fresh(outcome.tree.as_ref());
            (
                (&outcome.name, outcome.passed),
                outcome.cause == Cause::Condition,
                outcome.judges_files(),
                is_fresh,
            )
        }));
    }

    fn add_visit(
        &mut self,
        context @ VisitContext {
            state,
            at,
            mode,
            phase,
            visit,
            ..
        }: &VisitContext,
    ) {
        self.add(at.last_name());
        self.add_outcome(visit.outcome.as_ref());
        let repair = if phase.writes() {
            None
        } else {
            visit.repair.as_ref()
        };
        let repairs = (
            visit.repairs,
            visit.repeats,
            visit.was_edited,
            (visit.rewritten.is_empty(), visit.edited_from_outside.is_empty()),
            repair.map(|repair| (repair.tree == *self.tree, repair.saw_change)),
        );
        let may_keep_branches = state
            .fans
            .get(at)
            .is_some_and(|fan| fan.values.is_none() && fan.begun < fan.parts.len());
        let may_keep = (visit.activity == Activity::Preparing && visit.is_new()) || may_keep_branches;
        if may_keep && visit.catch_up != CatchUp::No {
            for own in mode.branches(phase).chain([*phase]) {
                if let Some(name) = kept(context, own, self.tree) {
                    self.add((visit.catch_up, &own.name, name));
                }
            }
        }
        let is_guarded = mode.is_guarded(phase);
        let earlier_work = (visit.has_run, is_guarded && context.is_own_work(self.tree));
        match &visit.activity {
            Activity::Calling { tree, .. } => self.add((0u8, tree == self.tree, visit.failures, repairs)),
            Activity::Waiting(id) => {
                let wait = &state.waits[id];
                let goes_on = matches!(wait.kind, WaitKind::Login | WaitKind::InDoubt);
                let is_latest = state.waits.keys().next_back() == Some(id)
                    && state.fans.values().any(|fan| fan.begun < fan.parts.len());
                self.add((
                    1u8,
                    wait.kind,
                    self.is_fresh(wait.tree.as_ref()),
                    earlier_work,
                    goes_on.then_some(repairs),
                    is_latest,
                ));
                if wait.kind == WaitKind::Protected {
                    self.add((visit.failures, repairs, context.templates().when.is_some()));
                }
            }
            Activity::Committing { .. } => self.add(2u8),
            Activity::Merging(_) => self.add(5u8),
            Activity::Nested => self.add((
                3u8,
                is_guarded && state.fans.contains_key(at) && context.is_edited(self.tree),
            )),
            other => {
                let stage = (*other == Activity::Preparing, *other == Activity::Queued);
                self.add((
                    4u8,
                    stage,
                    context.templates().when.is_some(),
                    earlier_work,
                    visit.failures,
                    repairs,
                ));
            }
        }
        if phase.must_progress() {
            let began_on = visit.first_tree.as_ref().map(|first| first == self.tree);
            self.add((
                began_on,
                state.progress(at).is_some_and(|progress| progress.sent_back),
            ));
        }
    }

    fn add_parts(
        &mut self,
        VisitContext {
            state,
            at,
            scope,
            phase,
            ..
        }: &VisitContext,
    ) {
        let Some(fan) = state.fans.get(at) else { return };
        self.add((fan.begun, fan.ended, fan.parts.len()));
        if phase.file_access.commits
            && let Some(own) = &fan.uncommitted
        {
            let is_unchanged = matches!(self.tree, Tree::Git(tree) if *tree == own.base);
            self.add((
                own.part.last_name(),
                is_unchanged,
                &own.rejected_by,
                own.has_ended,
            ));
        }
        for part in &fan.parts {
            self.add_outcome(part.outcome.as_ref());
            let cap = if phase.item_loops.is_empty() {
                None
            } else {
                phase.cap(scope)
            };
            self.add(cap.map(|cap| cap.saturating_sub(part.rounds)));
        }
    }

    /// Which `once` calls have been made, and for each whether the run has left the mode's routes since.
    fn add_once_calls(&mut self, state: &State, once_phases: &Phases) {
        let made = state
            .calls_made
            .here
            .iter()
            .filter(|(name, _)| once_phases.contains(name.phase.as_str()));
        for (name, (made, by)) in made {
            self.add(name);
            let mut tasks = by.ancestors().filter_map(|task| Some((task.lead()?, task)));
            self.add(
                tasks.any(|(lead, task)| {
                    state.visits.contains_key(&lead) && !state.visits.contains_key(&task)
                }),
            );
            for (at, _) in state
                .visits
                .iter()
                .filter(|(_, visit)| visit.redoes >= Some(*made))
            {
                self.add(at.last_name());
            }
            for (at, scope) in &state.scopes {
                for (phase, left) in scope.returns.iter().filter(|(_, left)| left.since >= *made) {
                    self.add((at.last_name(), phase, left.redoes >= Some(*made)));
                }
            }
        }
    }

    /// Adds the objections that may yet hold up a commit. A command's call carries those against the files that it began on.
    fn add_objections(&mut self, context: &VisitContext, relevance: &Relevance) {
        let VisitContext {
            state,
            at,
            scope,
            mode,
            phase,
            ..
        } = context;
        let began_on = state.visits.values().filter_map(|visit| match &visit.activity {
            Activity::Calling {
                agent: false, tree, ..
            } if !visit.writes && tree != self.tree => Some(tree),
            _ => None,
        });
        let trees = Vec::from_iter(
            [self.tree]
                .into_iter()
                .chain(began_on.filter(|_| !relevance.objections.is_empty())),
        );
        for (judge, from) in &relevance.objections {
            let Some(progress) = scope.phases.get(&judge.name) else {
                continue;
            };
            let gathers =
                judge.rights.is_some() || (judge.name == phase.name && state.fans.contains_key(*at));
            let has_inner = judge.fan.is_some() || matches!(judge.kind, crate::Kind::Mode { .. });
            // A branch's outcome lasts into the next round of its `parallel`.
            let is_branch = mode.whole_of(judge).name != judge.name;
            let counts = progress.counts_outside() && (is_branch || from.contains(at.phase()));
            for (position, tree) in trees.iter().enumerate() {
                let is_own = progress.own_rejected() == Some(tree);
                let is_gathered = progress.objected_to.contains(tree);
                // A phase forgets the objections from inside it when it begins again, but not its own.
                let objects = (
                    counts && (is_own || is_gathered),
                    counts && has_inner && is_own,
                    gathers && is_gathered,
                );
                if objects != (false, false, false) {
                    self.add((&judge.name, position, objects));
                }
            }
        }
    }

    /// Adds the mode's state, as far as it can still be read from the current phase.
    fn add_scope(
        &mut self,
        context @ VisitContext {
            at,
            scope,
            mode,
            phase,
            ..
        }: &VisitContext,
        relevance: &Relevance,
        run: &Watched,
    ) {
        let matters = |from: &Phases| from.contains(at.phase());
        let position = |phase: &Phase| mode.position(mode.whole_of(phase));
        let target = scope.catching_up_to.as_deref().and_then(|name| mode.phase(name));
        self.add(scope.refusals);
        if mode.merge_phase().is_some() {
            self.add(Vec::from_iter(scope.passes_on(self.tree).map(|(phase, _)| phase)));
        }
        for taker in mode
            .phases
            .iter()
            .filter(|phase| matches!(phase.kind, crate::Kind::Take { .. }))
        {
            self.add(
                VisitContext {
                    phase: taker,
                    ..*context
                }
                .parts_to_take()
                .len(),
            );
        }
        for (other, from) in &relevance.keepable {
            let Some(name) = kept(context, other, self.tree) else {
                continue;
            };
            let here = position(phase);
            let there = position(other);
            // Catching up matters only if a reusable result lies on the way.
            let is_on_the_way = target
                .map(position)
                .is_some_and(|end| here < there && (there < end || end <= here));
            if is_on_the_way || matters(from) {
                self.add((&other.name, name, is_on_the_way));
            }
        }
        if !at.scope().is_root() && matters(&relevance.tree) {
            self.add((
                scope.has_judged,
                scope.is_rejected,
                self.is_fresh(scope.tree.as_ref()),
            ));
        }
        for (needed, _) in relevance.evidence.iter().filter(|(_, from)| matters(from)) {
            // A skip holds for the present files and for any others.
            let is_met = |tree| scope.unmet(std::slice::from_ref(needed), tree).is_none();
            self.add((is_met(self.tree), is_met(&Tree::Writes(u64::MAX))));
        }
        self.add_objections(context, relevance);
        let untouched = Progress::default();
        for (counting, _) in relevance.counts.iter().filter(|(_, from)| matters(from)) {
            let progress = scope
                .phases
                .get(&counting.name)
                .map_or(&untouched, |progress| progress);
            let count = Count::of(counting, scope, progress);
            let whole = &mode.whole_of(counting).name;
            if *whole == phase.name {
                self.add(count);
            } else {
                let counter = Counter {
                    scope: at.scope().label(),
                    phase: counting.name.clone(),
                    whole: whole.clone(),
                };
                self.counters.push((counter, count));
            }
        }
        for (position, _) in relevance.tallies.iter().filter(|(_, from)| matters(from)) {
            self.add(run.tallies.get(&(at.scope(), *position)).unwrap_or(&Some(0)));
        }
    }
}

/// The outcome that `phase` would reuse if the run passed it again, and whether that outcome applies to
/// `tree`. `phase` must be in the mode of `context`.
fn kept<'p>(context: &VisitContext<'p>, phase: &Phase, tree: &Tree) -> Option<(&'p String, bool)> {
    let latest = context.scope.phases.get(&phase.name)?.outcome.as_ref()?;
    let is_kept =
        (phase.once && latest.passed) || can_keep(context.state, context.scope, context.mode, phase, tree);
    is_kept.then_some((&latest.name, latest.tree.as_ref() == Some(tree)))
}
