//! Many commits as one statement.

use bincode::Options;
use gatefold_core::{Hash, RunId};
use serde_bytes::ByteBuf;

use super::link::Link;
use super::{listing, signed};
use crate::{Commit, Head, Result, StoreError};

const APPEND: &str = "SELECT gatefold.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21)";

pub(super) fn unpack(events: &[u8]) -> Option<Vec<ByteBuf>> {
    bincode::DefaultOptions::new()
        .with_limit(events.len() as u64)
        .deserialize(events)
        .ok()
}

fn pack(commit: &Commit) -> Vec<u8> {
    bincode::DefaultOptions::new()
        .serialize(&commit.events)
        .expect("bytes can always be written to memory")
}

fn expected(commit: &Commit) -> Option<&(RunId, u64)> {
    commit.expected.as_ref()?.1.as_ref()
}

fn column<'a, T, C>(rows: &'a [T], value: impl Fn(&'a T) -> C) -> Vec<C> {
    rows.iter().map(value).collect()
}

pub(super) async fn append(link: &Link, session: i64, commits: &[Commit]) -> Result<Vec<Result<Head>>> {
    let heads = column(commits, Commit::head);
    let numbered = || commits.iter().zip(1i32..);
    let blobs = numbered().flat_map(|(commit, number)| {
        commit
            .blobs
            .iter()
            .map(move |blob| (number, Hash::of(blob), &blob[..]))
    });
    let keys = numbered().flat_map(|(commit, number)| {
        commit
            .keys
            .iter()
            .map(move |(key, seq)| (number, key, signed(*seq)))
    });
    let blobs: Vec<_> = blobs.collect();
    let keys: Vec<_> = keys.collect();
    let rows = link
        .query(
            APPEND,
            &[
                &session,
                &column(commits, |commit| commit.run.as_str()),
                &column(commits, |commit| commit.lease.is_some()),
                &column(commits, |commit| signed(commit.after.seq)),
                &column(commits, |commit| &commit.after.hash.0[..]),
                &column(&heads, |head| signed(head.seq)),
                &column(&heads, |head| &head.hash.0[..]),
                &column(commits, pack),
                &column(commits, |commit| {
                    commit
                        .queue_entry
                        .as_ref()
                        .map(|queue_entry| queue_entry.queue.as_str())
                }),
                &column(commits, |commit| {
                    commit
                        .queue_entry
                        .as_ref()
                        .map(|queue_entry| signed(queue_entry.due.0))
                }),
                &column(commits, |commit| {
                    commit.snapshot.as_ref().map(|snapshot| &snapshot[..])
                }),
                &column(&blobs, |blob| blob.0),
                &column(&blobs, |blob| &blob.1.0[..]),
                &column(&blobs, |blob| blob.2),
                &column(&keys, |key| key.0),
                &column(&keys, |key| &key.1.0[..]),
                &column(&keys, |key| key.2),
                &column(commits, |commit| commit.listing.as_ref().map(listing::to_json)),
                &column(commits, |commit| {
                    commit.expected.as_ref().map(|(key, _)| &key.0[..])
                }),
                &column(commits, |commit| expected(commit).map(|(run, _)| run.as_str())),
                &column(commits, |commit| expected(commit).map(|(_, seq)| signed(*seq))),
            ],
        )
        .await?;
    let verdicts: Vec<i32> = rows[0].get(0);
    let results = commits
        .iter()
        .zip(heads)
        .zip(verdicts)
        .map(|((commit, head), verdict)| match verdict {
            0 => Ok(head),
            1 => Err(StoreError::Conflict {
                run: commit.run.clone(),
            }),
            _ => Err(StoreError::LeaseLost {
                run: commit.run.clone(),
            }),
        });
    Ok(results.collect())
}
