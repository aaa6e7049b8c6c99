//! Observations: the events that come from outside the state machine.

use std::collections::BTreeMap;

use super::{
    AgentReport, CallName, Committed, Ending, Preparation, Response, UntrackedChanges, WorkspaceView,
};
use crate::{
    Address, AttemptId, Branch, BranchCommit, Budget, CollectedFile, Confinement, Conversation, EarlierRun,
    Grant, Hash, InputValue, Inputs, Inspection, MergedFiles, ModeChanges, Request, RunEnd, RunId, Time,
    ToolContext, ToolRequest, Usage, WaitId, Work, WorkflowTool,
};

events! {
    /// Something that happened outside the machine. Every text is named by its hash.
    Observation {
        /// Pins everything that the run depends on, so that it can be resumed from its log alone.
        (1, 1) RunStarted {
            rules: u32,
            definition: Hash,
            goal: Hash,
            inputs: Inputs,
            budget: Budget,
            /// The settings that a driver needs to resume the run, such as its agents. The machine never
            /// reads them.
            setup: Hash,
            /// The queue whose workers may drive the run.
            queue: String,
        }
        /// A new driver took the run over, from a host if it had one.
        (2, 1) RunResumed { setup: Hash }
        /// The workspace was snapshotted, and the phase's condition and templates were evaluated.
        (3, 1) PhasePrepared { attempt: AttemptId, view: WorkspaceView, preparation: Preparation }
        (4, 1) CallEnded {
            attempt: AttemptId,
            ending: Ending,
            /// The git tree as the call left it.
            tree: Option<String>,
            usage: Option<Usage>,
            /// The duration of the attempt.
            millis: u64,
            /// A handle for resuming the agent's conversation. It is opaque to all but the executor that
            /// wrote it.
            conversation: Option<String>,
            /// The result was collected by a later driver than the one that started the call.
            adopted: bool,
            /// Set on a cache hit: the run, and the number of its event, whose result was reused.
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
        /// The parent agent is about to make this call, which departs from the order of the phases.
        (14, 1) OrderLeft { request: ToolRequest, tree: Option<String> }
        (15, 1) ToolRequested {
            request: ToolRequest,
            /// The call's input, as the parent wrote it.
            input: Hash,
            /// The git tree, if the call is for a phase.
            tree: Option<String>,
        }
        /// A subagent call that belongs to no phase has ended.
        (16, 1) AsideEnded { call: String, failed: bool, text: Hash, usage: Option<Usage> }
        /// The parent agent submits the text of a phase that it owns.
        (17, 1) ArtifactSubmitted { call: String, at: Address, ending: Ending, tree: Option<String> }
        /// A person asks to repeat the last phase of a ready run.
        (18, 1) ReopenRequested { by: String }
        /// The files in the phase's `collect` folder at the end of its call.
        (19, 1) FilesCollected { attempt: AttemptId, files: Vec<CollectedFile> }
        /// The events before this one were copied from the run `parent`, up to its event `parent_seq`.
        (20, 1) RunForked {
            parent: RunId,
            parent_seq: u64,
            parent_hash: Hash,
            by: String,
            setup: Hash,
            queue: String,
            /// The copied events were decided again under another mode, or with other values of these inputs.
            other_mode: bool,
            other_inputs: Vec<String>,
        }
        /// Like `RunResumed`, but also moves the run to another queue.
        (21, 1) RunMoved { by: String, queue: String, setup: Hash }
        /// A lead asks for a task, after seeing `seen` of its tasks end.
        (22, 1) TaskAsked { at: Address, work: Work, seen: u64 }
        /// The lead no longer needs the task's result.
        (23, 1) TaskDropped { at: Address }
        /// A lead has seen `seen` of its tasks end, and blocks until another one ends.
        (24, 1) LeadWaited { at: Address, seen: u64 }
        /// A function returned its value as JSON, or its error message.
        (25, 1) LeadReturned { at: Address, failed: bool, output: Hash }
        /// A function's code cannot continue this run.
        (26, 1) LeadStalled { at: Address, why: Hash }
        /// A JSON value for a task that waits for this name now or later. Signals are deduplicated by `id`.
        (27, 1) SignalSent {
            name: String,
            id: Option<String>,
            value: Hash,
            /// Distinguishes identical signals sent in the same millisecond, which a store would otherwise
            /// treat as one retried commit.
            nonce: u64,
        }
        /// The task's child run has been started, or asked to stop.
        (28, 1) ChildTold { at: Address, to_stop: bool }
        (29, 1) ChildEnded { at: Address, run: RunId, end: RunEnd, output: Option<Hash> }
        /// This run is a child run: it is the task `task` of `run`, which must be notified when this run
        /// ends.
        (30, 1) ParentNamed { run: RunId, task: Address }
        (31, 1) ParentInformed { run: RunId }
        /// An agent with a role calls a workflow tool. `tool` is None for an unknown name, and `input` is
        /// JSON.
        (32, 1) ToolCalled { attempt: AttemptId, tool: Option<WorkflowTool>, input: Hash, request: Request, sight: ToolContext }
        (33, 1) GrantRevoked { by: String, grant: Grant }
        /// The function cannot deserialize the value that this ended task received from outside.
        (34, 1) ValueRefused { at: Address }
        /// The events before this one were decided under older rules, and those after it follow this version.
        (35, 1) RulesUpgraded { to: u32 }
        /// The files that changed while a command ran. Recorded only if each could be a cache or a report.
        (36, 1) UntrackedFilesChanged { attempt: AttemptId, changes: UntrackedChanges }
        /// A run that is related to this one by forking began these `once` calls, which are not in this run's log.
        (37, 1) OnceCallsInherited { calls: Vec<CallName> }
        /// The files changed during a call without write tools, in a workspace that a person may be editing.
        (38, 1) EditedMeanwhile { attempt: AttemptId }
        /// The run has changed these files, and its commit does not have them.
        (39, 1) FilesLeftOut { attempt: AttemptId, paths: Vec<String> }
        /// The run's changes are about to be applied to a person's files, turning the git tree `before` into
        /// `after`. `of` is the run's tree.
        (40, 1) ApplyBegan { by: String, of: String, before: String, after: String, conflicts: Vec<String> }
        (41, 1) ApplyEnded { after: String }
        /// A person's edit replaces an artifact and its phase's text. The outcome does not change.
        (42, 1) ArtifactEdited { by: String, name: String, text: Hash }
        /// The call that is about to be recorded as ended ran in a sandbox. A call without this event did not.
        (43, 1) CallConfined { attempt: AttemptId, confinement: Confinement }
        /// Replaces what is known about the run's change. It comes before the observation that has the new tree.
        (44, 1) ChangeInspected { inspection: Inspection }
        /// Which agent made the call that is about to be recorded as ended. It is recorded only if the role has several
        /// agents, or if the agent's own program denied it a tool.
        (45, 1) AgentReported { attempt: AttemptId, report: AgentReport }
        /// A person ends every delay before a retry, and lets every agent be tried again.
        (46, 1) DelaysEnded { by: String }
        /// How many of this step's attempts may die with their process, if that is not the default.
        (47, 1) CrashLimitSet { at: Address, crashes: u32 }
        /// Several ended tasks were at hand after `seen` had ended, and the function took this one's result.
        (48, 1) ResultPicked { at: Address, seen: u64 }
        /// From here on, the function takes the new branch of this name.
        (49, 1) PatchApplied { at: Address, name: String }
        /// A function asks to begin again as this `name@version`, with this JSON as its input.
        (50, 1) LeadContinued { at: Address, function: String, input: Hash }
        /// The error that a function is about to return, as JSON, and the key of the task that it is from.
        (51, 1) FaultNamed { at: Address, fault: Hash, key: Option<String> }
        /// Reopens the run of a function that has failed or was cancelled.
        (52, 1) RetryRequested { by: String }
        /// Cancels the run without letting its function clean up.
        (53, 1) KillRequested { by: String }
        /// JSON that the step's next attempt can read.
        (54, 1) ProgressReported { attempt: AttemptId, value: Hash }
        (55, 1) StreamItemAdded { attempt: AttemptId, stream: String, value: Hash }
        /// What a step has used since its last report.
        (56, 1) UsageReported { attempt: AttemptId, usage: Usage }
        /// The run does no work until this queue admits it. A higher priority goes first.
        (57, 1) RunQueued { queue: String, priority: i16 }
        /// The run counts against its queue's rate limit until this time.
        (58, 1) RunAdmitted { counts_until: Time }
        (59, 1) RunLabelled { labels: BTreeMap<String, String> }
        /// The run's next commit goes on this branch.
        (60, 1) BranchChosen { branch: Branch }
        (61, 1) BranchMoved { to: BranchCommit }
        /// The run follows up on another, which has ended.
        (62, 1) RunFollows { earlier: EarlierRun }
        (63, 1) FollowUpStarted { by: String, run: RunId }
        /// The run goes on under another definition. `changes` says how that differs from the one before.
        (128, 1) ModeReplaced { by: String, definition: Hash, inputs: Inputs, changes: ModeChanges }
        /// An SSH signature of the response that is about to be recorded.
        (129, 1) ResponseSigned { wait: WaitId, signature: String }
        /// The worktree that the visit needs could not be made or read.
        (130, 1) WorktreeFailed { attempt: AttemptId, error: Hash }
        /// As `ChangeInspected`, for the worktree of the part or task `at`.
        (131, 1) WorktreeInspected { at: Address, inspection: Inspection }
        /// Without `files` the merge has failed. `text` says why, or names the conflicts.
        (132, 1) MergeEnded { attempt: AttemptId, files: Option<MergedFiles>, text: Option<Hash> }
        /// A person adds an item to the fan-out `at`. It waits for the items in `after`.
        (133, 1) ItemAdded { by: String, at: Address, key: String, after: Vec<String>, value: Hash }
        (134, 1) ItemsDropped { by: String, at: Address, keys: Vec<String> }
        (135, 1) ItemBudgetRaised { by: String, at: Address, more: Budget }
        /// The revision that the phase which is about to be prepared is about, or why there is none. `installed` is the id of
        /// the one that the registry has under that name.
        (138, 1) RevisionRead { attempt: AttemptId, found: Result<Box<crate::Revision>, Hash>, installed: Option<String> }
        /// The registry has the change that this event of the run asked for.
        (139, 1) RegistryUpdated { event: u64 }
        /// These files were changed during the call, and have the same content after it as before.
        (144, 1) FilesRewritten { attempt: AttemptId, paths: Vec<String> }
        /// Somebody else has written these files during the call. Each pair of `trees` differs by such edits alone.
        (145, 1) EditedFromOutside { attempt: AttemptId, paths: Vec<String>, trees: Vec<(String, String)> }
        (146, 1) CommitChecked { check: crate::CommitCheck }
        /// The run and its children are about to be deleted, so it can no longer be reopened.
        (147, 1) DeletionBegan {}
        (148, 1) HistoryInherited { history: crate::Inheritance }
    }
}

impl Observation {
    /// A `CallEnded` with no tree, usage or duration.
    pub fn lost(attempt: AttemptId, ending: Ending) -> Self {
        Self::CallEnded {
            attempt,
            ending,
            tree: None,
            usage: None,
            millis: 0,
            conversation: None,
            adopted: false,
            reused: None,
        }
    }

    /// A `PersonResponded` that asks for another try, with no text or tree.
    #[doc(hidden)]
    pub fn retry(wait: WaitId, by: &str) -> Self {
        Self::PersonResponded {
            wait,
            by: by.to_owned(),
            response: Response::Retry,
            text: None,
            tree: None,
        }
    }

    /// The git tree recorded with this observation.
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
            Self::MergeEnded { files, .. } => files.as_ref().map(|files| files.tree.as_str()),
            _ => None,
        }
    }

    /// That tree, and those that only set an outside edit apart.
    #[doc(hidden)]
    pub fn trees(&self) -> impl Iterator<Item = &str> {
        let pairs = match self {
            Self::EditedFromOutside { trees, .. } => trees.as_slice(),
            _ => &[],
        };
        self.tree()
            .into_iter()
            .chain(pairs.iter().flat_map(|(before, after)| [before.as_str(), after]))
    }

    /// The texts that this observation refers to. They must be stored before the observation is.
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
            | Self::LeadContinued { input: text, .. }
            | Self::FaultNamed { fault: text, .. }
            | Self::ProgressReported { value: text, .. }
            | Self::StreamItemAdded { value: text, .. }
            | Self::Told { text, .. }
            | Self::WorktreeFailed { error: text, .. }
            | Self::ItemAdded { value: text, .. }
            | Self::ArtifactEdited { text, .. }
            | Self::ToolRequested { input: text, .. }
            | Self::AsideEnded { text, .. }
            | Self::CommitEnded {
                result: Committed::Failed(text),
                ..
            } => vec![*text],
            Self::CommitChecked { check } => Vec::from_iter(check.failure),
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
                Preparation::Parts { values, .. } | Preparation::Worktrees { values, .. } => {
                    values.iter().copied().collect()
                }
            },
            Self::CallEnded { ending, .. } | Self::ArtifactSubmitted { ending, .. } => match ending {
                Ending::Replied { replies, output, .. } => [&replies[..], &[*output]].concat(),
                Ending::Exited { output: text, .. } | Ending::Failed { detail: text, .. } => vec![*text],
            },
            Self::FilesCollected { files, .. } => files.iter().map(|file| file.text).collect(),
            Self::PersonResponded { text, .. }
            | Self::MergeEnded { text, .. }
            | Self::ChildEnded { output: text, .. } => text.iter().copied().collect(),
            Self::ToolCalled {
                input,
                request,
                sight,
                ..
            } => [*input]
                .into_iter()
                .chain(request.texts())
                .chain(sight.files.iter().map(|file| file.text))
                .collect(),
            Self::RevisionRead { found, .. } => match found {
                Ok(revision) => revision.texts().into_iter().collect(),
                Err(why) => vec![*why],
            },
            Self::RunFollows { earlier } => vec![earlier.account],
            Self::ModeReplaced {
                definition, inputs, ..
            } => [vec![*definition], of_inputs(inputs)].concat(),
            Self::TaskAsked { work, .. } => work.signature().input.into_iter().collect(),
            Self::TimerFired { .. }
            | Self::RulesUpgraded { .. }
            | Self::UntrackedFilesChanged { .. }
            | Self::OnceCallsInherited { .. }
            | Self::EditedMeanwhile { .. }
            | Self::FilesRewritten { .. }
            | Self::EditedFromOutside { .. }
            | Self::FilesLeftOut { .. }
            | Self::CallConfined { .. }
            | Self::ChangeInspected { .. }
            | Self::AgentReported { .. }
            | Self::DelaysEnded { .. }
            | Self::CrashLimitSet { .. }
            | Self::ResultPicked { .. }
            | Self::PatchApplied { .. }
            | Self::RetryRequested { .. }
            | Self::KillRequested { .. }
            | Self::DeletionBegan { .. }
            | Self::HistoryInherited { .. }
            | Self::UsageReported { .. }
            | Self::RunQueued { .. }
            | Self::RunAdmitted { .. }
            | Self::RunLabelled { .. }
            | Self::BranchChosen { .. }
            | Self::BranchMoved { .. }
            | Self::FollowUpStarted { .. }
            | Self::ResponseSigned { .. }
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
            | Self::WorktreeInspected { .. }
            | Self::ItemsDropped { .. }
            | Self::ItemBudgetRaised { .. }
            | Self::RegistryUpdated { .. }
            | Self::CommitEnded { .. } => Vec::new(),
        }
    }
}
