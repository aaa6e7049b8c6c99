//! The rules of Gatefold, with no I/O, clock or async.
//!
//! A caller drives the state machine in a loop:
//!
//! 1. [`State::wants`] lists what the run needs next.
//! 2. The caller finds that out and phrases it as an [`Observation`]. [`prepare`] and [`read_reply`] do the
//!    part that needs texts, since the state holds only their hashes.
//! 3. [`decide`] judges the observation and returns the [`Event`]s to record, or a [`Refusal`].
//!
//! [`State::evolve`] replays recorded events into the same state, without applying any rule again.
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

mod budget;
mod event;
mod explore;
mod gate;
mod machine;
mod mode;
pub mod outcome;
mod queue;
mod registry;
pub mod spec;
mod state;
mod step;
mod suggest;
mod template;
mod tools;
mod values;
mod visit;

pub use budget::usage::{Usage, UsageTotal};
pub use budget::{Budget, Resource};
pub use event::{
    AgentProgram, AgentReport, AgentSchedule, Branch, BranchCommit, CallName, Capabilities, Cause,
    CollectedFile, CommitCheck, Committed, Confinement, Conversation, CredentialName, Decision, DecodeError,
    Delay, Denial, Denied, EarlierObjection, EarlierRun, Ending, Event, Fact, Failure, Grant, HeldStep,
    Inheritance, Inspection, LastVerdict, MergeRequest, MergeSource, MergedFiles, Note, Objection,
    Observation, Origin, Outcome, Policy, Preparation, Proposal, ProtectedFiles, RegistryChange, Request,
    Response, Revision, RunEnd, SandboxDenial, Staleness, TaskSignature, Tool, ToolContext, ToolRequest,
    Tree, UntrackedChanges, WaitKind, Work, WorkflowTool, WorkspaceView,
};
pub use explore::{Breach, Count, Counter, Explorer, Fingerprint, Seen, Watched};
pub use gate::{Gate, Reading, Unreadable};
pub use machine::{
    RULES_VERSION, Refusal, check_key, decide, is_release, is_voided_by_undone_edit, phase_for, self_reviewer,
};
pub use mode::{
    Access, INSTALLED, InputError, Kind, Mode, ModeChanges, NOT_YET, Phase, PhaseName, Rights, Route, Rule,
    TaskSpec, Workflow, check_protect_pattern, host_matches,
};
pub use queue::{Admission, Occupancy, QueueLimits, Room};
pub use registry::{AgentHistory, Author, Recorded, Registry, RegistryEntry};
pub use spec::Tools;
pub use spec::problem::Problem;
pub use state::{
    Activity, Apply, Baseline, ClosedWait, Delegation, Delivery, Due, EndedTask, Fan, FunctionRecord,
    Hosting, Lead, LoggedVerdict, Part, Progress, QuestionKey, RunStatus, SandboxRecord, Scope, Stage,
    StalePass, State, Task, Visit, Wait, Want, Worktree, WorktreeStage,
};
pub(crate) use state::{CatchUp, Thread};
pub use step::{
    BudgetPool, RevisionToRead, output_file, prepare, read_recorded, read_reply, read_wave, render_history,
    revision_to_read,
};
pub use suggest::suggest;
pub use template::Template;
pub use tools::{Needs, Outside, ToolCall, plan_artifact};
pub use values::address::Address;
pub use values::ids::{AttemptId, InvalidId, RunId, WaitId};
pub use values::input::{InputValue, Inputs, variable_name};
pub use values::limits::{Limit, LimitExceeded, Limits};
pub use values::text::{Hash, Text, Texts, bare};
pub use values::time::{Time, millis};
pub use visit::items::{Item, item_of};
pub use visit::{PartChange, changes_read, texts_for};
