//! Liveness analysis: for each piece of a mode's state, the phases from which it can still be read.
//!
//! State that is never read again is left out of fingerprints, which keeps the search small.

use crate::mode::{END, Phases, Predecessors, Reach, Requirement};
use crate::{Kind, Mode, Phase, Workflow, outcome};

#[derive(Debug)]
pub(super) struct Relevance<'w> {
    /// What a `requires` or a rule asks for.
    pub(super) evidence: Vec<(&'w Requirement, Phases<'w>)>,
    /// The phases that count their rounds.
    pub(super) counts: Vec<(&'w Phase, Phases<'w>)>,
    /// The `at_most` rules, by their positions.
    pub(super) tallies: Vec<(usize, Phases<'w>)>,
    /// The tree that the mode's outcome will apply to.
    pub(super) tree: Phases<'w>,
    /// The phases whose result may be kept when the run goes back.
    pub(super) keepable: Vec<(&'w Phase, Phases<'w>)>,
    /// The phases whose objection may hold up a commit. It is empty if the workflow has none.
    pub(super) objections: Vec<(&'w Phase, Phases<'w>)>,
}

impl<'w> Relevance<'w> {
    pub(super) fn of(workflow: &Workflow, mode: &'w Mode) -> Self {
        let ways = Predecessors::of(mode);
        let entry = |name: &str| mode.phase(name).map_or(END, |phase| &mode.whole_of(phase).name);
        let leading_to = |name: &str| ways.back_from(entry(name), |_, _| false);

        let of_phases = mode
            .phases
            .iter()
            .map(|phase| (phase.name.as_str(), &phase.requires));
        let of_rules = mode.rules.iter().map(|rule| match &rule.reach {
            Reach::Phase(name) => (entry(name), &rule.only_after),
            Reach::End => (END, &rule.only_after),
        });
        let evidence = of_phases
            .chain(of_rules)
            .flat_map(|(reader, required)| required.iter().map(move |needed| (reader, needed)));
        let evidence = evidence.map(|(reader, needed)| {
            (
                needed,
                ways.back_from(reader, |from, outcome| {
                    from.name == needed.phase && outcome != outcome::EXHAUSTED
                }),
            )
        });
        let counts = mode
            .all_phases()
            .filter(|phase| phase.cap.is_some() || phase.must_progress());
        let tallies =
            mode.rules.iter().enumerate().filter_map(|(position, rule)| {
                Some((position, leading_to(rule.limit()?.0.split('/').next()?)))
            });
        let keepable = mode.phases.iter().enumerate().flat_map(|(position, whole)| {
            let ways = &ways;
            mode.branches(whole).chain([whole]).map(move |phase| {
                let is_done_anew =
                    |from: &Phase, outcome: &str| from.name == phase.name && outcome != outcome::EXHAUSTED;
                let guarded = sending_back_past(mode, position);
                (
                    phase,
                    Phases::from_iter(
                        guarded.flat_map(|guarded| ways.back_from(&guarded.name, is_done_anew)),
                    ),
                )
            })
        });
        let committing = mode.all_phases().filter(|phase| may_commit(workflow, phase));
        let is_nested = mode.key != workflow.root().key;
        let readers = Vec::from_iter(
            committing
                .map(|phase| entry(&phase.name))
                .chain(is_nested.then_some(END)),
        );
        let objections = mode.all_phases().filter(|_| workflow.commits()).map(|phase| {
            // A lead keeps its tasks' objections from one visit to the next.
            let is_done_anew = |from: &Phase, outcome: &str| {
                from.name == entry(&phase.name) && outcome != outcome::EXHAUSTED && phase.rights.is_none()
            };
            (
                phase,
                Phases::from_iter(
                    readers
                        .iter()
                        .flat_map(|reader| ways.back_from(reader, is_done_anew)),
                ),
            )
        });
        Self {
            objections: objections.collect(),
            evidence: evidence.collect(),
            counts: counts.map(|phase| (phase, leading_to(&phase.name))).collect(),
            tallies: tallies.collect(),
            tree: ways.before_end(mode),
            keepable: keepable.filter(|(_, from)| !from.is_empty()).collect(),
        }
    }
}

/// Whether the phase may commit, or one inside it. A lead may spawn any of the workflow's modes.
fn may_commit(workflow: &Workflow, phase: &Phase) -> bool {
    let inner = match &phase.kind {
        Kind::Mode { key, .. } => workflow.mode(key),
        _ => None,
    };
    let mut inside = inner.into_iter().flat_map(Mode::all_phases);
    phase.commit.is_some() || phase.rights.is_some() || inside.any(|phase| may_commit(workflow, phase))
}

/// The phases that can send the run back for evidence so that it passes the phase at `position` again.
fn sending_back_past(mode: &Mode, position: usize) -> impl Iterator<Item = &Phase> {
    let sends_back = move |(guarded, phase): &(usize, &Phase)| {
        let mut entries = phase
            .requires
            .iter()
            .filter_map(|needed| mode.position(mode.phase(&needed.entry)?));
        entries.any(|entry| {
            let is_on_the_way = entry < position && !(entry + 1..=position).contains(guarded);
            entry == position || (is_on_the_way && !mode.phases[position].routed)
        })
    };
    mode.phases
        .iter()
        .enumerate()
        .filter(sends_back)
        .map(|(_, phase)| phase)
}
