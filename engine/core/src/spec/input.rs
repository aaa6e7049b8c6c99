//! An entry of `[inputs]`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Scalar;

optional_keys! {
    /// An input. One without a default is required.
    InputTable {
        ;
        /// By default that of the default, or else `string`.
        r#type: InputType,
        default: Value,
        description: String,
    }
}

/// The type of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum InputType {
    String,
    #[serde(alias = "int")]
    Integer,
    #[serde(alias = "bool")]
    Boolean,
    /// Written as JSON, or as strings with commas or line breaks between them.
    List,
    Json,
    /// Written as a Markdown checklist, or as a JSON list of objects with `id`, `goal` and `after`.
    Tasks,
}

/// An input: its default, or a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(
    untagged,
    expecting = "an input is a string, an integer, a boolean, a list, or a table of `type` (string, integer, boolean, list, json or tasks), `default` and `description`"
)]
pub enum InputSpec {
    Default(Scalar),
    List(Vec<Value>),
    Table(InputTable),
}

impl InputSpec {
    pub fn default(&self) -> Option<Value> {
        match self {
            Self::Default(value) => serde_json::to_value(value).ok(),
            Self::List(values) => Some(values.clone().into()),
            Self::Table(table) => table.default.clone(),
        }
    }

    /// The default as a person would type it.
    pub fn written_default(&self) -> Option<String> {
        let is_json = self.kind() == InputType::Json;
        self.default().map(|value| match value {
            Value::String(text) if !is_json => text,
            other => other.to_string(),
        })
    }

    pub fn kind(&self) -> InputType {
        match (self, self.default()) {
            (
                Self::Table(InputTable {
                    r#type: Some(kind), ..
                }),
                _,
            ) => *kind,
            (_, None | Some(Value::String(_))) => InputType::String,
            (_, Some(Value::Bool(_))) => InputType::Boolean,
            (_, Some(Value::Number(number))) if number.is_i64() => InputType::Integer,
            (_, Some(Value::Array(_))) => InputType::List,
            _ => InputType::Json,
        }
    }

    pub fn description(&self) -> &str {
        if let Self::Table(table) = self {
            table.description.as_deref().unwrap_or_default()
        } else {
            ""
        }
    }
}
