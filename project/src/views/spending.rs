//! What a run has consumed, and what is left of its budget.

use std::collections::BTreeMap;
use std::time::Duration;

use gatefold::Report;
use gatefold::internal::Run;
use gatefold_core::{Resource, State, UsageTotal, Wait, millis};
use serde::Serialize;

use crate::context::Project;
use crate::text::{counted, format_duration};

#[derive(Serialize)]
pub(crate) struct Spending {
    pub(crate) usage: Usage,
    /// By resource, in dollars, tokens and seconds.
    budget: BTreeMap<&'static str, Allowance>,
}

#[derive(Serialize)]
pub struct Usage {
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    /// Null unless every attempt reported its cost.
    cost_usd: Option<f64>,
    reported_cost_usd: f64,
    seconds: f64,
    attempts: u64,
    attempts_without_cost: u64,
    attempts_without_usage: u64,
}

#[derive(Serialize)]
struct Allowance {
    limit: f64,
    spent: f64,
    left: f64,
    /// False if some attempts did not report this, so that more may have been spent.
    enforced: bool,
    #[serde(skip)]
    told: String,
}

fn in_units(resource: Resource, amount: u64) -> f64 {
    amount as f64
        / match resource {
            Resource::Usd => 1e6,
            Resource::Time => 1e3,
            _ => 1.0,
        }
}

fn describe(resource: Resource, amount: u64) -> String {
    match resource {
        Resource::Usd if amount.is_multiple_of(10_000) || amount >= 1_000_000 => {
            format!("${:.2}", in_units(resource, amount))
        }
        Resource::Usd if amount < 100 => format!("${:.6}", in_units(resource, amount)),
        Resource::Usd => format!("${:.4}", in_units(resource, amount)),
        Resource::Time => format_duration(Duration::from_millis(amount)),
        _ => counted(amount, "token"),
    }
}

pub fn dollars(amount: f64) -> String {
    describe(Resource::Usd, (amount * 1e6).round() as u64)
}

impl Spending {
    /// `so_far` is from the calls under way, whose usage is not in the log yet.
    pub(crate) fn of(state: &State, so_far: impl IntoIterator<Item = Report>) -> Self {
        let mut total = state.usage;
        so_far
            .into_iter()
            .for_each(|report| add_so_far(&mut total, &report));
        let consumed = total.consumed();
        let spent = |resource| consumed.get(resource).unwrap_or(0);
        let budget = state.budget.amounts().map(|(resource, limit)| {
            let spent = spent(resource);
            let left = state.budget.minus(consumed).get(resource).unwrap_or(0);
            let silent = match resource {
                Resource::Usd => total.attempts_without_cost,
                Resource::Tokens => total.attempts_without_usage,
                _ => 0,
            };
            let mut told = format!(
                "{} left of {}",
                describe(resource, left),
                describe(resource, limit)
            );
            if silent > 0 {
                told += &format!(
                    ", but it cannot be enforced: {} did not report it",
                    counted(silent, "call")
                );
            }
            let [limit, spent, left] = [limit, spent, left].map(|amount| in_units(resource, amount));
            (
                resource.name(),
                Allowance {
                    limit,
                    spent,
                    left,
                    enforced: silent == 0,
                    told,
                },
            )
        });
        Self {
            usage: Usage::of(total),
            budget: budget.collect(),
        }
    }

    /// Lines for `status`, each with its label.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (&'static str, String)> {
        let usage = (self.usage.attempts > 0).then(|| ("usage", self.usage.to_text()));
        usage
            .into_iter()
            .chain(self.budgets().map(|told| ("budget", told)))
    }

    pub(crate) fn budgets(&self) -> impl Iterator<Item = String> {
        self.budget.values().map(|allowance| allowance.told.clone())
    }
}

/// Only an agent reports usage, and one that has yet to report any is not counted.
pub(crate) fn add_so_far(total: &mut UsageTotal, report: &Report) {
    total.add_call(report.usage.map(Some), millis(report.took.unwrap_or_default()));
}

