//! The built binary, with real processes, real git and the real store.

mod agents;
mod audit;
mod backlog;
mod cli;
mod delegation;
mod durability;
mod fake_model;
mod files;
mod hosted;
mod page;
mod patterns;
mod postgres;
mod rules;
mod sandbox;
mod shipping;
mod test_project;
