//! The state of a fan-out. Only the parts that have begun and not ended are visits.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use serde::{Deserialize, Serialize};

use crate::{Address, Budget, Cause, Hash, Outcome, State, Tree};

/// A fan-out under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fan {
    pub parts: Vec<Part>,
    /// The number of parts that have begun. Without a `plan`, parts begin in order.
    pub begun: usize,
    /// The number of parts that have ended.
    pub ended: usize,
    pub concurrency: u32,
    /// The parts write to the same files, so their outcomes are not bound to a tree.
    pub(crate) shared_tree: bool,
    /// The items' values. None if the parts are the branches of a `parallel`.
    pub(crate) values: Option<Hash>,
    /// Tracked only when `concurrency` is 1.
    pub(crate) uncommitted: Option<Uncommitted>,
    /// Set if each part has a worktree.
    pub(crate) plan: Option<Plan>,
}

/// What the parts of a fan-out with worktrees have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The positions of the parts that may begin.
    pub(crate) ready: BTreeSet<usize>,
    pub(crate) budget: Budget,
    pub(crate) lands: bool,
}

/// A part whose changes are in the files, and that has neither committed them nor passed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Uncommitted {
    pub(crate) part: Address,
    /// The git tree before its changes.
    pub(crate) base: String,
    /// The paths of its phases whose latest outcome did not pass, or was an override.
    pub(crate) rejected_by: BTreeSet<String>,
    pub(crate) has_ended: bool,
}

/// An item or a branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub key: String,
    pub outcome: Option<Outcome>,
    /// The number of verdicts so far.
    pub(crate) rounds: u32,
    /// The byte range of this part's value in the fan-out's `values`.
    value: Range<usize>,
    /// The value of an item that was added later.
    added: Option<Hash>,
}

impl Part {
    pub(super) fn added(key: String, value: Hash) -> Self {
        Self {
            key,
            outcome: None,
            rounds: 0,
            value: 0..usize::MAX,
            added: Some(value),
        }
    }
}

impl Fan {
    /// The text that has the part's value, and the value's place in it.
    pub(crate) fn value_of(&self, part: &Part) -> Option<(Hash, Range<usize>)> {
        Some((part.added.or(self.values)?, part.value.clone()))
    }

    /// The position of the part that is to begin next.
    pub(crate) fn next_part(&self) -> Option<usize> {
        match &self.plan {
            Some(plan) => plan.ready.first().copied(),
            None => Some(self.begun).filter(|next| *next < self.parts.len()),
        }
    }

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
            Part {
                key: key.clone(),
                outcome: None,
                rounds: 0,
                value: start..end,
                added: None,
            }
        };
        let parts = parts.iter().map(part).collect();
        Self {
            parts,
            begun: 0,
            ended: 0,
            concurrency,
            shared_tree,
            values,
            uncommitted: None,
            plan: None,
        }
    }
}

/// The addresses in a sorted collection that are inside the visit `outer`.
pub(crate) fn inside<'a>(
    sorted: &'a std::collections::BTreeSet<Address>,
    outer: &'a Address,
) -> impl Iterator<Item = &'a Address> {
    sorted
        .range((Bound::Excluded(outer), Bound::Unbounded))
        .take_while(|at| outer.contains(at))
}

impl State {
    /// The fan-outs that the visit `at` is inside of, the innermost first.
    pub(crate) fn fans_around(&self, at: &Address) -> Vec<Address> {
        if self.fans.is_empty() {
            return Vec::new();
        }
        at.ancestors()
            .filter(|outer| self.fans.contains_key(outer))
            .collect()
    }

    /// Whether other parts may work on the same files at the same time as the visit.
    #[doc(hidden)]
    pub fn has_concurrent_parts(&self, at: &Address) -> bool {
        let fans = self.fans_sharing_files(at);
        fans.iter()
            .map(|fan| &self.fans[fan])
            .any(|fan| fan.concurrency > 1 && fan.parts.len() > 1)
    }

