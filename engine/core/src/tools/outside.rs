//! The tools that reach beyond the run: installed agents, credentials, notes and schedules.
//!
//! What such a tool finds is put into its request. So it is in the run's own log, and a replay needs no registry.

use serde_json::{Value, json};

use super::read::{filled, name};
use super::{ToolCall, inputs, plan_artifact};
use crate::registry::best_matches;
use crate::visit::VisitContext;
use crate::{
    AgentSchedule, CollectedFile, CredentialName, Hash, Note, Proposal, Registry, Request, Revision, State,
    Texts, WorkflowTool as Tool, bare, check_key,
};

const NOTE_BYTES: usize = 16 << 10;
/// A scheduled run gets its message as an argument.
const SCHEDULED_MESSAGE_BYTES: usize = 16 << 10;

/// What the process that serves a tool call has found beyond the run.
#[derive(Clone, Debug)]
pub struct Outside {
    pub registry: Registry,
    /// The credentials that have a value on this machine.
    pub credentials: Vec<CredentialName>,
    /// What the call's [bundle](ToolCall::bundle) is as a revision.
    pub revision: Option<Result<Revision, String>>,
    /// Checks a cron expression and a time zone.
    pub check_times: fn(&str, Option<&str>) -> Result<(), String>,
}

impl ToolCall {
    pub fn reads_outside(&self) -> bool {
        self.tool
            .is_some_and(|tool| tool == Tool::AgentSpawn || tool >= Tool::AgentList)
    }

    #[must_use]
    pub fn with_outside(self, outside: Outside) -> Self {
        Self {
            outside: Some(outside),
            ..self
        }
    }

