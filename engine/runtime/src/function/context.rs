//! The API available to a workflow function.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use gatefold_core::{Limit, Policy, RunId, Text, Work, Workflow, millis};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bridge::Bridge;
use super::steps::Closure;
use super::task::{Plan, from_json};
use super::{Attempt, StepError, Stepping, Task, Waiting, canonical_json};

/// A workflow function's access to steps, timers, approvals, signals and child runs.
///
/// After a crash or a long wait the function is replayed from its start, and each finished task returns its
/// recorded value. The function must therefore be deterministic: await only these tasks, and read clocks,
/// random numbers and other services only inside a [`step`](Self::step).
///
/// A key names a task among those of its kind. If one is used again, as in a loop, each use is a new task.
#[derive(Clone)]
pub struct Context {
    pub(super) bridge: Arc<Bridge>,
}

/// A granted approval.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Approval {
    /// The approver's name.
    pub by: String,
    /// Their remark, which may be empty.
    pub remark: String,
}

impl Context {
    /// The run's id.
    pub fn run_id(&self) -> &RunId {
        &self.bridge.run
    }

    /// Calls `work` with `input` at least once, and records its value exactly once.
    ///
    /// A replay with another key or input is a [`Stall`](crate::Stall), so put everything the value depends
    /// on in `input`. Each attempt gets clones of `input` and `work`. An error or a panic fails only that
    /// attempt. Like any async code, `work` must not block its thread: use `spawn_blocking`.
    pub fn step<I, O, F, Fut>(&self, key: &str, input: I, work: F) -> Task<O, Stepping>
    where
        I: Serialize + Clone + Send + 'static,
        O: Serialize + DeserializeOwned,
        F: FnOnce(I, Attempt) -> Fut + Clone + Send + 'static,
        Fut: Future<Output = Result<O, StepError>> + Send + 'static,
    {
        let recorded = self.json(&input);
        let closure: Closure = Box::new(move |attempt| {
            let work = work.clone();
            let input = input.clone();
            let attempt = async move {
                let json = serde_json::to_string(&work(input, attempt).await?);
                // A value that cannot be read back, such as NaN, would stall the run for good.
                let json = json.and_then(|json| serde_json::from_str::<O>(&json).map(|_| json));
                json.map_err(|error| {
                    StepError::fatal(format!("its value cannot be recorded as JSON: {error}"))
                })
            };
            attempt.boxed()
        });
        let plan = recorded.map(|input| Plan {
            work: Work::Step {
                input: input.hash(),
                policy: Policy::default(),
            },
            input: Some(input),
            closure: Some((closure, Duration::MAX)),
        });
        Task::new(&self.bridge, key, plan, from_json)
    }

    /// A durable timer, counted from when the run first reaches it. The run needs no memory while it sleeps.
    pub fn sleep(&self, key: &str, time: Duration) -> Task<()> {
        Task::new(
            &self.bridge,
            key,
            Ok(waiting(Work::Sleep { millis: millis(time) }, None)),
            |_, _| Ok(()),
        )
    }

    /// Waits for a person's decision. A rejection is [`TaskError::Rejected`](crate::TaskError::Rejected), so
    /// `?` continues only after an approval.
    pub fn approval(&self, key: &str, question: &str) -> Task<Approval, Waiting> {
        let plan = self.text(question.to_owned()).map(|question| {
            waiting(
                Work::Approval {
                    question: question.hash(),
                    within_millis: None,
                },
                Some(question),
            )
        });
        Task::new(&self.bridge, key, plan, |ended, remark| {
            Ok(Approval {
                by: ended.by.clone().unwrap_or_default(),
                remark: remark.to_owned(),
            })
        })
    }

    /// Takes the oldest [signal](crate::RunHandle::signal) of this name that no task has taken, or waits for one.
    pub fn signal<T: DeserializeOwned>(&self, name: &str) -> Task<T, Waiting> {
        Task::new(
            &self.bridge,
            name,
            Ok(waiting(Work::Signal { within_millis: None }, None)),
            from_json,
        )
    }

    /// Starts a child run of the function `name@version` and waits for its value. Any worker that has
    /// registered the function may drive the child.
    pub fn child<O: DeserializeOwned>(&self, key: &str, function: &str, input: &impl Serialize) -> Task<O> {
        let named = Workflow::check_versioned(function).map_err(|problem| problem.to_string());
        let plan = named.and_then(|()| self.json(input)).map(|input| {
            // `run` is a placeholder. `Bridge::ask` sets the child's id once the task has an address.
            let function = function.to_owned();
            let run = self.bridge.run.clone();
            waiting(
                Work::Child {
                    function,
                    input: input.hash(),
                    run,
                },
                Some(input),
            )
        });
        Task::new(&self.bridge, key, plan, from_json)
    }

    fn json(&self, input: &impl Serialize) -> Result<Text, String> {
        self.text(
            canonical_json(input).map_err(|error| format!("its input cannot be written as JSON: {error}"))?,
        )
    }

    fn text(&self, text: String) -> Result<Text, String> {
        let fits = self.bridge.limits.check(Limit::Text, text.len(), "its input");
        fits.map_err(|error| error.to_string())?;
        Ok(Text::new(text))
    }
}

fn waiting(work: Work, input: Option<Text>) -> Plan {
    Plan {
        work,
        input,
        closure: None,
    }
}
