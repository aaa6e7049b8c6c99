//! The installed agents, the project's notes, and how they came to be.

use gatefold_core::{AgentHistory, Registry, Revision};
use serde_json::{Value, json};

use crate::text::{local_date_and_time, truncate};

/// A row for each installed agent, and for each name that has only other revisions.
pub fn agent_rows(registry: &Registry) -> Vec<Vec<String>> {
    let row = |(name, history): (&String, &AgentHistory)| match history.installed() {
        Some(own) => {
            let kind = if own.is_script() { "script" } else { "prompt" };
            vec![
                name.clone(),
                kind.into(),
                format!("{:.16}", own.id()),
                truncate(&own.description, 200),
            ]
        }
        None => vec![name.clone(), String::new(), "not installed".into(), String::new()],
    };
    registry.agents.iter().map(row).collect()
}

/// The agent's revisions, the latest first.
pub fn revision_rows(history: &AgentHistory) -> Vec<Vec<String>> {
    let mut revisions = Vec::from_iter(&history.revisions);
    revisions.sort_by_key(|(_, own)| std::cmp::Reverse(own.time));
    let rows = revisions.into_iter().map(|(id, own)| {
        let approval = history
            .approver(id)
            .map(|by| format!(", approved by {}", truncate(by, 40)));
        let origin = format!("from {}{}", own.by, approval.unwrap_or_default());
        vec![
            id.clone(),
            history.status(id).into(),
            local_date_and_time(own.time),
            origin,
        ]
    });
    rows.collect()
}

pub fn revision_to_json(history: &AgentHistory, revision: &Revision) -> Value {
    let id = revision.id();
    let mut json = revision.to_json();
    json["status"] = history.status(&id).into();
    json["approved_by"] = history.approver(&id).into();
    json["revisions"] = history
        .revisions
        .keys()
        .map(|id| json!({ "revision_id": id, "status": history.status(id) }))
        .collect();
    json
}

pub fn notes_to_json(registry: &Registry) -> Vec<Value> {
    let notes = registry.notes.values().map(|note| {
        let gatefold_core::Note { key, content, source } = &note.value;
        json!({ "key": key, "content": content, "claimed_source": source, "stored_by": note.by.to_string(), "stored_at": note.time.to_string() })
    });
    notes.collect()
}
