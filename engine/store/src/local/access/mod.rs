//! How the tasks of this process, and other processes, reach the one thread that has the storage open.

pub(super) mod handle;
pub(super) mod owner;
pub(super) mod protocol;
pub(super) mod socket;
pub(super) mod worker;
