//! What a user can do with a project: its settings, the views of its runs, and the operations on them.
//!
//! The command line, the web page, MCP and the hosts' hooks are thin layers over this crate. It never prints, and knows
//! no argument parser or transport. Each module may import only those before it:
//! `text` and `error`, [`config`], [`context`], [`views`], [`ops`], [`hosting`].
//!
//! This crate may change in any release. Programs use the crate `gatefold`.

pub mod config;
pub mod context;
mod error;
pub mod hosting;
pub mod ops;
pub mod text;
pub mod views;

pub use error::{Error, ErrorKind, Result};
