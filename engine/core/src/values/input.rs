//! The values of a mode's inputs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Hash, Texts};

/// A value for each input of a mode.
pub type Inputs = BTreeMap<String, InputValue>;

/// An input's name as it appears in an environment variable's name.
pub fn variable_name(input: &str) -> String {
    input.to_uppercase().replace('-', "_")
}

/// One input's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputValue {
    Bool(bool),
    Integer(i64),
    Text(Hash),
    /// A list, or any other JSON.
    Json(Hash),
}

impl InputValue {
    pub fn text(&self) -> Option<Hash> {
        if let Self::Text(hash) | Self::Json(hash) = self {
            Some(*hash)
        } else {
            None
        }
    }

    /// The value as a person would type it. None if `texts` lacks it.
    pub fn written(&self, texts: &Texts) -> Option<String> {
        match self {
            Self::Bool(value) => Some(value.to_string()),
            Self::Integer(value) => Some(value.to_string()),
            Self::Text(hash) | Self::Json(hash) => texts.get(*hash).map(|text| text.as_str().to_owned()),
        }
    }
}
