//! A run's state: a fold of its events. It holds hashes rather than texts, and no history of steps
//! but an entry for each task of a lead, and for each phase or item that has made a call.

mod artifacts;
mod baseline;
mod delegation;
mod evolve;
mod fan;
mod hosting;
mod lead;
mod lookup;
mod outputs;
mod progress;
mod returns;
mod wants;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::{decode_exactly, encode_into};
use crate::{
    Address, AttemptId, Budget, Delay, Hash, Inputs, Outcome, Response, RunEnd, RunId, Time, Tree,
    Unreadable, UntrackedChanges, UsageTotal, WaitId, WaitKind,
};

pub use baseline::{Apply, Baseline};
pub use fan::{Fan, Part};
pub(crate) use fan::{Uncommitted, inside};
pub use hosting::{Delegation, Hosting};
pub use lead::{EndedTask, Lead, Task};
pub(crate) use outputs::Outputs;
pub(crate) use returns::CatchUp;
pub use wants::{Due, RunStatus, Want};

/// Raise this whenever a type in this module changes, so that older snapshots are ignored.
const SNAPSHOT_LAYOUT: u32 = 9;

/// Where a run stands. The default is a run with no events.
///
/// A search copies it for every move, so the large parts are shared until they change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub stage: Stage,
    pub rules: u32,
    /// The outermost mode's name.
    pub mode: String,
    pub definition: Hash,
    pub goal: Hash,
    pub setup: Hash,
    /// Which workers may drive it.
    pub queue: String,
    /// The run and the task that it is, until they have learnt of its end.
    pub parent: Option<(RunId, Address)>,
    pub started: Time,
    pub updated: Time,
    /// What the outermost mode returned.
    pub outcome: Option<String>,
    /// The text with which it did.
    pub output: Option<Hash>,
    /// The phase entered last.
    pub latest: Address,
    /// The modes under way, each by the visit that it runs in.
    pub scopes: BTreeMap<Address, Arc<Scope>>,
    /// The phases under way.
    pub visits: BTreeMap<Address, Arc<Visit>>,
    /// Those that are under way as several parts.
    pub fans: BTreeMap<Address, Fan>,
    /// Those that ask for tasks.
    pub leads: BTreeMap<Address, Lead>,
    pub(crate) mailbox: lead::Mailbox,
    pub(crate) records: delegation::Records,
    /// The visits that want work done, so that a step need not look at the thousands that may be waiting.
    pub(crate) busy: BTreeSet<Address>,
    pub(crate) queued: BTreeSet<Address>,
    pub(crate) deadlines: BTreeSet<(Time, WaitId)>,
    pub waits: BTreeMap<WaitId, Wait>,
    pub closed_waits: BTreeMap<WaitId, ClosedWait>,
    /// Verdicts so far, by path, over all entries into each mode.
    pub rounds: BTreeMap<String, u32>,
    pub artifacts: BTreeMap<String, Hash>,
    /// The artifacts whose texts are the Base64 of their bytes.
    pub binary_artifacts: BTreeSet<String>,
    /// The visit that wrote each artifact.
    pub(crate) artifact_writers: Arc<BTreeMap<String, Address>>,
    /// Changes with each artifact, but for those of a fan-out only once, with its join.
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
    pub hosting: Hosting,
    pub(crate) writing_calls: u64,
    /// Counts the events, so that two of them can be put in order.
    pub(crate) seq: u64,
    /// The event that last wrote an artifact.
    pub(crate) last_artifact: u64,
    /// By mode and name, the fan-outs that ended with changes that had not passed, and the git tree before those.
    pub(crate) leftovers: BTreeMap<(String, String), String>,
    pub(crate) calls_made: returns::CallsMade,
    /// The run's latest work was done by a driver, and nobody has given it new work since.
    pub(crate) was_driven: bool,
}

/// The life of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Unstarted,
    Active,
    /// Its calls must stop before it counts as cancelled.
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
    /// What the mode holds for: the tree of its latest gate, command or approval, or else of its latest outcome.
    pub(crate) tree: Option<Tree>,
    pub(crate) has_judged: bool,
    /// Refusals of evidence since a cap or a person last bounded the run.
    pub(crate) refusals: u32,
    pub(crate) threads: BTreeMap<String, Thread>,
    /// The phases that the run has left by no route of the mode, until it comes to each again.
    pub(crate) returns: BTreeMap<String, returns::Return>,
    /// The phase that sent the run back for evidence, while the run goes straight on towards it.
    pub(crate) catching_up_to: Option<String>,
}

