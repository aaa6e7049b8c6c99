//! The built binary, with real processes, real git and the real store.

mod budgets;
mod calls;
mod commands;
mod crashes;
mod disk;
mod fake_model;
mod forgetting;
mod gates;
mod hosted;
mod modes;
mod presets;
mod real_agents;
mod sandbox;
mod settings;
mod sharing;
mod steering;
mod terminal;
mod workspace;
mod worktrees;