    /// The files that the call would make a revision of.
    pub fn bundle<'s>(&self, state: &'s State) -> Option<&'s [CollectedFile]> {
        let input: inputs::CreateRevision = self
            .parsed()
            .ok()
            .filter(|_| self.tool == Some(Tool::AgentRevisionCreate))?;
        Some(&state.records.bundles.get(&input.artifact_ref)?.files)
    }

    /// The texts that the call may read from the registry.
    pub fn registry_texts(&self, state: &State) -> impl Iterator<Item = Hash> + use<> {
        let revision = match self.tool {
            Some(Tool::AgentSpawn | Tool::AgentInspect) => {
                self.installed(state, self.input["agent_id"].as_str().unwrap_or_default())
            }
            Some(Tool::AgentRevisionInspect) => self.parsed().ok().and_then(|input| self.revision(&input)),
            _ => None,
        };
        revision.map(Revision::texts).into_iter().flatten()
    }

    pub(super) fn installed<'r>(&'r self, state: &'r State, agent: &str) -> Option<&'r Revision> {
        Some(state.revision_to_use(self.outside.as_ref()?.registry.installed(agent)?))
    }

    fn revision(&self, input: &inputs::InspectRevision) -> Option<&Revision> {
        self.outside
            .as_ref()?
            .registry
            .agents
            .get(&input.agent_id)?
            .find(&input.revision_id)
    }

    pub(super) fn read_outside(
        &self,
        tool: Tool,
        visit: &VisitContext,
        texts: &mut Texts,
    ) -> Result<Request, String> {
        match tool {
            Tool::AgentRevisionCreate => {
                let bundle = name(&self.parsed::<inputs::CreateRevision>()?.artifact_ref);
                let revision = self.outside.as_ref().and_then(|outside| outside.revision.clone());
                Ok(Request::CreateRevision {
                    cites: vec![bundle],
                    revision: revision.transpose()?.map(Box::new),
                })
            }
            Tool::KnowledgeStore => store_note(self.parsed()?),
            Tool::CredentialSetup | Tool::CredentialCheck => self.credential(tool, visit, texts),
            Tool::SchedulerCronCreate => self.schedule(visit, texts),
            Tool::PlanPropose => plan(self.parsed()?, visit, texts),
            _ => Ok(match self.look_up(tool, visit, texts)? {
                Ok(found) => Request::LookUp {
                    found: texts.add(found.to_string()),
                },
                Err(missing) => Request::Missing { what: missing },
            }),
        }
    }

    /// The inner error names what is not there.
    fn look_up(
        &self,
        tool: Tool,
        visit: &VisitContext,
        texts: &Texts,
    ) -> Result<Result<Value, String>, String> {
        let registry = &self
            .outside
            .as_ref()
            .ok_or("the registry is out of reach")?
            .registry;
        let state = visit.state;
        let rights = visit.phase.rights.as_deref();
        let agents = registry
            .all_installed()
            .map(|installed| state.revision_to_use(installed));
        let described = |revision: &Revision| {
            let mut json = revision.to_json();
            json["may_spawn"] = rights
                .is_some_and(|rights| rights.may_invoke(&revision.agent))
                .into();
            json
        };
        let with_source = |revision: &Revision, is_wanted: bool| {
            let mut json = described(revision);
            if is_wanted {
                let files = revision.files.iter().filter(|file| !file.binary);
                json["source"] = files
                    .filter_map(|file| Some((&file.name, texts.get(file.text)?.as_str())))
                    .collect();
            }
            json
        };
        let no_agent = |agent: &str| format!("installed agent `{}`", name(agent));
        Ok(match tool {
            Tool::AgentList => {
                let inputs::ListAgents {} = self.parsed()?;
                Ok(json!({ "agents": Vec::from_iter(agents.map(described)) }))
            }
            Tool::AgentDiscover => {
                let inputs::Discover { intent } = self.parsed()?;
                let candidates =
                    agents.map(|agent| (agent, format!("{} {}", agent.agent, agent.description)));
                let found = best_matches(filled(&intent)?, candidates);
                Ok(
                    json!({ "needs_new_agent": found.is_empty(), "ranked_candidates": Vec::from_iter(found.into_iter().map(described)) }),
                )
            }
            Tool::AgentInspect => {
                let inputs::InspectAgent {
                    agent_id,
                    include_source,
                } = self.parsed()?;
                let found = self
                    .installed(state, &agent_id)
                    .ok_or_else(|| no_agent(&agent_id));
                found.map(|revision| with_source(revision, include_source))
            }
            Tool::AgentRevisionList => {
                let inputs::ListRevisions { agent_id } = self.parsed()?;
                registry.agents.get(&agent_id).ok_or_else(|| no_agent(&agent_id)).map(|history| {
                    let revisions = history.revisions.iter().map(|(id, own)| {
                        json!({ "revision_id": id, "status": history.status(id), "created": own.time.to_string(), "created_by": own.by.to_string() })
                    });
                    json!({ "revisions": Vec::from_iter(revisions) })
                })
            }
            Tool::AgentRevisionInspect => {
                let input: inputs::InspectRevision = self.parsed()?;
                let found = self
                    .revision(&input)
                    .ok_or_else(|| format!("revision `{}` of that agent", name(&input.revision_id)));
                found.map(|revision| {
                    let mut json = with_source(revision, input.include_source);
                    json["status"] = registry.agents[&revision.agent].status(&revision.id()).into();
                    json
                })
            }
            Tool::KnowledgeRecall => {
                let inputs::Recall { key } = self.parsed()?;
                let found = notes(state, registry).find(|(note, _)| note.key == key);
                found
                    .map(note_to_json)
                    .ok_or_else(|| format!("note `{}`", name(&key)))
            }
            _ => {
                let inputs::Search { query } = self.parsed()?;
                let candidates = notes(state, registry).map(|found| {
                    let text = format!("{} {}", found.0.key, found.0.content);
                    (found, text)
                });
                Ok(
                    json!({ "notes": Vec::from_iter(best_matches(filled(&query)?, candidates).into_iter().map(note_to_json)) }),
                )
            }
        })
    }

    fn credential(&self, tool: Tool, visit: &VisitContext, texts: &mut Texts) -> Result<Request, String> {
        let is_stored = |name: &CredentialName| {
            self.outside
                .as_ref()
                .is_some_and(|outside| outside.credentials.contains(name))
        };
        if tool == Tool::CredentialCheck {
            let inputs::CheckCredential { service, label } = self.parsed()?;
            let name = CredentialName::new(&service, label.as_deref())?;
            return Ok(Request::Credential {
                is_stored: is_stored(&name),
                name,
                question: None,
            });
        }
        let inputs::SetUpCredential {
            service,
            label,
            reason,
            steps,
        } = self.parsed()?;
        let name = CredentialName::new(&service, label.as_deref())?;
        let steps = String::from_iter(
            (1..)
                .zip(&steps)
                .map(|(number, step)| format!("\n{number}. {step}")),
        );
        let question = format!(
            "Store the credential {name} with `gatefold credentials set {name}`, and then approve. Never put it in a reply. Only \
             a script that you have approved for it will get it.\n\nThe {} asks, in its own words:\n\n{}{steps}",
            visit.phase.role().unwrap_or_default(),
            filled(&reason)?
        );
        let is_stored = is_stored(&name);
        Ok(Request::Credential {
            question: (!is_stored).then(|| texts.add(question)),
            is_stored,
            name,
        })
    }

    fn schedule(&self, visit: &VisitContext, texts: &mut Texts) -> Result<Request, String> {
        let inputs::Schedule {
            agent_id,
            cron,
            zone,
            message,
            reason,
        } = self.parsed()?;
        let message = bare(&message);
        if filled(&message)?.len() > SCHEDULED_MESSAGE_BYTES || message.contains('\0') {
            return Err(format!(
                "the message may have {SCHEDULED_MESSAGE_BYTES} bytes, and no NUL"
            ));
        }
        let mut about = String::new();
        if let Some(outside) = &self.outside {
            let Some(revision) = outside.registry.installed(&agent_id) else {
                return Ok(Request::Missing {
                    what: format!("installed agent `{}`", name(&agent_id)),
                });
            };
            (outside.check_times)(&cron, zone.as_deref())?;
            if let Some(faults) = revision.faults_of_message(&message) {
                return Err(format!(
                    "the message does not fit what the agent accepts:{faults}"
                ));
            }
            about = revision.in_words();
        }
        let question = format!(
            "Run the agent {agent_id} at the times {cron:?} in {}, with the message {message:?}? It goes on after this run, with \
             whichever revision is installed, until you remove it.\n\n{about}\nThe {} asks, in its own words:\n\n{}",
            zone.as_deref().unwrap_or("this machine's zone"),
            visit.phase.role().unwrap_or_default(),
            filled(&reason)?
        );
        let schedule = AgentSchedule {
            agent: agent_id,
            cron,
            zone,
            message,
        };
        Ok(Request::Propose {
            question: texts.add(question),
            proposal: Proposal::Schedule(schedule),
        })
    }
}

