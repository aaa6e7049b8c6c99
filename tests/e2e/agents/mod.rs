//! Starting agents and commands, and reading what they give back.

mod calls;
mod environment;
mod presets;
pub(crate) mod real_agents;
