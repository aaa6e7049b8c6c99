//! A gate that checks a reply's JSON against a schema, and takes its verdict from one field.

use std::sync::Arc;

use serde_json::Value;

use super::find_json::{Findings, Found, find_json};
use super::markdown::{Markdown, Setting};
use super::objection::Objections;
use super::validator::Validator;
use super::values::Values;
use super::{Gate, Reading, Unreadable, plain};
use crate::bare;

const FAULTS_SHOWN: usize = 10;

#[derive(Clone, Debug)]
pub(crate) struct JsonGate {
    /// A dotted path. Without one, any JSON that fits the schema passes.
    field: Option<String>,
    schema: Option<Arc<(Value, Validator)>>,
}

impl JsonGate {
    /// Fails with a message if the schema is invalid.
    pub(crate) fn new(field: Option<String>, schema: Option<Value>) -> Result<Self, String> {
        let compile = |schema: Value| Validator::new(&schema).map(|validator| Arc::new((schema, validator)));
        Ok(Self {
            field,
            schema: schema.map(compile).transpose()?,
        })
    }

    pub(crate) fn schema(&self) -> Option<&Value> {
        self.schema.as_ref().map(|schema| &schema.0)
    }

    pub(super) fn has_schema(&self) -> bool {
        self.schema.is_some()
    }

    /// The values that the schema lists for the field.
    pub(crate) fn listed_values(&self) -> Vec<String> {
        let steps = self.field.iter().flat_map(|field| field.split('.'));
        let schema = self
            .schema
            .as_ref()
            .map(|schema| steps.fold(&schema.0, |schema, name| &schema["properties"][name]));
        schema
            .and_then(|schema| schema["enum"].as_array())
            .into_iter()
            .flatten()
            .map(bare)
            .collect()
    }

