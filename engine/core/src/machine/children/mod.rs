//! Work inside a visit: the parts of a fan-out, and the tasks of a lead or a function.

pub(super) mod child;
pub(super) mod fan;
mod function;
pub(super) mod lead;
mod message;
mod proposal;
pub(super) mod schedule;
pub(super) mod signal;
pub(super) mod spawn;
pub(super) mod task;
pub(super) mod tool;
mod worktrees;
