//! Making calls.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use gatefold_core::{
    Access, AgentReport, AttemptId, Baseline, Budget, Confinement, Failure, Grant, RunId, Text, Time, Tools,
    Tree, Usage, WorkflowTool,
};
use serde::{Deserialize, Serialize};

use crate::{BoxError, CancellationToken};

/// Carries out the calls of `agent` and `run` phases.
///
/// Return a failed call as a [`Report`]; a panic also counts as a failed call. An `Err` means that the
/// executor itself cannot continue: the driver stops, and the next driver calls [`recover`](Self::recover).
#[async_trait]
pub trait Executor: Send + Sync {
    /// Makes an attempt whose intent has just been committed, and enforces its timeout. When `stop` is
    /// cancelled, end the attempt and return only once it has fully stopped. Must not block the thread.
    async fn execute(&self, call: &Call, stop: CancellationToken) -> Result<Report, BoxError>;

    /// Recovers the result of an attempt that an earlier driver started, waiting if it is still running.
    async fn recover(&self, _call: &Call, _stop: CancellationToken) -> Result<Report, BoxError> {
        Ok(Report::failed(Failure::Interrupted, "its driver stopped"))
    }

    /// The attempt's progress so far. Only `usage` and `took` are read, and only while the attempt shares a
    /// budget with others. With None, the attempt's whole [`allowance`](Call::allowance) stays reserved.
    fn progress(&self, _call: &Call) -> Option<Report> {
        None
    }

    /// Replaces the attempt's [`allowance`](Call::allowance) when a shared budget is divided again. An
    /// executor that reports [`progress`](Self::progress) must enforce the new allowance.
    fn set_allowance(&self, _call: &Call, _allowance: Budget) {}

    /// Called once the attempt's report is durable, so that any recovery data can be deleted.
    async fn forget(&self, _call: &Call) {}

    /// Identifies the agent that plays `role`, so that one agent's cached result is not reused for another.
    fn identity(&self, _role: &str) -> String {
        String::new()
    }

    /// Finds out whether a commit of the run's snapshot `tree` would pass the checks that the snapshot has passed.
    #[doc(hidden)]
    async fn check_commit(
        &self,
        _run: &RunId,
        _tree: &str,
        _stop: CancellationToken,
    ) -> Result<Checked, BoxError> {
        Ok(Checked::NotNeeded)
    }
}

/// The result of [`Executor::check_commit`].
#[derive(Clone, Debug)]
pub enum Checked {
    /// The workspace commits exactly the snapshot, or has done so.
    NotNeeded,
    /// The files are no longer the snapshot.
    FilesChanged,
    /// The check, and the text of its failure.
    Done(Box<gatefold_core::CommitCheck>, Option<String>),
}

