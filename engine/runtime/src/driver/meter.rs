//! Tracks one call's usage while it shares a budget with other calls.

use std::time::Duration;

use gatefold_core::{Budget, BudgetPool, Resource, millis};
use tokio::time::Instant;

use crate::{Call, Executor};

/// Smaller changes to a call's time allowance are not sent to the executor.
const TIME_STEP_MILLIS: u64 = 100;

pub(super) struct Meter {
    call: Call,
    since: Instant,
    /// How long the call had run before `since`, under an earlier driver.
    before: Duration,
    limit: Budget,
}

impl Meter {
    /// None for a call that no budget limits.
    pub(super) fn of(call: &Call) -> Option<Self> {
        let meter = || Self {
            call: call.clone(),
            since: Instant::now(),
            before: Duration::ZERO,
            limit: call.allowance,
        };
        (call.allowance != Budget::default()).then(meter)
    }

    pub(super) fn read(&mut self, executor: &dyn Executor, pool: &mut BudgetPool) {
        let progress = executor.progress(&self.call);
        let (usage, took) = progress.map_or((None, None), |report| (report.usage, report.took));
        let elapsed = self.since.elapsed();
        self.before = self.before.max(took.unwrap_or_default().saturating_sub(elapsed));
        pool.report(&self.call.attempt, usage, millis(self.before + elapsed));
    }

    pub(super) fn set_limit(&mut self, executor: &dyn Executor, limit: Budget) {
        let limit = limit.at_most(self.call.item_budget);
        let has_changed = limit.amounts().any(|(resource, amount)| {
            let step = if resource == Resource::Time {
                TIME_STEP_MILLIS
            } else {
                1
            };
            amount.abs_diff(self.limit.get(resource).unwrap_or(0)) >= step
        });
        if has_changed {
            self.limit = limit;
            executor.set_allowance(&self.call, limit);
        }
    }
}
