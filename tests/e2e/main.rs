//! The built binary, with real processes, real git and the real store.

mod audit;
mod authoring;
mod budgets;
mod calls;
mod checking;
mod commands;
mod crashes;
mod disk;
mod fake_model;
mod fan_out;
mod forgetting;
mod gates;
mod hosted;
mod modes;
mod patterns;
mod presets;
mod real_agents;
mod reuse;
mod sandbox;
mod settings;
mod sharing;
mod steering;
mod terminal;
mod workspace;
mod worktrees;
