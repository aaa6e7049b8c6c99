//! Decisions: the events that the state machine derives from observations.

use serde::{Deserialize, Serialize};

use crate::{
    Address, AttemptId, Branch, Budget, CollectedFile, Denial, Grant, Hash, HeldStep, Inputs, MergeRequest,
    Objection, ProtectedFiles, Time, Unreadable, WaitId, Work,
};

events! {
    /// An event derived from observations. Each decision holds enough to be replayed without the mode, and
    /// can be derived again from the observations before it.
    Decision {
        /// A mode began, for the run itself or inside the phase `at`.
        (64, 1) ModeEntered { at: Address, mode: String, goal: Hash, inputs: Inputs }
        (65, 1) ModeEnded { at: Address, outcome: String }
        (66, 1) PhaseEntered { at: Address, origin: Origin, feedback: Option<Hash> }
        (67, 1) PhaseLeft { at: Address }
        /// A phase in `requires` has not passed on the current tree, so the phase `at` did not start.
        (68, 1) EvidenceRefused { at: Address, required: String, because: Staleness }
        /// A call is about to begin. This event is synced to the store first.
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
        /// The visit has an outcome. A verdict also uses a round.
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
        /// A call is retried with its failure count reset, because a person asked or the files changed before
        /// a repaired verdict arrived.
        (78, 1) CallReopened { at: Address, afresh: bool }
        /// The last phase is over, and an explicit end will complete the run.
        (79, 1) RunReady { outcome: String }
        (80, 1) RunEnded { end: RunEnd }
        /// The wait closed without a response, because its cause is gone.
        (81, 1) WaitLifted { at: Address, wait: WaitId }
        (82, 1) CommitRequested { at: Address, message: Hash, tree: Option<Tree> }
        /// The phase is ready for a host's parent agent to start it.
        (83, 1) CallOffered { at: Address, prompt: Option<Hash>, tree: Tree }
        /// The attempt that has just started is this tool call of the parent.
        (84, 1) CallDelegated { attempt: AttemptId, call: String }
        (85, 1) ToolRefused { call: String, because: Objection }
        /// The phase fans out into the parts that its preparation listed.
        (86, 1) FannedOut { at: Address, values: Option<Hash>, parts: Vec<(String, u64)>, concurrency: u32, shared_tree: bool }
        /// The part's outcome is final.
        (87, 1) PartEnded { at: Address }
        (88, 1) PartsEnded { at: Address }
        /// The call waits for a free slot in a fan-out, or among a function's steps.
        (89, 1) CallQueued { at: Address }
        (90, 1) CallDequeued { at: Address }
        /// A conversation of the mode that runs in `scope` has one more turn.
        (91, 1) TurnKept { at: Address, scope: Address, conversation: String, prompt: Option<Hash>, reply: Hash }
        /// The visit receives the output of these earlier visits.
        (92, 1) SourcesRead { at: Address, sources: Vec<Address> }
        /// The fan-out is abandoned, because its evidence is stale.
        (93, 1) PartsAbandoned { at: Address }
        /// The phase's lead may start asking for tasks, or may resume after a stall.
        (94, 1) LeadBegan { at: Address }
        /// The task is cancelled, and ends once its call or its child run has stopped.
        (95, 1) TaskStopping { at: Address }
        /// The task's outcome is final. The lead sees outcomes in the order of these events.
        (96, 1) TaskEnded { at: Address }
        /// The task takes the oldest signal of its name.
        (97, 1) SignalTaken { at: Address }
        /// A tool call created a task. `again` is set if the lead has had the same work done before.
        (98, 1) TaskOpened { at: Address, work: Work, again: bool }
        /// The task starts, because no sibling task blocks it any more.
        (99, 1) TaskBegan { at: Address }
        /// The tool call returns this existing task instead of creating a duplicate.
        (100, 1) TaskReused { at: Address, task: Address }
        /// The lead force-completed the task, which gets this outcome once its call has stopped.
        (101, 1) TaskForced { at: Address, failed: bool }
        (102, 1) ToolDenied { at: Address, because: Denial }
        /// The lead has been shown all its tasks that have ended.
        (103, 1) TasksSeen { at: Address }
        /// The tool call's files were recorded as this bundle.
        (104, 1) BundleBuilt { at: Address, bundle: String, files: Vec<CollectedFile>, tree: Tree }
        /// The lead ended its turn, and sleeps until its tasks need it.
        (105, 1) LeadYielded { at: Address }
        (106, 1) LeadWoken { at: Address }
        /// The lead is in a loop of tool calls without progress, so its call must stop.
        (107, 1) LeadCircles { at: Address }
        (108, 1) Granted { at: Address, grant: Grant }
        /// The run went back for other evidence, and reuses this phase's earlier pass instead of making a new
        /// call.
        (109, 1) ResultKept { at: Address }
        /// The files changed during the call, so the call is repeated on the current files.
        (110, 1) CallRepeated { at: Address }
        /// The visit is about to overwrite another phase's or item's artifact, so the old one is renamed to
        /// `to`.
        (111, 1) ArtifactSetAside { at: Address, name: String, to: String, text: Hash, binary: bool }
        /// The command changed only its own caches and reports, so evidence about the tree `from` also holds
        /// for `to`.
        (112, 1) EvidenceCarried { at: Address, from: Tree, to: Tree }
        /// The step does not happen until a person approves the run's changes to these files.
        (113, 1) HeldForApproval { at: Address, step: HeldStep, files: ProtectedFiles }
        /// Until then, a role that has another agent does not use this one. `needs_person` if waiting will not help.
        (114, 1) AgentSetAside { at: Address, agent: String, until: Time, needs_person: bool }
        /// The function that is being cancelled goes on until it returns.
        (115, 1) CleanUpBegan { at: Address }
        /// A task that had failed or was dropped is open again, at this attempt.
        (116, 1) TaskReopened { at: Address, work: Work, attempt: u32 }
        /// The run forgets its tasks, and goes on with this function and input.
        (117, 1) RunContinued { function: String, input: Hash }
        /// The run ends once the commit that is requested next is on its branch.
        (118, 1) LastCommitDue { at: Address }
        /// The mode that runs inside `at` goes on as this one of the new definition.
        (119, 1) ModeAdopted { at: Address, mode: String, inputs: Inputs }
        /// The phase was edited, so the pass of this visit no longer satisfies `requires`.
        (120, 1) EvidenceVoided { at: Address }
        /// The run ends on files for which this rule of its mode does not hold, so they do not count as passed.
        (121, 1) RuleBroken { rule: String }
        /// Each part of the fan-out gets a worktree and this budget. `lands` if the parts commit on the run's branch.
        (122, 1) WorktreesPlanned { at: Address, after: Vec<Vec<String>>, budget: Budget, lands: bool }
        /// The part or task is about to begin in a worktree at `base`, or else in a copy of the files around it.
        (123, 1) WorktreeOpened { at: Address, name: String, base: Option<Branch> }
        /// The part waits for no other part any more.
        (124, 1) PartReady { at: Address }
        /// The part ends without a result, because a person has dropped it or a part that it needs has not passed.
        (125, 1) PartDropped { at: Address }
        /// A merge is about to begin. This event is synced to the store first.
        (126, 1) MergeRequested { at: Address, request: MergeRequest }
        /// Another part is at the head of the merge queue.
        (127, 1) MergeQueued { at: Address }
        (136, 1) MergeDequeued { at: Address }
        /// The part at the head of the merge queue has landed, or cannot land soon.
        (137, 1) MergeQueueLeft { at: Address }
        /// The run keeps to the revision of the installed agent that this visit has read.
        (140, 1) RevisionPinned { at: Address }
        /// The registry is about to get this change. This event is synced to the store first.
        (141, 1) RegistryChangeDue { at: Address, change: crate::RegistryChange }
        /// A note for this run only.
        (142, 1) NoteStored { at: Address, note: crate::Note }
        /// The visit `to` gets the message in its next prompt.
        (143, 1) MessageQueued { at: Address, to: Address, text: Hash }
    }
}

