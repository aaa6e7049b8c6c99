//! The one task that writes to the database for this process, in request order.
//!
//! The database knows only which session holds a lease; lease tokens exist only in this process. Ordering
//! makes that safe: a former holder's commit cannot arrive after the same session's next lease.

use std::collections::VecDeque;

use gatefold_core::{RunId, Time};
use tokio::sync::{mpsc, oneshot};

use super::link::Link;
use super::{append, holder, run_id, signed};
use crate::lease::Leases;
use crate::queue::POLL_INTERVAL;
use crate::{Claim, ClaimRequest, Commit, Head, Lease, Result, StoreError};

const BATCH_BYTES: usize = 4 << 20;
const BATCH_COMMITS: usize = 256;

const LEASE: &str = "INSERT INTO gatefold.runs (id, holder) VALUES ($2, $1) ON CONFLICT (id) DO UPDATE SET holder = $1
    WHERE runs.holder IS NULL OR runs.holder = $1 OR NOT EXISTS (SELECT FROM gatefold.living WHERE id = runs.holder)
    RETURNING id";

/// Also claims runs that this session holds but that are not in `except`. Those are left from a claim whose
/// reply was lost.
const CLAIM: &str = "WITH free AS (
        SELECT due.* FROM unnest($2::text[]) AS served (name), LATERAL (
            SELECT number, due FROM gatefold.runs
            WHERE queue = served.name AND due <= $3 AND id <> ALL ($5)
                AND (holder IS NULL OR holder = $1 OR holder NOT IN (SELECT id FROM gatefold.living))
            ORDER BY due, number LIMIT $4 FOR NO KEY UPDATE SKIP LOCKED) AS due
        ORDER BY due, number LIMIT $4),
    taken AS (UPDATE gatefold.runs SET holder = $1 WHERE number = ANY (ARRAY (SELECT number FROM free)) RETURNING id, due, number)
    SELECT ARRAY (SELECT id FROM taken ORDER BY due, number),
        (SELECT min((SELECT min(due) FROM gatefold.runs WHERE queue = name AND due > $3)) FROM unnest($2) AS name),
        EXISTS (SELECT FROM gatefold.runs WHERE queue = ANY ($2) AND due <= $3)";

pub(super) type Replier<T> = oneshot::Sender<Result<T>>;

#[expect(clippy::large_enum_variant, reason = "most jobs are appends")]
pub(super) enum Job {
    Append(Commit, Replier<Head>),
    Lease(RunId, Replier<Lease>),
    Claim(ClaimRequest, Replier<Claim>),
    Release(RunId),
    Delete(RunId, Replier<()>),
}

pub(super) struct Writer {
    pub(super) link: Link,
    pub(super) session: i64,
    pub(super) leases: Leases,
    /// Weak, so that the task ends with the store and its last lease.
    pub(super) jobs: mpsc::WeakUnboundedSender<Job>,
}

/// Tells the writer that a lease was dropped.
struct Release(RunId, Option<mpsc::UnboundedSender<Job>>);

impl Drop for Release {
    fn drop(&mut self) {
        if let Some(jobs) = &self.1 {
            let _ = jobs.send(Job::Release(self.0.clone()));
        }
    }
}

impl Writer {
    pub(super) async fn serve(self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let mut waiting = Vec::new();
        while jobs.recv_many(&mut waiting, usize::MAX).await > 0 {
            let mut commits = VecDeque::new();
            let mut released = Vec::new();
            for job in waiting.drain(..) {
                if !matches!(job, Job::Append(..) | Job::Release(_)) {
                    self.append_all(&mut commits).await;
                }
                match job {
                    Job::Append(commit, replier) => commits.push_back((commit, replier)),
                    Job::Release(run) => released.push(run),
                    Job::Lease(run, replier) => {
                        let _ = replier.send(self.lease(&run).await);
                    }
                    Job::Claim(request, replier) => {
                        let _ = replier.send(self.claim(request).await);
                    }
                    Job::Delete(run, replier) => {
                        let deleted = self
                            .link
                            .query("SELECT gatefold.delete($1)", &[&run.as_str()])
                            .await;
                        let _ = replier.send(deleted.map(drop));
                    }
                }
            }
            self.append_all(&mut commits).await;
            self.release(&released).await;
        }
    }

    async fn append_all(&self, waiting: &mut VecDeque<(Commit, Replier<Head>)>) {
        while !waiting.is_empty() {
            let mut bytes = 0;
            let has_room = |(commit, _): &&(Commit, _)| {
                bytes += commit.bytes();
                bytes <= BATCH_BYTES
            };
            let count = waiting
                .iter()
                .take(BATCH_COMMITS)
                .take_while(has_room)
                .count()
                .max(1);
            let mut batch: Vec<_> = waiting.drain(..count).collect();
            // Sort, so that every process locks the runs in the same order and none deadlocks.
            batch.sort_by(|(one, _), (other, _)| one.run.cmp(&other.run));
            let (commits, repliers): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let results = append::append(&self.link, self.session, &commits).await;
            tracing::trace!(commits = count, "sent a batch");
            let results = results.unwrap_or_else(|error| vec![Err(error); count]);
            for (replier, result) in repliers.into_iter().zip(results) {
                let _ = replier.send(result);
            }
        }
    }

    fn grant(&self, run: &RunId) -> Result<Lease> {
        self.leases.grant(run, Release(run.clone(), self.jobs.upgrade()))
    }

    async fn lease(&self, run: &RunId) -> Result<Lease> {
        // A local driver that has lost the lease must drop it first, or leasing again would revalidate its
        // token.
        let is_free = self.leases.holder(run).is_none();
        if is_free
            && !self
                .link
                .query(LEASE, &[&self.session, &run.as_str()])
                .await?
                .is_empty()
        {
            return self.grant(run);
        }
        Err(StoreError::Leased {
            run: run.clone(),
            holder: holder(&self.link, run).await?.unwrap_or_default(),
        })
    }

    async fn claim(&self, mut request: ClaimRequest) -> Result<Claim> {
        request.except.extend(self.leases.runs());
        let except: Vec<_> = request.except.iter().map(RunId::as_str).collect();
        let now = signed(request.now.0);
        let most = signed(request.most as u64);
        let rows = self
            .link
            .query(CLAIM, &[&self.session, &request.queues, &now, &most, &except])
            .await?;
        let granted = |id| run_id(id).and_then(|run| self.grant(&run).map(|lease| (run, lease)));
        Ok(Claim {
            runs: rows[0]
                .get::<_, Vec<String>>(0)
                .into_iter()
                .map(granted)
                .collect::<Result<_>>()?,
            next_due: rows[0]
                .get::<_, Option<i64>>(1)
                .map(|due| Time(due.cast_unsigned())),
            poll_after: rows[0].get::<_, bool>(2).then_some(POLL_INTERVAL),
            version: 0,
        })
    }

    async fn release(&self, runs: &[RunId]) {
        let not_taken_again = runs.iter().filter(|run| self.leases.holder(run).is_none());
        let runs: Vec<_> = not_taken_again.map(RunId::as_str).collect();
        if !runs.is_empty()
            && let Err(error) = self
                .link
                .query("SELECT gatefold.release($1, $2)", &[&self.session, &runs])
                .await
        {
            tracing::warn!(%error, "some leases last until this process claims their runs again, or ends");
        }
    }
}
