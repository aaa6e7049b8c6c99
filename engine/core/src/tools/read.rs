//! From a tool's input to a request.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{TaskRef, cited, inputs, report};
use crate::values::text::fetched;
use crate::visit::VisitContext;
use crate::{
    Address, AttemptId, Grant, Hash, Observation, Proposal, Request, State, Texts, ToolContext, Workflow,
    WorkflowTool as Tool, bare, texts_for,
};

const DEFAULT_WAIT: u64 = 30;
/// MCP clients commonly give up on a call after a minute.
const LONGEST_WAIT: u64 = 50;
/// A name supplied by the caller is cut to this length.
const NAME_CHARS: usize = 80;

/// One call of a workflow tool.
#[derive(Clone, Debug)]
pub struct ToolCall {
    pub(super) attempt: AttemptId,
    pub(super) tool: Option<Tool>,
    pub(super) input: Value,
    /// None in a replay.
    pub(super) outside: Option<super::Outside>,
}

/// What the server must gather for a tool call, besides the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// The files at or below these paths.
    Files(Vec<String>),
    /// The time of this attempt's last activity.
    Activity(AttemptId),
    /// Block for this long, or until the call needs `Nothing`.
    Time(Duration),
}

pub(super) fn name(given: &str) -> String {
    given.chars().take(NAME_CHARS).collect()
}

impl ToolCall {
    /// `tool` is None if the name was unknown.
    pub fn new(attempt: AttemptId, tool: Option<Tool>, input: Value) -> Self {
        Self {
            attempt,
            tool,
            input,
            outside: None,
        }
    }

    pub(super) fn parsed<T: DeserializeOwned>(&self) -> Result<T, String> {
        T::deserialize(&self.input).map_err(|error| error.to_string())
    }

    /// What must be gathered before the call is observed. A call that is sure to be denied needs nothing.
    pub fn needs(&self, workflow: &Workflow, state: &State) -> Needs {
        let at = &self.attempt.at;
        let may_use = |tool: &Tool| {
            workflow
                .phase(state, at)
                .and_then(|phase| phase.rights.as_ref())
                .is_some_and(|rights| rights.uses.contains(tool))
        };
        let open = |id: &str| {
            state
                .tasks(at)
                .map(|(task, _)| task)
                .find(|task| task.task() == Some(id))
        };
        let needs = || match self.tool.filter(may_use)? {
            Tool::ArtifactBuild => Some(Needs::Files(self.parsed::<inputs::Build>().ok()?.paths)),
            Tool::WorkflowForceComplete => state
                .attempt(open(&self.parsed::<inputs::Force>().ok()?.task_id)?)
                .map(Needs::Activity),
            Tool::WorkflowWait => {
                let inputs::Wait {
                    task_ids,
                    timeout_secs,
                } = self.parsed().ok()?;
                let are_known = task_ids
                    .iter()
                    .all(|id| state.all_tasks(at).any(|task| task.id() == id));
                let is_open = task_ids.iter().any(|id| open(id).is_some())
                    || (task_ids.is_empty() && state.tasks(at).next().is_some());
                let seconds = timeout_secs.unwrap_or(DEFAULT_WAIT).min(LONGEST_WAIT);
                (are_known && is_open && seconds > 0 && state.current(&self.attempt).is_some())
                    .then(|| Needs::Time(Duration::from_secs(seconds)))
            }
            _ => None,
        };
        needs().unwrap_or(Needs::Nothing)
    }

    /// The texts that observing and answering this call may read.
    pub fn texts(&self, workflow: &Workflow, state: &State) -> BTreeSet<Hash> {
        let file = self
            .parsed::<inputs::Resolve>()
            .ok()
            .and_then(|input| report::file(state, &input.reference));
        texts_for(workflow, state, &self.attempt.at)
            .into_iter()
            .chain(file.map(|file| file.text))
            .collect()
    }

    /// Turns the call into an observation. `sight` is an error if its [needs](Self::needs) could not be met.
    pub fn observe(
        &self,
        workflow: &Workflow,
        state: &State,
        sight: Result<ToolContext, String>,
        texts: &mut Texts,
    ) -> Observation {
        let request = sight.as_ref().map_err(String::clone).and_then(|sight| {
            let visit = VisitContext::of(workflow, state, &self.attempt.at).ok_or("the call is over")?;
            self.read(&visit, sight, texts)
        });
        let request = request.unwrap_or_else(|why| Request::Malformed {
            detail: texts.add(why),
        });
        let attempt = self.attempt.clone();
        let input = texts.add(self.input.to_string());
        Observation::ToolCalled {
            attempt,
            tool: self.tool,
            input,
            request,
            sight: sight.unwrap_or_default(),
        }
    }

