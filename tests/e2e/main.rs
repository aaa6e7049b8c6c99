//! The built binary, with real processes, real git and the real store.

mod calls;
mod claude;
mod commands;
mod crashes;
mod disk;
mod fake_model;
mod gates;
mod modes;
mod sandbox;
mod sharing;
mod terminal;
mod workspace;
