//! A run's state: a fold of its events. It holds hashes rather than texts, and no history of steps
//! but an entry for each task of a lead, and for each phase or item that has made a call.

mod artifacts;
mod baseline;
mod delegation;
mod delivery;
mod evolve;
mod fan;
mod follow_up;
mod function;
mod hosting;
mod last_verdict;
mod lead;
mod lookup;
mod objections;
mod outputs;
mod progress;
mod questions;
mod registry;
mod returns;
mod sandbox;
mod stale_passes;
mod wants;
mod worktree;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use baseline::{Apply, Baseline};
pub use delivery::Delivery;
pub use fan::{Fan, Part};
pub(crate) use fan::{Uncommitted, inside};
pub use follow_up::LoggedVerdict;
pub use function::FunctionRecord;
pub use hosting::{Delegation, Hosting};
pub use lead::{EndedTask, Lead, Task};
pub(crate) use outputs::Outputs;
pub use questions::QuestionKey;
pub(crate) use returns::CatchUp;
pub use sandbox::SandboxRecord;
use serde::{Deserialize, Serialize};
pub use stale_passes::StalePass;
pub use wants::{Due, RunStatus, Want};
pub use worktree::{Worktree, WorktreeStage};

use crate::event::{decode_exactly, encode_into};
use crate::{
    Address, Admission, AgentReport, AttemptId, Budget, Delay, Hash, HeldStep, Inputs, MergeRequest, Outcome,
    ProtectedFiles, Response, RunEnd, RunId, Time, Tree, Unreadable, UntrackedChanges, UsageTotal, WaitId,
    WaitKind,
};

/// Raise this whenever a type in this module changes, so that older snapshots are ignored.
const SNAPSHOT_LAYOUT: u32 = 31;

/// The state of a run. The default is a run with no events.
///
/// The model checker clones the state for every step, so the large parts are copy-on-write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub stage: Stage,
    pub rules: u32,
    /// The version of the rules that the run began under.
    pub first_rules: u32,
    /// The outermost mode's name.
    pub mode: String,
    pub definition: Hash,
    pub goal: Hash,
    pub setup: Hash,
    /// The queue whose workers may drive the run.
    pub queue: String,
    /// The `name@version` that the run was started or has continued as. It stays when the run moves to another queue.
    pub registered_as: Option<String>,
    /// The parent run and its task, until the parent has been told that this run ended.
    pub parent: Option<(RunId, Address)>,
    /// The run has or had a parent.
    pub is_child: bool,
    pub labels: BTreeMap<String, String>,
    pub admission: Option<Admission>,
    pub function: FunctionRecord,
    pub started: Time,
    pub updated: Time,
    /// What the outermost mode returned.
    pub outcome: Option<String>,
    /// The text that the outermost mode returned.
    pub output: Option<Hash>,
    /// The phase entered last.
    pub latest: Address,
    /// The active modes, keyed by the visit that each runs in.
    pub scopes: BTreeMap<Address, Arc<Scope>>,
    /// The active visits.
    pub visits: BTreeMap<Address, Arc<Visit>>,
    /// The active visits that have fanned out.
    pub fans: BTreeMap<Address, Fan>,
    /// The active visits that ask for tasks.
    pub leads: BTreeMap<Address, Lead>,
    /// Keyed by the first visit of each part or task.
    pub worktrees: BTreeMap<Address, Arc<Worktree>>,
    /// The keys of the worktrees whose stage is `Dropping`.
    pub(crate) dropping: BTreeSet<Address>,
    pub(crate) merge_queue: worktree::MergeQueue,
    pub(crate) mailbox: lead::Mailbox,
    pub(crate) records: delegation::Records,
    pub(crate) registry: registry::RegistryUse,
    /// An index of the visits that need work, so that a step need not scan thousands of waiting visits.
    pub(crate) busy: BTreeSet<Address>,
    pub(crate) queued: BTreeSet<Address>,
    /// The tasks whose child runs must be started or stopped. There may be too many to list among the busy visits.
    pub(crate) telling: BTreeSet<Address>,
    pub(crate) deadlines: BTreeSet<(Time, WaitId)>,
    pub waits: BTreeMap<WaitId, Wait>,
    pub closed_waits: BTreeMap<WaitId, ClosedWait>,
    /// How many waits the run has opened.
    pub(crate) wait_count: u32,
    /// Verdicts so far, by path, over all entries into each mode.
    pub rounds: BTreeMap<String, u32>,
    pub artifacts: BTreeMap<String, Hash>,
    /// The artifacts whose texts are the Base64 of their bytes.
    pub binary_artifacts: BTreeSet<String>,
    /// The names of artifacts that have capital letters, by their lower case.
    pub(crate) capitalised_artifacts: Arc<BTreeMap<String, String>>,
    /// The visit that wrote each artifact.
    pub(crate) artifact_writers: Arc<BTreeMap<String, Address>>,
    /// A hash that changes with each artifact written. A fan-out changes it only once, at its join.
    pub artifacts_digest: Hash,
    pub usage: UsageTotal,
    pub budget: Budget,
    /// What people have told the agents.
    pub messages: Vec<Hash>,
    pub checkpoints: Vec<String>,
    /// The git tree when the first phase began.
    pub base_tree: Option<String>,
    /// The git tree as the latest call left it, or the latest fan-out found it.
    pub latest_tree: Option<String>,
    pub(crate) edits: baseline::Edits,
    /// When a call last ended, or an artifact was last written.
    #[doc(hidden)]
    pub last_worked: Time,
    pub delivery: Arc<Delivery>,
    pub hosting: Hosting,
    pub sandbox: SandboxRecord,
    /// The agents that were limited or down, and when each may be tried again.
    pub agents_set_aside: BTreeMap<String, Time>,
    /// The agents whose latest failure only a person can mend.
    pub unusable_agents: BTreeSet<String>,
    pub(crate) writing_calls: u64,
    /// The number of events so far, used to order them.
    pub(crate) seq: u64,
    /// The event that last wrote an artifact.
    pub(crate) last_artifact: u64,
    /// For each fan-out that ended with changes that did not pass, the git tree before them. Keyed by mode
    /// and phase.
    pub(crate) leftovers: BTreeMap<(String, String), String>,
    pub(crate) calls_made: returns::CallsMade,
    /// The files that commands may change and put back, since a person has said so.
    pub(crate) rewritten_by_commands: Arc<BTreeSet<String>>,
    /// A driver did the run's latest work, and nobody has added work since.
    pub(crate) was_driven: bool,
}

