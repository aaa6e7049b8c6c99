//! Steps that another process takes on a run: a host's hooks, and an agent's tool calls.

pub(crate) mod hosted;
pub(crate) mod tools;
