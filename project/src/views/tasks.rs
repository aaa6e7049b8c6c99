//! The tree of delegated tasks.

use std::collections::BTreeMap;

use gatefold::Entry;
use gatefold_core::{Address, Decision, Fact, Hash, RunId};
use serde::Serialize;

use crate::Result;
use crate::context::Project;
use crate::text::truncate;

const MESSAGE_CHARS: usize = 80;

/// One task. Tasks are listed depth first, so each follows the task that delegated it.
#[derive(Serialize)]
pub(crate) struct Task {
    id: String,
    role: String,
    /// The visit of the lead that asked for it.
    lead: String,
    depth: usize,
    message: String,
    #[serde(skip)]
    input: Option<Hash>,
    /// The numbers of the events that opened it and gave it its outcome.
    opened: u64,
    ended: Option<u64>,
    outcome: Option<String>,
    passed: bool,
}

pub(crate) async fn tasks(project: &Project, id: &RunId, history: &[Entry]) -> Result<Vec<Task>> {
    with_messages(project, id, without_messages(history)).await
}

pub(crate) async fn with_messages(project: &Project, id: &RunId, mut tasks: Vec<Task>) -> Result<Vec<Task>> {
    for task in &mut tasks {
        if let Some(input) = task.input {
            task.message = truncate(&project.text(id, input).await?, MESSAGE_CHARS);
        }
    }
    Ok(tasks)
}

pub(crate) fn without_messages(history: &[Entry]) -> Vec<Task> {
    // A task's sort key is the opening event numbers of its ancestors and itself.
    let mut places = BTreeMap::<Address, Vec<u64>>::new();
    let mut tasks = BTreeMap::new();
    for Entry { head, event, .. } in history {
        match &event.fact {
            Fact::Decided(Decision::TaskOpened { at, work, .. }) => {
                let mut place = at
                    .ancestors()
                    .find_map(|outer| places.get(&outer))
                    .cloned()
                    .unwrap_or_default();
                let task = Task {
                    id: at.task().unwrap_or_default().to_owned(),
                    role: work.signature().function.unwrap_or_else(|| at.phase().to_owned()),
                    lead: at.ancestors().next().unwrap_or_default().label(),
                    depth: place.len(),
                    message: String::new(),
                    input: work.signature().input,
                    opened: head.seq,
                    ended: None,
                    outcome: None,
                    passed: false,
                };
                place.push(head.seq);
                places.insert(at.clone(), place.clone());
                tasks.insert(place, task);
            }
            Fact::Decided(Decision::OutcomeReached { at, outcome }) => {
                if let Some(task) = places.get(at).and_then(|place| tasks.get_mut(place)) {
                    task.ended = Some(head.seq);
                    task.outcome = Some(outcome.name.clone());
                    task.passed = outcome.passed;
                }
            }
            _ => {}
        }
    }
    tasks.into_values().collect()
}

pub(crate) fn lines(tasks: &[Task]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut lead = "";
    for task in tasks {
        if task.depth == 0 && std::mem::replace(&mut lead, &task.lead) != task.lead {
            lines.push(format!("      {lead}\n"));
        }
        let indent = "  ".repeat(task.depth + 1);
        let outcome = task.outcome.as_deref().unwrap_or("under way");
        lines.push(format!(
            "{:>4}  {indent}{} {} ({outcome}): {}\n",
            task.opened, task.id, task.role, task.message
        ));
    }
    lines
}
