//! What agents consumed.

use serde::{Deserialize, Serialize};

use crate::Budget;

/// What one attempt consumed, as its agent reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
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
pub struct UsageTotal {
    /// The sum of what was reported.
    pub reported: Usage,
    pub agent_attempts: u64,
    pub attempts_without_cost: u64,
    pub attempts_without_usage: u64,
    /// Time spent in calls, commands included.
    pub millis: u64,
}

impl Usage {
    /// Usage with these token counts and an unknown cost.
    pub fn tokens(input_tokens: u64, cached_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            cached_tokens,
            output_tokens,
            cost_micros: None,
        }
    }

    /// The same tokens, at this cost in millionths of a US dollar.
    #[must_use]
    pub fn costing(self, micros: impl Into<Option<u64>>) -> Self {
        Self {
            cost_micros: micros.into(),
            ..self
        }
    }

    /// The sum of two usages. The cost is unknown only if both costs are.
    #[must_use]
    #[doc(hidden)]
    pub fn plus(self, more: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(more.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(more.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(more.output_tokens),
            cost_micros: self
                .cost_micros
                .into_iter()
                .chain(more.cost_micros)
                .reduce(u64::saturating_add),
        }
    }
}

impl UsageTotal {
    pub fn consumed(&self) -> Budget {
        Budget::consumed(self.reported, self.millis)
    }

    /// Counts an attempt. `of_agent` is what its agent reported, and None for a command.
    pub fn add_call(&mut self, of_agent: Option<Option<Usage>>, millis: u64) {
        self.millis = self.millis.saturating_add(millis);
        if let Some(usage) = of_agent {
            self.add(usage);
        }
    }

    pub(crate) fn add(&mut self, usage: Option<Usage>) {
        // A cost with zero tokens means that the tokens were not reported.
        let lacks_tokens = |usage: Usage| {
            usage.cost_micros > Some(0)
                && Usage {
                    cost_micros: None,
                    ..usage
                } == Usage::default()
        };
        self.attempts_without_usage += u64::from(usage.is_none_or(lacks_tokens));
        let usage = usage.unwrap_or_default();
        self.agent_attempts += 1;
        self.attempts_without_cost += u64::from(usage.cost_micros.is_none());
        self.reported = self.reported.plus(usage);
    }
}