fn store_note(
    inputs::StoreNote {
        key,
        content,
        scope,
        source,
    }: inputs::StoreNote,
) -> Result<Request, String> {
    check_key(&key).map_err(|refusal| refusal.to_string())?;
    if filled(&content)?.len() + source.as_ref().map_or(0, String::len) > NOTE_BYTES {
        return Err(format!("a note may have {NOTE_BYTES} bytes"));
    }
    Ok(Request::StoreNote {
        note: Note { key, content, source },
        for_project: scope == inputs::NoteScope::Project,
    })
}

/// The run's notes, and then the project's, each with its scope and who stored it.
fn notes<'n>(state: &'n State, registry: &'n Registry) -> impl Iterator<Item = (&'n Note, Value)> {
    let own = state
        .registry
        .notes
        .values()
        .map(|(note, at)| (note, json!({ "scope": "run", "stored_by": at })));
    let shared = registry.notes.values().map(|note| {
        (&note.value, json!({ "scope": "project", "stored_by": note.by.to_string(), "stored_at": note.time.to_string() }))
    });
    own.chain(shared)
}

fn note_to_json((note, mut about): (&Note, Value)) -> Value {
    about["key"] = note.key.as_str().into();
    about["content"] = note.content.as_str().into();
    about["claimed_source"] = note.source.as_deref().into();
    about
}

fn plan(
    inputs::Plan { plan }: inputs::Plan,
    visit: &VisitContext,
    texts: &mut Texts,
) -> Result<Request, String> {
    let question = format!(
        "May the {} go on with this plan? You can edit the artifact {} first, and it then gets your version.\n\n{}",
        visit.phase.role().unwrap_or_default(),
        plan_artifact(&visit.state.next_task_id()),
        filled(&plan)?
    );
    Ok(Request::Propose {
        question: texts.add(question),
        proposal: Proposal::Plan(texts.add(plan)),
    })
}