/// The state of the workspace's files, to which evidence is bound.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    /// The phase is the first, or the next in order.
    Order,
    Route {
        from: String,
        outcome: String,
    },
    /// A later phase requires fresh evidence from this one.
    Required {
        by: String,
    },
    /// A person asked to run the phase again.
    Person,
    /// A host's parent agent took the phases in another order.
    Parent,
    /// The visit is the part of a fan-out at this position, counted from 0.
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
    Outage,
    /// A command with `poll` has no answer yet.
    Poll,
}

/// The result of a visit to a phase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub name: String,
    pub cause: Cause,
    pub passed: bool,
    /// A person settled this phase, or a phase inside it. Such an outcome never satisfies `requires`.
    pub overridden: bool,
    /// The round used, if the outcome is a verdict.
    pub round: Option<u32>,
    pub cap: Option<u32>,
    pub text: Option<Hash>,
    /// The tree that the outcome applies to.
    pub tree: Option<Tree>,
}

impl Outcome {
    /// The snapshot that the outcome is about.
    #[doc(hidden)]
    pub fn git_tree(&self) -> Option<&str> {
        match &self.tree {
            Some(Tree::Git(tree)) => Some(tree),
            _ => None,
        }
    }

    /// Whether the outcome is a verdict that did not pass.
    pub(crate) fn objects(&self) -> bool {
        self.round.is_some() && !self.passed
    }

    pub(crate) fn without_verdict(name: &str, cause: Cause) -> Self {
        Self {
            name: name.to_owned(),
            cause,
            passed: false,
            overridden: false,
            round: None,
            cap: None,
            text: None,
            tree: None,
        }
    }

    /// Whether a nested mode has ended as `done` although its last verdict objects. That is no pass.
    pub fn is_done_over_objection(&self) -> bool {
        self.cause == Cause::NestedMode && self.name == crate::outcome::DONE && !self.passed
    }

    /// Whether the outcome is a judgement of the files. A plain reply, a write or an answer is not.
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
                | Cause::Merge
                | Cause::UnjudgedMode
                | Cause::Report(_)
                | Cause::Published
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
    /// The lead cancelled the task.
    Dropped,
    /// The lead force-completed the task.
    Forced,
    Merge,
    /// A nested mode that no gate, command or approval has judged. Only the state has this; the event says `NestedMode`.
    UnjudgedMode,
    /// What a role without a gate says of its own task, or why that could not be read.
    Report(Option<Unreadable>),
    /// A `once` command has succeeded, and has changed files although it has no write tools.
    Published,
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
    /// An agent that was sent back changed nothing in two rounds in a row, or a lead keeps repeating itself.
    NoProgress,
    /// A person asked for a pause after this phase.
    Checkpoint,
    /// A git commit failed.
    Commit,
    /// A function's code does not match the run's history, or has panicked.
    Stalled,
    Sleep,
    Signal,
    /// A child run has not ended yet.
    Child,
    /// A `once` call has been made before, and the run has come to it again.
    Once,
    /// An earlier part did not pass, and its changes are still in the files that this part would commit.
    Leftovers,
    /// The run has changed a protected file, such as the script of its check.
    Protected,
    /// Too many attempts at a step have died with their process.
    Crashed,
    /// An item has used its own budget.
    ItemBudget,
    /// A part's worktree could not be made, or the parts' commits could not be brought into the run's own files.
    Worktree,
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
