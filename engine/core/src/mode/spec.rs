//! A mode as its author wrote it. The same shape is a mode file in TOML, and a run's pinned copy in JSON.
//!
//! The comments on the keys are also the descriptions in [`json_schema`], which editors show.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The mode file format that this version reads.
pub const FORMAT: u32 = 1;

/// The JSON Schema of a mode file.
pub fn json_schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<ModeSpec>()
        .to_value()
}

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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "A Gatefold mode")]
#[non_exhaustive]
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
    #[serde(default, rename = "phase")]
    pub phases: Vec<PhaseSpec>,
    #[serde(default, rename = "rule")]
    pub rules: Vec<RuleSpec>,
}

impl ModeSpec {
    /// Its phases, and their branches.
    pub(crate) fn all_phases(&self) -> impl Iterator<Item = &PhaseSpec> {
        self.phases.iter().flat_map(|phase| [phase].into_iter().chain(phase.branches()))
    }
}

/// Declares a table whose keys are all optional. Absent keys are left out of the pinned copy, so that a key
/// added later does not make every new run unreadable to an older version.
macro_rules! optional_keys {
    ($(#[$doc:meta])* $name:ident {
        $($required:ident: $required_type:ty,)* ; $($(#[$key_doc:meta])* $key:ident: $type:ty,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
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

optional_keys! {
    /// One phase. It has exactly one of `agent`, `run`, `write`, `approve`, `ask`, `mode` and `parallel`.
    PhaseSpec {
        name: String,
        ;
        /// Calls the agent that plays this role.
        agent: String,
        /// Runs this shell command. It is not a template.
        run: String,
        /// Renders this template.
        write: String,
        /// Waits for a person's decision on this question.
        approve: String,
        /// Waits for a person's answer to this question.
        ask: String,
        /// Runs the mode with this name or in this file.
        mode: String,
        /// Runs these phases together, and joins them.
        parallel: Vec<PhaseSpec>,
        /// The template of the agent's prompt.
        prompt: String,
        /// A file with the prompt, relative to the mode file.
        prompt_file: String,
        /// What the call may do to the files.
        tools: Tools,
        /// How the agent's verdict is read.
        gate: GateSpec,
        /// How often a reply that cannot be read is sent back.
        repairs: u32,
        /// What is shown of earlier phases, before the prompt.
        context: ContextSpec,
        /// The name of a conversation that goes on from call to call. `../NAME` is one of the enclosing mode.
        conversation: String,
        /// Reuses a passing result of another run with the same prompt, agent and files.
        cache: bool,
        /// A folder within the artifact folder, whose files are recorded after the call.
        collect: String,
        /// If false, the run does not pause when the agent is sent back and changes no file.
        must_change: bool,
        /// Outcomes by exit status.
        exit: BTreeMap<String, String>,
        /// Further outcomes that a person can choose.
        choices: Vec<String>,
        /// Templates for the nested mode's `goal` and inputs.
        with: BTreeMap<String, Scalar>,
        /// Repeats the phase for each item of the list, or entry of the object, that this expression gives.
        for_each: String,
        /// Runs the phase this many times together, as one round. A number, or the name of an input.
        copies: Scalar,
        /// How many parts work at once. A number, or the name of an input.
        concurrency: Scalar,
        /// Lets parts write to the same files at once.
        shared_tree: bool,
        /// The template of the name of the file that gets the phase's text.
        artifact: String,
        /// Such as "20m".
        timeout: Scalar,
        /// How many attempts may fail before the outcome is `error`.
        attempts: u32,
        /// The call is never tried again without a person's say.
        once: bool,
        /// An expression. If it is false the phase is skipped.
        when: String,
        /// Phases that must have passed on the present files. `NAME?` also accepts a skip.
        requires: Vec<String>,
        /// Where each outcome leads: a phase, `end`, `end:OUTCOME`, `fail` or `pause`.
        on: BTreeMap<String, String>,
        /// Only a route reaches this phase.
        routed: bool,
        /// The most verdicts. A number, or the name of an input.
        max_rounds: Scalar,
        /// After a pass, commits the files with this message. `true` uses the goal.
        commit: Scalar,
        /// Environment variables whose values are never stored.
        secrets: Vec<String>,
        /// Who gives the phase its text in a hosted run.
        owner: Owner,
        /// In a hosted run a script of subagents can be its call.
        wave: bool,
        /// In a hosted run the parent may leave it out or repeat it.
        free_order: bool,
    }
}

impl PhaseSpec {
    pub fn branches(&self) -> &[Self] {
        self.parallel.as_deref().unwrap_or_default()
    }
}

optional_keys! {
    /// A gate. It reads a `marker`, or else JSON by its `field`, its `schema` or both.
    GateSpec {
        ;
        /// What stands before the colon in the verdict's line.
        marker: String,
        /// The dotted path of the verdict in the reply's JSON.
        field: String,
        /// A JSON Schema: a table, JSON text, or the path of a file.
        schema: Value,
        /// The values that pass.
        pass: OneOrMany,
        /// The other values. By default, those that the schema lists for the field.
        others: OneOrMany,
        /// Which of `others` a reply counts as if it still cannot be read after its repairs.
        unreadable: String,
        /// An expression, which sees the reply's `json`. If it holds, a pass counts as the first of `others`.
        veto: String,
    }
}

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InputType {
    String,
    #[serde(alias = "int")]
    Integer,
    #[serde(alias = "bool")]
    Boolean,
    /// Written as JSON, or as strings with commas or line breaks between them.
    List,
    Json,
}

/// An input: its default, or a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "an input is a string, an integer, a boolean, a list, or a table of `type` (string, integer, boolean, list or json), `default` and `description`"
)]
#[non_exhaustive]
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
    pub(crate) fn written_default(&self) -> Option<String> {
        let is_json = self.kind() == InputType::Json;
        self.default()
            .map(|value| value.as_str().filter(|_| !is_json).map_or_else(|| value.to_string(), str::to_owned))
    }

    pub fn kind(&self) -> InputType {
        match (self, self.default()) {
            (Self::Table(InputTable { r#type: Some(kind), .. }), _) => *kind,
            (_, None | Some(Value::String(_))) => InputType::String,
            (_, Some(Value::Bool(_))) => InputType::Boolean,
            (_, Some(Value::Number(number))) if number.is_i64() => InputType::Integer,
            (_, Some(Value::Array(_))) => InputType::List,
            _ => InputType::Json,
        }
    }

    pub fn description(&self) -> &str {
        if let Self::Table(table) = self { table.description.as_deref().unwrap_or_default() } else { "" }
    }
}

/// A `[budget]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BudgetSpec(BTreeMap<String, Value>);

impl BudgetSpec {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn read(&self) -> Result<crate::Budget, String> {
        let written = |amount: &Value| amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
        let entries: Vec<_> = self.0.iter().map(|(name, amount)| (name.as_str(), written(amount))).collect();
        crate::Budget::from_entries(entries.iter().map(|(name, amount)| (*name, amount.as_str())))
    }
}

/// A claim about every path through the mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RuleSpec {
    pub name: String,
    pub reach: String,
    pub only_after: Vec<String>,
}

/// What a call may do to the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tools {
    Write,
    Read,
    /// It has none, and is told which the agents after it have.
    Describe,
    None,
}

impl std::fmt::Display for Tools {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Who gives a phase its text in a hosted run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Owner {
    /// It takes a subagent's result.
    Engine,
    Parent,
}

/// The phases whose last answers are shown, or what is shown of each phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`context` is a list of phases, or a table from phases to `exchange`, `answer` or `none`"
)]
#[non_exhaustive]
pub enum ContextSpec {
    Answers(Vec<String>),
    Table(BTreeMap<String, Shown>),
}

/// How much of an earlier phase is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shown {
    /// Each prompt and final reply, without the tool calls between them.
    Exchange,
    /// Its latest text.
    Answer,
    None,
}

impl ContextSpec {
    pub(crate) fn shown(&self) -> Vec<(&String, Shown)> {
        match self {
            Self::Answers(names) => names.iter().map(|name| (name, Shown::Answer)).collect(),
            Self::Table(table) => table.iter().map(|(name, shown)| (name, *shown)).collect(),
        }
    }
}

/// A plain value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

/// A value, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub enum OneOrMany {
    One(Scalar),
    Many(Vec<Scalar>),
}

impl OneOrMany {
    pub(crate) fn to_vec(&self) -> Vec<String> {
        match self {
            Self::One(value) => vec![value.to_string()],
            Self::Many(values) => values.iter().map(Scalar::to_string).collect(),
        }
    }
}
