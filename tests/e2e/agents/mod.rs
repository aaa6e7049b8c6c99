//! Starting agents and commands, and reading what they give back.

mod acp;
mod bad_night;
mod calls;
mod doctor;
mod environment;
mod failures;
mod night;
mod presets;
mod prompts;
pub(crate) mod real_agents;
