//! Starting and driving runs.

pub(super) mod demo;
pub(super) mod drive;
pub(super) mod follow_up;
pub(super) mod resume;
pub(super) mod run;
pub(super) mod schedule;
pub(super) mod worker;
