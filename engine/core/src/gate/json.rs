//! A gate that checks a reply's JSON against a schema, and takes its verdict from one field.

use std::sync::Arc;

use serde_json::Value;

use super::find_json::{Found, find_json};
use super::{Gate, Reading, Unreadable, plain};

const FAULTS_SHOWN: usize = 10;

#[derive(Clone, Debug)]
pub(crate) struct JsonGate {
    /// A dotted path. Without one, any JSON that fits the schema passes.
    field: Option<String>,
    schema: Option<Arc<(Value, jsonschema::Validator)>>,
}

impl JsonGate {
    /// The error says what is wrong with the schema.
    pub(crate) fn new(field: Option<String>, schema: Option<Value>) -> Result<Self, String> {
        let compile =
            |schema: Value| jsonschema::validator_for(&schema).map(|validator| Arc::new((schema, validator)));
        Ok(Self { field, schema: schema.map(compile).transpose().map_err(|error| error.to_string())? })
    }

    /// The values that the schema lists for the field.
    pub(crate) fn listed_values(&self) -> Vec<String> {
        let steps = self.field.iter().flat_map(|field| field.split('.'));
        let schema = self
            .schema
            .as_ref()
            .map(|schema| steps.fold(&schema.0, |schema, name| &schema["properties"][name]));
        schema.and_then(|schema| schema["enum"].as_array()).into_iter().flatten().map(word).collect()
    }

    fn field_of<'v>(&self, json: &'v Value) -> Option<&'v Value> {
        self.field.as_ref()?.split('.').try_fold(json, |json, name| json.get(name))
    }

    fn fits(&self, json: &Value) -> bool {
        self.schema.as_ref().is_none_or(|schema| schema.1.is_valid(json))
    }

    /// Takes out the last that is meant as the answer, valid or not, so that an example before it never stands in.
    pub(super) fn choose(&self, found: &mut Vec<Found>) -> Option<Found> {
        let is_meant = |found: &Found| match self.field {
            Some(_) => self.field_of(&found.value).is_some(),
            None => self.fits(&found.value),
        };
        found.iter().rposition(is_meant).map(|position| found.remove(position)).or_else(|| found.pop())
    }

    pub(super) fn read(&self, gate: &Gate, reply: &str) -> Reading {
        let mut others = find_json(reply);
        let Some(Found { value: json, line }) = self.choose(&mut others) else {
            return Reading::Unreadable(Unreadable::NoJson);
        };
        let verdict = |json: &Value| match self.field {
            Some(_) => self
                .field_of(json)
                .map(word)
                .and_then(|said| gate.values().find(|known| plain(known) == plain(&said))),
            None => gate.pass.first(),
        };
        let fails = |found: &Found| verdict(&found.value).is_some_and(|value| !gate.pass.contains(value));
        match verdict(&json) {
            _ if !self.fits(&json) => Reading::Unreadable(Unreadable::BreaksSchema),
            None => Reading::Unreadable(Unreadable::UnknownValue),
            Some(value) if gate.pass.contains(value) && others.iter().any(fails) => {
                Reading::Unreadable(Unreadable::Contradictory)
            }
            Some(value) => Reading::Verdict { value: value.clone(), line },
        }
    }

    pub(super) fn form(&self, gate: &Gate) -> String {
        let mut form = "the whole JSON value, and nothing after it.".to_owned();
        if let Some(field) = &self.field {
            let values: Vec<_> = gate.values().map(String::as_str).collect();
            form += &format!(" Its `{field}` must be one of: {}.", values.join(", "));
        }
        form.extend(
            self.schema.iter().map(|schema| format!(" It must fit this JSON Schema:\n\n{}", schema.0)),
        );
        form + "\n"
    }

    pub(super) fn faults(&self, reply: &str) -> String {
        let (Some(schema), Some(found)) = (&self.schema, self.choose(&mut find_json(reply))) else {
            return String::new();
        };
        let fault = |error: jsonschema::ValidationError| {
            let (place, said) = (error.instance_path().to_string(), error.to_string());
            // It begins with the value, which may be long.
            let said = &said[said.ceil_char_boundary(said.len().saturating_sub(300))..];
            format!("\n- {}: {said}", if place.is_empty() { "the whole value" } else { &place })
        };
        schema.1.iter_errors(&found.value).take(FAULTS_SHOWN).map(fault).collect()
    }
}

fn word(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
