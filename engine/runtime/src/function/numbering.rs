//! Numbering the tasks that share a key, in a way that does not depend on the order in which they are polled.
//!
//! Tasks are numbered once the function has blocked. So a task that a `select!` polls and drops at once leaves no trace,
//! and the others are numbered in the order in which the code created them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::task::Waker;

use gatefold_core::{Address, TaskSignature, Work};

use super::task::Plan;

/// Counts the tasks that an execution creates.
pub(super) type Ticket = u64;

type KindAndKey = (&'static str, String);

/// A task that has been polled.
pub(super) struct Ask {
    ticket: Ticket,
    key: String,
    /// The tickets from this one on were created after the task was polled.
    polled_before: Ticket,
    pub(super) plan: Plan,
    pub(super) waker: Waker,
    pub(super) twins: Option<Ticket>,
}

#[derive(Default)]
pub(super) struct Numbering {
    /// Version 1 of the rules numbered each task when it was polled, and its runs must be replayed that way.
    pub(super) follows_polling: bool,
    next_ticket: Ticket,
    counts: HashMap<KindAndKey, u32>,
    unnumbered: BTreeMap<Ticket, Ask>,
    addresses: HashMap<Ticket, Address>,
}

impl Numbering {
    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.next_ticket += 1;
        self.next_ticket - 1
    }

    pub(super) fn add(&mut self, ticket: Ticket, key: &str, plan: Plan, waker: &Waker) {
        let ask = Ask {
            ticket,
            key: key.to_owned(),
            polled_before: self.next_ticket,
            plan,
            waker: waker.clone(),
            twins: None,
        };
        self.unnumbered.insert(ticket, ask);
    }

    pub(super) fn address_or_wait(&mut self, ticket: Ticket, waker: &Waker) -> Option<Address> {
        if let Some(ask) = self.unnumbered.get_mut(&ticket) {
            ask.waker.clone_from(waker);
        }
        self.addresses.get(&ticket).cloned()
    }

    /// Returns the task's address, if it had one.
    pub(super) fn forget(&mut self, ticket: Ticket) -> Option<Address> {
        self.unnumbered.remove(&ticket);
        self.addresses.remove(&ticket)
    }

    /// `recorded` gives what the log has at an address.
    pub(super) fn assign(
        &mut self,
        lead: &Address,
        mut recorded: impl FnMut(&Address) -> Option<TaskSignature>,
    ) -> Vec<(Address, Ask)> {
        let mut order = Vec::new();
        let mut groups: BTreeMap<KindAndKey, VecDeque<Ask>> = BTreeMap::new();
        for ask in std::mem::take(&mut self.unnumbered).into_values() {
            order.push((ask.plan.work.kind(), ask.key.clone()));
            groups
                .entry((ask.plan.work.kind(), ask.key.clone()))
                .or_default()
                .push_back(ask);
        }
        // All the tasks that listen for a cancellation end together, so they are no race.
        let may_race = groups
            .iter_mut()
            .filter(|((kind, _), group)| group.len() > 1 && *kind != Work::CANCELLATION);
        may_race.for_each(|(_, group)| mark_twins(group));
        let numbered = order.into_iter().filter_map(|name| {
            let group = groups.get_mut(&name)?;
            let count = self.counts.entry(name).or_default();
            *count += 1;
            let first = group.front()?;
            let at = lead.with_task(first.plan.work.kind(), &first.key, *count);
            // Tasks in async blocks are created in the order of polling, so their inputs must tell them apart.
            let signature = if group.len() > 1 { recorded(&at) } else { None };
            let position = signature.and_then(|signature| {
                group
                    .iter()
                    .position(|ask| ask.plan.work.signature() == signature)
            });
            let ask = group.remove(position.unwrap_or(0))?;
            self.addresses.insert(ask.ticket, at.clone());
            Some((at, ask))
        });
        numbered.collect()
    }
}

/// Twins have the same key and input, and one was created only after the other had been polled.
fn mark_twins(group: &mut VecDeque<Ask>) {
    let mut by_input: BTreeMap<_, Vec<&mut Ask>> = BTreeMap::new();
    for ask in group {
        by_input
            .entry(ask.plan.work.signature().input)
            .or_default()
            .push(ask);
    }
    for same in by_input.into_values() {
        if same
            .windows(2)
            .any(|pair| pair[1].ticket >= pair[0].polled_before)
        {
            let first = same[0].ticket;
            same.into_iter().for_each(|ask| ask.twins = Some(first));
        }
    }
}