    fn read(&self, visit: &VisitContext, sight: &ToolContext, texts: &mut Texts) -> Result<Request, String> {
        let role = visit.phase.role().unwrap_or_default();
        let reading = |artifact: Option<&str>, task| Request::Read {
            cites: artifact.map(name).into_iter().collect(),
            task,
        };
        Ok(match self.tool.ok_or("there is no such tool")? {
            Tool::AgentSpawn => {
                let input: inputs::Spawn = self.parsed()?;
                let may_invoke = visit
                    .phase
                    .rights
                    .as_ref()
                    .is_some_and(|rights| !rights.agents.is_empty());
                let is_role = visit
                    .mode
                    .phase(&input.agent_id)
                    .is_some_and(|phase| phase.rights.is_some());
                if may_invoke && !is_role {
                    self.invoke(visit, input, texts)?
                } else {
                    spawn(visit, input, texts)?
                }
            }
            Tool::AgentMessage => {
                let inputs::Message { to, message } = self.parsed()?;
                Request::Message {
                    to: name(&to),
                    text: texts.add(filled(&message)?),
                }
            }
            Tool::WorkflowState => self.parsed().map(|inputs::State {}| Request::State)?,
            Tool::WorkflowWait => Request::Wait {
                tasks: self
                    .parsed::<inputs::Wait>()?
                    .task_ids
                    .iter()
                    .map(|id| name(id))
                    .collect(),
            },
            Tool::WorkflowForceComplete => {
                let inputs::Force { task_id, status, .. } = self.parsed()?;
                Request::Force {
                    task: name(&task_id),
                    failed: status == inputs::Forced::Failed,
                }
            }
            Tool::UserAsk => {
                let inputs::Ask { question, context } = self.parsed()?;
                let text = filled(&question)?.to_owned()
                    + &context
                        .map(|context| format!("\n\n{context}"))
                        .unwrap_or_default();
                Request::Ask {
                    cites: cited(&text).collect(),
                    text: texts.add(text),
                    approve: false,
                    grant: None,
                }
            }
            Tool::GrantRequest => {
                let inputs::Grant { host, secret, reason } = self.parsed()?;
                let grant = match (host, secret) {
                    (Some(host), None) => Grant::host(&host)
                        .ok_or("`host` must be one host's name, with no scheme, port or `*`")?,
                    (None, Some(secret)) => Grant::Secret(name(&secret)),
                    _ => return Err("give either `host` or `secret`".into()),
                };
                let text = format!(
                    "Allow {grant} for the rest of this run? The {role} asks, in its own words:\n\n{}",
                    filled(&reason)?
                );
                Request::Ask {
                    text: texts.add(text),
                    approve: true,
                    grant: Some(grant),
                    cites: Vec::new(),
                }
            }
            Tool::FederationEscalate => {
                let inputs::Escalate {
                    artifact_ref,
                    planner_synthesis,
                } = self.parsed()?;
                let verdicts = report::verdicts_in_words(visit.state, artifact_ref.as_deref(), sight);
                let text = format!(
                    "{verdicts}\nThe {role} adds, in its own words:\n\n{}",
                    filled(&planner_synthesis)?
                );
                let cites = artifact_ref
                    .as_deref()
                    .map(name)
                    .into_iter()
                    .chain(cited(&planner_synthesis))
                    .collect();
                Request::Ask {
                    text: texts.add(text),
                    approve: true,
                    grant: None,
                    cites,
                }
            }
            Tool::ApprovalStatus => Request::ApprovalOf {
                task: name(&self.parsed::<inputs::ApprovalStatus>()?.approval_id),
            },
            Tool::ArtifactBuild if self.parsed::<inputs::Build>().is_ok() && sight.files.is_empty() => {
                return Err("there is no file at those paths".into());
            }
            Tool::ArtifactBuild => self.parsed::<inputs::Build>().map(|_| Request::Build)?,
            Tool::ArtifactInspect => reading(Some(&self.parsed::<inputs::Inspect>()?.artifact_ref), None),
            Tool::PromotionQuery => reading(self.parsed::<inputs::Query>()?.artifact_ref.as_deref(), None),
            Tool::Resolve => {
                let reference = self.parsed::<inputs::Resolve>()?.reference;
                match reference.split_once('/') {
                    Some((bundle, _)) if report::file(visit.state, &reference).is_some() => {
                        reading(Some(bundle), None)
                    }
                    None if reference.starts_with('t') => reading(None, Some(name(&reference))),
                    _ if visit.state.records.bundles.contains_key(&reference) => {
                        return Err("add /PATH; artifact_inspect lists the paths".into());
                    }
                    _ => reading(Some(&reference), None),
                }
            }
            tool => self.read_outside(tool, visit, texts)?,
        })
    }

    fn invoke(
        &self,
        visit: &VisitContext,
        input: inputs::Spawn,
        texts: &mut Texts,
    ) -> Result<Request, String> {
        let inputs::Spawn {
            agent_id,
            message,
            context: None,
            answers: None,
            again,
            ..
        } = input
        else {
            return Err("an installed agent takes only a `message`".into());
        };
        let message = bare(&message);
        let revision = self.installed(visit.state, &agent_id);
        let faults = revision.and_then(|revision| revision.faults_of_message(&message));
        Ok(Request::Invoke {
            agent: name(&agent_id),
            revision: revision.cloned().map(Box::new),
            faults: faults.map(|faults| texts.add(faults)),
            message: texts.add(filled(&message)?),
            again,
        })
    }
}

