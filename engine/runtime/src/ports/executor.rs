//! Making calls.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use gatefold_core::{
    AttemptId, Baseline, Budget, Failure, Grant, RunId, Text, Time, Tools, Tree, Usage, WorkflowTool,
};
use serde::{Deserialize, Serialize};

use crate::{BoxError, CancellationToken};

/// Carries out the calls of `agent` and `run` phases.
///
/// A call that goes wrong is a [`Report`], and a panic is taken for one. An `Err` means that the executor itself cannot go on: the driver stops,
/// and the next one asks to [`recover`](Self::recover) the call.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Makes an attempt whose intent has just been committed, and holds it to its timeout. Once `stop` is
    /// cancelled it should end the attempt, and report only when all of it has ended. It must not block its thread.
    async fn execute(&self, call: &Call, stop: CancellationToken) -> Result<Report, BoxError>;

    /// Finds out what became of an attempt that an earlier driver began, and waits for it if it is still going.
    async fn recover(&self, _call: &Call, _stop: CancellationToken) -> Result<Report, BoxError> {
        Ok(Report::failed(Failure::Interrupted, "its driver stopped"))
    }

    /// What the attempt has reported so far. Only the `usage` and `took` of it are read, and only while the attempt
    /// shares a budget with others. Without one, all of its [`allowance`](Call::allowance) is kept for it.
    fn progress(&self, _call: &Call) -> Option<Report> {
        None
    }

    /// Replaces the attempt's [`allowance`](Call::allowance), now that more is known of what the others need. An
    /// executor that gives [`progress`](Self::progress) must keep to it.
    fn set_allowance(&self, _call: &Call, _allowance: Budget) {}

    /// The attempt's report is durable, so whatever was kept in order to recover it can go.
    async fn forget(&self, _call: &Call) {}

    /// Tells apart the agents that may play `role`, so that one's cached result is not taken for another's.
    fn identity(&self, _role: &str) -> String {
        String::new()
    }
}

/// One attempt at a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The run that makes it.
    pub run: RunId,
    pub(crate) started: Time,
    /// Which attempt at which call.
    pub attempt: AttemptId,
    /// What to do.
    pub action: Action,
    /// The round that its verdict would be, from 1.
    pub round: u32,
    /// What it may do to the workspace, if the phase says.
    pub tools: Option<Tools>,
    /// How long it may take.
    pub timeout: Option<Duration>,
    /// Its share of what is left of the run's budget. An attempt that uses it up should end as [`Failure::OverBudget`].
    pub allowance: Budget,
    /// It must not happen twice, so [`Executor::execute`] must not report it as never started if it may have been.
    pub once: bool,
    /// The inputs of the mode that it is in.
    pub inputs: BTreeMap<String, String>,
    /// The value of the innermost item that it is for: a string bare, and anything else as JSON.
    pub item: Option<String>,
    /// The tree as it begins.
    pub tree: Tree,
    /// The git tree as the run began.
    pub base_tree: Option<String>,
    #[doc(hidden)]
    pub baseline: Option<Baseline>,
    /// Set if its agent has a role, to the workflow tools that it may use.
    #[doc(hidden)]
    pub workflow_tools: Option<Vec<WorkflowTool>>,
    /// What people have allowed its role.
    pub grants: Vec<Grant>,
    /// The environment variables that it must not be given.
    pub withheld: Vec<String>,
}

impl Call {
    /// The same for all attempts at this call, and different for every other call in the store.
    pub fn idempotency_key(&self) -> String {
        self.attempt.idempotency_key(&self.run, self.started)
    }
}

/// What a [`Call`] does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Action {
    /// Asks an agent.
    #[non_exhaustive]
    Agent {
        /// The role that the agent plays.
        role: String,
        /// All that it needs to know, even in a new conversation.
        prompt: Text,
        /// What the last attempt of this visit, or the last call of its named conversation, reported as that.
        conversation: Option<String>,
        /// The end of `prompt`, which is enough for an agent that can go on in `conversation`.
        news: Option<Text>,
    },
    /// Runs this shell command.
    Command(String),
    /// Calls a closure of a function. An executor of modes never gets one to execute.
    #[doc(hidden)]
    Step,
}

/// How an attempt went. Its serialised form is for an executor's own short-lived files, and may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// What came of it.
    pub result: CallResult,
    /// The git tree as it ended. Without one, the driver looks at the workspace when the result reaches it.
    pub tree: Option<String>,
    /// What it consumed.
    pub usage: Option<Usage>,
    /// How long it ran. Without this, the time that the driver waited for it counts.
    pub took: Option<Duration>,
    /// Whatever lets the next attempt go on in the same conversation.
    pub conversation: Option<String>,
}

/// What came of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CallResult {
    /// An agent's final reply.
    Reply(String),
    /// A command's exit status and output.
    Exit(i32, String),
    /// Why there is no result, and the details for a person.
    Failed(Failure, String),
}

impl Report {
    /// A report that says nothing besides its result.
    pub fn new(result: CallResult) -> Self {
        Self {
            result,
            tree: None,
            usage: None,
            took: None,
            conversation: None,
        }
    }

    /// The report of an attempt that has no result.
    pub fn failed(failure: Failure, detail: impl Into<String>) -> Self {
        Self::new(CallResult::Failed(failure, detail.into()))
    }
}
