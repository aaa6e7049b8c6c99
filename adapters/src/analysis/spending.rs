//! Counting time, tokens and cost, each inference once.

use std::collections::{BTreeMap, BTreeSet};

use gatefold_core::Usage;
use serde::Serialize;

use super::Analysis;

/// The role that is charged with usage in a session's total but in none of its transcripts.
const UNSEEN: &str = "(not in a transcript)";

/// Time, tokens and cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spent {
    /// Requests to a model. In a run, an agent's whole call counts as one.
    pub inferences: u64,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    /// `None` unless the cost of every inference is known.
    pub cost_usd: Option<f64>,
    pub reported_cost_usd: f64,
    /// Counts only the durations that the records report.
    pub seconds: f64,
}

/// One request to a model, or several that are only known together, or a command.
#[derive(Clone, Default)]
pub(super) struct Inference {
    /// The key for deduplication across records.
    pub(super) identity: Option<String>,
    /// Whether this is a parent's report of a child's usage. The child's own record takes precedence.
    pub(super) is_receipt: bool,
    /// The session that contains the inference or, for a receipt, the session that it summarises.
    pub(super) session: Option<String>,
    pub(super) phase: Option<String>,
    pub(super) role: String,
    pub(super) model: Option<String>,
    pub(super) requests: u64,
    pub(super) usage: Usage,
    /// The total that the record itself states, if any.
    pub(super) total_tokens: Option<u64>,
    pub(super) millis: u64,
}

#[derive(Default)]
pub(super) struct Ledger {
    inferences: Vec<Inference>,
    positions: BTreeMap<String, usize>,
    /// The total usage that each session reports, subagents included.
    statements: BTreeMap<String, Usage>,
}

fn tokens(usage: Usage) -> [u64; 3] {
    [usage.input_tokens, usage.cached_tokens, usage.output_tokens]
}

impl Ledger {
    /// Adds an inference. Returns its identity if an earlier copy has different token counts.
    pub(super) fn add(&mut self, inference: Inference) -> Option<String> {
        let next = self.inferences.len();
        let position = inference
            .identity
            .clone()
            .map_or(next, |identity| *self.positions.entry(identity).or_insert(next));
        let Some(known) = self.inferences.get_mut(position) else {
            self.inferences.push(inference);
            return None;
        };
        let counts = |copy: &Inference| {
            (
                copy.usage.input_tokens,
                copy.usage.output_tokens,
                copy.total_tokens,
            )
        };
        let disagreement = if counts(known) == counts(&inference) {
            None
        } else {
            inference.identity.clone()
        };
        if known.is_receipt && !inference.is_receipt {
            *known = inference;
        }
        disagreement
    }

    pub(super) fn state(&mut self, session: &str, usage: Usage) {
        self.statements.insert(session.to_owned(), usage);
    }

    pub(super) fn sum_into(mut self, analysis: &mut Analysis) {
        let own = self.inferences.iter().filter(|inference| !inference.is_receipt);
        let read: BTreeSet<_> = own.filter_map(|inference| inference.session.clone()).collect();
        self.inferences.retain(|inference| {
            !inference.is_receipt
                || inference
                    .session
                    .as_ref()
                    .is_none_or(|session| !read.contains(session))
        });
        let priced = self.add_unseen();

        let mut total = Sum::default();
        let mut phases = BTreeMap::<String, Sum>::new();
        let mut roles = BTreeMap::new();
        let mut models = BTreeMap::new();
        for inference in &self.inferences {
            total.add(
                inference,
                inference
                    .session
                    .as_ref()
                    .is_some_and(|session| priced.contains_key(session)),
            );
            for (sums, key) in [
                (&mut phases, inference.phase.as_ref()),
                (&mut roles, Some(&inference.role)),
                (&mut models, inference.model.as_ref()),
            ] {
                if let Some(key) = key {
                    sums.entry(key.clone()).or_default().add(inference, false);
                }
            }
        }
        total.usage = priced
            .values()
            .fold(total.usage, |sum, cost| sum.plus(Usage::default().costing(*cost)));
        let spent =
            |sums: BTreeMap<String, Sum>| sums.into_iter().map(|(key, sum)| (key, sum.spent())).collect();
        analysis.total = total.spent();
        analysis.by_phase = spent(phases);
        analysis.by_role = spent(roles);
        analysis.by_model = spent(models);
    }

    /// Adds the usage by which each session's reported total exceeds its inferences. Returns the reported
    /// cost of each session whose total is up to date.
    fn add_unseen(&mut self) -> BTreeMap<String, u64> {
        let mut seen = BTreeMap::<_, Usage>::new();
        for inference in &self.inferences {
            let sum = seen.entry(inference.session.clone()).or_default();
            *sum = sum.plus(inference.usage);
        }
        let mut priced = BTreeMap::new();
        for (session, stated) in &self.statements {
            let all = tokens(*stated);
            let seen = tokens(seen.get(&Some(session.clone())).copied().unwrap_or_default());
            // A total below the transcript's sum is out of date, so ignore it.
            let [Some(input_tokens), Some(cached_tokens), Some(output_tokens)] =
                [0, 1, 2].map(|kind| all[kind].checked_sub(seen[kind]))
            else {
                continue;
            };
            if let Some(cost) = stated.cost_micros {
                priced.insert(session.clone(), cost);
            }
            let usage = Usage::tokens(input_tokens, cached_tokens, output_tokens);
            let unseen = Inference {
                session: Some(session.clone()),
                role: UNSEEN.into(),
                usage,
                ..Inference::default()
            };
            if all != seen {
                self.inferences.push(unseen);
            }
        }
        priced
    }
}

#[derive(Default)]
struct Sum {
    requests: u64,
    usage: Usage,
    total_tokens: u64,
    millis: u64,
    lacks_cost: bool,
}

impl Sum {
    fn add(&mut self, inference: &Inference, is_priced_elsewhere: bool) {
        let own_total = inference
            .total_tokens
            .unwrap_or(tokens(inference.usage).into_iter().fold(0, u64::saturating_add));
        self.requests = self.requests.saturating_add(inference.requests);
        self.usage = self.usage.plus(inference.usage);
        self.total_tokens = self.total_tokens.saturating_add(own_total);
        self.millis = self.millis.saturating_add(inference.millis);
        self.lacks_cost |= inference.usage.cost_micros.is_none() && !is_priced_elsewhere;
    }

    fn spent(&self) -> Spent {
        let reported_cost_usd = self.usage.cost_micros.unwrap_or(0) as f64 / 1e6;
        let [input_tokens, cached_tokens, output_tokens] = tokens(self.usage);
        Spent {
            inferences: self.requests,
            input_tokens,
            cached_tokens,
            output_tokens,
            total_tokens: self.total_tokens,
            cost_usd: (!self.lacks_cost).then_some(reported_cost_usd),
            reported_cost_usd,
            seconds: self.millis as f64 / 1e3,
        }
    }
}