pub(super) fn filled(text: &str) -> Result<&str, &'static str> {
    if text.trim().is_empty() {
        Err("its text is empty")
    } else {
        Ok(text)
    }
}

fn spawn(visit: &VisitContext, input: inputs::Spawn, texts: &mut Texts) -> Result<Request, String> {
    let inputs::Spawn {
        agent_id,
        message,
        context,
        answers,
        again,
        ..
    } = input;
    let mut text = bare(&message);
    filled(&text)?;
    let accepts = visit
        .mode
        .phase(&agent_id)
        .and_then(|phase| phase.rights.as_ref()?.accepts.as_ref());
    let json = serde_json::from_str(&text).unwrap_or(message);
    let faults = match accepts {
        Some(accepts) if answers.is_none() => {
            Some(accepts.faults_of(&json)).filter(|faults| !faults.is_empty())
        }
        _ => None,
    };
    if let Some(context) = context {
        text += &format!("\n\n{context}");
    }
    let cites = cited(&text).collect();
    if let Some(asker) = answers.as_ref().and_then(|id| asker(visit.state, visit.at, id)) {
        let [task, question] = [asker.input(), asker.output()].map(|hash| {
            fetched(texts, hash.unwrap_or_default()).map(|text| text.as_str().trim_end().to_owned())
        });
        text = format!(
            "{}\n\nYou began on this before, and replied:\n\n{}\n\nThe answer is:\n\n{text}",
            task?, question?
        );
    }
    let role = name(&agent_id);
    let answers = answers.as_deref().map(name);
    Ok(Request::Spawn {
        role,
        message: texts.add(text),
        faults: faults.map(|faults| texts.add(faults)),
        cites,
        answers,
        again,
    })
}

fn asker<'a>(state: &'a State, lead: &'a Address, id: &str) -> Option<TaskRef<'a>> {
    state
        .all_tasks(lead)
        .find(|task| task.id() == id && task.output().is_some())
}

impl Request {
    /// The bundles that the request refers to.
    pub(crate) fn cites(&self) -> &[String] {
        match self {
            Self::Spawn { cites, .. }
            | Self::Ask { cites, .. }
            | Self::Read { cites, .. }
            | Self::CreateRevision { cites, .. } => cites,
            _ => &[],
        }
    }

    pub(crate) fn is_of(&self, tool: Tool) -> bool {
        match self {
            Self::Malformed { .. } => true,
            Self::Spawn { .. } | Self::Invoke { .. } => tool == Tool::AgentSpawn,
            Self::LookUp { .. } | Self::Missing { .. } => tool >= Tool::AgentList,
            Self::CreateRevision { .. } => tool == Tool::AgentRevisionCreate,
            Self::StoreNote { .. } => tool == Tool::KnowledgeStore,
            Self::Credential { question, .. } => {
                tool == Tool::CredentialSetup || (tool == Tool::CredentialCheck && question.is_none())
            }
            Self::Propose {
                proposal: Proposal::Plan(_),
                ..
            } => tool == Tool::PlanPropose,
            Self::Propose { proposal, .. } => {
                tool == Tool::SchedulerCronCreate && matches!(proposal, Proposal::Schedule(_))
            }
            Self::Message { .. } => tool == Tool::AgentMessage,
            Self::State => tool == Tool::WorkflowState,
            Self::Wait { .. } => tool == Tool::WorkflowWait,
            Self::Force { .. } => tool == Tool::WorkflowForceComplete,
            Self::Ask {
                approve: false,
                grant,
                ..
            } => tool == Tool::UserAsk && grant.is_none(),
            Self::Ask { grant, .. } => {
                tool == if grant.is_some() {
                    Tool::GrantRequest
                } else {
                    Tool::FederationEscalate
                }
            }
            Self::ApprovalOf { .. } => tool == Tool::ApprovalStatus,
            Self::Build => tool == Tool::ArtifactBuild,
            Self::Read { .. } => matches!(tool, Tool::ArtifactInspect | Tool::Resolve | Tool::PromotionQuery),
        }
    }

    /// Whether the two requests are equal apart from the engine's own wording, which may differ between
    /// versions, and from what was found outside the run. A malformed request agrees with any other, because its needs may not have been met.
    pub fn agrees_with(&self, derived: &Self) -> bool {
        let bare = |request: &Self| {
            let mut request = request.clone();
            match &mut request {
                Self::Ask { text, .. } | Self::Propose { question: text, .. } => *text = Hash::default(),
                Self::Invoke { revision, faults, .. } => (*revision, *faults) = (None, None),
                Self::CreateRevision { revision, .. } => *revision = None,
                Self::Credential {
                    is_stored, question, ..
                } => (*is_stored, *question) = (false, None),
                Self::Spawn {
                    message,
                    faults,
                    answers,
                    ..
                } => {
                    if answers.is_some() {
                        *message = Hash::default();
                    }
                    *faults = faults.map(|_| Hash::default());
                }
                _ => {}
            }
            request
        };
        matches!(
            self,
            Self::Malformed { .. } | Self::LookUp { .. } | Self::Missing { .. }
        ) || bare(self) == bare(derived)
    }
}
