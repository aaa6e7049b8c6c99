//! Everything that a run's log can hold.
//!
//! Stored events are positional. Once a payload is released, its fields, and the variants of every enum that
//! it holds, keep their order for ever. New variants go last, and a changed payload is a new version.

#[macro_use]
mod codec;
mod decision;
mod hosted;
mod observation;

use serde::Serialize;

pub use codec::DecodeError;
pub(crate) use codec::{decode_exactly, encode_into};
pub use decision::{Cause, Decision, Delay, Origin, Outcome, RunEnd, Staleness, Tree, WaitKind};
pub use hosted::{Conversation, Objection, Tool, ToolRequest};
pub use observation::{Committed, Ending, Failure, Observation, Preparation, Response, WorkspaceView};

use crate::Time;

/// One entry of a run's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// When the observation was made. Its decisions carry the same time.
    pub time: Time,
    pub fact: Fact,
}

/// What an event says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Fact {
    /// The world told the machine something.
    Observed(Observation),
    /// The machine concluded something from the observation before it.
    Decided(Decision),
}
