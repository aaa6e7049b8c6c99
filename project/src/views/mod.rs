//! Read-only views of a run. Nothing here appends to a log.

pub mod activity;
pub mod announcement;
pub mod change;
pub mod confinement;
pub mod delay;
pub mod page;
pub mod phase;
pub mod spending;
pub mod status;
pub mod tasks;
pub mod timeline;
pub mod why;
