//! Dividing what is left of a budget among the calls that run at once.
//!
//! Each call begins with a share, and the shares never add up to more than is left. A call that reports its
//! usage while running reserves only what it has used. Any other call reserves its whole share. An agent may
//! be impossible to stop in time, so it starts alongside others only if its estimated usage is still
//! unreserved.

use std::collections::BTreeMap;

use crate::budget::{Budget, Resource};
use crate::{AttemptId, Failure, Phase, State, Usage, Workflow};

/// The estimate for an agent call until a call of the same phase has ended: a dollar, and 250,000 tokens.
const FIRST_ESTIMATE: Budget = Budget {
    usd_micros: Some(1_000_000),
    tokens: Some(250_000),
    time_millis: None,
};
/// Less time than this counts as none, because the driver's clock and a call's clock differ slightly.
const LEAST_MILLIS: u64 = 1000;

/// The budget shares of one driver's calls. Shares are not recorded in the log.
#[derive(Debug, Default)]
pub struct BudgetPool {
    shares: BTreeMap<AttemptId, Share>,
    /// By phase, the most that one of its calls has needed.
    estimates: BTreeMap<String, Budget>,
}

#[derive(Debug)]
struct Share {
    given: Budget,
    /// Usage so far, for the resources that the call reports while running.
    used: Budget,
    /// The call is a lead, whose tasks may have to run before it can end.
    is_lead: bool,
    /// The call has had to share the budget.
    is_partial: bool,
}

impl BudgetPool {
    /// Returns whether the attempt may be prepared now, and if so gives a call its share.
    pub fn admit(&mut self, workflow: &Workflow, state: &State, attempt: &AttemptId) -> bool {
        let left = state.budget_left();
        let Some(phase) = workflow.phase(state, &attempt.at).filter(|phase| phase.is_call()) else {
            return true;
        };
        if left.for_call(phase) == Budget::default() || state.fans.contains_key(&attempt.at) {
            return true;
        }
        self.shares.retain(|known, _| state.is_calling(known));
        let estimate = self.estimate(attempt);
        let free = self
            .free(left, |known, share| share.held().at_least(self.estimate(known)))
            .for_call(phase);
        let how_many_fit = free
            .amounts()
            .map(|(resource, free)| free / estimate.get(resource).unwrap_or(0).max(1));
        let how_many_fit = how_many_fit.min().unwrap_or(0);
        // Waiting helps only if another call can free budget. If none is left, the machine pauses the run.
        let is_spent = left.for_call(phase).used_up().next().is_some();
        let may_get_more = self
            .shares
            .values()
            .any(|share| !share.is_lead && share.competes_for(free));
        if how_many_fit == 0 && may_get_more && !is_spent {
            return false;
        }
        let among = how_many_fit.clamp(1, self.competing_visits(workflow, state, attempt));
        self.give(left, phase, attempt, among);
        true
    }

    /// The share of a running call. A call that an earlier driver began gets its share now.
    pub fn allowance(&mut self, state: &State, phase: &Phase, attempt: &AttemptId) -> Budget {
        let left = state.budget_left();
        if left.for_call(phase) == Budget::default() {
            return Budget::default();
        }
        if !self.shares.contains_key(attempt) {
            self.shares.retain(|known, _| state.is_calling(known));
            let without_share = state
                .calls()
                .filter(|call| !self.shares.contains_key(call))
                .count();
            self.give(left, phase, attempt, without_share.max(1) as u64);
        }
        self.shares[attempt].given
    }

    /// Gives the attempt `1 / among` of the unreserved money and tokens.
    fn give(&mut self, left: Budget, phase: &Phase, attempt: &AttemptId, among: u64) {
        let is_lead = phase
            .rights
            .as_ref()
            .is_some_and(|rights| !rights.spawns.is_empty());
        // A lead leaves half for its tasks.
        let among = if is_lead { among * 2 } else { among };
        let free = self.free(left, |_, share| share.held()).for_call(phase);
        let given = Budget::from_fn(|resource| match resource {
            Resource::Time => free.get(resource),
            _ => Some(free.get(resource)?.div_ceil(among)),
        });
        let has_other_calls = !self.shares.is_empty();
        for share in self.shares.values_mut() {
            share.is_partial = true;
        }
        let used = Budget {
            time_millis: Some(0),
            ..Budget::default()
        };
        self.shares.insert(
            attempt.clone(),
            Share {
                given,
                used,
                is_lead,
                is_partial: has_other_calls || among > 1,
            },
        );
    }

    /// The number of busy visits that have no share yet and may be about to call an agent, including this
    /// attempt's.
    fn competing_visits(&self, workflow: &Workflow, state: &State, attempt: &AttemptId) -> u64 {
        let has_money = |other: &AttemptId| {
            self.shares
                .get(other)
                .is_some_and(|share| share.given.limits_agents())
        };
        let may_call_agent = |other: &AttemptId| {
            other.at.scope() != attempt.at.scope()
                || workflow.phase(state, &other.at).and_then(Phase::role).is_some()
        };
        let others = state
            .busy()
            .filter(|at| **at != attempt.at)
            .filter_map(|at| state.attempt(at));
        1 + others
            .filter(|other| !has_money(other) && may_call_agent(other))
            .count() as u64
    }

