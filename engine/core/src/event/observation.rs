//! What the world can tell the machine.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{
    Address, AttemptId, Budget, CollectedFile, Conversation, Grant, Hash, InputValue, Inputs, Reading,
    Request, RunEnd, RunId, Time, ToolContext, ToolRequest, Usage, WaitId, Work, WorkflowTool,
};

events! {
    /// Something that happened outside the machine. Every text is named by its hash.
    Observation {
        /// Pins all that the run depends on, so that it can go on from its log alone.
        (1, 1) RunStarted {
            rules: u32,
            definition: Hash,
            goal: Hash,
            inputs: Inputs,
            budget: Budget,
            /// What the driver needs in order to drive again, such as its agents. The machine never reads it.
            setup: Hash,
            /// Which workers may drive it.
            queue: String,
        }
        /// A new driver took the run over, from a host if it had one.
        (2, 1) RunResumed { setup: Hash }
        /// The workspace was looked at, and the phase's condition and templates were evaluated.
        (3, 1) PhasePrepared { attempt: AttemptId, view: WorkspaceView, preparation: Preparation }
        (4, 1) CallEnded {
            attempt: AttemptId,
            ending: Ending,
            /// The git tree as the call left it.
            tree: Option<String>,
            usage: Option<Usage>,
            /// How long it ran.
            millis: u64,
            /// Lets the agent go on where it stopped. Only the executor that wrote it can read it.
            conversation: Option<String>,
            /// The result was collected by a later driver than the one that started the call.
            adopted: bool,
            /// No call was made: the result is that of this event of another run.
            reused: Option<(RunId, u64)>,
        }
        /// A back-off or a deadline came due.
        (5, 1) TimerFired { attempt: AttemptId }
        (6, 1) PersonResponded {
            wait: WaitId,
            by: String,
            response: Response,
            /// The answer, the reason or a remark.
            text: Option<Hash>,
            /// The git tree when the person responded.
            tree: Option<String>,
        }
        (7, 1) CancelRequested { by: String }
        /// The explicit end of a run that is ready.
        (8, 1) EndRequested {
            /// The git tree, if agents were at work between the last phase and now.
            tree: Option<String>,
        }
        (9, 1) BudgetRaised { by: String, more: Budget }
        /// A person's message for every agent that is called from now on.
        (10, 1) Told { by: String, text: Hash }
        /// From now on the run waits for a person after each phase with one of these paths.
        (11, 1) CheckpointsSet { after: Vec<String> }
        (12, 1) CommitEnded { attempt: AttemptId, result: Committed }
        /// From now on the parent agent of this conversation makes the run's agent calls, or nobody does.
        (13, 1) HostChanged { by: String, to: Option<Conversation> }
        /// The parent is about to make this call, which leaves the order of the phases.
        (14, 1) OrderLeft { request: ToolRequest, tree: Option<String> }
        (15, 1) ToolRequested {
            request: ToolRequest,
            /// The call's input, as the parent wrote it.
            input: Hash,
            /// The git tree, if the call is for a phase.
            tree: Option<String>,
        }
        /// A subagent call that is for no phase has ended.
        (16, 1) AsideEnded { call: String, failed: bool, text: Hash, usage: Option<Usage> }
        /// The parent hands in the text of a phase that it owns.
        (17, 1) ArtifactSubmitted { call: String, at: Address, ending: Ending, tree: Option<String> }
        /// A person has the last phase of a ready run done again.
        (18, 1) ReopenRequested { by: String }
        /// All that is in the phase's `collect` folder as its call ends.
        (19, 1) FilesCollected { attempt: AttemptId, files: Vec<CollectedFile> }
        /// The events before this one come from that run, up to its event of this number and hash.
        (20, 1) RunForked {
            parent: RunId,
            parent_seq: u64,
            parent_hash: Hash,
            by: String,
            setup: Hash,
            queue: String,
            /// Those events were judged again under another mode, or with other values of these inputs.
            other_mode: bool,
            other_inputs: Vec<String>,
        }
        /// As `RunResumed`, and from now on it belongs to other workers.
        (21, 1) RunMoved { by: String, queue: String, setup: Hash }
        /// A lead that has seen so many of its tasks end asks for one more.
        (22, 1) TaskAsked { at: Address, work: Work, seen: u64 }
        /// Its lead has no use for its result.
        (23, 1) TaskDropped { at: Address }
        /// A lead has seen so many of its tasks end, and asks for nothing more until another does.
        (24, 1) LeadWaited { at: Address, seen: u64 }
        /// A function has returned its value as JSON, or the words of its error.
        (25, 1) LeadReturned { at: Address, failed: bool, output: Hash }
        /// A function's code cannot go on with this run.
        (26, 1) LeadStalled { at: Address, why: Hash }
        /// A value, as JSON, for a task that waits for this name now or later. An id that was seen before is a repeat.
        (27, 1) SignalSent {
            name: String,
            id: Option<String>,
            value: Hash,
            /// Keeps a store from taking two alike, sent in one millisecond, for one commit that is repeated.
            nonce: u64,
        }
        /// The task's run has been started, or asked to stop.
        (28, 1) ChildTold { at: Address, to_stop: bool }
        (29, 1) ChildEnded { at: Address, run: RunId, end: RunEnd, output: Option<Hash> }
        /// This run is the task `task` of that one, which must learn of its end.
        (30, 1) ParentNamed { run: RunId, task: Address }
        (31, 1) ParentInformed { run: RunId }
        /// An agent with a role calls a workflow tool, which is None if there is none of that name. `input` is its JSON.
        (32, 1) ToolCalled { attempt: AttemptId, tool: Option<WorkflowTool>, input: Hash, request: Request, sight: ToolContext }
        (33, 1) GrantRevoked { by: String, grant: Grant }
        /// The value that came from outside for this task, which has ended, is not of the type that its function needs.
        (34, 1) ValueRefused { at: Address }
        /// The events before this one were decided under older rules, and those after it follow this version.
        (35, 1) RulesUpgraded { to: u32 }
        /// All that changed while a command ran. It is recorded only if each could be a cache or a report.
        (36, 1) UntrackedFilesChanged { attempt: AttemptId, changes: UntrackedChanges }
        /// The run that this one was forked from has begun these `once` calls, and the fork does not have them.
        (37, 1) OnceCallsInherited { calls: Vec<CallName> }
        /// The files changed during a call without write tools, in a workspace where a person may be at work.
        (38, 1) EditedMeanwhile { attempt: AttemptId }
        /// The run has changed these files, and its commit does not have them.
        (39, 1) FilesLeftOut { attempt: AttemptId, paths: Vec<String> }
        /// A person's own files, the git tree `before`, are about to become `after`. `of` is the run's tree.
        (40, 1) ApplyBegan { by: String, of: String, before: String, after: String, conflicts: Vec<String> }
        (41, 1) ApplyEnded { after: String }
        /// A person's version takes the place of an artifact, and of its phase's text. The outcome stays as it is.
        (42, 1) ArtifactEdited { by: String, name: String, text: Hash }
    }
}