/// The lifecycle stage of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Unstarted,
    Active,
    /// Cancellation was requested, and the run's calls have not all stopped.
    Cancelling,
    Ready,
    Ended(RunEnd),
}

/// One entry into a mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub mode: String,
    pub goal: Hash,
    pub inputs: Inputs,
    pub phases: BTreeMap<String, Arc<Progress>>,
    /// The text of the latest outcome other than a skip. It becomes the output of the mode.
    pub(crate) output: Option<Hash>,
    /// The tree that the mode's outcome applies to: that of its latest gate, command or approval, or else of
    /// its latest outcome.
    pub(crate) tree: Option<Tree>,
    pub(crate) has_judged: bool,
    /// The last verdict on the files is an objection.
    pub(crate) is_rejected: bool,
    /// How often evidence was refused since the last capped verdict or response from a person.
    pub(crate) refusals: u32,
    pub(crate) threads: BTreeMap<String, Thread>,
    /// The phases that the run left other than by a route, and has not yet returned to.
    pub(crate) returns: BTreeMap<String, returns::Return>,
    /// The phase that sent the run back for evidence, while the run proceeds in order towards it.
    pub(crate) catching_up_to: Option<String>,
    /// The number of the event that ended the last commit of a phase in it, at any depth.
    pub(crate) committed_seq: Option<u64>,
}

/// A named conversation, or the whole exchange of a phase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Thread {
    /// Each prompt and its final reply.
    pub(crate) turns: Vec<(Option<Hash>, Hash)>,
    /// The visit of the last turn. `earlier` has the visits of the other turns.
    pub(crate) latest: Address,
    pub(crate) earlier: Vec<Address>,
    /// The handle with which the last turn's agent can resume the conversation.
    pub(crate) handle: Option<String>,
}

impl Thread {
    /// The key for a phase's exchange. The leading dot cannot clash with a conversation's name.
    pub(crate) fn of_phase(name: &str) -> String {
        format!(".{name}")
    }
}

