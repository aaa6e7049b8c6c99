//! Read-only views of a run. Nothing here appends to a log.

pub(crate) mod account;
pub mod activity;
pub mod announcement;
pub mod change;
pub mod confinement;
pub mod delay;
pub mod items;
mod markdown;
pub(crate) mod mode_changes;
pub mod page;
pub mod phase;
pub mod proof;
pub(crate) mod record;
pub mod registry;
pub mod signatures;
pub mod spending;
pub mod status;
pub mod summary;
pub mod tasks;
pub mod timeline;
pub mod why;
