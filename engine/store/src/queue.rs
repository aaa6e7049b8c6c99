//! Which runs need a driver, and when.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use gatefold_core::{RunId, Time};
use serde::{Deserialize, Serialize};

use crate::Lease;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A run's need for a driver, as of its last commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueEntry {
    /// The queue that workers claim the run from.
    pub queue: String,
    /// When the run becomes due.
    pub due: Time,
}

/// What a worker asks [`Store::claim`](crate::Store::claim) for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimRequest {
    pub queues: Vec<String>,
    /// The runs must be due by this time.
    pub now: Time,
    pub most: usize,
    pub except: Vec<RunId>,
}

impl ClaimRequest {
    pub fn new(queues: Vec<String>, now: Time, most: usize) -> Self {
        Self {
            queues,
            now,
            most,
            except: Vec::new(),
        }
    }
}

/// The result of a claim.
#[derive(Debug, Default)]
pub struct Claim {
    /// The leased runs. Those that have been due longest are claimed first.
    pub runs: Vec<(RunId, Lease)>,
    /// When the next run of these queues comes due.
    pub next_due: Option<Time>,
    /// Poll interval, set if other workers hold due runs: a crashed worker sends no notification.
    pub poll_after: Option<Duration>,
    /// The version to pass to [`Store::watch_queues`](crate::Store::watch_queues).
    pub version: u64,
}

/// The due runs that match a [`ClaimRequest`], whether or not they are leased.
#[derive(Serialize, Deserialize)]
pub(crate) struct Candidates {
    pub(crate) runs: Vec<RunId>,
    pub(crate) next_due: Option<Time>,
    pub(crate) version: u64,
}

/// A run's position in its queue: the due time, then a counter that breaks ties in insertion order.
type Position = (Time, u64);

/// An in-memory index of all queue entries, ordered by due time.
#[derive(Debug)]
pub(crate) struct DueIndex {
    queues: HashMap<String, BTreeMap<Position, RunId>>,
    positions: HashMap<RunId, (String, Position)>,
    version: u64,
}

impl Default for DueIndex {
    fn default() -> Self {
        // Start at a random version, so that a version from an earlier index is not mistaken for this one's.
        Self {
            queues: HashMap::new(),
            positions: HashMap::new(),
            version: fastrand::u64(..u64::MAX / 2),
        }
    }
}

impl DueIndex {
    /// Changes whenever a run gets a new queue entry.
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn set(&mut self, run: &RunId, queue_entry: Option<&QueueEntry>) {
        let present = self.positions.get(run).map(|(queue, (due, _))| (queue, due));
        if present == queue_entry.map(|queue_entry| (&queue_entry.queue, &queue_entry.due)) {
            return;
        }
        if let Some((queue, position)) = self.positions.remove(run) {
            self.queues.entry(queue).or_default().remove(&position);
        }
        if let Some(QueueEntry { queue, due }) = queue_entry {
            self.version += 1;
            self.queues
                .entry(queue.clone())
                .or_default()
                .insert((*due, self.version), run.clone());
            self.positions
                .insert(run.clone(), (queue.clone(), (*due, self.version)));
        }
    }

    pub(crate) fn candidates(&self, request: &ClaimRequest) -> Candidates {
        let except: std::collections::HashSet<_> = request.except.iter().collect();
        let queues = request.queues.iter().filter_map(|name| self.queues.get(name));
        let last = (request.now, u64::MAX);
        let due = queues.clone().flat_map(|queue| {
            queue
                .range(..=last)
                .filter(|(_, run)| !except.contains(run))
                .take(request.most)
        });
        let due: BTreeMap<_, _> = due.collect();
        Candidates {
            runs: due.into_values().take(request.most).cloned().collect(),
            next_due: queues
                .filter_map(|queue| Some(queue.range(last..).next()?.0.0))
                .min(),
            version: self.version,
        }
    }
}
