//! Reading a run's log, and adding to it.

pub(crate) mod artifacts;
pub(crate) mod branch;
mod deletion;
pub(crate) mod imported;
pub(crate) mod inbox;
pub(crate) mod listing;
pub(crate) mod read_ahead;
pub(crate) mod reading;
mod registry;
mod relatives;
pub(crate) mod requests;
pub(crate) mod writer;
pub(crate) mod writing;