/// A phase's results so far within a [`Scope`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub visits: u32,
    pub rounds: u32,
    pub extra_rounds: u32,
    pub outcome: Option<Outcome>,
    /// The files that an objection of this phase, or of a phase or a task inside it, stands against.
    pub(crate) objected_to: BTreeSet<Tree>,
    /// The passes that its own outcome does not stand for: its tasks', and those of its nested mode that were stale when that ended.
    pub(crate) passes_inside: Vec<stale_passes::Pass>,
    /// The visit that reached `outcome`.
    pub(crate) judged_at: Option<Address>,
    /// The number of the event that set `outcome`, or that wrote the phase's artifact.
    pub(crate) judged_seq: u64,
    /// The untracked files that the phase's command is known to write.
    pub(crate) outputs: outputs::Outputs,
    /// The untracked changes of the command's last run, if that had to be repeated. The repeat may first go back for evidence.
    pub(crate) earlier_changes: outputs::Outputs,
    /// The parts behind `outcome`, if the phase fanned out.
    pub(crate) parts: Vec<Part>,
    /// The files that the phase has collected.
    pub(crate) files: BTreeSet<String>,
    pub exhausted: bool,
    /// The tree of the outcome before `outcome`.
    pub(crate) earlier_tree: Option<Tree>,
    /// Verdicts in a row whose visits left the tree as they found it, or as it was two rounds before.
    pub(crate) idle_rounds: u32,
    /// The latest visit was caused by another phase's failing verdict.
    pub(crate) sent_back: bool,
}

/// One active entry into a phase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    pub activity: Activity,
    /// Whether its latest call has write tools.
    pub(crate) writes: bool,
    pub feedback: Option<Hash>,
    pub task: Option<Task>,
    /// The revision that the visit is about, or why it could not be read.
    pub(crate) revision: Option<Result<Box<crate::Revision>, Hash>>,
    /// The id of the revision that was installed under that name when it was read.
    pub(crate) replaces: Option<String>,
    /// The visit that `feedback` came from.
    pub(crate) fed_by: Option<Address>,
    /// The visit's position among the parts of its fan-out.
    pub(crate) position: Option<usize>,
    /// The first prompt. `own_prompt` is the same without the engine's additions.
    #[doc(hidden)]
    pub prompt: Option<Hash>,
    pub(crate) own_prompt: Option<Hash>,
    /// The subfolder of the artifact folder whose files are recorded after the call.
    pub collect: Option<String>,
    pub turn: u32,
    pub attempt: u32,
    pub conversation: Option<String>,
    pub(crate) artifact: Option<String>,
    pub(crate) commit_message: Option<Hash>,
    /// The tree at the start of the first attempt.
    pub first_tree: Option<Tree>,
    /// The git tree at the end of the latest attempt.
    pub(crate) left_tree: Option<String>,
    pub(crate) failures: u32,
    /// How many delays that use no attempt there have been in this turn.
    pub rate_limits: u32,
    pub(crate) repairs: u32,
    pub(crate) repair: Option<Repair>,
    /// How often the call was repeated because the files changed.
    pub(crate) repeats: u32,
    /// The files changed during a call without write tools, and a person may have changed them.
    pub(crate) was_edited: bool,
    /// The files that were changed during the call, and ended as they began.
    #[doc(hidden)]
    pub rewritten: BTreeSet<String>,
    /// The files that somebody else has certainly written during the call.
    #[doc(hidden)]
    pub edited_from_outside: BTreeSet<String>,
    /// When the latest attempt began.
    #[doc(hidden)]
    pub called_at: Time,
    /// The untracked changes during the command's current run. `earlier_changes` has those of the run before.
    pub(crate) changes: Option<UntrackedChanges>,
    pub(crate) earlier_changes: outputs::Outputs,
    pub(crate) catch_up: CatchUp,
    /// What the latest wait for protected files held back, and those files.
    pub held: Option<(HeldStep, ProtectedFiles)>,
    /// The agent of the latest attempt, if its executor has said.
    pub(crate) agent: Option<AgentReport>,
    /// Set if the visit redoes an earlier visit's work other than by a route: the number of the event that
    /// abandoned that visit.
    pub(crate) redoes: Option<u64>,
    /// Its nested mode has ended without a verdict on the files.
    pub(crate) is_mode_unjudged: bool,
    /// The tree that its nested mode had last judged when it ended.
    pub(crate) judged_by_mode: Option<Tree>,
    /// An attempt of this visit began, and may have changed files.
    pub has_run: bool,
    /// The outcome of this visit, as opposed to an earlier visit of the phase.
    pub outcome: Option<Outcome>,
}

