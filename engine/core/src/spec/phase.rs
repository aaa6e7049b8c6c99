//! A `[[phase]]` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{OneOrMany, Scalar};

optional_keys! {
    /// One phase. It has exactly one of `agent`, `run`, `write`, `approve`, `ask`, `mode`, `parallel`, `delegate`, `merge`, `take`, `invoke` and `install`.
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
        /// Calls the agent of this `[[role]]`, which decides at run time whom to spawn.
        delegate: String,
        /// Waits for its turn in the merge queue, and merges the tip of the run's branch into the files.
        merge: bool,
        /// The template of a part's key. That part's change is merged into the files.
        take: String,
        /// The phase that has the part to take.
        from: String,
        /// Calls an installed agent, or a candidate for one, with this template as its message. If blank, with its example.
        invoke: String,
        /// The name of the installed agent to invoke.
        installed: String,
        /// Installs the agent in `revision`. This template is the phase's text.
        install: String,
        /// The folder of an agent with a `SKILL.md`, or the name of an input. A text or a question gets what it asks for added.
        revision: String,
        /// A Claude Code agent file, relative to the mode file. It gives the start of the prompt, and `tools`.
        agent_file: String,
        /// The MCP servers that the agent gets, by name.
        mcp: BTreeMap<String, McpServer>,
        /// Files and folders that the agent is told of and may read, even outside the workspace.
        files: Vec<String>,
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
        /// Puts the nested mode's artifacts into a folder that is named after this phase.
        subfolder: bool,
        /// Repeats the phase for each item of the list, or entry of the object, that this expression gives.
        for_each: String,
        /// Runs the phase this many times together, as one round. A number, or the name of an input.
        copies: Scalar,
        /// How many parts work at once. A number, or the name of an input.
        concurrency: Scalar,
        /// Lets parts write to the same files at once.
        shared_tree: bool,
        /// Gives each item or copy a worktree of its own.
        worktree: bool,
        /// An item is known by its `id`, and waits for those in its `after`.
        dependencies: bool,
        /// Each item's limits, such as "usd=2,time=1h", or the name of an input.
        item_budget: String,
        /// The template of the name of the file that gets the phase's text.
        artifact: String,
        /// Such as "20m".
        timeout: Scalar,
        /// How many attempts may fail before the outcome is `error`.
        attempts: u32,
        /// The call is never tried again without a person's say.
        once: bool,
        /// The command has your files and credentials, as one with `once` does, but is safe to repeat.
        as_user: bool,
        /// While the command exits with 75, it runs again after this long, such as "1m".
        poll: Scalar,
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
        /// The only network hosts that the call can reach, besides its agent's provider. `*.NAME` is any below that one.
        hosts: Vec<String>,
        /// Paths that the sandbox would hide, and that the call may read, such as "~/.aws".
        may_read: Vec<String>,
        /// Paths that the call may write. Those in the workspace take the place of the whole workspace.
        may_write: Vec<String>,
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

/// A program that serves MCP on its stdin and stdout. It runs inside the agent's sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct McpServer {
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    /// Further variables. For a credential, name it in `secrets` instead.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// What a call may do to the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// It takes a subagent's result.
    Engine,
    Parent,
}

/// The phases whose last answers are shown, or what is shown of each phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(
    untagged,
    expecting = "`context` is a list of phases, or a table from phases to `exchange`, `answer` or `none`"
)]
pub enum ContextSpec {
    Answers(Vec<String>),
    Table(BTreeMap<String, Shown>),
}

/// How much of an earlier phase is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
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