    fn field_of<'v>(&self, json: &'v Value) -> Option<&'v Value> {
        self.field
            .as_ref()?
            .split('.')
            .try_fold(json, |json, name| json.get(name))
    }

    fn fits(&self, json: &Value) -> bool {
        self.schema
            .as_ref()
            .is_none_or(|schema| schema.1.faults(json, 1).is_empty())
    }

    /// Removes and returns the JSON value that is the answer. Validity is ignored, so that an earlier example
    /// never replaces an invalid answer.
    pub(super) fn choose(&self, found: &mut Findings) -> Option<Found> {
        found
            .take_last(|json| self.field_of(json).is_some())
            .or_else(|| found.take_last(|_| true))
    }

    /// The gate's value that the JSON gives, whether or not it fits the schema.
    pub(super) fn verdict<'g>(&self, gate: &'g Gate, json: &Value) -> Option<&'g String> {
        if self.field.is_none() {
            return gate.pass.first();
        }
        let said = plain(&bare(self.field_of(json)?));
        gate.values().find(|known| plain(known) == said)
    }

    /// The last step of the field's path.
    fn field_name(&self) -> Option<&str> {
        self.field.as_ref()?.rsplit('.').next()
    }

    /// The value that an unreadable reply gives. With a repeated field or broken JSON, a failing value is
    /// preferred.
    pub(super) fn said_in<'g>(&self, gate: &'g Gate, reply: &str) -> Option<&'g String> {
        let mut findings = find_json(reply);
        let Some(found) = self
            .choose(&mut findings)
            .filter(|found| self.verdict(gate, &found.value).is_some())
        else {
            return self.objection(gate, &reply[findings.answer]);
        };
        let hidden = found
            .has_repeated_key(reply)
            .then(|| self.objection(gate, &reply[found.span.clone()]));
        hidden.flatten().or(self.verdict(gate, &found.value))
    }

    /// Whether one of the object's top-level strings has a failing value after a label. Nested objects are
    /// ignored, because they may be about something else.
    fn contradicts_itself(&self, gate: &Gate, json: &Value) -> bool {
        let mut strings = json
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| value.is_string());
        strings.any(|(key, value)| self.objection(gate, &format!("{key}: {}", bare(value))).is_some())
    }

    /// One of the gate's values that does not pass, if the text has it after the field's name or a label.
    fn objection<'g>(&self, gate: &'g Gate, text: &str) -> Option<&'g String> {
        let values = Values::of(gate);
        let field = plain(self.field_name()?);
        let said = Objections::new(text, &values).at_label(Some(&field))?;
        gate.others.iter().find(|other| *other == said)
    }

    /// Whether the text gives the field a value that does not pass, in prose or in JSON however broken.
    fn objects(&self, gate: &Gate, text: &str) -> bool {
        let Some(name) = self.field_name() else {
            return false;
        };
        self.objection(gate, text).is_some()
            || text.match_indices(name).any(|(start, _)| {
                let key_end = text[start + name.len()..]
                    .strip_prefix(['"', '\''])
                    .filter(|_| text[..start].ends_with(['"', '\'']));
                let value = key_end
                    .and_then(|rest| rest.trim_start().strip_prefix(':'))
                    .map(|rest| rest.trim_start_matches([' ', '"', '\'']));
                let said = value
                    .and_then(|value| value.split(['"', '\'', ',', '}', '\n']).next())
                    .map(plain);
                said.is_some_and(|said| gate.pass.iter().all(|pass| plain(pass) != said))
            })
    }

    pub(super) fn read(&self, gate: &Gate, reply: &str) -> Reading {
        let mut found = find_json(reply);
        let Some(answer) = self.choose(&mut found) else {
            return Reading::Unreadable(Unreadable::NoJson);
        };
        let Found {
            value: json,
            span,
            line,
            in_sentence,
        } = &answer;
        let is_disputed = || {
            [found.answer.start..span.start, span.end..found.answer.end]
                .into_iter()
                .any(|around| self.objects(gate, &reply[around]))
        };
        let is_quoted = || {
            let start = span.end - reply[span.clone()].trim_start().len() - found.answer.start;
            Markdown::parse(&reply[found.answer.clone()]).setting(&(start..start + 1)) == Setting::Quoted
        };
        Reading::Unreadable(match self.verdict(gate, json) {
            _ if answer.has_repeated_key(reply) => Unreadable::RepeatedKey,
            _ if !self.fits(json) => Unreadable::BreaksSchema,
            None => Unreadable::UnknownValue,
            Some(value)
                if gate.pass.contains(value) && self.field.is_some() && (*in_sentence || is_quoted()) =>
            {
                Unreadable::Misplaced
            }
            Some(value)
                if gate.pass.contains(value) && (is_disputed() || self.contradicts_itself(gate, json)) =>
            {
                Unreadable::Contradictory
            }
            Some(value) => {
                return Reading::Verdict {
                    value: value.clone(),
                    line: *line,
                };
            }
        })
    }

    /// The number and text of the line that has the field, searching from line `first`, where the JSON
    /// begins.
    pub(super) fn quote(&self, reply: &str, first: u32) -> (u32, String) {
        let key = self.field_name().map(|name| format!("\"{name}\""));
        let lines = || (1..).zip(reply.lines()).skip(first.saturating_sub(1) as usize);
        let found = lines()
            .find(|(_, line)| key.as_ref().is_none_or(|key| line.contains(key)))
            .or(lines().next());
        found.map_or((first, String::new()), |(number, line)| (number, line.to_owned()))
    }

    pub(super) fn form(&self, gate: &Gate) -> String {
        let mut form = "the whole JSON value, and nothing after it.".to_owned();
        if let Some(field) = &self.field {
            let values: Vec<_> = gate.values().map(String::as_str).collect();
            form += &format!(" Its `{field}` must be one of: {}.", values.join(", "));
        }
        if let Some(schema) = &self.schema {
            form += &format!(" It must fit this JSON Schema:\n\n{}", schema.0);
        }
        form + "\n"
    }

    pub(super) fn faults(&self, reply: &str) -> String {
        self.choose(&mut find_json(reply))
            .map(|found| self.faults_of(&found.value))
            .unwrap_or_default()
    }

    /// One line for each way in which `json` violates the schema.
    pub(crate) fn faults_of(&self, json: &Value) -> String {
        let Some(schema) = &self.schema else {
            return String::new();
        };
        let fault = |(place, said): (String, String)| {
            // Keep the end of the message, because it begins with the value, which may be long.
            let said = &said[said.ceil_char_boundary(said.len().saturating_sub(300))..];
            format!(
                "\n- {}: {said}",
                if place.is_empty() {
                    "the whole value"
                } else {
                    &place
                }
            )
        };
        schema
            .1
            .faults(json, FAULTS_SHOWN)
            .into_iter()
            .map(fault)
            .collect()
    }
}
