//! A `[[role]]` table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{GateSpec, Scalar, Tools};

optional_keys! {
    /// Somebody who leads a `delegate` phase, or whom a lead can spawn. What it does not declare, it may not do.
    RoleSpec {
        name: String,
        ;
        /// What a lead is told of it.
        description: String,
        /// A `SKILL.md`, relative to the mode file, which gives the keys that are not set here.
        skill: String,
        /// A Claude Code agent file, relative to the mode file, which gives the keys that are not set here.
        agent_file: String,
        /// What that file has and Gatefold does not use. The loader sets it.
        #[cfg_attr(feature = "schemas", schemars(skip))]
        ignored: Vec<String>,
        /// The template of its standing instructions. Its lead's message follows them.
        prompt: String,
        /// A file with the prompt, relative to the mode file.
        prompt_file: String,
        /// This mode plays it, with the message as its goal.
        mode: String,
        /// Templates for that mode's inputs.
        with: BTreeMap<String, Scalar>,
        /// An expression. If it is false, each of its tasks ends as `skipped`.
        when: String,
        /// What it may do to the files. By default, nothing.
        tools: Tools,
        /// How its verdict is read, in place of the `status` in its reply.
        gate: GateSpec,
        /// How often a reply that cannot be read is sent back.
        repairs: u32,
        /// Such as "20m".
        timeout: Scalar,
        /// How many attempts may fail before the outcome is `error`.
        attempts: u32,
        /// The JSON Schema of its message: a table, JSON text, or the path of a file.
        accepts: Value,
        /// The JSON Schema of its reply.
        returns: Value,
        /// A reply that breaks `returns` is taken, and its lead is told.
        advisory: bool,
        /// The run has only one task of it at a time.
        singleton: bool,
        /// Each of its tasks works in a worktree of its own, and its change is merged into its lead's files if it passes.
        worktree: bool,
        /// The roles that it may spawn.
        spawns: Vec<String>,
        /// How many it may spawn in one visit.
        max_children: u32,
        /// How many levels of tasks there may be below it.
        max_depth: u32,
        /// The workflow tools that it may use. `NAME*` is a prefix, and `!NAME` takes one away.
        uses: Vec<String>,
        /// The only network hosts that it can reach, besides its agent's provider. `*.NAME` is any below that one.
        /// With `*` it can also reach each host that it asks a person for and is granted.
        hosts: Vec<String>,
        /// Paths that the sandbox would hide, and that the call may read, such as "~/.aws".
        may_read: Vec<String>,
        /// Paths that the call may write. Those in the workspace take the place of the whole workspace.
        may_write: Vec<String>,
        /// The environment variables that it may ask a person for. Until then no agent of the run has them.
        credentials: Vec<String>,
        /// The installed agents that it may spawn. `NAME*` is a prefix.
        agents: Vec<String>,
        /// The installed agents that it may ask a person to schedule.
        schedules: Vec<String>,
        /// The services whose credentials it may ask a person to store. It never gets their values.
        services: Vec<String>,
        /// A lead can spawn it only once a person has approved that lead's plan.
        needs_plan: bool,
        /// The MCP servers that it gets, by name.
        mcp: BTreeMap<String, super::McpServer>,
        /// Files and folders that it is told of and may read, even outside the workspace.
        files: Vec<String>,
    }
}
