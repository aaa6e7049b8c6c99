//! The PostgreSQL store. Each test starts a server of its own.

mod commands;
mod fleet;
#[allow(dead_code, reason = "it serves the end-to-end tests too")]
#[path = "../e2e/sandbox.rs"]
mod sandbox;
mod server;
mod store;
