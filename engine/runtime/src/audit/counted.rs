//! A fork begins with copies of its parent's events, and a sum over several runs must have each event once.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::{Fact, Hash, Observation, RunId, Time};

use crate::Entry;

/// The events that are in a sum, each with the runs that have it as their own. It is known by when its run began.
#[derive(Debug, Default)]
pub struct CountedEvents(BTreeMap<(Time, Hash), BTreeSet<RunId>>);

/// What tells a run's own events from its copies.
pub struct Lineage<'r> {
    run: &'r RunId,
    /// A fork keeps this, also from a parent that is itself a fork.
    began: Time,
    copied_up_to: u64,
}

impl<'r> Lineage<'r> {
    /// `history` has all the events of `run`.
    pub fn of(run: &'r RunId, history: &[Entry]) -> Self {
        let is_fork =
            |entry: &&Entry| matches!(entry.event.fact, Fact::Observed(Observation::RunForked { .. }));
        Self {
            run,
            began: history.first().map_or(Time(0), |first| first.event.time),
            copied_up_to: history.iter().rfind(is_fork).map_or(0, |entry| entry.head.seq),
        }
    }
}

impl CountedEvents {
    /// Returns whether the sum lacked the event.
    pub fn insert(&mut self, lineage: &Lineage, entry: &Entry) -> bool {
        let key = (lineage.began, entry.event.identity());
        let is_first = !self.0.contains_key(&key);
        let owners = self.0.entry(key).or_default();
        // Unrelated runs that began in the same millisecond may have equal events.
        let has_other_owner = !owners.is_empty();
        let is_new_owner = entry.head.seq > lineage.copied_up_to && owners.insert(lineage.run.clone());
        is_first || (is_new_owner && has_other_owner)
    }
}
