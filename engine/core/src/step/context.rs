//! The variables available to a template.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, Serde};

use crate::mode::artifact;
use crate::template::inputs::{input_values, text};
use crate::template::names::{JSON, PHASE_FIELDS, TOP_NAMES, WORKSPACE_FIELDS};
use crate::values::text::Parsed;
use crate::visit::VisitContext;
use crate::{Gate, Outcome, Progress, Texts, WorkspaceView, item_of, outcome};

/// What is being rendered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose<'a> {
    Text,
    /// The phase's own text. If that is a prompt, long output in it is shortened.
    Prompt,
    /// An artifact path. `item` is escaped, so that it is always a single path component.
    Path,
    /// A veto, which sees this reply as the phase's own result.
    Veto(&'a str),
}

/// The template variables for one visit. Fails if `texts` lacks a text that the visit reads.
pub(crate) fn context(
    context: &VisitContext,
    (view, collect): (&WorkspaceView, Option<&str>),
    texts: &Texts,
    purpose: Purpose,
) -> Result<Value, String> {
    let VisitContext {
        scope,
        phase,
        visit,
        mode,
        ..
    } = context;
    let shown = |source: &str, text: Arc<str>| match purpose {
        Purpose::Prompt => context.excerpt(source, text, view),
        _ => text,
    };
    let mut phases = Vec::new();
    let nothing = Progress::default();
    for (name, with_parts) in context.phases_read() {
        let progress = scope.phases.get(name).map_or(&nothing, |progress| progress);
        let gate = mode.phase(name).and_then(|phase| phase.gate());
        let mut value = PhaseValue::new(progress.outcome.as_ref(), gate, texts)?;
        value.rounds = progress.rounds;
        value.excerpt = Some(shown(name, value.text.clone()));
        if with_parts {
            value.files.extend(progress.files.iter().cloned());
        }
        if progress.exhausted {
            value.outcome = outcome::EXHAUSTED.to_owned();
        }
        let parts = if with_parts { &progress.parts[..] } else { &[] };
        for part in parts {
            let gate = gate.or_else(|| {
                mode.phase(&part.key)
                    .filter(|branch| branch.is_branch_of(name))?
                    .gate()
            });
            let mut of_part = PhaseValue::new(part.outcome.as_ref(), gate, texts)?;
            let is_branch = mode
                .phase(&part.key)
                .is_some_and(|branch| branch.is_branch_of(name));
            of_part.excerpt = Some(shown(
                if is_branch { &part.key } else { name },
                of_part.text.clone(),
            ));
            of_part.diff = context
                .change_of(name, &part.key)
                .zip(view.artifacts.as_ref())
                .map(|(change, folder)| format!("{folder}/{}", change.file));
            value.parts.push((part.key.clone(), Value::from_object(of_part)));
        }
        if let Purpose::Veto(reply) = purpose
            && name == phase.name
        {
            value.text = reply.into();
            value.excerpt = None;
            value.parts = Vec::new();
        } else if let Some(hash) = progress.outcome.as_ref().and_then(|latest| latest.text)
            && value.parts.is_empty()
        {
            value.json = texts.parsed(hash, format!("{} {} {name}", context.state.definition, mode.key));
        }
        phases.push((name, Value::from_object(value)));
    }
    let collect = match (&view.artifacts, collect) {
        (Some(artifacts), Some(folder)) => Some(format!("{artifacts}/{folder}")),
        _ => None,
    };
    let [diff, artifacts, collect] =
        [&view.diff, &view.artifacts, &collect].map(|path| Value::from(path.as_deref().unwrap_or_default()));
    let top = [
        Value::from(text(texts, Some(scope.goal))?),
        input_values(
            scope.inputs.iter().filter(|(name, _)| context.reads_input(name)),
            texts,
        )?,
        Value::from(context.rounds_used() + 1),
        Value::from(shown(
            visit.fed_by.as_ref().map_or("", |source| source.phase()),
            text(texts, visit.feedback)?,
        )),
        Value::from_pairs(WORKSPACE_FIELDS.into_iter().zip([
            Value::from(view.has_commit),
            diff,
            artifacts,
            collect,
        ])),
        Value::from_pairs(phases),
        item(context, texts, purpose),
    ];
    let json = if let Purpose::Veto(reply) = purpose {
        Gate::json_in(phase.gate(), reply)
    } else {
        None
    };
    Ok(Value::from_pairs(
        TOP_NAMES
            .into_iter()
            .zip(top)
            .chain(json.map(|json| (JSON, Serde(json).into()))),
    ))
}