/// One attempt at a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The run that makes the call.
    pub run: RunId,
    pub(crate) started: Time,
    pub(crate) last_progress: Option<gatefold_core::Hash>,
    /// Which attempt at which call.
    pub attempt: AttemptId,
    /// What to do.
    pub action: Action,
    /// The round that the call's verdict would count as, from 1.
    pub round: u32,
    /// The call's access to the workspace, if the phase specifies it.
    pub tools: Option<Tools>,
    /// The attempt's timeout.
    pub timeout: Option<Duration>,
    /// The attempt's share of the run's remaining budget. An attempt that uses it up should end as
    /// [`Failure::OverBudget`].
    pub allowance: Budget,
    /// The call must not happen twice, so [`Executor::execute`] must not report it as never started if it may
    /// have started.
    pub once: bool,
    /// An edit that is undone before the call ends voids its pass.
    #[doc(hidden)]
    pub is_voided_by_undone_edit: bool,
    /// Other calls may work on the same files meanwhile.
    #[doc(hidden)]
    pub is_concurrent: bool,
    /// A command keeps the user's files and credentials.
    #[doc(hidden)]
    pub as_user: bool,
    /// A `once` command that waits for verdicts on the files.
    #[doc(hidden)]
    pub is_release: bool,
    /// The snapshots that an earlier run's objection stands against, each after its phase.
    #[doc(hidden)]
    pub earlier_objections: Vec<(String, String)>,
    /// The phases whose last verdict was an objection in an earlier run.
    #[doc(hidden)]
    pub still_objecting: Vec<String>,
    /// The goal of the enclosing mode.
    #[doc(hidden)]
    pub goal: Option<Text>,
    #[doc(hidden)]
    pub branch: Option<gatefold_core::Branch>,
    /// The inputs of the enclosing mode.
    pub inputs: BTreeMap<String, String>,
    /// The innermost `for_each` item: a string without quotes, or any other value as JSON.
    pub item: Option<String>,
    /// The tree at the start of the call.
    pub tree: Tree,
    /// The git tree at the start of the run.
    pub base_tree: Option<String>,
    #[doc(hidden)]
    pub baseline: Option<Baseline>,
    /// The name of the worktree that the call works in, if not the run's own files.
    #[doc(hidden)]
    pub worktree: Option<String>,
    /// The diffs that the prompt may name.
    #[doc(hidden)]
    pub part_changes: Vec<gatefold_core::PartChange>,
    /// What is left of the budget of the call's item.
    pub(crate) item_budget: Budget,
    /// The workflow tools that the agent may use. Set only if its role is defined.
    #[doc(hidden)]
    pub workflow_tools: Option<Vec<WorkflowTool>>,
    /// The permissions that people have granted to the call's role.
    pub grants: Vec<Grant>,
    /// The environment variables to withhold from the call.
    pub withheld: Vec<String>,
    /// What a sandbox is to allow it.
    #[doc(hidden)]
    pub access: Access,
    /// Set if it calls an installed agent, to the revision and the texts of its files.
    #[doc(hidden)]
    pub revision: Option<(gatefold_core::Revision, gatefold_core::Texts)>,
    /// The agents that were limited or down, and when each may be tried again.
    #[doc(hidden)]
    pub agents_set_aside: BTreeMap<String, Time>,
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
        /// The full prompt, which is sufficient even in a new conversation.
        prompt: Text,
        /// The [`Report::conversation`] of this visit's last attempt, or of the last call in its named
        /// conversation.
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

/// The report of an attempt. Its serialised form is for an executor's own short-lived files, and may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The attempt's result.
    pub result: CallResult,
    /// The git tree at the end of the attempt. If None, the driver reads the workspace when the result
    /// arrives.
    pub tree: Option<String>,
    /// When `tree` was read.
    #[doc(hidden)]
    pub tree_seen: Option<Time>,
    /// When the reading began. `tree` has every edit from before then.
    #[doc(hidden)]
    pub tree_since: Option<Time>,
    /// Set if the files were watched from the attempt's start until `tree` was read.
    #[doc(hidden)]
    pub undone: Option<UndoneEdits>,
    /// What others have certainly changed during the attempt.
    #[doc(hidden)]
    #[serde(default)]
    pub outside: OutsideEdits,
    /// The attempt's usage.
    pub usage: Option<Usage>,
    /// How long the attempt ran. If None, the time that the driver waited is used.
    pub took: Option<Duration>,
    /// An opaque handle that lets the next attempt continue the same conversation.
    pub conversation: Option<String>,
    /// The sandbox that it ran in.
    #[doc(hidden)]
    pub confinement: Option<Confinement>,
    /// Who made it, if that is worth recording.
    #[doc(hidden)]
    pub agent: Option<AgentReport>,
}

/// The changes during a call that neither of its trees shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UndoneEdits {
    /// The files and folders that were different for a while.
    pub paths: Vec<String>,
    /// Those that may be the call's own output. A name that looks random is a pattern, such as `tests/*.py`.
    pub temporary: Vec<String>,
}

/// Changes during a call that none of the run's calls has made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OutsideEdits {
    /// The files, also those that were put back.
    pub paths: Vec<String>,
    /// Pairs of trees, each of which differs by such changes alone.
    pub trees: Vec<(String, String)>,
}

/// The result of an attempt.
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
    /// A report with only a result.
    pub fn new(result: CallResult) -> Self {
        Self {
            result,
            tree: None,
            tree_seen: None,
            tree_since: None,
            undone: None,
            outside: OutsideEdits::default(),
            usage: None,
            took: None,
            conversation: None,
            confinement: None,
            agent: None,
        }
    }

    /// The report of an attempt that has no result.
    pub fn failed(failure: Failure, detail: impl Into<String>) -> Self {
        Self::new(CallResult::Failed(failure, detail.into()))
    }
}
