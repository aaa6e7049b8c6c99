//! A phase that is under way as several parts. Only the parts that have begun and not ended are visits.

use std::ops::{Bound, Range};

use serde::{Deserialize, Serialize};

use crate::{Address, Hash, Outcome, State};

/// A fan-out under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fan {
    pub parts: Vec<Part>,
    /// How many have begun. They begin in order.
    pub begun: usize,
    /// How many have ended.
    pub ended: usize,
    pub concurrency: u32,
    /// The parts write to the same files, so nothing that they say holds for any one tree.
    pub(crate) shared_tree: bool,
    /// The items' values. None if the parts are the branches of a `parallel`.
    pub(crate) values: Option<Hash>,
}

/// An item or a branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    pub key: String,
    pub outcome: Option<Outcome>,
    /// Its verdicts so far.
    pub(crate) rounds: u32,
    /// Where its value is in the fan's.
    pub(crate) value: Range<usize>,
}

impl Fan {
    pub(super) fn new(
        values: Option<Hash>,
        parts: &[(String, u64)],
        concurrency: u32,
        shared_tree: bool,
    ) -> Self {
        let mut end = 0usize;
        let part = |(key, bytes): &(String, u64)| {
            let start = end;
            end = start.saturating_add(usize::try_from(*bytes).unwrap_or(usize::MAX));
            Part { key: key.clone(), outcome: None, rounds: 0, value: start..end }
        };
        Self { parts: parts.iter().map(part).collect(), begun: 0, ended: 0, concurrency, shared_tree, values }
    }
}

/// The addresses in a sorted collection that are inside the visit `outer`.
pub(crate) fn inside<'a>(
    sorted: &'a std::collections::BTreeSet<Address>,
    outer: &'a Address,
) -> impl Iterator<Item = &'a Address> {
    sorted.range((Bound::Excluded(outer), Bound::Unbounded)).take_while(|at| outer.contains(at))
}

impl State {
    /// The fan-outs that the visit `at` is inside of, the innermost first.
    pub(crate) fn fans_around(&self, at: &Address) -> Vec<Address> {
        if self.fans.is_empty() {
            return Vec::new();
        }
        at.ancestors().filter(|outer| self.fans.contains_key(outer)).collect()
    }

    /// The innermost item that the visit `at` is for.
    pub(crate) fn item(&self, at: &Address) -> Option<(&Fan, &Part)> {
        at.item()?;
        let item = [at.clone()].into_iter().chain(at.ancestors()).find(Address::is_item)?;
        let fan = self.fans.get(&item.whole()?)?;
        Some((fan, fan.parts.get(self.visits.get(&item)?.position?)?))
    }
}
