//! A role's call of a workflow tool, and why one is denied.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::values::ids::fits_pattern;
use crate::{CredentialName, Hash, Note, Proposal, Revision, Time};

/// The tools by which a role acts on its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkflowTool {
    AgentSpawn,
    WorkflowState,
    WorkflowWait,
    WorkflowForceComplete,
    UserAsk,
    ApprovalStatus,
    GrantRequest,
    ArtifactBuild,
    ArtifactInspect,
    Resolve,
    PromotionQuery,
    FederationEscalate,
    AgentMessage,
    AgentList,
    AgentDiscover,
    AgentInspect,
    AgentRevisionCreate,
    AgentRevisionList,
    AgentRevisionInspect,
    CredentialSetup,
    CredentialCheck,
    KnowledgeStore,
    KnowledgeRecall,
    KnowledgeSearch,
    SchedulerCronCreate,
    PlanPropose,
}

impl WorkflowTool {
    pub const ALL: [Self; 26] = [
        Self::AgentSpawn,
        Self::WorkflowState,
        Self::WorkflowWait,
        Self::WorkflowForceComplete,
        Self::UserAsk,
        Self::ApprovalStatus,
        Self::GrantRequest,
        Self::ArtifactBuild,
        Self::ArtifactInspect,
        Self::Resolve,
        Self::PromotionQuery,
        Self::FederationEscalate,
        Self::AgentMessage,
        Self::AgentList,
        Self::AgentDiscover,
        Self::AgentInspect,
        Self::AgentRevisionCreate,
        Self::AgentRevisionList,
        Self::AgentRevisionInspect,
        Self::CredentialSetup,
        Self::CredentialCheck,
        Self::KnowledgeStore,
        Self::KnowledgeRecall,
        Self::KnowledgeSearch,
        Self::SchedulerCronCreate,
        Self::PlanPropose,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::AgentSpawn => "agent_spawn",
            Self::WorkflowState => "workflow_state",
            Self::WorkflowWait => "workflow_wait",
            Self::WorkflowForceComplete => "workflow_force_complete",
            Self::UserAsk => "user_ask",
            Self::ApprovalStatus => "approval_status",
            Self::GrantRequest => "grant_request",
            Self::ArtifactBuild => "artifact_build",
            Self::ArtifactInspect => "artifact_inspect",
            Self::Resolve => "resolve",
            Self::PromotionQuery => "promotion_query",
            Self::FederationEscalate => "federation_escalate",
            Self::AgentMessage => "agent_message",
            Self::AgentList => "agent_list",
            Self::AgentDiscover => "agent_discover",
            Self::AgentInspect => "agent_inspect",
            Self::AgentRevisionCreate => "agent_revision_create",
            Self::AgentRevisionList => "agent_revision_list",
            Self::AgentRevisionInspect => "agent_revision_inspect",
            Self::CredentialSetup => "credential_setup",
            Self::CredentialCheck => "credential_check",
            Self::KnowledgeStore => "knowledge_store",
            Self::KnowledgeRecall => "knowledge_recall",
            Self::KnowledgeSearch => "knowledge_search",
            Self::SchedulerCronCreate => "scheduler_cron_create",
            Self::PlanPropose => "plan_propose",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// The tools that match `pattern`, which is a name or a prefix followed by `*`.
    pub fn matching(pattern: &str) -> Vec<Self> {
        Self::ALL
            .into_iter()
            .filter(|tool| fits_pattern(tool.name(), pattern))
            .collect()
    }
}

/// A permission that a person can give a role for the rest of a run, written `host:NAME` or `secret:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    Host(String),
    Secret(String),
}

impl Grant {
    /// Returns None unless `name` is a plain host name.
    pub(crate) fn host(name: &str) -> Option<Self> {
        (name.len() <= 253 && name.split('.').all(crate::values::ids::is_name))
            .then(|| Self::Host(name.to_lowercase()))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) => write!(f, "host:{name}"),
            Self::Secret(name) => write!(f, "secret:{name}"),
        }
    }
}

