//! When a named queue may start another run.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

/// The limits of a named queue, which hold over all workers together. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueLimits {
    at_once: Option<u64>,
    rate: Option<(u64, Duration)>,
}

/// A run's place in a named queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Admission {
    pub queue: String,
    pub priority: i16,
    /// None until the run is admitted. Then the time until which it counts against the rate limit.
    pub counts_until: Option<Time>,
}

/// What a queue's admitted runs take of its limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Occupancy {
    pub unfinished: u64,
    /// How many runs count against the rate limit, and when the first of them stops counting.
    pub recent: u64,
    pub first_expiry: Option<Time>,
}

/// When a queue has room for another run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Now,
    At(Time),
    WhenOneEnds,
}

impl QueueLimits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most this many runs have started and not ended. A run that sleeps or waits counts too.
    #[must_use]
    pub fn at_once(self, runs: u64) -> Self {
        Self {
            at_once: Some(runs),
            ..self
        }
    }

    /// At most this many runs start in any period of this length.
    #[must_use]
    pub fn rate(self, runs: u64, period: Duration) -> Self {
        Self {
            rate: Some((runs, period)),
            ..self
        }
    }

    #[doc(hidden)]
    pub fn room(&self, occupancy: Occupancy) -> Room {
        if self.at_once.is_some_and(|most| occupancy.unfinished >= most) {
            Room::WhenOneEnds
        } else if self.rate.is_some_and(|(most, _)| occupancy.recent >= most) {
            occupancy.first_expiry.map_or(Room::WhenOneEnds, Room::At)
        } else {
            Room::Now
        }
    }

    /// How long an admitted run counts against the rate limit.
    #[doc(hidden)]
    pub fn period(&self) -> Duration {
        self.rate.map_or(Duration::ZERO, |(_, period)| period)
    }
}
