//! Which of a mode's outcomes are later used as evidence.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Mode, Phase, Route};
use crate::outcome;

/// A sentinel phase name for the mode's end. No real phase has an empty name.
pub(crate) const END: &str = "";

pub(crate) type Phases<'w> = BTreeSet<&'w str>;

/// The phases of a mode whose outcomes may be used as evidence.
#[derive(Debug, Default)]
pub(crate) struct Reliance {
    /// The phases that a `requires` or a rule names.
    required: BTreeSet<String>,
    /// The phases from which the mode can end with no further verdict on the files.
    before_end: BTreeSet<String>,
    /// The workflow's modes that can end with no verdict at all.
    unjudged_modes: BTreeSet<String>,
}

impl Reliance {
    /// Sets the reliance of each mode. That depends on which of the modes that it nests can end without a verdict.
    pub(super) fn set_all(modes: &mut BTreeMap<String, Mode>) {
        let mut unjudged = BTreeSet::new();
        loop {
            for mode in modes.values_mut() {
                mode.reliance.unjudged_modes.clone_from(&unjudged);
                mode.reliance = Self::of(mode);
            }
            let is_unjudged = |mode: &&Mode| mode.reliance.before_end.contains(&mode.first().name);
            let found = BTreeSet::from_iter(modes.values().filter(is_unjudged).map(|mode| mode.key.clone()));
            if found == unjudged {
                return;
            }
            unjudged = found;
        }
    }

    fn of(mode: &Mode) -> Self {
        let of_phases = mode.phases.iter().flat_map(|phase| &phase.requires);
        let of_rules = mode.rules.iter().flat_map(|rule| &rule.only_after);
        Self {
            unjudged_modes: mode.reliance.unjudged_modes.clone(),
            required: of_phases
                .chain(of_rules)
                .map(|needed| needed.phase.clone())
                .collect(),
            before_end: Predecessors::of(mode)
                .before_end(mode)
                .into_iter()
                .map(str::to_owned)
                .collect(),
        }
    }
}

impl Mode {
    /// Whether the mode itself takes a pass of `phase` as evidence about the files.
    pub(crate) fn relies_on(&self, phase: &Phase) -> bool {
        let is_needed =
            |phase: &Phase| phase.commit.is_some() || self.reliance.required.contains(&phase.name);
        is_needed(phase) || is_needed(self.whole_of(phase))
    }

    /// Whether `phase` starts only after other phases' verdicts.
    pub(crate) fn is_guarded(&self, phase: &Phase) -> bool {
        !phase.requires.is_empty() || self.rules.iter().any(|rule| rule.guards(&phase.name))
    }

    /// Whether the mode can end with no verdict on what the phase has written.
    pub(super) fn may_end_unjudged(&self, phase: &Phase) -> bool {
        phase.changes_files() && self.reliance.before_end.contains(&phase.name)
    }

    /// Whether the mode can end as done with this outcome of `phase` as its last verdict on the files.
    pub(crate) fn may_end_on(&self, phase: &Phase, name: &str) -> bool {
        match self.routes(phase).find(|(outcome, _)| *outcome == name) {
            Some((_, Route::To(next))) => self.reliance.before_end.contains(&next.name),
            Some((_, Route::End(returned))) => returned == outcome::DONE,
            _ => false,
        }
    }
}

/// The reversed route graph: for each phase, its predecessors and the outcome that leads from each. The
/// outcome is None for a return for evidence.
pub(crate) struct Predecessors<'w>(BTreeMap<&'w str, Vec<(&'w Phase, Option<&'w str>)>>);

impl<'w> Predecessors<'w> {
    pub(crate) fn of(mode: &'w Mode) -> Self {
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
    pub(crate) fn back_from(&self, reader: &'w str, overwrites: impl Fn(&Phase, &str) -> bool) -> Phases<'w> {
        let mut found = Phases::new();
        let mut open = vec![reader];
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

    /// The phases from which the mode can end with no further verdict on the files.
    pub(crate) fn before_end(&self, mode: &Mode) -> Phases<'w> {
        self.back_from(END, |from, outcome| {
            from.always_judges(mode) && outcome::is_verdict(outcome)
        })
    }
}

impl Phase {
    /// Whether every verdict of the phase is about the files. A `for_each` may have no items, and so judge
    /// nothing.
    fn always_judges(&self, mode: &Mode) -> bool {
        let is_judge = match &self.kind {
            Kind::Mode { key, .. } => !mode.reliance.unjudged_modes.contains(key),
            kind => matches!(kind, Kind::Run { .. } | Kind::Approve { .. }),
        };
        (is_judge || self.gate().is_some()) && !self.is_for_each() && !self.worktree
    }
}
