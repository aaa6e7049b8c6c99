//! The calls that a driver has in flight.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use gatefold_core::{
    Activity, AttemptId, Budget, BudgetPool, Decision, Event, Fact, Failure, Hash, Kind, Refusal, RunId,
    State, Text, Time, Want, Workflow, item_of, millis, render_history,
};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;
use tracing::field::Empty;

use super::cache;
use super::meter::Meter;
use crate::error::panic_message;
use crate::log::writer::Writer;
use crate::worker::Lender;
use crate::{
    Action, BoxError, Call, CallResult, CancellationToken, Engine, Error, Executor, Report, Result, Run,
};

const REBALANCE_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Calls {
    pub(super) executor: Arc<dyn Executor>,
    pub(super) interrupt: CancellationToken,
    /// Once cancelled, no new call starts. Calls in flight continue.
    drain: CancellationToken,
    lender: Option<Lender>,
    in_flight: BTreeMap<AttemptId, InFlight>,
    pub(super) pool: BudgetPool,
    tasks: JoinSet<Attempted>,
    /// A call that finished on its first poll, and so was never spawned.
    finished_inline: Option<Attempted>,
}

struct InFlight {
    stop: CancellationToken,
    /// Only for a call that the budget limits.
    meter: Option<Box<Meter>>,
}

type Attempted = std::result::Result<Finished, BoxError>;

pub(super) struct Finished {
    pub(super) call: Box<Call>,
    pub(super) report: Report,
    pub(super) adopted: bool,
    pub(super) waited: Duration,
    /// The cache key under which other runs may reuse the result.
    pub(super) key: Option<Hash>,
    /// The other run's event, if the result came from the cache.
    pub(super) reused: Option<(RunId, u64)>,
}

impl Finished {
    pub(super) fn millis(&self) -> u64 {
        millis(self.report.took.unwrap_or(self.waited))
    }

    /// Returns the call's budget share to the pool, which may correct the failure reason. `left` does not yet
    /// include this call's usage.
    pub(super) fn return_share(&mut self, pool: &mut BudgetPool, left: Budget) {
        let usage = self.report.usage;
        let millis = self.millis();
        let failure = if let CallResult::Failed(failure, _) = &mut self.report.result {
            Some(failure)
        } else {
            None
        };
        let recorded = pool.end(
            left,
            &self.call.attempt,
            usage,
            millis,
            failure.as_deref().copied(),
        );
        if let Some(failure) = failure
            && let Some(recorded) = recorded
        {
            *failure = recorded;
        }
    }
}