/// A named conversation, or the whole exchange of a phase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Thread {
    /// Each prompt and its final reply.
    pub(crate) turns: Vec<(Option<Hash>, Hash)>,
    /// The visit of the last turn, and those of the others.
    pub(crate) latest: Address,
    pub(crate) earlier: Vec<Address>,
    /// What lets the agent of the last turn go on from it.
    pub(crate) handle: Option<String>,
}

impl Thread {
    /// No conversation's name begins with a dot.
    pub(crate) fn of_phase(name: &str) -> String {
        format!(".{name}")
    }
}

/// What one phase has come to within a [`Scope`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub visits: u32,
    pub rounds: u32,
    pub extra_rounds: u32,
    pub outcome: Option<Outcome>,
    /// The visit that had that outcome.
    pub(crate) judged_at: Option<Address>,
    /// The event that gave it that outcome, or that wrote its artifact.
    pub(crate) judged_seq: u64,
    /// The untracked files that its command is known to write.
    pub(crate) outputs: outputs::Outputs,
    /// Its parts then, if it fanned out.
    pub(crate) parts: Vec<Part>,
    /// The files that it has collected.
    pub(crate) files: BTreeSet<String>,
    pub exhausted: bool,
    /// Verdicts in a row whose visits left the tree as they found it.
    pub(crate) idle_rounds: u32,
    /// Another phase's verdict that did not pass led to its latest visit.
    pub(crate) sent_back: bool,
}

/// A phase under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Visit {
    pub activity: Activity,
    pub feedback: Option<Hash>,
    pub task: Option<Task>,
    /// The visit whose text that is.
    pub(crate) fed_by: Option<Address>,
    /// Which part of its fan-out it is.
    pub(crate) position: Option<usize>,
    /// Its first prompt, whole and without what the engine put around it.
    #[doc(hidden)]
    pub prompt: Option<Hash>,
    pub(crate) own_prompt: Option<Hash>,
    /// The folder, within that of the artifacts, whose files are to be recorded.
    pub collect: Option<String>,
    pub turn: u32,
    pub attempt: u32,
    pub conversation: Option<String>,
    pub(crate) artifact: Option<String>,
    pub(crate) commit_message: Option<Hash>,
    /// The tree as its first attempt began.
    pub first_tree: Option<Tree>,
    /// The git tree as its latest attempt left it.
    pub(crate) left_tree: Option<String>,
    pub(crate) failures: u32,
    pub(crate) rate_limits: u32,
    pub(crate) repairs: u32,
    pub(crate) repair: Option<Repair>,
    /// How often its call has been made again because the files changed.
    pub(crate) repeats: u32,
    /// The files changed during its call, which has no write tools, and that may have been a person's doing.
    pub(crate) was_edited: bool,
    /// What changed during its command's present run, and during the run before.
    pub(crate) changes: Option<UntrackedChanges>,
    pub(crate) earlier_changes: outputs::Outputs,
    pub(crate) catch_up: CatchUp,
    /// Set if it does an earlier visit's work again by no route of the mode, to the event that gave that visit up.
    pub(crate) redoes: Option<u64>,
    /// An attempt of this visit began, and may have changed files.
    pub has_run: bool,
    /// What this very visit has come to.
    pub outcome: Option<Outcome>,
}

/// An unreadable reply, for which a verdict is being asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repair {
    pub(crate) earlier: Hash,
    pub(crate) problem: Unreadable,
    /// The files that it speaks of.
    pub(crate) tree: Tree,
    /// They had changed by the time that it came.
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
    /// It waits for a host's parent agent to make the call.
    Offered {
        prompt: Option<Hash>,
        tree: Tree,
    },
    /// Its call waits for a place in a fan-out, or among a lead's steps.
    Queued,
    /// It is a task that waits until those beside it let it begin.
    Held,
    /// It asks for tasks.
    Leading,
    /// Its child run must be started, or asked to stop.
    Telling,
    /// It runs a mode or its parts, or it has yielded to its tasks.
    Nested,
    /// Between an observation and the decisions that follow from it, or stopped for good.
    Idle,
}

/// An open request to a person.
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
    /// None if it closed without one.
    pub response: Option<Response>,
    pub(crate) expired: bool,
    pub(crate) text: Option<Hash>,
}

impl Visit {
    /// Nobody has changed the files since its latest attempt.
    pub(crate) fn is_as_left(&self, tree: &Tree) -> bool {
        self.left_tree
            .as_ref()
            .is_none_or(|left| matches!(tree, Tree::Git(now) if now == left))
    }

    /// Nothing has been tried yet, so `when` still has a say.
    pub(crate) fn is_new(&self) -> bool {
        (self.turn, self.attempt) == (1, 1)
    }
}

impl State {
    pub fn budget_left(&self) -> Budget {
        self.budget.minus(self.usage.consumed())
    }

    /// What the phase of the visit `at` has come to so far.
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
