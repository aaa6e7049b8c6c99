//! What agents consumed.

use serde::{Deserialize, Serialize};

/// What one attempt consumed, as its agent reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input tokens that were not read from a cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// In millionths of a US dollar, if the agent reported it.
    pub cost_micros: Option<u64>,
}

/// A run's consumption. Attempts that reported no cost are counted, so that unknown is never shown as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UsageTotal {
    /// The sum of what was reported.
    pub reported: Usage,
    pub agent_attempts: u64,
    pub attempts_without_cost: u64,
}

impl UsageTotal {
    pub(crate) fn add(&mut self, usage: Option<Usage>) {
        let (sum, usage) = (&mut self.reported, usage.unwrap_or_default());
        self.agent_attempts += 1;
        sum.input_tokens = sum.input_tokens.saturating_add(usage.input_tokens);
        sum.cached_tokens = sum.cached_tokens.saturating_add(usage.cached_tokens);
        sum.output_tokens = sum.output_tokens.saturating_add(usage.output_tokens);
        match usage.cost_micros {
            Some(cost) => sum.cost_micros = Some(sum.cost_micros.unwrap_or(0).saturating_add(cost)),
            None => self.attempts_without_cost += 1,
        }
    }
}
