//! What can be asked of a store's owner, from its own process or over the socket.

use gatefold_core::{Hash, RunId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::agenda::Offer;
use crate::{Commit, Damage, Demand, Head, Record};

/// Raise this whenever a request, a reply or an error changes shape.
pub(super) const VERSION: u8 = 4;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Append(Commit),
    Read(RunId, u64, Check),
    Blobs(RunId, Vec<Hash>),
    Snapshot(RunId),
    List,
    Head(RunId),
    /// Answered once the run has more events than this.
    Watch(RunId, u64),
    Delete(RunId),
    Compact,
    Damage,
    Find(Hash),
    Offer(Demand),
    /// Answered once the agenda has another version than this.
    WatchDuties(u64),
    Latest,
}

/// How much is checked of what is read.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Check {
    Entry,
    /// Damage anywhere in a frame loses all of it, once the index is built again.
    Frame,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Head(Head),
    Records(Vec<Record>),
    Blobs(Vec<Option<ByteBuf>>),
    Snapshot(Option<(Head, ByteBuf)>),
    Runs(Vec<RunId>),
    Damage(Vec<Damage>),
    Deleted(()),
    Freed(u64),
    Found(Option<(RunId, u64)>),
    Offer(Offer),
    Changed(()),
    Latest(Option<RunId>),
}
