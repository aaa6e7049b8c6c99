//! Runs in which a lead uses its tools and an agent is installed, and the registry that they share.

use std::collections::BTreeSet;

use gatefold::internal::{NewRun, Run};
use gatefold::modes::load_texts;
use gatefold::{Engine, Error, Result};
use gatefold_core::{
    AgentProgram, Author, Capabilities, CollectedFile, Decision, Event, Fact, Limits, RegistryChange,
    Revision, RunEnd, RunId, Stage, Texts, ToolCall, ToolContext, Tools, WorkflowTool,
};
use serde_json::json;

use crate::process::Process;

const TEAM: &str = r#"format = 1
name = "team"
role = [{ name = "boss", spawns = ["helper"], uses = ["*"] }, { name = "helper" }]
phase = [
    { name = "lead", delegate = "boss", artifact = "report" },
    { name = "review", agent = "reviewer", tools = "read", prompt = "End with S: VALUE", gate = { marker = "S", pass = "clean", others = "blocking" }, on = { blocking = "lead" }, max_rounds = 3 },
    { name = "allow", approve = "?", revision = "agent", on = { rejected = "end" } },
    { name = "try", invoke = "", revision = "agent", requires = ["allow"] },
    { name = "install", install = "Installed.", artifact = "{{ 'report' }}", revision = "agent", requires = ["review", "allow", "try"] },
    { name = "use", invoke = "hello", installed = "greeter" },
]"#;

pub(crate) fn new_run(id: &RunId) -> NewRun {
    let workflow = load_texts(&[("team.toml", TEAM)], &Limits::default()).unwrap();
    NewRun::new(id.clone(), workflow.into(), "the goal")
}

/// Each tree has a revision of its own.
pub(crate) fn revision_in(tree: &str, texts: &mut Texts) -> Revision {
    let text = texts.add(format!("Greet as in {tree}."));
    Revision {
        agent: "greeter".into(),
        description: "Greets.".into(),
        files: vec![CollectedFile {
            name: "SKILL.md".into(),
            text,
            binary: false,
        }],
        program: AgentProgram::Prompt(text),
        capabilities: Capabilities {
            tools: Tools::Read,
            hosts: Vec::new(),
            may_read: Vec::new(),
            may_write: Vec::new(),
            credentials: Vec::new(),
            credential_steps: Vec::new(),
        },
        accepts: None,
        returns: None,
        example: "hello".into(),
        ignored: Vec::new(),
    }
}

/// Has the run's lead use a tool, if it is in its call.
pub(crate) async fn use_tool(engine: &Engine, process: &Process, run: &Run) -> Result<()> {
    let Some(lead) = run.state.calls().find(|call| call.at.path() == "lead") else {
        return Ok(());
    };
    let (roll, key) = {
        let chance = &mut process.world.lock().chance;
        (chance.u8(..4), format!("note-{}", chance.u32(..)))
    };
    let task = run.state.tasks(&lead.at).next().and_then(|(at, _)| at.task());
    let (tool, input) = match (roll, task) {
        (0, _) => (
            WorkflowTool::KnowledgeStore,
            json!({ "key": key, "content": "c" }),
        ),
        (1, _) => (
            WorkflowTool::KnowledgeStore,
            json!({ "key": key, "content": "c", "scope": "project" }),
        ),
        (_, Some(task)) => (WorkflowTool::AgentMessage, json!({ "to": task, "message": "m" })),
        (_, None) => (
            WorkflowTool::AgentSpawn,
            json!({ "agent_id": "helper", "message": key }),
        ),
    };
    let context = ToolContext {
        tree: Some(process.world.lock().tree(&(run.id.clone(), String::new()))),
        ..ToolContext::default()
    };
    let call = ToolCall::new(lead, Some(tool), input);
    match engine
        .use_tool(&run.id, (&call, Texts::default()), |_, _| Ok(context))
        .await
    {
        // The call may have ended meanwhile.
        Ok(_) | Err(Error::Refused(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// For a run that has ended. The registry has nothing twice, nothing that the run did not ask for, and all its notes.
pub(crate) async fn registry_problem(
    engine: &Engine,
    run: &Run,
    events: &[Event],
) -> Result<Option<&'static str>> {
    let asked = Vec::from_iter(events.iter().filter_map(|event| match &event.fact {
        Fact::Decided(Decision::RegistryChangeDue { change, .. }) => Some(change),
        _ => None,
    }));
    if asked.is_empty() {
        return Ok(None);
    }
    let mut entries = engine.registry_history().await?;
    entries.retain(|(_, entry)| matches!(&entry.by, Author::Run { run: by, .. } if *by == run.id));
    let authors = BTreeSet::from_iter(entries.iter().map(|(_, entry)| &entry.by));
    let has = |change: &RegistryChange| entries.iter().any(|(_, entry)| entry.change == *change);
    let mut notes = asked
        .iter()
        .filter(|change| matches!(change, RegistryChange::NoteStored(_)));
    Ok(if authors.len() < entries.len() {
        Some("the registry has a change twice")
    } else if entries.iter().any(|(_, entry)| !asked.contains(&&entry.change)) {
        Some("the registry has a change that the log lacks")
    } else if run.state.stage == Stage::Ended(RunEnd::Completed) && !notes.all(|note| has(note)) {
        Some("the registry has lost a note")
    } else {
        None
    })
}
