//! One visit to a phase, from its entry to its route.

pub(super) mod agent;
pub(super) mod artifact;
pub(super) mod call;
pub(super) mod command;
pub(super) mod commit;
pub(super) mod entry;
mod failure;
pub(super) mod flow;
pub(super) mod keep;
mod merge;
pub(super) mod nested;
pub(super) mod person;
pub(super) mod reliance;
mod revision;