    /// As [`fans_around`](Self::fans_around), up to the visit's worktree.
    pub(crate) fn fans_sharing_files(&self, at: &Address) -> Vec<Address> {
        let mut around = self.fans_around(at);
        if let Some(worktree) = self.worktree_key(at) {
            around.retain(|fan| self.worktree_key(fan) == Some(worktree));
        }
        around
    }

    /// Calls `update` for each enclosing fan-out with a concurrency of 1, passing its uncommitted changes and
    /// the part that contains `at`.
    pub(super) fn update_uncommitted(
        &mut self,
        at: &Address,
        update: impl Fn(&mut Option<Uncommitted>, Address),
    ) {
        for whole in self.fans_sharing_files(at) {
            if let Some(fan) = self.fans.get_mut(&whole).filter(|fan| fan.concurrency == 1) {
                update(&mut fan.uncommitted, at.just_inside(&whole));
            }
        }
    }

    /// Records that a call begins on `tree`. The call is assumed to change files until a later tree shows
    /// otherwise.
    pub(super) fn expect_uncommitted(&mut self, at: &Address, tree: &Tree) {
        let Tree::Git(base) = tree else { return };
        self.update_uncommitted(at, |uncommitted, part| {
            uncommitted.get_or_insert_with(|| Uncommitted {
                part,
                base: base.clone(),
                rejected_by: BTreeSet::new(),
                has_ended: false,
            });
        });
    }

    pub(super) fn compare_uncommitted(&mut self, at: &Address, tree: Option<&String>) {
        if self.worktree_of(at).is_none() {
            self.leftovers.retain(|_, base| Some(&*base) != tree);
        }
        self.update_uncommitted(at, |uncommitted, _| {
            uncommitted.take_if(|own| Some(&own.base) == tree);
        });
    }

    pub(super) fn judge_uncommitted(&mut self, at: &Address, outcome: &Outcome) {
        let is_rejected = outcome.overridden || !(outcome.passed || outcome.cause == Cause::Condition);
        self.update_uncommitted(at, |uncommitted, part| {
            if let Some(own) = uncommitted.as_mut().filter(|own| !own.part.is_beside(&part)) {
                if is_rejected {
                    own.rejected_by.insert(at.path());
                } else {
                    own.rejected_by.remove(&at.path());
                }
            }
        });
        // Uncommitted changes stay in the files after the fan-out ends.
        let left = self.fans.get(at).and_then(|fan| fan.uncommitted.as_ref());
        if let Some(left) = left
            && let Some(scope) = self.scopes.get(&at.scope())
        {
            self.leftovers
                .insert((scope.mode.clone(), at.phase().to_owned()), left.base.clone());
        }
    }

    /// Forgets the uncommitted changes, because they were committed or a person accepted them.
    pub(super) fn accept_uncommitted(&mut self, at: &Address) {
        self.update_uncommitted(at, |uncommitted, _| *uncommitted = None);
        if self.worktree_of(at).is_none() {
            self.leftovers.clear();
        }
    }

    pub(super) fn end_part(&mut self, at: &Address) {
        let Some(fan) = self.fan_of(at) else { return };
        fan.ended += 1;
        if let Some(own) = fan.uncommitted.as_mut().filter(|own| !own.part.is_beside(at)) {
            own.has_ended = true;
            fan.uncommitted.take_if(|own| own.rejected_by.is_empty());
        }
    }

    /// The innermost item that the visit `at` is for.
    pub(crate) fn item(&self, at: &Address) -> Option<(&Fan, &Part)> {
        at.item()?;
        let item = [at.clone()]
            .into_iter()
            .chain(at.ancestors())
            .find(Address::is_item)?;
        let fan = self.fans.get(&item.whole()?)?;
        Some((fan, fan.parts.get(self.visits.get(&item)?.position?)?))
    }

    /// The text that has the value of the visit's innermost item.
    #[doc(hidden)]
    pub fn item_text(&self, at: &Address) -> Option<Hash> {
        let (fan, part) = self.item(at)?;
        fan.value_of(part).map(|(text, _)| text)
    }
}
