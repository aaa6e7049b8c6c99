//! What outlives a run: installed agents, their credentials, and notes.

pub(super) mod agents;
pub(super) mod credentials;
pub(super) mod notes;
