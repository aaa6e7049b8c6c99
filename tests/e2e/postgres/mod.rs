//! The PostgreSQL store. Each test starts a server of its own.

mod commands;
mod fleet;
mod jobs;
mod store;
