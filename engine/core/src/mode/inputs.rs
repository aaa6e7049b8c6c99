//! Giving values to a mode's inputs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::spec::Scalar;
use super::{Cap, Mode};
use crate::{Hash, Texts, suggest};

/// A value for each input of a mode.
pub type Inputs = BTreeMap<String, InputValue>;

/// One input's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InputValue {
    Bool(bool),
    Integer(i64),
    Text(Hash),
}

impl InputValue {
    pub(crate) fn text(&self) -> Option<Hash> {
        if let Self::Text(hash) = self { Some(*hash) } else { None }
    }

    /// The value as a person would type it. None if `texts` lacks it.
    pub fn written(&self, texts: &Texts) -> Option<String> {
        match self {
            Self::Bool(value) => Some(value.to_string()),
            Self::Integer(value) => Some(value.to_string()),
            Self::Text(hash) => texts.get(*hash).map(|text| text.as_str().to_owned()),
        }
    }
}

/// Values that do not fit a mode's inputs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    #[error("the mode `{mode}` has no input `{name}`; {help}")]
    Unknown { mode: String, name: String, help: String },
    #[error("the mode `{mode}` needs a value for its input `{name}`")]
    Missing { mode: String, name: String },
    #[error("the input `{name}` must be {expected}, not {given:?}")]
    Mistyped { name: String, expected: &'static str, given: String },
}

impl Mode {
    /// Reads `given` by each input's type and fills in the defaults. Strings are added to `texts`.
    pub fn resolve_inputs(
        &self,
        given: &BTreeMap<String, String>,
        texts: &mut Texts,
    ) -> Result<Inputs, InputError> {
        if let Some(name) = given.keys().find(|name| !self.inputs.contains_key(*name)) {
            let help = suggest(name, self.inputs.keys());
            return Err(InputError::Unknown { mode: self.key.clone(), name: name.clone(), help });
        }
        let mut inputs = Inputs::new();
        for (name, spec) in &self.inputs {
            let Some(written) = given.get(name).cloned().or_else(|| spec.default().map(Scalar::to_string))
            else {
                return Err(InputError::Missing { mode: self.key.clone(), name: name.clone() });
            };
            inputs.insert(name.clone(), self.read_input(name, &written, texts)?);
        }
        Ok(inputs)
    }

    pub(crate) fn read_input(
        &self,
        name: &str,
        written: &str,
        texts: &mut Texts,
    ) -> Result<InputValue, InputError> {
        let word = written.trim();
        let is_cap =
            || self.phases.iter().any(|phase| matches!(&phase.cap, Some(Cap::Input(cap)) if cap == name));
        let (value, expected) = match self.inputs.get(name).and_then(|spec| spec.default()) {
            Some(Scalar::Bool(_)) => {
                (word.to_lowercase().parse().ok().map(InputValue::Bool), "true or false")
            }
            Some(Scalar::Integer(_)) if is_cap() => {
                let rounds = word.parse::<u32>().ok().filter(|rounds| *rounds > 0);
                (rounds.map(|rounds| InputValue::Integer(rounds.into())), "a number of rounds, 1 or more")
            }
            Some(Scalar::Integer(_)) => (word.parse().ok().map(InputValue::Integer), "a whole number"),
            Some(Scalar::String(_)) | None => return Ok(InputValue::Text(texts.add(written))),
        };
        let given = || written.chars().take(60).collect();
        value.ok_or_else(|| InputError::Mistyped { name: name.to_owned(), expected, given: given() })
    }
}
