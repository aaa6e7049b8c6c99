//! What a user can do with a project. An operation takes a request and returns a value, and never prints.

pub mod act;
pub mod agents;
pub mod apply;
pub mod branch;
pub mod copy;
pub mod credentials;
pub mod delete;
pub mod doctor;
pub mod draft;
pub mod drive;
mod earlier_runs;
pub mod export;
pub mod follow_up;
pub mod items;
mod recheck;
mod replace_mode;
pub mod respond;
pub mod resume;
pub mod schedule;
pub mod start;
pub mod steer;
pub(crate) mod worktree;
