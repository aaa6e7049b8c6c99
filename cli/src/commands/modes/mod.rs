//! Listing, checking and drawing modes.

pub(super) mod check;
pub(super) mod graph;
pub(super) mod list;
