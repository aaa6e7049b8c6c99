//! What can be asked of a store's owner, from its own process or over the socket.

use gatefold_core::{Hash, Occupancy, RunId, Time};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::queue::Candidates;
use crate::{ClaimRequest, Commit, Damage, Head, Hit, Record, Search};

/// Raise this whenever a request, a reply or an error changes shape.
pub(in crate::local) const VERSION: u8 = 5;

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "most requests are appends")]
pub(in crate::local) enum Request {
    Append(Commit),
    Read(RunId, u64, Check),
    Blobs(RunId, Vec<Hash>),
    Snapshot(RunId),
    List,
    Head(RunId),
    /// Answered once the run has another number of events than this.
    Watch(RunId, u64),
    Delete(RunId),
    Compact,
    Damage,
    Find(Hash),
    Candidates(ClaimRequest),
    /// Answered once the due index's version differs from this one.
    WatchQueues(u64),
    Latest,
    Search(Search),
    Occupancy(String, Time),
}

/// How much data a read verifies against its checksums.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::local) enum Check {
    Entry,
    /// The whole frame, because damage anywhere in a frame loses all of it when the index is rebuilt.
    Frame,
}

#[derive(Serialize, Deserialize)]
pub(in crate::local) enum Reply {
    Head(Head),
    Records(Vec<Record>),
    Blobs(Vec<Option<ByteBuf>>),
    Snapshot(Option<(Head, ByteBuf)>),
    Runs(Vec<RunId>),
    Damage(Vec<Damage>),
    Deleted(()),
    Freed(u64),
    Found(Option<(RunId, u64)>),
    Candidates(Candidates),
    Changed(()),
    Latest(Option<RunId>),
    Hits(Vec<Hit>),
    Occupancy(Occupancy),
}
