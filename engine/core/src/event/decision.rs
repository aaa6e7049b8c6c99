//! What the machine can conclude.

use serde::{Deserialize, Serialize};

use crate::{
    Address, AttemptId, CollectedFile, Denial, Grant, Hash, Inputs, Objection, Time, Unreadable, WaitId, Work,
};

events! {
    /// A conclusion. Each holds enough to be folded without the mode, and can be derived again from the
    /// observations before it.
    Decision {
        /// A mode began, for the run itself or inside the phase `at`.
        (64, 1) ModeEntered { at: Address, mode: String, goal: Hash, inputs: Inputs }
        (65, 1) ModeEnded { at: Address, outcome: String }
        (66, 1) PhaseEntered { at: Address, origin: Origin, feedback: Option<Hash> }
        (67, 1) PhaseLeft { at: Address }
        /// A phase in `requires` does not vouch for the tree, so the guarded phase `at` did not start.
        (68, 1) EvidenceRefused { at: Address, required: String, because: Staleness }
        /// The intent to call. It is durable before the call begins.
        (69, 1) CallStarted {
            attempt: AttemptId,
            /// None for a command.
            role: Option<String>,
            prompt: Option<Hash>,
            round: u32,
            writes: bool,
            tree: Tree,
        }
        /// The call gets another attempt: at once, or when a delay is over.
        (70, 1) RetryScheduled { at: Address, delay: Option<(Delay, Time)> }
        /// The reply had no verdict, and the agent is asked for one.
        (71, 1) RepairRequested { at: Address, earlier: Hash, problem: Unreadable, tree: Tree }
        /// A gate passed or did not, and the round was counted if there was a verdict.
        (72, 1) OutcomeReached { at: Address, outcome: Outcome }
        (73, 1) ArtifactWritten { at: Address, name: String, text: Hash }
        (74, 1) RoundsExhausted { at: Address, cap: u32 }
        (75, 1) CapRaised { at: Address, rounds: u32 }
        (76, 1) WaitOpened {
            at: Address,
            wait: WaitId,
            kind: WaitKind,
            /// The question, or the output that led to the pause.
            text: Option<Hash>,
            /// The tree that a person is asked about.
            tree: Option<Tree>,
            deadline: Option<Time>,
        }
        (77, 1) WaitExpired { at: Address, wait: WaitId }
        /// A call tries again with its attempts restored, because a person said so or a repair came too late.
        (78, 1) CallReopened { at: Address, afresh: bool }
        /// The last phase is over, and an explicit end will complete the run.
        (79, 1) RunReady { outcome: String }
        (80, 1) RunEnded { end: RunEnd }
        /// The reason for the wait is gone.
        (81, 1) WaitLifted { at: Address, wait: WaitId }
        (82, 1) CommitRequested { at: Address, message: Hash, tree: Option<Tree> }
        /// The phase may start, and it is for a host's parent agent to start it.
        (83, 1) CallOffered { at: Address, prompt: Option<Hash>, tree: Tree }
        /// The attempt that has just started is this tool call of the parent.
        (84, 1) CallDelegated { attempt: AttemptId, call: String }
        (85, 1) ToolRefused { call: String, because: Objection }
        /// The phase goes on as these parts, which are as in its preparation.
        (86, 1) FannedOut { at: Address, values: Option<Hash>, parts: Vec<(String, u64)>, concurrency: u32, shared_tree: bool }
        /// The part's outcome is final.
        (87, 1) PartEnded { at: Address }
        (88, 1) PartsEnded { at: Address }
        /// The call waits for a place in a fan-out.
        (89, 1) CallQueued { at: Address }
        (90, 1) CallDequeued { at: Address }
        /// A conversation of the mode that runs in `scope` has one more turn.
        (91, 1) TurnKept { at: Address, scope: Address, conversation: String, prompt: Option<Hash>, reply: Hash }
        /// The visit is given the output of these earlier ones.
        (92, 1) SourcesRead { at: Address, sources: Vec<Address> }
        /// The fan-out is given up, since its evidence has gone stale.
        (93, 1) PartsAbandoned { at: Address }
        /// The phase's lead may ask for tasks, also again after it has stalled.
        (94, 1) LeadBegan { at: Address }
        /// The task is not wanted any more, and ends once its call or its run has stopped.
        (95, 1) TaskStopping { at: Address }
        /// The task's outcome is final, and is the next that its lead sees.
        (96, 1) TaskEnded { at: Address }
        /// The task takes the oldest signal of its name.
        (97, 1) SignalTaken { at: Address }
        /// A tool call makes a task. `again` is set if its lead has had the same work done before.
        (98, 1) TaskOpened { at: Address, work: Work, again: bool }
        /// No task beside it stands in its way any more.
        (99, 1) TaskBegan { at: Address }
        /// The caller gets this task, which exists, in place of a new one.
        (100, 1) TaskReused { at: Address, task: Address }
        /// The task has this outcome once its call has stopped.
        (101, 1) TaskForced { at: Address, failed: bool }
        (102, 1) ToolDenied { at: Address, because: Denial }
        /// The lead has been shown all its tasks that have ended.
        (103, 1) TasksSeen { at: Address }
        /// The files of the tool call are this bundle.
        (104, 1) BundleBuilt { at: Address, bundle: String, files: Vec<CollectedFile>, tree: Tree }
        /// The lead's turn is over, and its tasks are not.
        (105, 1) LeadYielded { at: Address }
        (106, 1) LeadWoken { at: Address }
        /// The lead's call must stop, since it makes no progress.
        (107, 1) LeadCircles { at: Address }
        (108, 1) Granted { at: Address, grant: Grant }
        /// The run has gone back for other evidence, and the phase's earlier pass stands in place of a new call.
        (109, 1) ResultKept { at: Address }
        /// The files changed while the command ran, so it runs again on the files as they now are.
        (110, 1) CallRepeated { at: Address }
        /// The visit is about to take the name of another phase's or item's artifact, which is kept as `to`.
        (111, 1) ArtifactSetAside { at: Address, name: String, to: String, text: Hash, binary: bool }
        /// The command has changed only its own caches and reports, so what held for the files before it still holds.
        (112, 1) EvidenceCarried { at: Address, from: Tree, to: Tree }
    }
}

