//! The store in a PostgreSQL database, which processes on many machines may share.

mod append;
mod link;
mod listing;
mod parameters;
mod schema;
mod server;
mod session;
mod tls;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use gatefold_core::{Hash, Occupancy, RunId, Time};
use link::Link;
use server::Server;
use session::Session;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use writer::{Job, Replier, Writer};

use crate::lease::Leases;
use crate::{
    BLOB_BATCH_BYTES, Claim, ClaimRequest, Commit, Head, Hit, Holder, Lease, Record, Result, Search, Store,
    StoreError, chain,
};

const READ: &str = "SELECT after_seq, after_hash, seq, hash, events FROM gatefold.commits
    WHERE run = (SELECT number FROM gatefold.runs WHERE id = $1) AND seq > $2 ORDER BY seq LIMIT 256";

/// Selects blobs up to a total size. `octet_length` gives a stored value's size without reading it.
const BLOBS: &str = "SELECT bytes FROM (
        SELECT place, bytes, sum(coalesce(octet_length(bytes), 0)) OVER (ORDER BY place) - coalesce(octet_length(bytes), 0) AS before
        FROM unnest($2::bytea[]) WITH ORDINALITY AS asked (hash, place) LEFT JOIN LATERAL (
            SELECT bytes FROM gatefold.blobs
            WHERE run = (SELECT number FROM gatefold.runs WHERE id = $1) AND hash = asked.hash LIMIT 1) AS blob ON true
    ) AS found WHERE before < $3 ORDER BY place";

/// A store in a PostgreSQL database. Uses up to three connections, and reconnects any that is lost.
pub struct PostgresStore {
    reader: Link,
    jobs: mpsc::UnboundedSender<Job>,
    session: Session,
    leases: Leases,
}

impl PostgresStore {
    /// Connects, and creates or migrates the schema `gatefold`.
    ///
    /// Besides the usual parameters, the URL takes `lease`: how long an unresponsive process keeps its runs.
    pub async fn open(url: &str) -> Result<Self> {
        let server = Arc::new(Server::parse(url)?);
        let reader = Link::open(server.clone()).await?;
        schema::migrate(&reader).await?;
        let session = Session::new(server.clone());
        let leases = Leases::default();
        let (jobs, queue) = mpsc::unbounded_channel();
        let writer = Writer {
            link: Link::new(server),
            session: session.listener.id,
            leases: leases.clone(),
            jobs: jobs.downgrade(),
        };
        tokio::spawn(writer.serve(queue));
        Ok(Self {
            reader,
            jobs,
            session,
            leases,
        })
    }

    /// The URL as it may be shown: without its password or its parameters.
    pub fn address(url: &str) -> String {
        server::address(url)
    }

    async fn write<T>(&self, job: impl FnOnce(Replier<T>) -> Job) -> Result<T> {
        let (replier, reply) = oneshot::channel();
        let _ = self.jobs.send(job(replier));
        reply
            .await
            .map_err(|_| StoreError::Unsupported("the runtime that opened the store has shut down".into()))?
    }

    async fn row(&self, sql: &'static str, run: &RunId) -> Result<Option<Row>> {
        Ok(self.reader.query(sql, &[&run.as_str()]).await?.pop())
    }
}

/// Converts to PostgreSQL's `bigint`, saturating at its maximum.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn run_id(id: String) -> Result<RunId> {
    RunId::try_from(id).map_err(|error| StoreError::Unsupported(error.to_string()))
}

/// Reads a head from the columns `first` (number) and `first + 1` (hash).
fn head_in(row: &Row, first: usize) -> Head {
    let hash = row.get::<_, &[u8]>(first + 1).try_into().unwrap_or_default();
    Head {
        seq: row.get::<_, i64>(first).cast_unsigned(),
        hash: Hash(hash),
    }
}

async fn holder(link: &Link, run: &RunId) -> Result<Option<Holder>> {
    let sql = "SELECT pid, machine FROM gatefold.living WHERE id = (SELECT holder FROM gatefold.runs WHERE id = $1)";
    let rows = link.query(sql, &[&run.as_str()]).await?;
    Ok(rows.first().map(|row| Holder {
        pid: row.get::<_, i64>(0).try_into().ok(),
        machine: row.get(1),
    }))
}