/// An unreadable reply, for which a verdict is being asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repair {
    pub(crate) earlier: Hash,
    pub(crate) problem: Unreadable,
    /// The tree that the reply applies to.
    pub(crate) tree: Tree,
    /// The files had already changed when the reply arrived.
    pub(crate) saw_change: bool,
}

/// What a [`Visit`] is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    #[default]
    Preparing,
    Calling {
        agent: bool,
        prompt: Option<Hash>,
        round: u32,
        tree: Tree,
    },
    Sleeping {
        delay: Delay,
        until: Time,
    },
    Waiting(WaitId),
    Committing {
        message: Hash,
        tree: Option<Tree>,
    },
    /// Waiting for a host's parent agent to make the call.
    Offered {
        prompt: Option<Hash>,
        tree: Tree,
    },
    /// Waiting for a free slot in a fan-out, or among a function's steps.
    Queued,
    /// A task that is waiting for its sibling tasks to let it begin, or a `merge` phase in the merge queue.
    Held,
    Merging(Box<MergeRequest>),
    /// A function that is asking for tasks.
    Leading,
    /// The task's child run must be started, or asked to stop.
    Telling,
    /// Running a nested mode or the parts of a fan-out, or waiting for its tasks.
    Nested,
    /// Between an observation and the decisions that follow from it, or stopped for good.
    Idle,
}

/// What a visit waits for: a person, a time, a signal or a child run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub at: Address,
    pub kind: WaitKind,
    pub text: Option<Hash>,
    pub tree: Option<Tree>,
    pub deadline: Option<Time>,
}

/// Kept so that a repeated response can be told from a contradicting one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedWait {
    pub kind: WaitKind,
    /// None if the wait expired or was lifted.
    pub response: Option<Response>,
    pub(crate) expired: bool,
    pub(crate) text: Option<Hash>,
}

impl Visit {
    /// Whether the files are unchanged since the visit's latest attempt.
    pub(crate) fn is_unchanged_since_attempt(&self, tree: &Tree) -> bool {
        self.left_tree
            .as_ref()
            .is_none_or(|left| matches!(tree, Tree::Git(now) if now == left))
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.task.as_ref().is_some_and(|task| task.stopping)
    }

    /// Whether nothing has been tried yet, so that `when` still applies.
    pub(crate) fn is_new(&self) -> bool {
        (self.turn, self.attempt) == (1, 1)
    }
}

impl State {
    pub fn budget_left(&self) -> Budget {
        self.budget.minus(self.usage.consumed())
    }

    /// The results so far of the phase that the visit `at` belongs to.
    pub fn progress(&self, at: &Address) -> Option<&Progress> {
        self.scopes
            .get(&at.scope())?
            .phases
            .get(at.phase())
            .map(Arc::as_ref)
    }

    /// The visit that `attempt` belongs to, unless the attempt has been superseded.
    pub fn current(&self, attempt: &AttemptId) -> Option<&Visit> {
        self.visits
            .get(&attempt.at)
            .map(Arc::as_ref)
            .filter(|visit| (visit.turn, visit.attempt) == (attempt.turn, attempt.attempt))
    }

    pub fn snapshot(&self) -> Vec<u8> {
        let mut bytes = snapshot_tag();
        encode_into(&mut bytes, self);
        bytes
    }

    /// None if the snapshot is from another version. The state must then be folded from the events.
    pub fn from_snapshot(bytes: &[u8]) -> Option<Self> {
        decode_exactly(bytes.strip_prefix(snapshot_tag().as_slice())?).ok()
    }
}

fn snapshot_tag() -> Vec<u8> {
    format!("{}/{SNAPSHOT_LAYOUT}\n", env!("CARGO_PKG_VERSION")).into_bytes()
}