/// The phase's path and the report so far of each call under way, whose usage is not in the log yet.
pub(crate) fn calls_under_way(project: &Project, run: &Run) -> Vec<(String, Report)> {
    let spool = project.workspace(project.checkout.clone(), &run.id);
    let calls = run.state.calls().filter(|_| project.file.is_none());
    calls
        .filter_map(|attempt| Some((attempt.at.path(), spool.report_so_far(&attempt)?)))
        .collect()
}

/// Adds to `total` what was consumed between `before` and `after`.
pub(crate) fn add_growth(total: &mut UsageTotal, mut before: UsageTotal, mut after: UsageTotal) {
    let counts: [fn(&mut UsageTotal) -> &mut u64; 8] = [
        |usage| &mut usage.agent_attempts,
        |usage| &mut usage.attempts_without_cost,
        |usage| &mut usage.attempts_without_usage,
        |usage| &mut usage.millis,
        |usage| &mut usage.reported.input_tokens,
        |usage| &mut usage.reported.cached_tokens,
        |usage| &mut usage.reported.output_tokens,
        |usage| usage.reported.cost_micros.get_or_insert(0),
    ];
    for count in counts {
        *count(total) = count(total).saturating_add(count(&mut after).saturating_sub(*count(&mut before)));
    }
}

impl Usage {
    pub fn of(total: UsageTotal) -> Self {
        let reported_cost_usd = in_units(Resource::Usd, total.reported.cost_micros.unwrap_or(0));
        Self {
            input_tokens: total.reported.input_tokens,
            cached_tokens: total.reported.cached_tokens,
            output_tokens: total.reported.output_tokens,
            cost_usd: (total.attempts_without_cost == 0).then_some(reported_cost_usd),
            reported_cost_usd,
            seconds: in_units(Resource::Time, total.millis),
            attempts: total.agent_attempts,
            attempts_without_cost: total.attempts_without_cost,
            attempts_without_usage: total.attempts_without_usage,
        }
    }

    pub fn time(&self) -> String {
        format_duration(Duration::from_millis((self.seconds * 1e3) as u64))
    }

    pub fn to_text(&self) -> String {
        let tokens = match self.input_tokens | self.cached_tokens | self.output_tokens {
            0 => String::new(),
            _ => format!(
                ", tokens {} in, {} cached, {} out",
                self.input_tokens, self.cached_tokens, self.output_tokens
            ),
        };
        format!(
            "{}{tokens}, {}",
            counted(self.attempts, "agent call"),
            self.cost()
        )
    }

    /// Empty if no agent was called.
    pub(crate) fn in_brief(&self) -> String {
        match self.attempts {
            0 => String::new(),
            calls => format!("{}, {}, {}", counted(calls, "call"), self.time(), self.cost()),
        }
    }

    pub(crate) fn cost(&self) -> String {
        let reported = dollars(self.reported_cost_usd);
        match self.attempts_without_cost {
            0 => reported,
            all if all == self.attempts => "cost unknown".to_owned(),
            some => format!("{reported} and {} of unknown cost", counted(some, "call")),
        }
    }
}

/// A value for `extend --budget` that adds half of each exhausted limit, plus any overspend.
pub(crate) fn suggested_budget(state: &State, wait: &Wait) -> String {
    let of_item = state
        .item_with_budget(wait)
        .map(|(_, item)| (item.budget, item.usage));
    let (budget, usage) = of_item.unwrap_or((state.budget, state.usage));
    let left = budget.minus(usage.consumed());
    let mut short: Vec<Resource> = left.used_up().collect();
    if short.is_empty() {
        short.extend(left.amounts().map(|(resource, _)| resource));
    }
    let more = short.into_iter().map(|resource| {
        let limit = budget.get(resource).unwrap_or(0);
        let spent = usage.consumed().get(resource).unwrap_or(0);
        // Rounded up to a cent or a second.
        let step = match resource {
            Resource::Usd => 10_000,
            Resource::Time => 1000,
            _ => 1,
        };
        let amount = (limit.div_ceil(2) + spent.saturating_sub(limit)).next_multiple_of(step);
        format!("{}={}", resource.name(), resource.write(amount))
    });
    more.collect::<Vec<_>>().join(",")
}
