//! The calls that a driver has in flight.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gatefold_core::{Activity, AttemptId, Decision, Event, Fact, Kind, Refusal, Want, Workflow};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::log::Writer;
use crate::{Action, BoxError, Call, CancellationToken, Error, Executor, Report, Result};

pub(super) struct Calls {
    executor: Arc<dyn Executor>,
    interrupt: CancellationToken,
    stops: BTreeMap<AttemptId, CancellationToken>,
    tasks: JoinSet<std::result::Result<Finished, BoxError>>,
}

pub(super) struct Finished {
    pub(super) call: Call,
    pub(super) report: Report,
    pub(super) adopted: bool,
    pub(super) waited: Duration,
}

impl Calls {
    pub(super) fn new(executor: Arc<dyn Executor>, interrupt: CancellationToken) -> Self {
        Self { executor, interrupt, stops: BTreeMap::new(), tasks: JoinSet::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
    }

    /// Brings what is in flight into line with what the run wants, just after `committed` became durable.
    pub(super) async fn reconcile(
        &mut self,
        writer: &mut Writer,
        workflow: &Workflow,
        committed: &[Event],
    ) -> Result<()> {
        for want in writer.run.state.wants() {
            let (Want::Call(attempt) | Want::Stop(attempt)) = &want else { continue };
            if !self.stops.contains_key(attempt) {
                // Only an intent that this driver has just committed is sure not to have been acted on.
                let is_intent = |event: &Event| match &event.fact {
                    Fact::Decided(Decision::CallStarted { attempt: started, .. }) => started == attempt,
                    _ => false,
                };
                writer.fetch_for(workflow, &attempt.at).await?;
                let call = describe(writer, workflow, attempt)
                    .ok_or(Refusal::Misfit("its call is not in the mode"))?;
                self.launch(call, !committed.iter().any(is_intent));
            }
            if matches!(want, Want::Stop(_)) {
                self.stops[attempt].cancel();
            }
        }
        Ok(())
    }

    fn launch(&mut self, call: Call, adopted: bool) {
        let span =
            tracing::info_span!("call", at = %call.attempt.at, attempt = call.attempt.attempt, adopted);
        let (executor, stop) = (self.executor.clone(), self.interrupt.child_token());
        self.stops.insert(call.attempt.clone(), stop.clone());
        let task = async move {
            tracing::debug!("the call is handed to the executor");
            let began = Instant::now();
            let report =
                if adopted { executor.recover(&call, stop) } else { executor.execute(&call, stop) }.await?;
            tracing::debug!("the call has ended");
            Ok(Finished { call, report, adopted, waited: began.elapsed() })
        };
        self.tasks.spawn(task.instrument(span));
    }

    /// The calls that have ended, once one has. With none in flight, it waits for the interrupt.
    pub(super) async fn next(&mut self) -> Result<Vec<Finished>> {
        let Some(first) = self.tasks.join_next().await else {
            self.interrupt.cancelled().await;
            return Ok(Vec::new());
        };
        let ended = [first].into_iter().chain(std::iter::from_fn(|| self.tasks.try_join_next()));
        ended.map(|joined| joined.map_err(BoxError::from).flatten().map_err(Error::Executor)).collect()
    }

    /// Their results are durable.
    pub(super) async fn forget(&mut self, recorded: impl Iterator<Item = Finished>) {
        for Finished { call, .. } in recorded {
            self.stops.remove(&call.attempt);
            self.executor.forget(&call).await;
        }
    }
}

fn describe(writer: &Writer, workflow: &Workflow, attempt: &AttemptId) -> Option<Call> {
    let (state, texts) = (&writer.run.state, &writer.texts);
    let (phase, visit) = (workflow.phase(state, &attempt.at)?, state.current(attempt)?);
    let Activity::Calling { prompt, round, tree, .. } = &visit.activity else { return None };
    let action = match &phase.kind {
        Kind::Agent { role, .. } => {
            let prompt = texts.get((*prompt)?)?.clone();
            Action::Agent { role: role.clone(), prompt, conversation: visit.conversation.clone() }
        }
        Kind::Run { command, .. } => Action::Command(command.clone()),
        _ => return None,
    };
    let inputs = state.scopes.get(&attempt.at.scope())?.inputs.iter();
    Some(Call {
        run: writer.run.id.clone(),
        attempt: attempt.clone(),
        action,
        round: *round,
        tools: phase.tools,
        timeout: phase.timeout,
        allowance: state.budget_left().for_call(phase),
        once: phase.once,
        inputs: inputs
            .map(|(name, value)| Some((name.clone(), value.written(texts)?)))
            .collect::<Option<_>>()?,
        tree: tree.clone(),
        base_tree: state.base_tree.clone(),
    })
}
