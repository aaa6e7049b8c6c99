//! Responding to a run, and steering it.

pub(super) mod cancel;
pub(super) mod items;
pub(super) mod respond;
pub(super) mod revoke;
pub(super) mod signal;
pub(super) mod tell;