    fn estimate(&self, attempt: &AttemptId) -> Budget {
        self.estimates
            .get(&attempt.at.path())
            .copied()
            .unwrap_or(FIRST_ESTIMATE)
    }

    /// What remains of `left` after subtracting `amount` for each share.
    fn free(&self, left: Budget, amount: impl Fn(&AttemptId, &Share) -> Budget) -> Budget {
        self.shares
            .iter()
            .fold(left, |free, (attempt, share)| free.minus(amount(attempt, share)))
    }

    /// Whether any call's limit depends on the others, so that [`report`](Self::report) and
    /// [`limits`](Self::limits) must be used as the calls go on.
    pub fn is_shared(&self) -> bool {
        self.shares.values().any(|share| share.is_partial)
    }

    /// Records a call's usage so far.
    pub fn report(&mut self, attempt: &AttemptId, usage: Option<Usage>, millis: u64) {
        let Some(share) = self.shares.get_mut(attempt) else {
            return;
        };
        let all = Budget::consumed(usage.unwrap_or_default(), millis);
        share.used = Budget {
            usd_micros: usage.and_then(|usage| usage.cost_micros),
            tokens: all.tokens.filter(|tokens| *tokens > 0),
            time_millis: all.time_millis,
        };
    }

    /// The current total limit of each call. Stopping a call wastes its usage, so a call that reports its
    /// usage may continue until the budget is known to be spent, whatever the others have reserved.
    pub fn limits(&mut self, state: &State) -> impl Iterator<Item = (&AttemptId, Budget)> + use<'_> {
        self.shares.retain(|known, _| state.is_calling(known));
        let free = self.free(state.budget_left(), |_, share| share.used);
        let reporting = Resource::ALL.map(|resource| {
            self.shares
                .values()
                .filter(|share| share.used.get(resource).is_some())
                .count() as u64
        });
        self.shares.iter().map(move |(attempt, share)| {
            let limit = Budget::from_fn(|resource| {
                let given = share.given.get(resource)?;
                let more = free.get(resource)? / reporting[resource as usize].max(1);
                Some(
                    share
                        .used
                        .get(resource)
                        .map_or(given, |used| used.saturating_add(more)),
                )
            });
            (attempt, limit)
        })
    }

    /// Whether the calls together have used all the time that is left.
    pub fn is_out_of_time(&self, left: Budget) -> bool {
        self.free(left, |_, share| share.used).get(Resource::Time) == Some(0)
    }

    /// Releases the share of a call that has ended, and returns the failure that the run should record.
    /// `left` does not count the call yet.
    pub fn end(
        &mut self,
        left: Budget,
        attempt: &AttemptId,
        usage: Option<Usage>,
        millis: u64,
        failure: Option<Failure>,
    ) -> Option<Failure> {
        self.report(attempt, usage, millis);
        let unused = self.free(left, |_, share| share.used);
        let Some(share) = self.shares.remove(attempt) else {
            return failure;
        };
        let is_out_of_time = unused
            .get(Resource::Time)
            .is_some_and(|millis| millis < LEAST_MILLIS);
        let is_spent = is_out_of_time || unused.used_up().next().is_some();
        // Retry only if usage was measured. An unknown cost may have been all the money, and a call that used
        // nothing would be stopped again.
        let is_counted = match share.given.usd_micros {
            Some(_) => share.used.usd_micros > Some(0),
            None => share.used.tokens.is_some() || millis >= LEAST_MILLIS,
        };
        let failure = match failure {
            Some(Failure::OverBudget) if share.is_partial && is_counted && !is_spent => {
                Some(Failure::OverShare)
            }
            Some(Failure::Interrupted) if share.is_partial && is_out_of_time => Some(Failure::OverBudget),
            other => other,
        };
        let needed = match failure {
            None => share.used,
            Some(Failure::OverShare) => share.used.plus(share.used),
            Some(_) => return failure,
        };
        let estimate = self.estimates.entry(attempt.at.path()).or_default();
        *estimate = Budget {
            time_millis: None,
            ..needed.or(*estimate).at_least(*estimate)
        };
        failure
    }
}

impl Share {
    fn held(&self) -> Budget {
        Budget::from_fn(|resource| {
            let given = self.given.get(resource)?;
            Some(self.used.get(resource).unwrap_or(given))
        })
    }

    fn competes_for(&self, wanted: Budget) -> bool {
        wanted
            .amounts()
            .any(|(resource, _)| self.given.get(resource).is_some())
    }
}

impl Budget {
    /// The part that limits a call of `phase`. A command costs only time, so it may run when the money is gone.
    #[must_use]
    #[doc(hidden)]
    pub fn for_call(self, phase: &Phase) -> Self {
        Self::from_fn(|resource| {
            if matches!(phase.kind, crate::Kind::Agent { .. }) || resource == Resource::Time {
                self.get(resource)
            } else {
                None
            }
        })
    }

    /// Raises each amount that is set to at least the amount in `least`.
    fn at_least(self, least: Self) -> Self {
        Self::from_fn(|resource| Some(self.get(resource)?.max(least.get(resource).unwrap_or(0))))
    }

    fn limits_agents(self) -> bool {
        self.usd_micros.is_some() || self.tokens.is_some()
    }
}