impl Calls {
    pub(super) fn new(
        executor: Arc<dyn Executor>,
        interrupt: CancellationToken,
        drain: CancellationToken,
        lender: Option<Lender>,
    ) -> Self {
        Self {
            executor,
            interrupt,
            drain,
            lender,
            in_flight: BTreeMap::new(),
            pool: BudgetPool::default(),
            tasks: JoinSet::new(),
            finished_inline: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.finished_inline.is_none()
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.interrupt.is_cancelled() || self.drain.is_cancelled()
    }

    /// Starts, adopts and stops calls to match what the run wants. Call right after `committed` is durable.
    pub(super) async fn reconcile(
        &mut self,
        writer: &mut Writer,
        workflow: &Workflow,
        committed: &[Event],
    ) -> Result<()> {
        // Only a call whose start this driver just committed is certain not to have run. Any other must be
        // recovered.
        let intents = committed.iter().filter_map(|event| match &event.fact {
            Fact::Decided(Decision::CallStarted { attempt, .. }) => Some(attempt),
            _ => None,
        });
        let intents: BTreeSet<_> = intents.collect();
        let wants = writer.run.state.work();
        let is_alone = wants.len() == 1 && self.is_empty();
        for want in wants {
            let (Want::Call(attempt) | Want::Stop(attempt)) = &want else {
                continue;
            };
            if !self.in_flight.contains_key(attempt) {
                writer.fetch_for(workflow, &attempt.at).await?;
                let mut call = describe(writer, workflow, attempt, &mut self.pool)
                    .ok_or(Refusal::Invalid("its call is not in the mode"))?;
                if let Some((revision, texts)) = &mut call.revision {
                    writer.engine.fetch(&call.run, revision.texts(), texts).await?;
                }
                let is_cached = attempt.turn == 1
                    && workflow
                        .phase(&writer.run.state, &attempt.at)
                        .is_some_and(|phase| phase.cache);
                let key = is_cached
                    .then(|| cache::key(&call, &*self.executor, writer.run.state.artifacts_digest))
                    .flatten();
                let mut attempt = self.attempt(
                    writer.engine.clone(),
                    call.into(),
                    key,
                    !intents.contains(attempt),
                    matches!(want, Want::Stop(_)),
                );
                // Poll a lone call inline first: spawning costs more than a quick call takes, and no other
                // call or timer is waiting.
                if is_alone && let Some(ended) = (&mut attempt).now_or_never() {
                    self.finished_inline = Some(ended);
                } else {
                    self.tasks.spawn(attempt);
                }
            }
            if matches!(want, Want::Stop(_)) {
                self.in_flight[attempt].stop.cancel();
            }
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        engine: Engine,
        call: Box<Call>,
        key: Option<Hash>,
        adopted: bool,
        is_stopped: bool,
    ) -> BoxFuture<'static, Attempted> {
        let at = &call.attempt.at;
        let span = tracing::info_span!(
            "call",
            run = %call.run,
            %at,
            attempt = call.attempt.attempt,
            adopted,
            outcome = Empty,
            otel.name = at.task().unwrap_or(at.phase()),
            otel.status_code = Empty,
            input_tokens = Empty,
            output_tokens = Empty,
            cost_usd = Empty,
        );
        let executor = self.executor.clone();
        let stop = self.interrupt.child_token();
        let is_draining = self.drain.is_cancelled();
        if is_stopped {
            stop.cancel();
        }
        self.in_flight.insert(
            call.attempt.clone(),
            InFlight {
                stop: stop.clone(),
                meter: Meter::of(&call).map(Box::new),
            },
        );
        let task = async move {
            let began = Instant::now();
            // Treat a cache read error as a miss.
            if !adopted
                && let Some(key) = key
                && let Ok(Some((report, from))) = Box::pin(cache::find(&engine, &call, key)).await
            {
                return Ok(Finished {
                    call,
                    report,
                    adopted,
                    waited: began.elapsed(),
                    key: Some(key),
                    reused: Some(from),
                });
            }
            tracing::debug!("the call is handed to the executor");
            let attempt = async {
                if adopted {
                    executor.recover(&call, stop).await
                } else if is_draining {
                    Ok(Report::failed(
                        Failure::NeverStarted,
                        "its worker was shutting down",
                    ))
                } else {
                    executor.execute(&call, stop).await
                }
            };
            let report = AssertUnwindSafe(attempt)
                .catch_unwind()
                .await
                .unwrap_or_else(|panic| {
                    Ok(Report::failed(
                        Failure::Killed,
                        format!("it panicked: {}", panic_message(&*panic)),
                    ))
                })?;
            record_in_span(&report);
            tracing::debug!("the call has ended");
            Ok(Finished {
                call,
                report,
                adopted,
                waited: began.elapsed(),
                key,
                reused: None,
            })
        };
        Lender::scope(self.lender.clone(), task).instrument(span).boxed()
    }

    /// Waits for a call to end, and returns all that have ended. With none in flight, waits for an interrupt
    /// or a drain.
    pub(super) async fn next(&mut self, state: &State) -> Result<Vec<Finished>> {
        // Yield now and then, or quick calls on a quick store would starve other tasks.
        tokio::task::coop::consume_budget().await;
        if let Some(ended) = self.finished_inline.take() {
            return Ok(vec![ended.map_err(Error::Executor)?]);
        }
        let first = loop {
            let is_shared = self.pool.is_shared();
            tokio::select! {
                biased;
                first = self.tasks.join_next() => break first,
                () = async { tokio::time::sleep(REBALANCE_INTERVAL).await }, if is_shared => self.divide_budget(state),
            }
        };
        let Some(first) = first else {
            self.drain.run_until_cancelled(self.interrupt.cancelled()).await;
            return Ok(Vec::new());
        };
        let ended = [first]
            .into_iter()
            .chain(std::iter::from_fn(|| self.tasks.try_join_next()));
        ended
            .map(|joined| joined.map_err(BoxError::from).flatten().map_err(Error::Executor))
            .collect()
    }

    /// Updates each call's share of the budget. The driver enforces the time budget itself, since that needs
    /// no progress report.
    fn divide_budget(&mut self, state: &State) {
        for meter in self.in_flight.values_mut().filter_map(|call| call.meter.as_mut()) {
            meter.read(&*self.executor, &mut self.pool);
        }
        for (attempt, limit) in self.pool.limits(state) {
            if let Some(meter) = self
                .in_flight
                .get_mut(attempt)
                .and_then(|call| call.meter.as_mut())
            {
                meter.set_limit(&*self.executor, limit);
            }
        }
        if self.pool.is_out_of_time(state.budget_left()) {
            self.in_flight.values().for_each(|call| call.stop.cancel());
        }
    }

    /// Releases calls whose results are now durable.
    pub(super) async fn forget(&mut self, recorded: impl Iterator<Item = Finished>) {
        for Finished { call, .. } in recorded {
            self.in_flight.remove(&call.attempt);
            self.executor.forget(&call).await;
        }
    }
}

fn record_in_span(report: &Report) {
    let span = tracing::Span::current();
    match &report.result {
        CallResult::Reply(_) => span.record("outcome", "replied"),
        CallResult::Exit(status, _) => span.record(
            "outcome",
            tracing::field::display(format_args!("exited with {status}")),
        ),
        CallResult::Failed(failure, _) => span
            .record("outcome", tracing::field::debug(failure))
            .record("otel.status_code", "ERROR"),
    };
    if let Some(usage) = report.usage {
        span.record("input_tokens", usage.input_tokens + usage.cached_tokens)
            .record("output_tokens", usage.output_tokens)
            .record("cost_usd", usage.cost_micros.map(|micros| micros as f64 / 1e6));
    }
}

#[doc(hidden)]
impl Engine {
    /// The call that `run`, which may be an earlier state, has under way. It has no share of the budget.
    pub async fn call_of(&self, run: Run, workflow: &Workflow, attempt: &AttemptId) -> Result<Call> {
        let mut writer = Writer::new(self.clone(), run);
        writer.fetch_for(workflow, &attempt.at).await?;
        let call = describe(&writer, workflow, attempt, &mut BudgetPool::default())
            .ok_or(Refusal::Invalid("its call is not in the mode"))?;
        Ok(Call {
            allowance: Budget::default(),
            ..call
        })
    }
}

fn describe(
    writer: &Writer,
    workflow: &Workflow,
    attempt: &AttemptId,
    pool: &mut BudgetPool,
) -> Option<Call> {
    let state = &writer.run.state;
    let texts = &writer.texts;
    let phase = workflow.phase(state, &attempt.at)?;
    let visit = state.current(attempt)?;
    let Activity::Calling {
        prompt, round, tree, ..
    } = &visit.activity
    else {
        return None;
    };
    let action = match &phase.kind {
        Kind::Agent { role, .. } => {
            let role = role.clone();
            let own = texts.get((*prompt)?)?.clone();
            match render_history(workflow, state, &attempt.at, texts) {
                None => Action::Agent {
                    role,
                    prompt: own,
                    conversation: visit.conversation.clone(),
                    news: None,
                },
                Some((history, handle)) => Action::Agent {
                    role,
                    prompt: Text::new(history + own.as_str()),
                    conversation: if visit.has_run {
                        visit.conversation.clone()
                    } else {
                        handle
                    },
                    // Send only the new text unless this is a retry: the failed attempt may have started a
                    // new conversation without the history.
                    news: (!visit.has_run || (attempt.turn > 1 && attempt.attempt == 1)).then_some(own),
                },
            }
        }
        Kind::Run { command, .. } => Action::Command(command.clone()),
        Kind::Step => Action::Step,
        _ => return None,
    };
    let inputs = state.scopes.get(&attempt.at.scope())?.inputs.iter();
    let (grants, withheld) = workflow.entitlements(state, &attempt.at);
    let item_budget = state.item_budget_left(&attempt.at).for_call(phase);
    let baseline = state.baseline_at(&attempt.at);
    Some(Call {
        run: writer.run.id.clone(),
        started: state.started,
        last_progress: visit.task.as_ref().and_then(|task| task.progress),
        attempt: attempt.clone(),
        action,
        round: *round,
        tools: visit.revision().map(|own| own.capabilities.tools).or(phase.tools),
        timeout: phase.timeout,
        allowance: pool.allowance(state, phase, attempt).at_most(item_budget),
        item_budget,
        once: phase.once,
        is_voided_by_undone_edit: gatefold_core::is_voided_by_undone_edit(workflow, state, &attempt.at),
        is_concurrent: state.has_concurrent_parts(&attempt.at),
        as_user: phase.as_user || phase.once,
        is_release: gatefold_core::is_release(workflow, state, &attempt.at),
        earlier_objections: state.earlier_rejected_trees(),
        still_objecting: state.still_objecting(),
        goal: texts.get(state.scopes.get(&attempt.at.scope())?.goal).cloned(),
        branch: state.branch_at(&attempt.at),
        inputs: inputs
            .map(|(name, value)| Some((name.clone(), value.written(texts)?)))
            .collect::<Option<_>>()?,
        item: item_of(state, &attempt.at, texts).map(|item| item.written()),
        tree: tree.clone(),
        base_tree: baseline.as_ref().map(|baseline| baseline.tree.clone()),
        baseline,
        worktree: state
            .worktree_of(&attempt.at)
            .map(|(_, worktree)| worktree.name.clone()),
        part_changes: gatefold_core::changes_read(workflow, state, &attempt.at),
        workflow_tools: phase.rights.as_ref().map(|rights| rights.uses.clone()),
        agents_set_aside: state
            .agents_set_aside
            .clone()
            .into_iter()
            .filter(|(_, until)| *until > writer.engine.now())
            // An agent that needs a person comes after those that only need time.
            .map(|(agent, until)| {
                if state.unusable_agents.contains(&agent) {
                    (agent, Time(u64::MAX))
                } else {
                    (agent, until)
                }
            })
            .collect(),
        access: visit
            .revision()
            .map_or_else(|| phase.access.with_grants(&grants), |own| own.access()),
        revision: visit.revision().map(|own| (own.clone(), Default::default())),
        grants: grants.into_iter().cloned().collect(),
        withheld: withheld.into_iter().map(str::to_owned).collect(),
    })
}
