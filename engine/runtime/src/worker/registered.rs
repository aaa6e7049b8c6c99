//! What a worker has registered.

use std::marker::PhantomData;
use std::sync::Arc;

use gatefold_core::Workflow;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(feature = "cron")]
use super::Cron;
use super::{Start, Worker};
use crate::json::canonical_json;
use crate::{NewRun, Result, TypedRun};

/// A function whose input is an `I`.
pub struct RegisteredFunction<I> {
    registered: Registered,
    input: PhantomData<fn(&I)>,
}

/// A function whose input is an `I`, whose value is an `O` and whose own error is an `E`.
pub struct TypedFunction<I, O, E> {
    function: RegisteredFunction<I>,
    types: PhantomData<fn() -> (O, E)>,
}

/// A mode with its executor.
#[derive(Clone)]
pub struct RegisteredMode(pub(super) Registered);

#[derive(Clone)]
pub(super) struct Registered {
    pub(super) worker: Worker,
    name: String,
    workflow: Arc<Workflow>,
}

impl Registered {
    pub(super) fn new(worker: Worker, name: &str, workflow: Arc<Workflow>) -> Self {
        Self {
            worker,
            name: name.to_owned(),
            workflow,
        }
    }

    fn new_run(&self, id: &str, goal: String) -> Result<NewRun> {
        Ok(NewRun {
            queue: self.name.clone(),
            ..NewRun::new(id.parse()?, self.workflow.clone(), goal)
        })
    }
}

impl<I> RegisteredFunction<I> {
    pub(super) fn new(registered: Registered) -> Self {
        Self {
            registered,
            input: PhantomData,
        }
    }
}

impl<I> Clone for RegisteredFunction<I> {
    fn clone(&self) -> Self {
        Self::new(self.registered.clone())
    }
}

impl<I: Serialize + DeserializeOwned> RegisteredFunction<I> {
    /// Starts a run.
    pub fn start(&self, id: &str, input: &I) -> Start {
        Start::new(&self.registered.worker, self.new_run(id, input))
    }

    /// Starts the run `NAME-TIME` at each of the times, until the worker shuts down. Any number of workers may have the
    /// schedule. The run's label `scheduled_for` has its time.
    #[cfg(feature = "cron")]
    pub fn schedule(&self, name: &str, cron: Cron, input: &I) -> Result<()> {
        self.registered.schedule(name, cron, self.new_run(name, input)?)
    }

    fn new_run(&self, id: &str, input: &I) -> Result<NewRun> {
        let input = canonical_json(input)?;
        // An input that cannot be read back would stall the run permanently.
        serde_json::from_str::<I>(&input)?;
        self.registered.new_run(id, input)
    }
}

impl<I, O, E> TypedFunction<I, O, E> {
    pub(super) fn new(registered: Registered) -> Self {
        Self {
            function: RegisteredFunction::new(registered),
            types: PhantomData,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.function.registered.name
    }

    /// A handle to the run with this id.
    pub fn run(&self, id: &str) -> Result<TypedRun<O, E>> {
        self.function
            .registered
            .worker
            .engine()
            .run(id)
            .map(TypedRun::from)
    }
}

impl<I, O, E> Clone for TypedFunction<I, O, E> {
    fn clone(&self) -> Self {
        Self::new(self.function.registered.clone())
    }
}

impl<I: Serialize + DeserializeOwned, O, E> TypedFunction<I, O, E> {
    /// Starts a run.
    pub fn start(&self, id: &str, input: &I) -> Start<TypedRun<O, E>> {
        Start::new(&self.function.registered.worker, self.function.new_run(id, input))
    }

    /// See [`RegisteredFunction::schedule`].
    #[cfg(feature = "cron")]
    pub fn schedule(&self, name: &str, cron: Cron, input: &I) -> Result<()> {
        self.function.schedule(name, cron, input)
    }
}

impl RegisteredMode {
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    /// Starts a run. `inputs` are names, with values as a person would type them.
    pub fn start(&self, id: &str, goal: &str, inputs: &[(&str, &str)]) -> Start {
        Start::new(&self.0.worker, self.new_run(id, goal, inputs))
    }

    /// See [`RegisteredFunction::schedule`].
    #[cfg(feature = "cron")]
    pub fn schedule(&self, name: &str, cron: Cron, goal: &str, inputs: &[(&str, &str)]) -> Result<()> {
        self.0.schedule(name, cron, self.new_run(name, goal, inputs)?)
    }

    fn new_run(&self, id: &str, goal: &str, inputs: &[(&str, &str)]) -> Result<NewRun> {
        let inputs = inputs
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
            .collect();
        Ok(NewRun {
            inputs,
            ..self.0.new_run(id, goal.to_owned())?
        })
    }
}