/// The state of the workspace's files, to which evidence is bound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tree {
    Git(String),
    /// Outside git, the number of writing calls so far.
    Writes(u64),
}

/// How the run came to a phase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// It comes first, or next.
    Order,
    Route {
        from: String,
        outcome: String,
    },
    /// A later phase needs fresh evidence from it.
    Required {
        by: String,
    },
    /// A person had it run again.
    Person,
    /// A host's parent agent took the phases in another order.
    Parent,
    /// It is the part at this position, from 0, of a fan-out.
    Part(u64),
}

/// Why a required phase does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Staleness {
    NotPassed,
    TreeChanged,
    Overridden,
}

/// Why a call waits before its next attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delay {
    /// The last attempt failed, and counts against `attempts`.
    BackOff,
    RateLimit,
}

/// What a visit to a phase came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub name: String,
    pub cause: Cause,
    pub passed: bool,
    /// A person settled it, or a phase inside it. It then never satisfies `requires`.
    pub overridden: bool,
    /// The round that it used, if it is a verdict.
    pub round: Option<u32>,
    pub cap: Option<u32>,
    pub text: Option<Hash>,
    /// The tree that it speaks of.
    pub tree: Option<Tree>,
}

impl Outcome {
    /// Whether it is a verdict that did not pass.
    pub(crate) fn objects(&self) -> bool {
        self.round.is_some() && !self.passed
    }

    /// A plain reply, a write or an answer says nothing about the files, whichever they were at the time.
    pub fn judges_files(&self) -> bool {
        let is_judgement = !matches!(
            self.cause,
            Cause::Reply
                | Cause::Written
                | Cause::Parts { judged: false }
                | Cause::Returned
                | Cause::Dropped
                | Cause::Forced
                | Cause::Deadline
        ) && self.name != crate::outcome::ANSWERED;
        self.round.is_some() && is_judgement
    }
}

/// Where an outcome came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Reply,
    Marker {
        line: u32,
    },
    Unreadable(Unreadable),
    Exit {
        status: i32,
    },
    Written,
    Person,
    Deadline,
    NestedMode,
    Condition,
    Template,
    Attempts,
    /// A call without write tools changed the tree.
    ForbiddenWrite,
    Override,
    Veto,
    /// The join of a fan-out, and whether any of its parts judged the files.
    Parts {
        judged: bool,
    },
    /// A function returned.
    Returned,
    Signal,
    ChildRun,
    /// Its lead dropped it.
    Dropped,
    /// Its lead ended it.
    Forced,
}

/// What a visit waits for. All but `Sleep`, `Signal` and `Child` need a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitKind {
    Approval,
    Question,
    /// The phase has no rounds left.
    Exhausted,
    Error,
    /// A `once` call may or may not have had its effect.
    InDoubt,
    /// The agent is not logged in.
    Login,
    /// An outcome has no route, or is routed to `pause`.
    Paused,
    /// Required evidence keeps going stale, the files keep changing while a command runs, or they changed between a
    /// pass and its commit.
    Stale,
    /// The run has used its money, its tokens or its time.
    Budget,
    /// An agent that was sent back to its work has changed nothing twice running, or a lead keeps repeating itself.
    NoProgress,
    /// A person asked for a pause after this phase.
    Checkpoint,
    /// A git commit failed.
    Commit,
    /// A function's code does not fit the run, or has panicked.
    Stalled,
    Sleep,
    Signal,
    /// Another run.
    Child,
    /// A `once` call has been made before, and the run has come to it again.
    Once,
    /// An earlier part did not pass, and its changes are still in the files that this part would commit.
    Leftovers,
}

impl std::fmt::Display for WaitKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunEnd {
    Completed,
    Failed,
    Cancelled,
}

impl std::fmt::Display for RunEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
