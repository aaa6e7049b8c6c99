//! A mode as its author wrote it. The same shape is a mode file in TOML, and a run's pinned copy in JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The mode file format that this version reads.
pub const FORMAT: u32 = 1;

/// A mode, with every mode that it nests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition {
    /// The key of the outermost mode.
    pub root: String,
    /// By the key that a phase's `mode` names.
    pub modes: BTreeMap<String, ModeSpec>,
}

impl Definition {
    pub fn new(root: String, modes: BTreeMap<String, ModeSpec>) -> Self {
        Self { root, modes }
    }
}

/// One mode file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModeSpec {
    pub format: u32,
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub inputs: BTreeMap<String, InputSpec>,
    #[serde(default, skip_serializing_if = "BudgetSpec::is_empty")]
    pub budget: BudgetSpec,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(default, rename = "phase")]
    pub phases: Vec<PhaseSpec>,
    #[serde(default, rename = "rule")]
    pub rules: Vec<RuleSpec>,
}

/// Declares a table whose keys are all optional. Absent keys are left out of the pinned copy, so that a key
/// added later does not make every new run unreadable to an older version.
macro_rules! optional_keys {
    ($(#[$doc:meta])* $name:ident { $($required:ident: $required_type:ty,)* ; $($key:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {
            $(pub $required: $required_type,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$type>,)*
        }

        impl $name {
            /// The optional keys that are set.
            #[allow(dead_code)]
            pub(crate) fn keys(&self) -> impl Iterator<Item = &'static str> {
                [$((stringify!($key), self.$key.is_some())),*].into_iter().filter_map(|(key, set)| set.then_some(key))
            }
        }
    };
}

optional_keys! {
    /// One `[[phase]]` table.
    PhaseSpec {
        name: String,
        ;
        agent: String,
        run: String,
        write: String,
        approve: String,
        ask: String,
        mode: String,
        prompt: String,
        prompt_file: String,
        tools: Tools,
        gate: GateSpec,
        repairs: u32,
        exit: BTreeMap<String, String>,
        choices: Vec<String>,
        with: BTreeMap<String, Scalar>,
        artifact: String,
        timeout: Scalar,
        attempts: u32,
        once: bool,
        when: String,
        requires: Vec<String>,
        on: BTreeMap<String, String>,
        routed: bool,
        max_rounds: Scalar,
        commit: Scalar,
        secrets: Vec<String>,
        owner: Owner,
        wave: bool,
        free_order: bool,
    }
}

optional_keys! {
    /// A phase's `gate` table.
    GateSpec {
        marker: String,
        pass: OneOrMany,
        ;
        others: OneOrMany,
        unreadable: String,
    }
}

optional_keys! {
    /// An input that is declared with a table. One without a default is a required string.
    InputTable {
        ;
        default: Scalar,
        description: String,
    }
}

/// An entry of `[inputs]`. Its type is that of its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "an input is a string, an integer, a boolean, or a table of `default` and `description`"
)]
#[non_exhaustive]
pub enum InputSpec {
    Default(Scalar),
    Table(InputTable),
}

impl InputSpec {
    pub fn default(&self) -> Option<&Scalar> {
        match self {
            Self::Default(value) => Some(value),
            Self::Table(table) => table.default.as_ref(),
        }
    }

    pub fn description(&self) -> &str {
        match self {
            Self::Default(_) => "",
            Self::Table(table) => table.description.as_deref().unwrap_or_default(),
        }
    }
}

/// A `[budget]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BudgetSpec(BTreeMap<String, serde_json::Value>);

impl BudgetSpec {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(&self) -> Result<crate::Budget, String> {
        let written =
            |amount: &serde_json::Value| amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        let entries: Vec<_> = self.0.iter().map(|(name, amount)| (name.as_str(), written(amount))).collect();
        crate::Budget::from_entries(entries.iter().map(|(name, amount)| (*name, amount.as_str())))
    }
}

/// A claim about every path through the mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RuleSpec {
    pub name: String,
    pub reach: String,
    pub only_after: Vec<String>,
}

/// What a call may do to the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tools {
    Write,
    Read,
    Describe,
    None,
}

/// Who gives a phase its text in a hosted run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Owner {
    /// It takes a subagent's result.
    Engine,
    Parent,
}

/// A plain value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string, an integer or a boolean")]
#[non_exhaustive]
pub enum Scalar {
    Bool(bool),
    Integer(i64),
    String(String),
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::String(value) => value.fmt(f),
        }
    }
}

/// A name, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub(crate) fn to_vec(&self) -> Vec<String> {
        match self {
            Self::One(value) => vec![value.clone()],
            Self::Many(values) => values.clone(),
        }
    }
}