/// The workspace at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkspaceView {
    /// The hash of all its files, if it has any.
    pub tree: Option<String>,
    pub has_commit: bool,
    /// The file in which agents find the run's changes so far.
    pub diff: Option<String>,
    /// The folder in which the run's artifacts are files.
    pub artifacts: Option<String>,
}

impl WorkspaceView {
    /// A workspace whose files have this hash, and of which nothing else is known.
    pub fn of_tree(tree: impl Into<Option<String>>) -> Self {
        Self {
            tree: tree.into(),
            ..Self::default()
        }
    }
}

/// The difference between two trees, where version control tracks none of the files. Paths are relative to the
/// workspace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UntrackedChanges {
    /// New files. A new folder stands for all that is in it, and ends in `/`.
    pub added: Vec<String>,
    /// Files that were changed or deleted.
    pub modified: Vec<String>,
}

/// Names a call whichever visit, round or run makes it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallName {
    pub phase: CompactString,
    /// The phases, items and tasks that it is inside of, and its own item.
    pub within: Hash,
}

/// What a phase's condition and templates came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preparation {
    /// `when` is false.
    Skip,
    Failed {
        error: Hash,
    },
    Ready {
        /// The prompt, the text to write, the question, a nested mode's goal, or all the parts' texts.
        text: Option<Hash>,
        /// That text without what the engine put around it, if a later phase will be shown it.
        own: Option<Hash>,
        artifact: Option<String>,
        collect: Option<String>,
        commit_message: Option<Hash>,
        /// A nested mode's inputs.
        inputs: Inputs,
    },
    /// The phase fans out. Each part has its key, and the length of its line in `values`.
    Parts {
        values: Option<Hash>,
        parts: Vec<(String, u64)>,
    },
}

/// How an attempt ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// An agent replied, or each agent of a wave. `output` is all the replies, after those that they repair.
    Replied {
        replies: Vec<Hash>,
        output: Hash,
        reading: Reading,
    },
    /// A command ran to its end.
    Exited {
        status: i32,
        output: Hash,
    },
    Failed {
        failure: Failure,
        detail: Hash,
    },
}

/// Why an attempt has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// It reported an error, said nothing, or could not be started.
    Error,
    Timeout,
    /// Something else ended it while it was being watched.
    Killed,
    /// It was stopped on request, or went down with its driver.
    Interrupted,
    /// It was recorded, and is known never to have begun.
    NeverStarted,
    RateLimited {
        until: Option<Time>,
    },
    /// The agent needs a person to log in or to set it up.
    LoggedOut,
    /// It was stopped for having used what was left of the run's budget.
    OverBudget,
    /// Another attempt would fail as well.
    Fatal,
    /// It was stopped for having used its share of a budget that is not spent yet.
    #[doc(hidden)]
    OverShare,
}

/// What came of a request for a git commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Committed {
    /// The commit that has the tree.
    As(String),
    /// The files are no longer those that passed.
    TreeChanged,
    Failed(Hash),
}

/// What a person does about a wait.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Response {
    /// Approves, rejects, or takes another of the phase's choices.
    Decide {
        outcome: String,
    },
    Answer,
    Extend {
        rounds: u32,
    },
    Retry,
    /// Gives the phase an outcome that it did not earn.
    Settle {
        outcome: String,
    },
}

