//! What a template sees.

use std::sync::{Arc, OnceLock};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, Serde};

use crate::{Hash, InputValue, Inputs, Mode, Phase, Progress, Scope, Texts, Visit, WorkspaceView, outcome};

pub(super) const TOP_NAMES: [&str; 6] = ["goal", "inputs", "round", "feedback", "workspace", "phases"];
pub(super) const WORKSPACE_FIELDS: [&str; 2] = ["has_commit", "diff"];
pub(super) const PHASE_FIELDS: [&str; 5] = ["outcome", "text", "json", "rounds", "settled"];

/// The values for one visit to `phase`. It fails if `texts` lacks one that the visit can see.
pub(crate) fn context(
    mode: &Mode,
    scope: &Scope,
    (phase, visit): (&Phase, &Visit),
    view: &WorkspaceView,
    texts: &Texts,
) -> Result<Value, String> {
    let text = |hash| text(texts, hash);
    let mut phases = Vec::new();
    for name in phase.phases_read(mode) {
        let progress = scope.phases.get(name).cloned().unwrap_or_default();
        let text = text(progress.outcome.as_ref().and_then(|outcome| outcome.text))?;
        phases.push((name, Value::from_object(PhaseValue { progress, text, json: OnceLock::new() })));
    }
    let workspace = [Value::from(view.has_commit), Value::from(view.diff.as_deref().unwrap_or_default())];
    let top = [
        Value::from(text(Some(scope.goal))?),
        input_values(&scope.inputs, texts)?,
        Value::from(scope.phases.get(&phase.name).map_or(0, |phase| phase.rounds) + 1),
        Value::from(text(visit.feedback)?),
        Value::from_pairs(WORKSPACE_FIELDS.into_iter().zip(workspace)),
        Value::from_pairs(phases),
    ];
    Ok(Value::from_pairs(TOP_NAMES.into_iter().zip(top)))
}

/// For a template that needs nothing but inputs.
pub(crate) fn inputs_context(inputs: &Inputs, texts: &Texts) -> Result<Value, String> {
    Ok(Value::from_pairs([("inputs", input_values(inputs, texts)?)]))
}

fn input_values(inputs: &Inputs, texts: &Texts) -> Result<Value, String> {
    let mut values = Vec::new();
    for (name, value) in inputs {
        let value = match *value {
            InputValue::Bool(value) => Value::from(value),
            InputValue::Integer(value) => Value::from(value),
            InputValue::Text(hash) => Value::from(text(texts, Some(hash))?),
        };
        values.push((name.as_str(), value));
    }
    Ok(Value::from_pairs(values))
}

fn text(texts: &Texts, hash: Option<Hash>) -> Result<Arc<str>, String> {
    let Some(hash) = hash else { return Ok(Arc::from("")) };
    texts.get(hash).map(|text| text.shared()).ok_or_else(|| format!("the text {hash} is not at hand"))
}

/// An object rather than a map, so that a reply is searched for JSON only if a template asks for it.
#[derive(Debug)]
struct PhaseValue {
    progress: Progress,
    text: Arc<str>,
    json: OnceLock<Option<Value>>,
}

impl Object for PhaseValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let latest = self.progress.outcome.as_ref();
        match key.as_str()? {
            "outcome" if self.progress.exhausted => Some(outcome::EXHAUSTED.into()),
            "outcome" => Some(latest.map_or("", |outcome| &outcome.name).into()),
            "text" => Some(self.text.clone().into()),
            "json" => self.json.get_or_init(|| find_json(&self.text).map(|json| Serde(json).into())).clone(),
            "rounds" => Some(self.progress.rounds.into()),
            "settled" => Some(latest.is_some_and(|outcome| outcome.overridden).into()),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&PHASE_FIELDS)
    }
}

/// The whole text if it is JSON, or else the first code fence that is.
fn find_json(text: &str) -> Option<serde_json::Value> {
    let fenced =
        text.split("```").skip(1).step_by(2).map(|block| block.trim_start_matches(char::is_alphabetic));
    [text].into_iter().chain(fenced).find_map(|candidate| serde_json::from_str(candidate).ok())
}
