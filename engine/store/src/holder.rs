//! Who has a lease or a lock.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The process that holds a lease or a lock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holder {
    /// None if the holder has not recorded its pid yet.
    pub pid: Option<u32>,
    /// The holder's host name, if the store serves several machines.
    pub machine: Option<String>,
}

impl Holder {
    pub(crate) fn local(pid: Option<u32>) -> Self {
        Self { pid, machine: None }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            Some(pid) => write!(f, "process {pid}"),
            None => f.write_str("another process"),
        }?;
        if let Some(machine) = &self.machine {
            write!(f, " on {machine}")?;
        }
        Ok(())
    }
}
