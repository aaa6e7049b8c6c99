//! Checking a `gate` table.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::gate::{JsonGate, Source, plain};
use crate::spec::problem::{Problem, Under, check_outcome_name};
use crate::spec::{GateSpec, OneOrMany};
use crate::{Gate, outcome};

pub(super) fn compile(spec: &GateSpec) -> Result<Gate, Problem> {
    let listed = |values: &Option<OneOrMany>| values.as_ref().map(OneOrMany::to_vec);
    let source = source(spec)?;
    let mut pass = listed(&spec.pass).unwrap_or_default();
    let mut others = listed(&spec.others);
    if let Source::Json(json) = &source {
        if spec.field.is_none() && (spec.pass.is_some() || others.is_some()) {
            return Err(Problem::new(
                "the gate has values, and no field to find them in",
                "name it in `field`",
            )
            .under("schema"));
        }
        if spec.field.is_none() {
            pass.push(outcome::DONE.to_owned());
        }
        others.get_or_insert_with(|| {
            json.listed_values()
                .into_iter()
                .filter(|value| !pass.contains(value))
                .collect()
        });
    }
    let mut gate = Gate {
        source,
        pass,
        others: others.unwrap_or_default(),
        unreadable: spec.unreadable.clone(),
    };
    if gate.pass.is_empty() {
        return Err(Problem::new("nothing passes the gate", "name a value in `pass`").under("pass"));
    }
    if spec.veto.is_some() && gate.others.is_empty() {
        gate.others.push(outcome::VETOED.to_owned());
    }
    check_verdicts(gate.values().map(String::as_str))?;
    if let Some(value) = gate
        .unreadable
        .as_ref()
        .filter(|value| !gate.others.contains(value))
    {
        let message = format!("an unreadable reply cannot count as `{value}`");
        return Err(
            Problem::new(message, "name one of `others`, since it must not pass").under("unreadable"),
        );
    }
    Ok(gate)
}

fn source(spec: &GateSpec) -> Result<Source, Problem> {
    let is_json = spec.field.is_some() || spec.schema.is_some();
    match &spec.marker {
        Some(marker) if !is_json => {
            let allowed = |c: char| c.is_alphanumeric() || "_- ".contains(c);
            if marker.starts_with(char::is_alphanumeric) && marker.chars().all(allowed) {
                return Ok(Source::Marker(marker.clone()));
            }
            let help = "use letters, digits, `_`, `-` and spaces, and leave out the colon";
            Err(Problem::new(format!("{marker:?} cannot be a marker"), help).under("marker"))
        }
        None if is_json => schema(spec.schema.as_ref(), spec.field.clone())
            .map(Source::Json)
            .under("schema"),
        _ => Err(Problem::new(
            "a gate reads either a marker or JSON",
            "give it `marker`, or else `field`, `schema` or both",
        )),
    }
}

pub(super) fn check_verdicts<'a>(values: impl Iterator<Item = &'a str>) -> Result<(), Problem> {
    let mut seen = BTreeSet::new();
    for value in values {
        check_outcome_name(value)?;
        if !outcome::is_verdict(value) {
            return Err(Problem::new(
                format!("only the engine gives the outcome `{value}`"),
                "use another word",
            ));
        }
        if !seen.insert(plain(value)) {
            return Err(Problem::new(format!("`{value}` is there twice"), "keep one"));
        }
    }
    Ok(())
}

/// `written` is a JSON Schema, or its text.
pub(super) fn schema(written: Option<&Value>, field: Option<String>) -> Result<JsonGate, Problem> {
    let schema = match written {
        Some(Value::String(text)) => serde_json::from_str(text)
            .map(Some)
            .map_err(|error| error.to_string()),
        other => Ok(other.cloned()),
    };
    let help = "write a JSON Schema that refers to nothing outside itself";
    schema
        .and_then(|schema| JsonGate::new(field, schema))
        .map_err(|why| Problem::new(format!("the schema cannot be used: {why}"), help))
}
