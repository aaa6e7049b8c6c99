//! What a store knows about its runs without reading their logs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use gatefold_core::{Occupancy, RunId, Time, Workflow};
use serde::{Deserialize, Serialize};

/// Where a run stood at its last commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    /// Its named queue has not let it start.
    Queued,
    /// It has work to do, whether or not a worker has taken it.
    Running,
    /// It waits for a person, a signal, a timer or a child.
    Waiting,
    /// Its function's code cannot continue it.
    Stalled,
    /// It has ended with a result.
    Completed,
    /// It has ended with an error.
    Failed,
    /// It was cancelled.
    Cancelled,
}

/// A summary of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// The `name@version` that it was registered under, or else its mode's name.
    pub workflow: String,
    /// Where it stands.
    pub state: RunState,
    /// What its mode or function has returned, such as `done`.
    pub outcome: Option<String>,
    /// When it was recorded.
    pub started: Time,
    /// When it ended.
    pub ended: Option<Time>,
    /// The labels that it was started with.
    pub labels: BTreeMap<String, String>,
    /// Whether another run has started it.
    pub is_child: bool,
    /// The named queue that has admitted it, and until when it counts against that queue's rate.
    #[doc(hidden)]
    pub admitted: Option<(String, Time)>,
}

/// Which runs to list. They come newest first. A run without a listing matches every search, and counts as the oldest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Search {
    /// With or without its version.
    pub workflow: Option<String>,
    /// Any of these, or else any at all.
    pub states: Vec<RunState>,
    pub labels: BTreeMap<String, String>,
    pub since: Option<Time>,
    pub ended_before: Option<Time>,
    pub without_children: bool,
    /// The start time and the id of the last run of the page before.
    pub after: Option<(Time, RunId)>,
    pub limit: usize,
}

/// A run that a search has found. It has no listing if an older version wrote it.
pub type Hit = (RunId, Option<Listing>);

impl Search {
    pub fn matches(&self, listing: &Listing) -> bool {
        let names = [&listing.workflow, Workflow::unversioned(&listing.workflow)];
        self.workflow.as_deref().is_none_or(|name| names.contains(&name))
            && (self.states.is_empty() || self.states.contains(&listing.state))
            && self
                .labels
                .iter()
                .all(|(name, value)| listing.labels.get(name) == Some(value))
            && self.since.is_none_or(|since| listing.started >= since)
            && self
                .ended_before
                .is_none_or(|limit| listing.ended.is_some_and(|ended| ended < limit))
            && !(self.without_children && listing.is_child)
    }
}

/// An index in memory of all listings.
#[derive(Debug, Default)]
pub(crate) struct Listings {
    by_start: BTreeMap<(Time, RunId), Option<Listing>>,
    starts: HashMap<RunId, Time>,
    queues: HashMap<String, Admitted>,
}

#[derive(Debug, Default)]
struct Admitted {
    unfinished: u64,
    by_expiry: BTreeSet<(Time, RunId)>,
}

impl Listings {
    /// With None, a run keeps the listing that it has.
    pub(crate) fn note(&mut self, run: &RunId, listing: Option<&Listing>) {
        if listing.is_none() && self.starts.contains_key(run) {
            return;
        }
        self.remove(run);
        if let Some(Listing {
            admitted: Some((queue, expiry)),
            ended,
            ..
        }) = listing
        {
            let queue = self.queues.entry(queue.clone()).or_default();
            queue.unfinished += u64::from(ended.is_none());
            queue.by_expiry.insert((*expiry, run.clone()));
        }
        let started = listing.map(|listing| listing.started).unwrap_or_default();
        self.starts.insert(run.clone(), started);
        self.by_start.insert((started, run.clone()), listing.cloned());
    }

    pub(crate) fn remove(&mut self, run: &RunId) {
        let listing = self
            .starts
            .remove(run)
            .and_then(|started| self.by_start.remove(&(started, run.clone()))?);
        if let Some(Listing {
            admitted: Some((queue, expiry)),
            ended,
            ..
        }) = listing
        {
            let queue = self.queues.entry(queue).or_default();
            queue.unfinished -= u64::from(ended.is_none());
            queue.by_expiry.remove(&(expiry, run.clone()));
        }
    }

    pub(crate) fn search(&self, search: &Search) -> Vec<Hit> {
        let end = search.after.clone().map_or(Bound::Unbounded, Bound::Excluded);
        let newest_first = self.by_start.range((Bound::Unbounded, end)).rev();
        let found = newest_first
            .filter(|(_, listing)| listing.as_ref().is_none_or(|listing| search.matches(listing)));
        found
            .take(search.limit)
            .map(|((_, run), listing)| (run.clone(), listing.clone()))
            .collect()
    }

    pub(crate) fn occupancy(&self, queue: &str, now: Time) -> Occupancy {
        let Some(queue) = self.queues.get(queue) else {
            return Occupancy::default();
        };
        let recent = queue
            .by_expiry
            .iter()
            .rev()
            .map(|(expiry, _)| *expiry)
            .take_while(|expiry| *expiry > now);
        let (recent, first_expiry) = recent.fold((0, None), |(count, _), expiry| (count + 1, Some(expiry)));
        Occupancy {
            unfinished: queue.unfinished,
            recent,
            first_expiry,
        }
    }
}