impl Ending {
    /// Whether the attempt began, or may have.
    pub fn has_run(&self) -> bool {
        !matches!(
            self,
            Self::Failed {
                failure: Failure::NeverStarted,
                ..
            }
        )
    }
}

#[doc(hidden)]
impl Response {
    /// Whether it is the phase's outcome, rather than a way to get one.
    pub fn gives_outcome(&self) -> bool {
        !matches!(self, Self::Extend { .. } | Self::Retry)
    }
}

impl Observation {
    /// The end of an attempt of which nothing else is known.
    pub fn lost(attempt: AttemptId, ending: Ending) -> Self {
        let (tree, usage, conversation) = (None, None, None);
        Self::CallEnded {
            attempt,
            ending,
            tree,
            usage,
            millis: 0,
            conversation,
            adopted: false,
            reused: None,
        }
    }

    /// The git tree that was seen with it.
    pub fn tree(&self) -> Option<&str> {
        match self {
            Self::PhasePrepared {
                view: WorkspaceView { tree, .. },
                ..
            }
            | Self::CallEnded { tree, .. }
            | Self::PersonResponded { tree, .. }
            | Self::EndRequested { tree }
            | Self::OrderLeft { tree, .. }
            | Self::ToolRequested { tree, .. }
            | Self::ArtifactSubmitted { tree, .. } => tree.as_deref(),
            _ => None,
        }
    }

    /// The texts that it names. A store must hold them before it holds the observation.
    pub fn texts(&self) -> Vec<Hash> {
        let of_inputs = |inputs: &Inputs| inputs.values().filter_map(InputValue::text).collect::<Vec<_>>();
        match self {
            Self::RunStarted {
                definition,
                goal,
                inputs,
                setup,
                ..
            } => [vec![*definition, *goal, *setup], of_inputs(inputs)].concat(),
            Self::RunResumed { setup: text }
            | Self::RunForked { setup: text, .. }
            | Self::RunMoved { setup: text, .. }
            | Self::LeadReturned { output: text, .. }
            | Self::LeadStalled { why: text, .. }
            | Self::SignalSent { value: text, .. }
            | Self::Told { text, .. }
            | Self::ArtifactEdited { text, .. }
            | Self::ToolRequested { input: text, .. }
            | Self::AsideEnded { text, .. }
            | Self::CommitEnded {
                result: Committed::Failed(text),
                ..
            } => vec![*text],
            Self::PhasePrepared { preparation, .. } => match preparation {
                Preparation::Skip => Vec::new(),
                Preparation::Failed { error } => vec![*error],
                Preparation::Ready {
                    text,
                    own,
                    inputs,
                    commit_message,
                    ..
                } => of_inputs(inputs)
                    .into_iter()
                    .chain(*text)
                    .chain(*own)
                    .chain(*commit_message)
                    .collect(),
                Preparation::Parts { values, .. } => values.iter().copied().collect(),
            },
            Self::CallEnded { ending, .. } | Self::ArtifactSubmitted { ending, .. } => match ending {
                Ending::Replied { replies, output, .. } => [&replies[..], &[*output]].concat(),
                Ending::Exited { output: text, .. } | Ending::Failed { detail: text, .. } => vec![*text],
            },
            Self::FilesCollected { files, .. } => files.iter().map(|file| file.text).collect(),
            Self::PersonResponded { text, .. } | Self::ChildEnded { output: text, .. } => {
                text.iter().copied().collect()
            }
            Self::ToolCalled {
                input,
                request,
                sight,
                ..
            } => {
                let read = match request {
                    Request::Malformed { detail: text } | Request::Ask { text, .. } => vec![*text],
                    Request::Spawn { message, faults, .. } => [*message].into_iter().chain(*faults).collect(),
                    _ => Vec::new(),
                };
                [*input]
                    .into_iter()
                    .chain(read)
                    .chain(sight.files.iter().map(|file| file.text))
                    .collect()
            }
            Self::TaskAsked { work, .. } => work.signature().input.into_iter().collect(),
            Self::TimerFired { .. }
            | Self::RulesUpgraded { .. }
            | Self::UntrackedFilesChanged { .. }
            | Self::OnceCallsInherited { .. }
            | Self::EditedMeanwhile { .. }
            | Self::FilesLeftOut { .. }
            | Self::ApplyBegan { .. }
            | Self::ApplyEnded { .. }
            | Self::GrantRevoked { .. }
            | Self::ValueRefused { .. }
            | Self::TaskDropped { .. }
            | Self::LeadWaited { .. }
            | Self::ChildTold { .. }
            | Self::ParentNamed { .. }
            | Self::ParentInformed { .. }
            | Self::CancelRequested { .. }
            | Self::EndRequested { .. }
            | Self::HostChanged { .. }
            | Self::ReopenRequested { .. }
            | Self::OrderLeft { .. }
            | Self::BudgetRaised { .. }
            | Self::CheckpointsSet { .. }
            | Self::CommitEnded { .. } => Vec::new(),
        }
    }
}
