//! What follows an attempt that has no result: a retry, a delay, another agent, or a pause.

use std::time::Duration;

use super::flow::Finding;
use crate::machine::{Judged, Machine, VisitRef};
use crate::{Cause, Decision, Delay, Failure, Hash, Policy, Task, Time, WaitKind, Work, outcome};

/// How many attempts at a step may die with their process.
const CRASH_LIMIT: u32 = 10;
/// For a rate limit that names no time.
const FIRST_RATE_LIMIT_WAIT: Duration = Duration::from_secs(30);
const FIRST_OUTAGE_WAIT: Duration = Duration::from_secs(5);
const LONGEST_DELAY: Duration = Duration::from_secs(15 * 60);
/// How long a role keeps to its other agents, unless the failure names a time.
const SET_ASIDE_FOR: Duration = Duration::from_secs(5 * 60);

impl<'a> Machine<'a> {
    pub(super) fn failed(&mut self, here: &VisitRef<'a>, failure: Failure, detail: Hash, adopted: bool) {
        let phase = here.phase;
        let policy = match self.visit(here).task {
            Some(Task {
                work: Work::Step { policy, .. },
                ..
            }) => policy,
            _ => Policy {
                attempts: phase.attempts,
                once: phase.once,
                ..Policy::default()
            },
        };
        let failures = self.visit(here).failures;
        let delay = match failure {
            // Only the driver that recorded the start knows that the call never began. A later driver may
            // lack its files.
            Failure::NeverStarted if !(policy.once && adopted) => None,
            Failure::Fatal => return self.give_up(here, detail),
            Failure::LoggedOut | Failure::Unusable
                if !policy.once
                    && let Some(next) = self.next_alternative(here, true) =>
            {
                self.set_agent_aside(here, None, true);
                (next > self.now).then_some((Delay::RateLimit, next))
            }
            Failure::LoggedOut => return self.pause(here, WaitKind::Login, Some(detail)),
            Failure::Held => return self.pause(here, WaitKind::Error, Some(detail)),
            Failure::Error if policy.once => return self.give_up(here, detail),
            _ if policy.once => return self.pause(here, WaitKind::InDoubt, Some(detail)),
            Failure::Unusable => return self.pause(here, WaitKind::Error, Some(detail)),
            Failure::Interrupted if adopted && self.task(here).is_some_and(has_crashed_too_often) => {
                return self.pause(here, WaitKind::Crashed, None);
            }
            Failure::Interrupted | Failure::OverShare | Failure::ConversationLost => None,
            // Whether and when to try again is up to the parent.
            _ if self.state.is_hosted() && phase.role().is_some() => None,
            Failure::OverBudget => return self.pause(here, self.tightest_budget(here), Some(detail)),
            Failure::RateLimited { until } => {
                self.wait_out(here, Delay::RateLimit, FIRST_RATE_LIMIT_WAIT, until)
            }
            Failure::Outage => self.wait_out(here, Delay::Outage, FIRST_OUTAGE_WAIT, None),
            _ if failures + 1 >= policy.attempts => return self.give_up(here, detail),
            _ => {
                let back_off = doubled(Duration::from_millis(policy.back_off_millis), failures);
                Some((Delay::BackOff, self.now.after(back_off)))
            }
        };
        self.emit(Decision::RetryScheduled {
            at: here.at.clone(),
            delay,
        });
    }

    /// The interval grows by a tenth of the first each time, so that a wait of days does not fill the log.
    pub(super) fn poll_again(&mut self, here: &VisitRef, first: Duration) {
        let grown = first.saturating_add((first / 10).saturating_mul(self.visit(here).rate_limits));
        let until = self.now.after(grown.min(LONGEST_DELAY.max(first)));
        self.emit(Decision::RetryScheduled {
            at: here.at.clone(),
            delay: Some((Delay::Poll, until)),
        });
    }

    /// None if another agent takes over at once.
    fn wait_out(
        &mut self,
        here: &VisitRef,
        why: Delay,
        first: Duration,
        until: Option<Time>,
    ) -> Option<(Delay, Time)> {
        let until = until.filter(|until| *until > self.now);
        let guess = self.now.after(doubled(first, self.visit(here).rate_limits));
        let own = until.unwrap_or(guess);
        let Some(other) = self.next_alternative(here, false) else {
            return Some((why, own));
        };
        self.set_agent_aside(here, until, false);
        (other > self.now).then_some((why, other.min(own)))
    }

    fn set_agent_aside(&mut self, here: &VisitRef, until: Option<Time>, needs_person: bool) {
        if let Some(report) = &self.visit(here).agent {
            self.emit(Decision::AgentSetAside {
                at: here.at.clone(),
                agent: report.agent.clone(),
                until: until.unwrap_or(self.now.after(SET_ASIDE_FOR)),
                needs_person,
            });
        }
    }

    /// When the first of the role's other agents may be tried. None if it has no other.
    fn next_alternative(&self, here: &VisitRef, only_usable: bool) -> Option<Time> {
        let others = self.visit(here).agent.as_ref()?.alternatives.iter();
        let others = others.filter(|agent| !only_usable || !self.state.unusable_agents.contains(*agent));
        others
            .map(|agent| {
                self.state
                    .agents_set_aside
                    .get(agent)
                    .copied()
                    .unwrap_or_default()
            })
            .min()
    }

    fn give_up(&mut self, here: &VisitRef<'a>, detail: Hash) {
        self.conclude(
            here,
            Finding::new(outcome::ERROR, Cause::Attempts).text(Some(detail)),
        );
    }

    pub(in crate::machine) fn end_delays(&mut self) -> Judged {
        self.check_active()?;
        if self.state.delayed().next().is_some() {
            self.accept();
        }
        Ok(())
    }
}

fn has_crashed_too_often(task: &Task) -> bool {
    task.crashes >= task.crash_limit.unwrap_or(CRASH_LIMIT).max(1)
}

fn doubled(first: Duration, times: u32) -> Duration {
    first
        .saturating_mul(2u32.saturating_pow(times))
        .min(LONGEST_DELAY.max(first))
}
