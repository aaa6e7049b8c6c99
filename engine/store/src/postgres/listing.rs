//! Searching the runs' listings.

use gatefold_core::{Occupancy, Time};
use serde_json::json;

use super::link::Link;
use super::{run_id, signed};
use crate::{Hit, Listing, Result, Search, StoreError};

const SEARCH: &str = "SELECT id, listing::text FROM gatefold.listings
    WHERE (started, id) < ($1, $2) AND (listing IS NULL OR (
        ($3::text IS NULL OR $3 IN (listing ->> 'workflow', split_part(listing ->> 'workflow', '@', 1)))
        AND ($4::text::jsonb = '[]' OR $4::text::jsonb ? (listing ->> 'state'))
        AND listing -> 'labels' @> $5::text::jsonb
        AND started >= $6
        AND ($7::bigint IS NULL OR ended < $7)
        AND NOT ($8 AND (listing -> 'is_child')::boolean)))
    ORDER BY started DESC, id DESC LIMIT $9";

const OCCUPANCY: &str = "SELECT (SELECT count(*) FROM gatefold.listings WHERE queue = $1 AND ended IS NULL), count(*), min(counts_until)
    FROM gatefold.listings WHERE queue = $1 AND counts_until > $2";

pub(super) fn to_json(listing: &Listing) -> String {
    json!(listing).to_string()
}

pub(super) async fn search(link: &Link, search: Search) -> Result<Vec<Hit>> {
    let (started, id) = search
        .after
        .as_ref()
        .map_or((i64::MAX, ""), |(started, id)| (signed(started.0), id.as_str()));
    let rows = link
        .query(
            SEARCH,
            &[
                &started,
                &id,
                &search.workflow,
                &json!(search.states).to_string(),
                &json!(search.labels).to_string(),
                &signed(search.since.unwrap_or_default().0),
                &search.ended_before.map(|time| signed(time.0)),
                &search.without_children,
                &signed(search.limit as u64),
            ],
        )
        .await?;
    let hits = rows.iter().map(|row| {
        let listing = row
            .get::<_, Option<&str>>(1)
            .map(serde_json::from_str)
            .transpose();
        let unreadable = |error| StoreError::Unsupported(format!("a run's listing cannot be read: {error}"));
        Ok((run_id(row.get(0))?, listing.map_err(unreadable)?))
    });
    hits.collect()
}

pub(super) async fn occupancy(link: &Link, queue: &str, now: Time) -> Result<Occupancy> {
    let rows = link.query(OCCUPANCY, &[&queue, &signed(now.0)]).await?;
    Ok(Occupancy {
        unfinished: rows[0].get::<_, i64>(0).cast_unsigned(),
        recent: rows[0].get::<_, i64>(1).cast_unsigned(),
        first_expiry: rows[0]
            .get::<_, Option<i64>>(2)
            .map(|time| Time(time.cast_unsigned())),
    })
}
