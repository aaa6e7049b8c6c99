//! Replays a function against its run's history. Nothing new is recorded until the code has requested every
//! task in the log.

use std::sync::Arc;

use gatefold_core::{
    Activity, Address, Cause, Lead, Limit, Observation, Stage, State, TaskSignature, Text, Texts, Workflow,
};

use super::bridge::{Bridge, Request, Slot, SlotState, TaskResult};
use super::errors::shortened;
use super::execution::Execution;
use super::steps::Steps;
use super::values::Values;
use super::{Function, Returned};
use crate::log::writer::Writer;
use crate::{Engine, Error, Executor, Result, Run, Stall};

/// A workflow function and its current execution, owned by the run's driver.
pub(crate) struct Code {
    function: Function,
    steps: Arc<Steps>,
    execution: Option<Execution>,
    /// The execution has asked for all the tasks that were open when it began.
    has_caught_up: bool,
    /// How many tasks had ended at the last commit. None once the execution has staged requests for the next
    /// commit.
    durable: Option<usize>,
}

/// Why a replay stops short of the log's end.
enum Halt {
    AwaitsNonTask,
    Stalled(Stall),
    Failed(Error),
}

impl From<Stall> for Halt {
    fn from(stall: Stall) -> Self {
        Self::Stalled(stall)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The lead that the function can advance, if any.
fn leading(state: &State) -> Option<(&Address, &Lead)> {
    state.leads.first_key_value().filter(|(at, lead)| {
        let is_leading = state
            .visits
            .get(*at)
            .is_some_and(|visit| visit.activity == Activity::Leading);
        state.stage == Stage::Active && is_leading && lead.returned.is_none()
    })
}

impl Code {
    pub(crate) fn new(function: Function, engine: Engine) -> Self {
        Self {
            function,
            steps: Steps::new(engine).into(),
            execution: None,
            has_caught_up: false,
            durable: None,
        }
    }

    pub(crate) fn executor(&self) -> Arc<dyn Executor> {
        self.steps.clone()
    }

    /// Runs the function until it blocks, and stages its requests. Returns false if replay is incomplete, so
    /// that the closures of its steps are not known yet.
    pub(crate) async fn advance(&mut self, writer: &mut Writer, workflow: &Workflow) -> Result<bool> {
        let Some((at, lead)) = leading(&writer.run.state) else {
            self.execution = None;
            return Ok(true);
        };
        let at = at.clone();
        match self
            .catch_up(&writer.engine, &writer.run, (&at, lead), &writer.texts)
            .await
        {
            Ok(()) => {
                self.stage_requests(writer, workflow, at)?;
                Ok(true)
            }
            Err(Halt::AwaitsNonTask) => Ok(false),
            Err(Halt::Failed(error)) => Err(error),
            Err(Halt::Stalled(stall)) => {
                tracing::error!(%stall, "the run waits for other code");
                self.execution = None;
                let why = writer
                    .texts
                    .add(serde_json::to_string(&stall).expect("it is plain data"));
                writer.stage(workflow, &Observation::LeadStalled { at, why })?;
                Ok(true)
            }
        }
    }

    /// Replays the function without recording anything. Returns whether the code fits the log.
    pub(crate) async fn replay(&mut self, writer: &Writer) -> Result<bool> {
        let Some((at, lead)) = writer.run.state.leads.first_key_value() else {
            return Ok(true);
        };
        match self
            .catch_up(&writer.engine, &writer.run, (at, lead), &writer.texts)
            .await
        {
            Ok(()) | Err(Halt::AwaitsNonTask) => Ok(true),
            Err(Halt::Failed(error)) => Err(error),
            Err(Halt::Stalled(_)) => {
                self.execution = None;
                Ok(false)
            }
        }
    }

    /// Whether the function is about to be replayed from its start.
    pub(crate) fn needs_replay(&self, state: &State) -> bool {
        self.execution.is_none() && leading(state).is_some()
    }

    /// Call after each commit attempt. If the commit was lost to a conflict, discards an execution that
    /// depended on it.
    pub(crate) fn after_commit(&mut self, state: &State, is_lost: bool) {
        if is_lost
            && self
                .execution
                .as_ref()
                .is_some_and(|execution| Some(execution.delivered) > self.durable)
        {
            self.execution = None;
        }
        self.durable = leading(state).map(|(_, lead)| lead.ended.len());
    }

    /// Resolves when something other than a task wakes the function.
    pub(crate) async fn woken(&mut self) {
        match self
            .execution
            .as_ref()
            .map(|execution| execution.wake_signal.clone())
        {
            Some(wake_signal) => wake_signal.woken().await,
            None => std::future::pending().await,
        }
    }

    async fn begin(
        &mut self,
        engine: &Engine,
        run: &Run,
        (at, lead): (&Address, &Lead),
        cached: &Texts,
    ) -> std::result::Result<Execution, Halt> {
        self.has_caught_up = false;
        let bridge = Bridge {
            engine: engine.clone(),
            run: run.id.clone(),
            started: run.state.started,
            function: run.state.queue.clone(),
            labels: run.state.labels.clone(),
            lead: at.clone(),
            steps: self.steps.clone(),
            state: Default::default(),
        };
        {
            let mut state = bridge.state();
            // A lead that has continued as new has no tasks from under the older rules.
            state.numbering.follows_polling = run.state.first_rules < 2 && at.visit() == 1;
            state.picks = lead.picks.iter().cloned().collect();
            state.recorded_patches = lead.patches.clone();
        }
        let input = match cached.get(run.state.goal) {
            Some(input) => input.clone(),
            None => engine.text(&run.id, run.state.goal).await?,
        };
        Ok(Execution::begin(&self.function, bridge, input.as_str())?)
    }

    async fn catch_up(
        &mut self,
        engine: &Engine,
        run: &Run,
        (at, lead): (&Address, &Lead),
        cached: &Texts,
    ) -> std::result::Result<(), Halt> {
        let execution = match self
            .execution
            .take()
            .filter(|execution| execution.bridge.lead == *at)
        {
            Some(execution) => execution,
            None => self.begin(engine, run, (at, lead), cached).await?,
        };
        let execution = self.execution.insert(execution);
        let undelivered = lead
            .ended
            .iter()
            .skip(execution.delivered)
            .filter_map(|ended| ended.text);
        let lacking = Vec::from_iter(undelivered.filter(|hash| cached.get(*hash).is_none()));
        let mut values = Values::new(engine, &run.id, &lacking);
        execution.run(&run.state, lead)?;
        while let Some(ended) = lead.ended.get(execution.delivered) {
            let task = at.with_task(&ended.kind, &ended.key, ended.visit);
            let recorded = Recorded {
                at: &task,
                signature: &ended.signature,
                is_dropped: ended.cause == Cause::Dropped,
            };
            recorded.check_requested(execution, engine, run).await?;
            let text = match ended.text.map(|hash| cached.get(hash)) {
                Some(None) => Some(values.next().await?),
                text => text.flatten().cloned(),
            };
            let is_new = execution.delivered as u64 >= lead.seen;
            execution.deliver(
                &task,
                TaskResult {
                    ended: ended.clone(),
                    text,
                    is_new,
                },
            );
            execution.run(&run.state, lead)?;
        }
        if !self.has_caught_up {
            for (at, task) in run.state.tasks(at) {
                let recorded = Recorded {
                    at,
                    signature: &task.work.signature(),
                    is_dropped: task.stopping,
                };
                recorded.check_requested(execution, engine, run).await?;
            }
            self.has_caught_up = true;
        }
        Ok(())
    }

    fn stage_requests(&mut self, writer: &mut Writer, workflow: &Workflow, at: Address) -> Result<()> {
        let Some(execution) = &mut self.execution else {
            return Ok(());
        };
        let seen = execution.delivered as u64;
        if !execution.unrecorded.is_empty() || execution.returned.is_some() {
            self.durable = None;
        }
        // The work that could be cancelled had just ended, so nothing would clean up.
        if writer.run.state.function.is_cleaning_up && !execution.bridge.state().knows_of_cancellation {
            let by = "the cancellation before".to_owned();
            return writer.stage(workflow, &Observation::KillRequested { by });
        }
        // Stage refusals first: a refusal is valid only before another request marks the task's result as
        // seen.
        execution
            .unrecorded
            .sort_by_key(|request| !matches!(request, Request::Refuse(_)));
        for request in execution.unrecorded.drain(..) {
            stage_request(writer, workflow, &at, request)?;
        }
        match execution.returned.take() {
            None => writer.stage(workflow, &Observation::LeadWaited { at, seen }),
            Some(returned) => stage_return(writer, workflow, at, returned),
        }
    }
}

fn stage_request(writer: &mut Writer, workflow: &Workflow, lead: &Address, request: Request) -> Result<()> {
    let observation = match request {
        Request::Ask {
            at,
            work,
            input,
            crashes,
            seen,
        } => {
            if let Some(input) = input {
                writer.texts.insert(input);
            }
            // Changed code may add a task at a point that the run has passed.
            let seen = writer
                .run
                .state
                .leads
                .get(lead)
                .map_or(seen, |lead| lead.seen.max(seen));
            writer.stage(
                workflow,
                &Observation::TaskAsked {
                    at: at.clone(),
                    work,
                    seen,
                },
            )?;
            let Some(crashes) = crashes else { return Ok(()) };
            Observation::CrashLimitSet { at, crashes }
        }
        Request::Drop(at) => Observation::TaskDropped { at },
        Request::Refuse(at) => Observation::ValueRefused { at },
        Request::Pick(at, seen) => Observation::ResultPicked { at, seen },
        Request::Patch(name) => Observation::PatchApplied {
            at: lead.clone(),
            name,
        },
    };
    writer.stage(workflow, &observation)
}

fn stage_return(writer: &mut Writer, workflow: &Workflow, at: Address, returned: Returned) -> Result<()> {
    let (Returned::Value(text) | Returned::Error { message: text, .. } | Returned::Continued(_, text)) =
        &returned;
    let fits = writer
        .engine
        .limits()
        .check(Limit::Text, text.len(), "what it returned");
    let (failed, text) = match fits.map_or_else(Returned::error, |()| returned) {
        Returned::Value(json) => (false, json),
        Returned::Error { message, fault } => {
            if let Some((json, key)) = fault {
                let fault = writer.texts.add(json);
                writer.stage(
                    workflow,
                    &Observation::FaultNamed {
                        at: at.clone(),
                        fault,
                        key,
                    },
                )?;
            }
            (true, message)
        }
        Returned::Continued(function, input) => {
            let input = writer.texts.add(input);
            return writer.stage(workflow, &Observation::LeadContinued { at, function, input });
        }
    };
    let output = writer.texts.add(text);
    writer.stage(workflow, &Observation::LeadReturned { at, failed, output })
}

/// A task as the log has it.
struct Recorded<'a> {
    at: &'a Address,
    signature: &'a TaskSignature,
    is_dropped: bool,
}

impl Recorded<'_> {
    /// Checks that the execution requested exactly this task.
    async fn check_requested(
        &self,
        execution: &mut Execution,
        engine: &Engine,
        run: &Run,
    ) -> std::result::Result<(), Halt> {
        let fits = |slot: &Slot| {
            slot.work.signature() == *self.signature
                && (!self.is_dropped || matches!(slot.state, SlotState::Dropped))
        };
        let asked = match execution.bridge.state().slots.get_key_value(self.at) {
            Some((_, slot)) if fits(slot) => return Ok(()),
            found => found.map(|(at, slot)| awaiting(at, slot)),
        };
        if asked.is_none() && execution.awaits_non_task() {
            return Err(Halt::AwaitsNonTask);
        }
        let asked = asked
            .or_else(|| describe_awaited(execution))
            .unwrap_or("returns".into());
        let input = match self.signature.input {
            Some(hash) => Some(engine.text(&run.id, hash).await?),
            None => None,
        };
        let dropped = if self.is_dropped { ", given up" } else { "" };
        let recorded = describe_task(self.at, self.signature, input.as_ref()) + dropped;
        Err(Stall::Mismatch { recorded, asked }.into())
    }
}

/// Describes a task that the function awaits, preferring one that is not in the log.
fn describe_awaited(execution: &Execution) -> Option<String> {
    let state = execution.bridge.state();
    let new = execution.unrecorded.iter().filter_map(|request| match request {
        Request::Ask { at, .. } => state.slots.get_key_value(at),
        _ => None,
    });
    let mut awaited = new
        .chain(&state.slots)
        .filter(|(_, slot)| matches!(slot.state, SlotState::Awaited(_)));
    awaited.next().map(|(at, slot)| awaiting(at, slot))
}

fn awaiting(at: &Address, slot: &Slot) -> String {
    format!(
        "awaits {}",
        describe_task(at, &slot.work.signature(), slot.input.as_ref())
    )
}

fn describe_task(at: &Address, signature: &TaskSignature, input: Option<&Text>) -> String {
    let mut words = format!("the {} `{}`", at.phase(), at.task().unwrap_or_default());
    if at.visit() > 1 {
        words += &format!(" number {}", at.visit());
    }
    if let Some(function) = &signature.function {
        words += &format!(" of {function}");
    }
    if let Some(input) = input {
        words += &format!(" with {}", shortened(input.as_str()));
    }
    words
}
