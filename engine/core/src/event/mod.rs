//! The events of a run's log.
//!
//! Stored events are positional. Once a payload is released, its fields, and the variants of every enum that
//! it holds, keep their order for ever. New variants go last, and a changed payload is a new version.

#[macro_use]
mod codec;
mod attempt;
mod decision;
mod delivery;
mod hosted;
mod merge;
mod observation;
mod registry;
mod sandbox;
mod task;
mod tool;

pub use attempt::{
    AgentReport, CallName, Committed, Ending, Failure, Preparation, Response, UntrackedChanges, WorkspaceView,
};
pub use codec::DecodeError;
pub(crate) use codec::{decode_exactly, encode_into};
pub use decision::{Cause, Decision, Delay, Origin, Outcome, RunEnd, Staleness, Tree, WaitKind};
pub use delivery::{
    Branch, BranchCommit, CommitCheck, EarlierObjection, EarlierRun, Inheritance, LastVerdict,
};
pub use hosted::{Conversation, Objection, Tool, ToolRequest};
pub use merge::{MergeRequest, MergeSource, MergedFiles};
pub use observation::Observation;
pub use registry::{
    AgentProgram, AgentSchedule, Capabilities, CredentialName, Note, Proposal, RegistryChange, Revision,
};
pub use sandbox::{Confinement, Denied, HeldStep, Inspection, ProtectedFiles, SandboxDenial};
use serde::Serialize;
pub use task::{Policy, TaskSignature, Work};
pub use tool::{CollectedFile, Denial, Grant, Request, ToolContext, WorkflowTool};

use crate::{Address, Hash, Time};

/// One entry of a run's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// When the observation was made. Its decisions carry the same time.
    pub time: Time,
    pub fact: Fact,
}

impl Event {
    /// The same for an event and for its copy in a fork, even if the fork has read a reply through another gate.
    pub fn identity(&self) -> Hash {
        match &self.fact {
            Fact::Observed(Observation::CallEnded { attempt, .. }) => {
                Hash::of(format!("{} {attempt:?}", self.time.0).as_bytes())
            }
            _ => Hash::of(&self.encode()),
        }
    }
}

/// The content of an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Fact {
    /// An event from outside the state machine.
    Observed(Observation),
    /// An event that the state machine derived from the preceding observation.
    Decided(Decision),
}

impl Fact {
    /// The texts that this event adds to the log. A decision adds none: it refers only to texts of
    /// observations.
    pub fn texts(&self) -> Vec<Hash> {
        if let Self::Observed(observation) = self {
            observation.texts()
        } else {
            Vec::new()
        }
    }

    /// The visit that an event is about, if it names one.
    pub fn address(&self) -> Option<&Address> {
        use Decision as D;
        use Observation as O;
        let at = match self {
            Self::Observed(
                O::PhasePrepared { attempt, .. }
                | O::CallEnded { attempt, .. }
                | O::TimerFired { attempt }
                | O::ToolCalled { attempt, .. }
                | O::FilesCollected { attempt, .. }
                | O::UntrackedFilesChanged { attempt, .. }
                | O::EditedMeanwhile { attempt }
                | O::FilesRewritten { attempt, .. }
                | O::EditedFromOutside { attempt, .. }
                | O::FilesLeftOut { attempt, .. }
                | O::CallConfined { attempt, .. }
                | O::AgentReported { attempt, .. }
                | O::ProgressReported { attempt, .. }
                | O::StreamItemAdded { attempt, .. }
                | O::UsageReported { attempt, .. }
                | O::WorktreeFailed { attempt, .. }
                | O::MergeEnded { attempt, .. }
                | O::RevisionRead { attempt, .. }
                | O::CommitEnded { attempt, .. },
            )
            | Self::Decided(D::CallStarted { attempt, .. } | D::CallDelegated { attempt, .. }) => &attempt.at,
            Self::Observed(
                O::TaskAsked { at, .. }
                | O::TaskDropped { at }
                | O::CrashLimitSet { at, .. }
                | O::ResultPicked { at, .. }
                | O::PatchApplied { at, .. }
                | O::LeadContinued { at, .. }
                | O::FaultNamed { at, .. }
                | O::ValueRefused { at }
                | O::LeadWaited { at, .. }
                | O::LeadReturned { at, .. }
                | O::LeadStalled { at, .. }
                | O::ChildTold { at, .. }
                | O::WorktreeInspected { at, .. }
                | O::ItemAdded { at, .. }
                | O::ItemsDropped { at, .. }
                | O::ItemBudgetRaised { at, .. }
                | O::ChildEnded { at, .. },
            ) => at,
            Self::Decided(
                D::LeadBegan { at }
                | D::TaskOpened { at, .. }
                | D::TaskBegan { at }
                | D::TaskReused { at, .. }
                | D::TaskForced { at, .. }
                | D::ToolDenied { at, .. }
                | D::TasksSeen { at }
                | D::BundleBuilt { at, .. }
                | D::LeadYielded { at }
                | D::LeadWoken { at }
                | D::LeadCircles { at }
                | D::Granted { at, .. }
                | D::TaskStopping { at }
                | D::TaskEnded { at }
                | D::CleanUpBegan { at }
                | D::LastCommitDue { at }
                | D::ModeAdopted { at, .. }
                | D::EvidenceVoided { at }
                | D::TaskReopened { at, .. }
                | D::ResultKept { at }
                | D::HeldForApproval { at, .. }
                | D::AgentSetAside { at, .. }
                | D::CallRepeated { at }
                | D::EvidenceCarried { at, .. }
                | D::ArtifactSetAside { at, .. }
                | D::SignalTaken { at }
                | D::ModeEntered { at, .. }
                | D::ModeEnded { at, .. }
                | D::PhaseEntered { at, .. }
                | D::PhaseLeft { at }
                | D::EvidenceRefused { at, .. }
                | D::RetryScheduled { at, .. }
                | D::RepairRequested { at, .. }
                | D::OutcomeReached { at, .. }
                | D::ArtifactWritten { at, .. }
                | D::RoundsExhausted { at, .. }
                | D::CapRaised { at, .. }
                | D::WaitOpened { at, .. }
                | D::WaitExpired { at, .. }
                | D::CallReopened { at, .. }
                | D::WaitLifted { at, .. }
                | D::CommitRequested { at, .. }
                | D::CallOffered { at, .. }
                | D::FannedOut { at, .. }
                | D::PartEnded { at }
                | D::PartsEnded { at }
                | D::PartsAbandoned { at }
                | D::CallQueued { at }
                | D::CallDequeued { at }
                | D::TurnKept { at, .. }
                | D::WorktreesPlanned { at, .. }
                | D::WorktreeOpened { at, .. }
                | D::PartReady { at }
                | D::PartDropped { at }
                | D::MergeRequested { at, .. }
                | D::MergeQueued { at }
                | D::MergeDequeued { at }
                | D::MergeQueueLeft { at }
                | D::RevisionPinned { at }
                | D::RegistryChangeDue { at, .. }
                | D::NoteStored { at, .. }
                | D::MessageQueued { at, .. }
                | D::SourcesRead { at, .. },
            ) => at,
            _ => return None,
        };
        (!at.is_root()).then_some(at)
    }
}
