//! Calls as processes. Each runs under a supervisor that outlives the engine and leaves the result in a spool,
//! from which the same or a later driver collects it.

mod executor;
mod family;
mod listener;
mod running;
mod spool;
mod supervisor;

pub use executor::{CALL_VARIABLE, ProcessExecutor, Supervisor};
pub(crate) use spool::Spool;
pub use supervisor::supervise;
