//! A mode as its author wrote it. The same shape is a mode file in TOML, and a run's pinned copy in JSON.
//!
//! The comments on the keys are also the descriptions in [`json_schema`], which editors show.

/// Declares a table whose keys are all optional. Absent keys are left out of the pinned copy, so that a key
/// added later does not make every new run unreadable to an older version.
macro_rules! optional_keys {
    ($(#[$doc:meta])* $name:ident {
        $($required:ident: $required_type:ty,)* ; $($(#[$key_doc:meta])* $key:ident: $type:ty,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $(pub $required: $required_type,)*
            $($(#[$key_doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$type>,)*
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

mod input;
mod phase;
pub(crate) mod problem;
mod role;

use std::collections::BTreeMap;

pub use input::{InputSpec, InputTable, InputType};
pub use phase::{ContextSpec, GateSpec, McpServer, Owner, PhaseSpec, Shown, Tools};
pub use role::RoleSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The mode file format that this version reads.
pub const FORMAT: u32 = 1;

/// The JSON Schema of a mode file.
#[cfg(feature = "schemas")]
pub fn json_schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<ModeSpec>()
        .to_value()
}

/// A mode, with every mode that it nests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemas", schemars(title = "A Gatefold mode"))]
pub struct ModeSpec {
    /// Always 1.
    pub format: u32,
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// What `--input NAME=VALUE` can set.
    #[serde(default)]
    pub inputs: BTreeMap<String, InputSpec>,
    /// The default limits on `usd`, `tokens` and `time`.
    #[serde(default, skip_serializing_if = "BudgetSpec::is_empty")]
    pub budget: BudgetSpec,
    /// Environment variables whose values are never stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Patterns of files whose change a person must approve before the run can pass. `!PATTERN` takes some away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<String>,
    /// A run of the mode always has a branch, by default `gatefold/RUN`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub branch: bool,
    /// Other names that flags and settings may use for its roles, each with the role that it means.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub role_aliases: BTreeMap<String, String>,
    #[serde(default, rename = "phase")]
    pub phases: Vec<PhaseSpec>,
    #[serde(default, rename = "role", skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<RoleSpec>,
    #[serde(default, rename = "rule")]
    pub rules: Vec<RuleSpec>,
}

impl ModeSpec {
    /// Its phases, and their branches.
    pub(crate) fn all_phases(&self) -> impl Iterator<Item = &PhaseSpec> {
        self.phases
            .iter()
            .flat_map(|phase| [phase].into_iter().chain(phase.branches()))
    }
}

/// A `[budget]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct BudgetSpec(BTreeMap<String, Value>);

impl BudgetSpec {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(&self) -> Result<crate::Budget, String> {
        let entries: Vec<_> = self
            .0
            .iter()
            .map(|(name, amount)| (name.as_str(), crate::bare(amount)))
            .collect();
        crate::Budget::from_entries(entries.iter().map(|(name, amount)| (*name, amount.as_str())))
    }
}

/// A claim about every path through the mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    pub name: String,
    /// A phase, or `end`. With `at_most` alone it may be a path into nested modes.
    pub reach: String,
    /// Phases that must have passed on the present files. `NAME?` also accepts a skip.
    #[serde(default)]
    pub only_after: Vec<String>,
    /// The most verdicts that the phase has in one entry into this mode, unless a person extends a cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_most: Option<u32>,
}

/// A plain value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a string, an integer or a boolean")]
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

/// A value, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum OneOrMany {
    One(Scalar),
    Many(Vec<Scalar>),
}

impl OneOrMany {
    pub fn to_vec(&self) -> Vec<String> {
        match self {
            Self::One(value) => vec![value.to_string()],
            Self::Many(values) => values.iter().map(Scalar::to_string).collect(),
        }
    }
}
