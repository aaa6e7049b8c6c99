//! From which of a mode's phases each thing that it remembers can still be looked at.
//!
//! What cannot be looked at again does not tell states apart. That is what keeps a search small.

use std::collections::{BTreeMap, BTreeSet};

use crate::mode::{Reach, Requirement};
use crate::{Kind, Mode, Phase, Route, outcome};

/// Stands for the mode's end among the names of its phases, none of which can be this.
const END: &str = "";

pub(super) type Phases<'w> = BTreeSet<&'w str>;

#[derive(Debug)]
pub(super) struct Relevance<'w> {
    /// What a `requires` or a rule asks for.
    pub(super) evidence: Vec<(&'w Requirement, Phases<'w>)>,
    /// The phases that count their rounds.
    pub(super) counts: Vec<(&'w Phase, Phases<'w>)>,
    /// The `at_most` rules, by their positions.
    pub(super) tallies: Vec<(usize, Phases<'w>)>,
    /// The tree that the mode will hold for.
    pub(super) tree: Phases<'w>,
}

/// For each phase, those that lead straight to it, and by which outcome unless it is for want of evidence.
struct Ways<'w>(BTreeMap<&'w str, Vec<(&'w Phase, Option<&'w str>)>>);

impl<'w> Ways<'w> {
    fn of(mode: &'w Mode) -> Self {
        let mut ways = BTreeMap::<_, Vec<_>>::new();
        for phase in &mode.phases {
            let routed = mode.routes(phase).filter_map(|(outcome, route)| match route {
                Route::To(next) => Some((next.name.as_str(), Some(outcome))),
                Route::End(_) => Some((END, Some(outcome))),
                Route::Pause => None,
            });
            for (next, outcome) in
                routed.chain(phase.requires.iter().map(|needed| (needed.entry.as_str(), None)))
            {
                ways.entry(next).or_default().push((phase, outcome));
            }
        }
        Self(ways)
    }

    /// The phases from which `reader` can be reached without an outcome that `overwrites` what it reads.
    fn back_from(&self, reader: &'w str, overwrites: impl Fn(&Phase, &str) -> bool) -> Phases<'w> {
        let (mut found, mut open) = (Phases::new(), vec![reader]);
        while let Some(name) = open.pop() {
            if found.insert(name) {
                let ways = self.0.get(name).into_iter().flatten();
                let kept =
                    ways.filter(|(from, outcome)| !outcome.is_some_and(|outcome| overwrites(from, outcome)));
                open.extend(kept.map(|(from, _)| from.name.as_str()));
            }
        }
        found
    }
}

impl<'w> Relevance<'w> {
    pub(super) fn of(mode: &'w Mode) -> Self {
        let ways = Ways::of(mode);
        let entry = |name: &str| mode.phase(name).map_or(END, |phase| &mode.whole_of(phase).name);
        let leading_to = |name: &str| ways.back_from(entry(name), |_, _| false);

        let of_phases = mode.phases.iter().map(|phase| (phase.name.as_str(), &phase.requires));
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
        let counts = mode.all_phases().filter(|phase| phase.cap.is_some() || phase.must_progress());
        let tallies =
            mode.rules.iter().enumerate().filter_map(|(position, rule)| {
                Some((position, leading_to(rule.limit()?.0.split('/').next()?)))
            });
        let judges = |phase: &Phase| {
            let is_judge = matches!(phase.kind, Kind::Run { .. } | Kind::Approve { .. } | Kind::Mode { .. });
            (is_judge || phase.gate().is_some()) && !phase.is_for_each()
        };
        Self {
            evidence: evidence.collect(),
            counts: counts.map(|phase| (phase, leading_to(&phase.name))).collect(),
            tallies: tallies.collect(),
            tree: ways.back_from(END, |from, outcome| judges(from) && outcome::is_verdict(outcome)),
        }
    }
}
