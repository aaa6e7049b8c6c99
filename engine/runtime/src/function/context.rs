//! The API available to a workflow function.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use gatefold_core::{Hash, Limit, Policy, RunId, Text, Work, Workflow, millis};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bridge::{Bridge, Request};
use super::steps::Closure;
use super::task::{Plan, from_json};
use super::{Attempt, Returned, StepError, Stepping, Task, TaskError, Waiting};
use crate::json::{canonical_json, exact_json, sorted_json};

/// See [`Context::is_long`]. Runs in flight depend on it, so it can never change.
const LONG_RUN_TASKS: u64 = 1000;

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
        // The input is only compared, and the step gets the value itself.
        let recorded = self.text_of(sorted_json(&input));
        let closure: Closure = Box::new(move |attempt| {
            let work = work.clone();
            let input = input.clone();
            let attempt = async move {
                let json = exact_json(&work(input, attempt).await?);
                // A value that cannot be read back would stall the run for good.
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
            crashes: None,
        });
        Task::new(&self.bridge, key, plan, from_json)
    }

    /// A durable timer, counted from when the run first reaches it. The run needs no memory while it sleeps.
    pub fn sleep(&self, key: &str, time: Duration) -> Task<()> {
        Task::new(
            &self.bridge,
            key,
            Ok(Plan::of(Work::Sleep { millis: millis(time) }, None)),
            |_, _| Ok(Ok(())),
        )
    }

    /// Waits for a person's decision. A rejection is [`TaskError::Rejected`](crate::TaskError::Rejected), so
    /// `?` continues only after an approval.
    pub fn approval(&self, key: &str, question: &str) -> Task<Approval, Waiting> {
        let plan = self.text(question.to_owned()).map(|question| {
            Plan::of(
                Work::Approval {
                    question: question.hash(),
                    within_millis: None,
                },
                Some(question),
            )
        });
        Task::new(&self.bridge, key, plan, |ended, remark| {
            Ok(Ok(Approval {
                by: ended.by.clone().unwrap_or_default(),
                remark: remark.to_owned(),
            }))
        })
    }

    /// Takes the oldest [signal](crate::RunHandle::signal) of this name that no task has taken, or waits for one.
    pub fn signal<T: DeserializeOwned>(&self, name: &str) -> Task<T, Waiting> {
        Task::new(
            &self.bridge,
            name,
            Ok(Plan::of(Work::Signal { within_millis: None }, None)),
            from_json,
        )
    }

    /// Takes the oldest signal of this name that no task has taken, and does not wait if there is none.
    pub async fn try_signal<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, TaskError> {
        match self.signal(name).within(Duration::ZERO).await {
            Err(TaskError::Deadline { .. }) => Ok(None),
            taken => taken.map(Some),
        }
    }

    /// Awaits `work`, or drops it and returns None if the run is cancelled meanwhile. The function can then undo what it
    /// has done, with further tasks, and the run ends as cancelled when it returns.
    ///
    /// A cancellation outside such a call ends the function at once, so put all the work in it that may need undoing.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        if self.bridge.state().knows_of_cancellation {
            return None;
        }
        let plan = Ok(Plan::of(Work::Cancellation, None));
        let cancelled: Task<()> = Task::new(&self.bridge, "run", plan, |_, _| Ok(Ok(())));
        tokio::select! {
            biased;
            _ = cancelled => {
                self.bridge.state().knows_of_cancellation = true;
                None
            }
            value = work => Some(value),
        }
    }

    /// Lets code change under runs in flight. It is false for a run that had passed this point before the call was
    /// added, and true for any other. A name has the same answer throughout a run.
    ///
    /// Once no run takes the old branch, remove it together with this call.
    pub fn patched(&self, name: &str) -> bool {
        let mut state = self.bridge.state();
        if let Some(known) = state.patch_answers.get(name) {
            return *known;
        }
        let is_recorded = state.recorded_patches.contains(name);
        let is_patched = is_recorded || !state.is_past;
        if is_patched && !is_recorded {
            state.requests.push(Request::Patch(name.to_owned()));
        }
        state.patch_answers.insert(name.to_owned(), is_patched);
        is_patched
    }

    /// Whether the function has had so many results that it should [continue as new](Self::continue_as_new).
    pub fn is_long(&self) -> bool {
        self.bridge.state().delivered >= LONG_RUN_TASKS
    }

    /// Drops the function, and calls it again with `input`. Replays then start from there. The run keeps its id, its
    /// unread signals and its log. This returns only if `input` cannot be recorded.
    pub async fn continue_as_new<T>(&self, input: &impl Serialize) -> Result<T, TaskError> {
        self.continue_as(&self.bridge.function, input).await
    }

    /// Like [`continue_as_new`](Self::continue_as_new), as the function `name@version`.
    pub async fn continue_as<T>(&self, function: &str, input: &impl Serialize) -> Result<T, TaskError> {
        let named = Workflow::check_versioned(function).map_err(|problem| problem.to_string());
        let input = named
            .and_then(|()| self.json(input))
            .map_err(|cause| TaskError::Invalid {
                key: function.to_owned(),
                cause,
            })?;
        self.bridge.state().cut_short = Some(Returned::Continued(
            function.to_owned(),
            input.as_str().to_owned(),
        ));
        std::future::pending().await
    }

    /// One of the [labels](crate::Start::label) that the run was started with.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.bridge.labels.get(name).map(String::as_str)
    }

    pub(super) fn json(&self, input: &impl Serialize) -> Result<Text, String> {
        self.text_of(canonical_json(input))
    }

    fn text_of(&self, json: serde_json::Result<String>) -> Result<Text, String> {
        self.text(json.map_err(|error| format!("its input cannot be written as JSON: {error}"))?)
    }

    fn text(&self, text: String) -> Result<Text, String> {
        let fits = self
            .bridge
            .engine
            .limits()
            .check(Limit::Text, text.len(), "its input");
        fits.map_err(|error| error.to_string())?;
        Ok(Text::new(text))
    }
}

/// A step's input of which the log gets only the hash. Use it for a large input, or for one that the log has already as
/// an earlier step's value.
#[derive(Clone, Copy, Debug)]
pub struct Hashed<T>(pub T);

impl<T: Serialize> Serialize for Hashed<T> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let json = sorted_json(&self.0).map_err(serde::ser::Error::custom)?;
        to.collect_str(&format_args!("blake3:{}", Hash::of(json.as_bytes())))
    }
}
