//! The run as a whole: its lifecycle, its budget, and resuming it after a pause.

pub(super) mod budget;
pub(super) mod delivery;
pub(super) mod lifecycle;
mod protect;
pub(super) mod replace;
pub(super) mod steer;