fn item(context: &VisitContext, texts: &Texts, purpose: Purpose) -> Value {
    let (Some(key), Some(mut item)) = (context.at.item(), item_of(context.state, context.at, texts)) else {
        return Value::from("");
    };
    let mut written = item
        .name
        .as_ref()
        .map(|name| format!("{name}: {}", item.written()));
    if purpose == Purpose::Path {
        escape_strings(&mut item.value);
        if item.name.is_none() && item.value.is_string() {
            item.value = artifact::escape(key).into();
        }
        item.name = item.name.map(|_| artifact::escape(key));
        written = (item.name.is_some() || item.value.is_object() || item.value.is_array())
            .then(|| artifact::escape(key));
    }
    let value = Serde(item.value).into();
    match written {
        Some(written) => Value::from_object(Entry {
            key: item.name,
            value,
            written,
        }),
        None => value,
    }
}

fn escape_strings(json: &mut serde_json::Value) {
    match json {
        serde_json::Value::String(text) => *text = artifact::escape(text),
        serde_json::Value::Array(values) => values.iter_mut().for_each(escape_strings),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(escape_strings),
        _ => {}
    }
}

/// An item that does not print as its value: an entry of an object, or in a path any non-scalar item.
#[derive(Debug)]
struct Entry {
    key: Option<String>,
    value: Value,
    written: String,
}

impl Object for Entry {
    fn get_value(self: &Arc<Self>, field: &Value) -> Option<Value> {
        match (field.as_str(), &self.key) {
            (Some("key"), Some(key)) => Some(key.as_str().into()),
            (Some("value"), Some(_)) => Some(self.value.clone()),
            _ => self.value.get_item(field).ok(),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&["key", "value"])
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// An object rather than a map, so that a reply is searched for JSON only if a template asks for it.
#[derive(Debug, Default)]
struct PhaseValue {
    outcome: String,
    settled: bool,
    text: Arc<str>,
    /// What a template gets for `text`, if not the whole.
    excerpt: Option<Arc<str>>,
    rounds: u32,
    files: BTreeSet<String>,
    parts: Vec<(String, Value)>,
    /// Only a part with a worktree has one.
    diff: Option<String>,
    gate: Option<Gate>,
    json: Parsed,
}

impl PhaseValue {
    fn new(latest: Option<&Outcome>, gate: Option<&Gate>, texts: &Texts) -> Result<Self, String> {
        let Some(latest) = latest else {
            return Ok(Self::default());
        };
        Ok(Self {
            outcome: latest.name.clone(),
            settled: latest.overridden,
            gate: gate.cloned(),
            text: text(texts, latest.text)?,
            ..Self::default()
        })
    }

    fn find_json(&self) -> Option<Value> {
        if self.parts.is_empty() {
            return Gate::json_in(self.gate.as_ref(), &self.text).map(|json| Serde(json).into());
        }
        Some(Value::from_pairs(self.parts.iter().map(|(key, part)| {
            (key.as_str(), part.get_attr("json").unwrap_or_default())
        })))
    }
}

impl Object for PhaseValue {
    fn get_value(self: &Arc<Self>, field: &Value) -> Option<Value> {
        match field.as_str()? {
            "outcome" => Some(self.outcome.as_str().into()),
            "text" => Some(self.excerpt.as_ref().unwrap_or(&self.text).clone().into()),
            "json" => self.json.get_or_init(|| self.find_json()).clone(),
            "rounds" => Some(self.rounds.into()),
            "settled" => Some(self.settled.into()),
            "parts" => Some(Value::from_pairs(self.parts.iter().cloned())),
            "diff" => self.diff.as_deref().map(Value::from),
            "files" => Some(self.files.iter().map(String::as_str).collect()),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&PHASE_FIELDS)
    }
}
