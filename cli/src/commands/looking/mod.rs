//! Showing runs.

pub(super) mod diff;
pub(super) mod log;
pub(super) mod runs;
pub(super) mod show;
pub(super) mod status;
pub(super) mod watch;
