//! Checking, explaining, copying and moving the record of a run.

pub(super) mod analyze;
pub(super) mod export;
pub(super) mod fork;
pub(super) mod import;
pub(super) mod ui;
pub(super) mod verify;
pub(super) mod whatif;
pub(super) mod why;
