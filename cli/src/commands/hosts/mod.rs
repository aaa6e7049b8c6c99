//! The commands that hosts and agents call.

pub(super) mod hook;
pub(super) mod hosted;
pub(super) mod mcp;
pub(super) mod tool;
