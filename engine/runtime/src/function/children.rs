//! A function's child runs: other functions, and modes.

use std::collections::BTreeMap;

use gatefold_core::{Address, Budget, EndedTask, Hash, RunId, Text, Usage, Work, Workflow, outcome};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bridge::Bridge;
use super::task::{Plan, Read, from_json};
use super::{Context, Nesting, StepError, Stepping, Task, TaskError};
use crate::{Engine, RegisteredMode, Result, Run, TypedFunction};

/// How many characters of the parent's id a child's id keeps.
const PARENT_CHARS: usize = 40;

/// How a run has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ended {
    /// The run's id.
    pub run: RunId,
    /// `done`, `failed`, or the name in a mode's `end:NAME`.
    pub outcome: String,
    /// Whether the mode is `done` only because a person settled one of its phases. That is no pass.
    #[serde(default)]
    pub overridden: bool,
    /// The text of a mode's last phase, or a function's JSON or error.
    pub text: String,
    /// The tokens and the cost that its calls have reported.
    pub usage: Usage,
    /// How many of its agents' attempts have reported no cost, and so are missing from `usage`.
    pub attempts_without_cost: u64,
    /// The names of its artifacts.
    pub artifacts: Vec<String>,
}

impl Ended {
    pub(crate) async fn of(engine: &Engine, run: &Run) -> Result<Self> {
        let text = match run.state.output {
            Some(hash) => engine.text(&run.id, hash).await?.as_str().to_owned(),
            None => String::new(),
        };
        Ok(Self {
            run: run.id.clone(),
            outcome: run.state.outcome.clone().unwrap_or_default(),
            overridden: run.state.delivery.is_overridden,
            text,
            usage: run.state.usage.reported,
            attempts_without_cost: run.state.usage.attempts_without_cost,
            artifacts: run.state.artifacts.keys().cloned().collect(),
        })
    }
}

/// The input of a child that is a mode.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModeRequest {
    pub(crate) goal: String,
    pub(crate) mode_inputs: BTreeMap<String, String>,
    pub(crate) budget: Budget,
}

impl Bridge {
    /// The id includes the parent's start time, to distinguish it from a deleted parent with the same id. It is plain,
    /// since a mode's run may have files.
    pub(super) fn child_id(&self, at: &Address) -> RunId {
        let own = Hash::of(format!("{} {} {at}", self.run, self.started.0).as_bytes());
        let family = self
            .run
            .as_str()
            .split('.')
            .next()
            .unwrap_or_default()
            .replace([':', '+', '@', '='], "-");
        format!("{family:.PARENT_CHARS$}.{own:.20}")
            .parse()
            .expect("both parts are names, and short enough")
    }
}

impl Context {
    /// Starts a child run of the function `name@version` and waits for its value. Any worker that has
    /// registered the function may drive the child.
    pub fn child<O: DeserializeOwned>(&self, key: &str, function: &str, input: &impl Serialize) -> Task<O> {
        self.start_child(key, function, input, from_json)
    }

    /// Like [`child`](Self::child), with the input and the value checked by the compiler.
    pub fn call<I: Serialize, O: DeserializeOwned, E>(
        &self,
        key: &str,
        function: &TypedFunction<I, O, E>,
        input: &I,
    ) -> Task<O> {
        self.child(key, function.name(), input)
    }

    /// Starts a child run of a mode, and waits for its end. This run uses none of a worker's capacity meanwhile.
    ///
    /// An [override](Ended::overridden), or an outcome other than `done`, is [`TaskError::EndedAs`], so `?` continues only after a pass.
    pub fn mode(&self, key: &str, mode: &RegisteredMode, goal: &str) -> Task<Ended, Nesting> {
        let request = ModeRequest {
            goal: goal.to_owned(),
            ..ModeRequest::default()
        };
        self.start_child(key, mode.name(), &request, read_ended)
    }

    /// A step that reads one of the artifacts of a mode's run as text.
    pub fn artifact(&self, ended: &Ended, name: &str) -> Task<String, Stepping> {
        let engine = self.bridge.engine.clone();
        self.step(
            "artifact",
            (ended.run.clone(), name.to_owned()),
            async move |(run, name), _| {
                let bytes = engine.run(run.as_str())?.artifact(&name).await?;
                let bytes =
                    bytes.ok_or_else(|| StepError::fatal(format!("run {run} has no artifact `{name}`")))?;
                String::from_utf8(bytes).map_err(StepError::fatal)
            },
        )
    }

    fn start_child<O, Kind>(
        &self,
        key: &str,
        function: &str,
        input: &impl Serialize,
        read: Read<O>,
    ) -> Task<O, Kind> {
        let named = Workflow::check_versioned(function).map_err(|problem| problem.to_string());
        let plan = named.and_then(|()| self.json(input)).map(|input| {
            // `run` is a placeholder until the task has an address.
            let work = Work::Child {
                function: function.to_owned(),
                input: input.hash(),
                run: self.bridge.run.clone(),
            };
            Plan::of(work, Some(input))
        });
        Task::new(&self.bridge, key, plan, read)
    }
}

fn read_ended(task: &EndedTask, json: &str) -> serde_json::Result<std::result::Result<Ended, TaskError>> {
    let ended: Ended = serde_json::from_str(json)?;
    Ok(if ended.outcome == outcome::DONE && !ended.overridden {
        Ok(ended)
    } else {
        Err(TaskError::EndedAs {
            key: task.key.to_string(),
            ended: ended.into(),
        })
    })
}

impl Task<Ended, Nesting> {
    fn with_request(self, change: impl FnOnce(&mut ModeRequest)) -> Self {
        self.planned(|plan| {
            if let (Work::Child { input: hash, .. }, Some(input)) = (&mut plan.work, &mut plan.input) {
                let mut request = serde_json::from_str(input.as_str()).expect("this module has written it");
                change(&mut request);
                *input = Text::new(crate::json::sorted_json(&request).expect("it is plain data"));
                *hash = input.hash();
            }
        })
    }

    /// Sets one of the mode's inputs, as a person would type it.
    pub fn input(self, name: &str, value: &str) -> Self {
        self.with_request(|request| _ = request.mode_inputs.insert(name.to_owned(), value.to_owned()))
    }

    /// Limits what the mode's run may spend. Its budget is its own, and not a part of this run's.
    pub fn budget(self, budget: Budget) -> Self {
        self.with_request(|request| request.budget = budget)
    }
}
