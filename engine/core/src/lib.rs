//! The rules of Gatefold, with no I/O, clock or async.
//!
//! A caller turns the machine in a loop:
//!
//! 1. [`State::wants`] lists what the run needs next.
//! 2. The caller finds that out and phrases it as an [`Observation`]. [`prepare`] and [`read_reply`] do the
//!    part that needs texts, since the state holds only their hashes.
//! 3. [`decide`] judges the observation and returns the [`Event`]s to record, or a [`Refusal`].
//!
//! [`State::evolve`] folds recorded events back into the same state, and never judges again.
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

mod address;
mod budget;
mod event;
mod explore;
mod gate;
mod ids;
mod limits;
mod machine;
mod mode;
mod state;
mod step;
mod suggest;
mod template;
mod text;
mod time;
mod tools;
mod usage;

pub use address::Address;
pub use budget::{Budget, BudgetPool, Resource};
pub use event::{
    Brief, CallName, Cause, CollectedFile, Committed, Conversation, Decision, DecodeError, Delay, Denial,
    Ending, Event, Fact, Failure, Grant, Objection, Observation, Origin, Outcome, Policy, Preparation,
    Request, Response, RunEnd, Sight, Staleness, Tool, ToolRequest, Tree, UntrackedChanges, WaitKind, Work,
    WorkflowTool, WorkspaceView,
};
pub use explore::{Breach, Explorer, Seen, Watched};
pub use gate::{Gate, Reading, Unreadable};
pub use ids::{AttemptId, InvalidId, RunId, WaitId};
pub use limits::{Limit, LimitExceeded, Limits};
pub use machine::{RULES_VERSION, Refusal, check_key, decide, intruder, phase_for};
pub use mode::{
    InputError, InputValue, Inputs, Kind, Mode, Phase, Problem, Rights, Route, Rule, Tools, Workflow,
    outcome, spec, variable_name,
};
pub use state::{
    Activity, Apply, Baseline, ClosedWait, Delegation, Due, EndedTask, Fan, Hosting, Lead, Part, Progress,
    RunStatus, Scope, Stage, State, Task, Visit, Wait, Want,
};
pub(crate) use state::{CatchUp, Thread};
pub use step::{Item, item_of, prepare, read_replies, read_reply, read_wave, retell, texts_for};
pub use suggest::suggest;
pub use template::Template;
pub use text::{Hash, Text, Texts};
pub use time::{Time, millis};
pub use tools::{Needs, ToolCall};
pub use usage::{Usage, UsageTotal};