/// A tool's input, reduced to what the state machine needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The input does not match the tool's schema.
    Malformed {
        detail: Hash,
    },
    /// `faults` lists the ways in which the message violates the role's schema.
    Spawn {
        role: String,
        message: Hash,
        faults: Option<Hash>,
        cites: Vec<String>,
        answers: Option<String>,
        again: bool,
    },
    State,
    /// An empty `tasks` means all tasks.
    Wait {
        tasks: Vec<String>,
    },
    Force {
        task: String,
        failed: bool,
    },
    /// A question, or with `approve` an approval.
    Ask {
        text: Hash,
        approve: bool,
        grant: Option<Grant>,
        cites: Vec<String>,
    },
    ApprovalOf {
        task: String,
    },
    Build,
    /// A read-only request for these bundles or this task.
    Read {
        cites: Vec<String>,
        task: Option<String>,
    },
    /// A spawn of an installed agent. `revision` is None if there is no such agent.
    Invoke {
        agent: String,
        revision: Option<Box<Revision>>,
        message: Hash,
        faults: Option<Hash>,
        again: bool,
    },
    /// A read of the registry or of notes, with its answer as JSON.
    LookUp {
        found: Hash,
    },
    /// A request for something that the registry lacks.
    Missing {
        what: String,
    },
    /// `revision` is None if there is no such bundle.
    CreateRevision {
        cites: Vec<String>,
        revision: Option<Box<Revision>>,
    },
    StoreNote {
        note: Note,
        for_project: bool,
    },
    /// With a question, a person is asked for the credential.
    Credential {
        name: CredentialName,
        is_stored: bool,
        question: Option<Hash>,
    },
    Propose {
        question: Hash,
        proposal: Proposal,
    },
    Message {
        to: String,
        text: Hash,
    },
}

impl Request {
    pub(super) fn texts(&self) -> Vec<Hash> {
        let of = |revision: &Option<Box<Revision>>| {
            Vec::from_iter(revision.iter().flat_map(|revision| revision.texts()))
        };
        match self {
            Self::Propose {
                question,
                proposal: Proposal::Plan(plan),
            } => vec![*question, *plan],
            Self::Malformed { detail: text }
            | Self::Ask { text, .. }
            | Self::LookUp { found: text }
            | Self::Credential {
                question: Some(text), ..
            }
            | Self::Propose { question: text, .. }
            | Self::Message { text, .. } => vec![*text],
            Self::Spawn { message, faults, .. } => [*message].into_iter().chain(*faults).collect(),
            Self::Invoke {
                revision,
                message,
                faults,
                ..
            } => [*message]
                .into_iter()
                .chain(*faults)
                .chain(of(revision))
                .collect(),
            Self::CreateRevision { revision, .. } => of(revision),
            _ => Vec::new(),
        }
    }
}

/// Outside facts gathered by the process that serves a tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolContext {
    pub tree: Option<String>,
    /// The files to bundle.
    pub files: Vec<CollectedFile>,
    /// The last activity of the task that is to be force-completed.
    pub active: Option<Time>,
    /// The call blocked until a task ended or the timeout passed.
    pub waited: bool,
}

/// Why a tool call is denied. The variant's name in JSON is the stable error code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Denial {
    #[error("there is no such tool")]
    UnknownTool,
    #[error("the role lacks the capability `{0}`")]
    CapabilityMissing(String),
    #[error("the input is not of the tool's form")]
    InvalidInput,
    #[error("the role may not spawn `{0}`")]
    RoleNotAllowed(String),
    #[error("the message does not fit the role's `accepts` schema")]
    SchemaValidationFailed,
    #[error("a person's approval is pending")]
    ApprovalPending,
    #[error("the role has spawned its {0} children")]
    MaxChildrenReached(u32),
    #[error("tasks may not nest any deeper")]
    MaxDepthReached,
    #[error("the run has used its budget")]
    BudgetExhausted,
    #[error("nobody has built `{0}`")]
    UnknownArtifact(String),
    #[error("the caller has no task `{0}`")]
    UnknownTask(String),
    #[error("`{0}` has not asked for clarification")]
    NoClarificationNeeded(String),
    #[error("`{0}` is not an approval")]
    NotAnApproval(String),
    #[error("`{0}` is not an agent at work by itself")]
    NotForceable(String),
    #[error("the task has shown progress in the last 60 seconds")]
    TaskNotStalled,
    #[error("the task has built nothing that shows it to have done its work")]
    ForceCompleteNoEvidence,
    #[error("the caller keeps repeating itself without progress")]
    LoopDetected,
    #[error("that question has had its answer, which started `{0}`")]
    AlreadyAnswered(String),
    #[error("there is no {0}")]
    NotFound(String),
    #[error("`{0}` installs a new agent, and the caller has not looked for an existing one")]
    DiscoverFirst(String),
    #[error("`{0}` works only under a plan that a person has approved")]
    PlanRequired(String),
    #[error("the caller has tasks under way")]
    TasksUnderWay,
    #[error("`{0}` has ended, so the message was not delivered")]
    TaskHasEnded(String),
    #[error("`{0}` is not an agent with a role, so the message was not delivered")]
    TakesNoMessages(String),
    #[error("`{0}` has had as many messages as it can, so the message was not delivered")]
    TooManyMessages(String),
}

/// A file that a call produced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CollectedFile {
    /// The path within the artifact folder.
    pub name: String,
    pub text: Hash,
    /// The file is not UTF-8, so `text` is Base64.
    pub binary: bool,
}
