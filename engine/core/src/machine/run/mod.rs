//! The run as a whole: starting, ending, its budget, and getting it going again.

pub(super) mod budget;
pub(super) mod lifecycle;
pub(super) mod steer;
