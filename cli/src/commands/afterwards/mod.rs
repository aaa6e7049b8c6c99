//! Taking a run's change, and clearing up.

pub(super) mod apply;
pub(super) mod delete;
pub(super) mod gc;
pub(super) mod share;
pub(super) mod summary;
