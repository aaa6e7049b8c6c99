//! A list of tasks that may wait for each other, written as JSON or as a Markdown checklist.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checklist;
use super::compile::graph::successors_first;
use crate::suggest;

const ID_BYTES: usize = 64;

/// One task of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub id: String,
    pub goal: String,
    /// The ids of the tasks that it waits for.
    pub after: Vec<String>,
}

/// Each id, with the ids that it waits for.
type Order = Vec<(String, Vec<String>)>;

/// Only a blank text or an empty JSON list gives no task.
pub(crate) fn read(text: &str) -> Result<Vec<TaskSpec>, String> {
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let start = text.trim();
    let in_list = start.strip_prefix('[').map(str::trim_start).unwrap_or_default();
    let tasks = if start.is_empty() {
        Vec::new()
    } else if start.starts_with('{') || in_list.starts_with(['{', '"']) || in_list == "]" {
        from_json(&serde_json::from_str(start).map_err(|error| format!("the JSON is malformed: {error}"))?)?
    } else {
        checklist::read(&text)?
    };
    if let Some(task) = tasks.iter().find(|task| task.goal.trim().is_empty()) {
        return Err(format!("the task {:?} has no goal", task.id));
    }
    check_order(&Order::from_iter(
        tasks.iter().map(|task| (task.id.clone(), task.after.clone())),
    ))?;
    Ok(tasks)
}

fn from_json(list: &Value) -> Result<Vec<TaskSpec>, String> {
    let mut tasks = Vec::new();
    for ((id, after), entry) in order_of(list)?
        .into_iter()
        .zip(list.as_array().into_iter().flatten())
    {
        // A misspelt `after` must not let a task begin too early.
        let mut keys = entry.as_object().into_iter().flat_map(serde_json::Map::keys);
        if let Some(key) = keys.find(|key| !["id", "goal", "after"].contains(&key.as_str())) {
            return Err(format!(
                "the task {id:?} has {}, and a task has only `id`, `goal` and `after`",
                quoted(key)
            ));
        }
        let goal = entry
            .as_str()
            .or(entry["goal"].as_str())
            .unwrap_or_default()
            .to_owned();
        tasks.push(TaskSpec { id, goal, after });
    }
    Ok(tasks)
}

/// Reads each item's `id` and `after`. An item without an id is known by its position, counted from 1.
pub(crate) fn order_of(list: &Value) -> Result<Order, String> {
    let as_id = |value: &Value| match value {
        Value::String(id) => Ok(id.clone()),
        Value::Number(id) => Ok(id.to_string()),
        other => Err(format!(
            "{:.80} is no id; write a string or a number",
            other.to_string()
        )),
    };
    let mut order = Order::new();
    for (position, entry) in (1usize..).zip(list.as_array().ok_or("the tasks must be in a list")?) {
        let id = entry.get("id").map_or(Ok(position.to_string()), as_id)?;
        let after = match &entry["after"] {
            Value::Null => Vec::new(),
            Value::Array(ids) => ids.iter().map(as_id).collect::<Result<_, _>>()?,
            one => vec![as_id(one)?],
        };
        order.push((id, after));
    }
    check_order(&order).map(|()| order)
}

/// An id appears in paths, variables and commands.
pub(crate) fn check_id(id: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.#/".contains(c);
    if (1..=ID_BYTES).contains(&id.len()) && id.chars().all(is_plain) && !id.starts_with('-') {
        return Ok(());
    }
    Err(format!(
        "{} cannot be a task's id; use up to {ID_BYTES} letters, digits and `-_.#/`, such as fix-login",
        quoted(id)
    ))
}

pub(crate) fn check_order(order: &Order) -> Result<(), String> {
    let mut taken = BTreeSet::new();
    for (id, _) in order {
        check_id(id)?;
        // On macOS their artifact folders would be one.
        if !taken.insert(id.to_lowercase()) {
            return Err(format!("two tasks have the id {id:?}"));
        }
    }
    let needs = BTreeMap::from_iter(order.iter().map(|(id, after)| (id.as_str(), after)));
    for (id, after) in order {
        if let Some(unknown) = after.iter().find(|needed| !needs.contains_key(needed.as_str())) {
            return Err(format!(
                "the task {id:?} waits for {}, which is no task's id; {}",
                quoted(unknown),
                suggest(unknown, needs.keys())
            ));
        }
    }
    let sorted = successors_first(needs.keys().copied(), |id| {
        needs[id].iter().map(String::as_str).collect()
    });
    sorted.map(drop).map_err(|cycle| {
        format!(
            "tasks wait for each other in a cycle: {:.400} → {}",
            cycle.join(" → "),
            cycle[0]
        )
    })
}

/// The start of a text that may be long, for a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.80}"))
}