#[async_trait]
impl Store for PostgresStore {
    async fn append(&self, commit: Commit) -> Result<Head> {
        self.leases.check(&commit)?;
        self.write(|replier| Job::Append(commit, replier)).await
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Vec<Record>> {
        let mut records: Vec<Record> = Vec::new();
        for row in self.reader.query(READ, &[&run.as_str(), &signed(after)]).await? {
            let before = head_in(&row, 0);
            let events = append::unpack(row.get(4)).unwrap_or_default();
            let commit: Vec<_> = chain::records(run, before, events.iter().map(|event| &event[..])).collect();
            let read = records.last().map_or(after, |last| last.head.seq);
            if before.seq > read || commit.last().map(|last| last.head) != Some(head_in(&row, 2)) {
                let problem =
                    "its commit is missing, or does not have the hash that it was stored with".into();
                // Return the records read so far. The next page reports the error.
                return if records.is_empty() {
                    Err(StoreError::Altered {
                        run: run.clone(),
                        seq: read + 1,
                        problem,
                    })
                } else {
                    Ok(records)
                };
            }
            records.extend(commit.into_iter().filter(|record| record.head.seq > after));
        }
        Ok(records)
    }

    async fn blob(&self, run: &RunId, hash: Hash) -> Result<Option<Vec<u8>>> {
        Ok(self.blobs(run, &[hash]).await?.pop().flatten())
    }

    async fn blobs(&self, run: &RunId, hashes: &[Hash]) -> Result<Vec<Option<Vec<u8>>>> {
        let hashes: Vec<_> = hashes.iter().map(|hash| &hash.0[..]).collect();
        let rows = self
            .reader
            .query(BLOBS, &[&run.as_str(), &hashes, &signed(BLOB_BATCH_BYTES as u64)])
            .await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn snapshot(&self, run: &RunId) -> Result<Option<(Head, Vec<u8>)>> {
        let sql = "SELECT seq, hash, bytes FROM gatefold.snapshots WHERE run = (SELECT number FROM gatefold.runs WHERE id = $1)";
        Ok(self
            .row(sql, run)
            .await?
            .map(|row| (head_in(&row, 0), row.get(2))))
    }

    async fn find(&self, key: Hash) -> Result<Option<(RunId, u64)>> {
        let sql = "SELECT id, keys.seq FROM gatefold.keys JOIN gatefold.runs ON number = run WHERE key = $1";
        let row = self.reader.query(sql, &[&&key.0[..]]).await?.pop();
        row.map(|row| Ok((run_id(row.get(0))?, row.get::<_, i64>(1).cast_unsigned())))
            .transpose()
    }

    async fn list(&self) -> Result<Vec<RunId>> {
        let rows = self
            .reader
            .query(
                "SELECT id FROM gatefold.runs WHERE seq > 0 ORDER BY last_append",
                &[],
            )
            .await?;
        rows.iter().map(|row| run_id(row.get(0))).collect()
    }

    async fn search(&self, search: Search) -> Result<Vec<Hit>> {
        listing::search(&self.reader, search).await
    }

    async fn occupancy(&self, queue: &str, now: Time) -> Result<Occupancy> {
        listing::occupancy(&self.reader, queue, now).await
    }

    async fn latest(&self) -> Result<Option<RunId>> {
        let latest = "SELECT id FROM gatefold.runs WHERE seq > 0 ORDER BY last_append DESC LIMIT 1";
        self.reader
            .query(latest, &[])
            .await?
            .first()
            .map(|row| run_id(row.get(0)))
            .transpose()
    }

    async fn head(&self, run: &RunId) -> Result<Head> {
        let row = self
            .row("SELECT seq, hash FROM gatefold.runs WHERE id = $1", run)
            .await?;
        Ok(row.map(|row| head_in(&row, 0)).unwrap_or_default())
    }

    async fn watch(&self, run: &RunId, after: u64) -> Result<Head> {
        // Boxed, or each of thousands of watchers would carry the large future that connecting needs.
        let listener = Box::pin(self.session.begin()).await?;
        loop {
            let appended = listener.runs.notified(run);
            match self.head(run).await? {
                head if head.seq != after => return Ok(head),
                _ => appended.await,
            }
        }
    }

    async fn lease(&self, run: &RunId) -> Result<Lease> {
        self.session.begin().await?;
        self.write(|replier| Job::Lease(run.clone(), replier)).await
    }

    async fn claim(&self, request: ClaimRequest) -> Result<Claim> {
        let version = *self.session.begin().await?.queues.borrow();
        Ok(Claim {
            version,
            ..self.write(|replier| Job::Claim(request, replier)).await?
        })
    }

    async fn watch_queues(&self, version: u64) -> Result<()> {
        let _ = self
            .session
            .begin()
            .await?
            .queues
            .subscribe()
            .wait_for(|now| *now != version)
            .await;
        Ok(())
    }

    async fn driver(&self, run: &RunId) -> Result<Option<Holder>> {
        holder(&self.reader, run).await
    }

    async fn delete(&self, run: &RunId) -> Result<()> {
        self.write(|replier| Job::Delete(run.clone(), replier)).await
    }
}
