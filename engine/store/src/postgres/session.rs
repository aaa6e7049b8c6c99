//! This process's database session: one connection that listens for notifications and keeps its leases alive.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OnceCell, watch};
use tokio::task::JoinSet;
use tokio_postgres::{Client, Error, Notification};

use super::link::RETRY_PAUSE;
use super::server::Server;
use crate::Result;
use crate::notifier::Notifier;

const RENEWALS_PER_LEASE: u32 = 4;

const RENEW: &str =
    "INSERT INTO gatefold.sessions VALUES ($1, $2, $3, pg_backend_pid(), make_interval(secs => $4), now())
    ON CONFLICT (id) DO UPDATE SET backend = excluded.backend, renewed = excluded.renewed";

/// Also deletes long-expired sessions. A suspended process whose session was deleted recreates it on its next
/// renewal.
const BEGIN: &str = "LISTEN gatefold_runs; LISTEN gatefold_duties; SET synchronous_commit = off;
    DELETE FROM gatefold.sessions WHERE id IN (
        SELECT id FROM gatefold.sessions WHERE renewed + lease < now() - interval '1 hour' FOR UPDATE SKIP LOCKED)";

pub(super) struct Session {
    pub(super) listener: Arc<Listener>,
    /// The task that renews the session. Aborted when the session is dropped.
    renewer: OnceCell<JoinSet<()>>,
}

pub(super) struct Listener {
    pub(super) id: i64,
    server: Arc<Server>,
    pub(super) runs: Notifier,
    pub(super) queues: watch::Sender<u64>,
    disconnected: Notify,
}

impl Session {
    pub(super) fn new(server: Arc<Server>) -> Self {
        // `RandomState` is seeded by the operating system, so identically started processes get different
        // ids.
        let id = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()).cast_signed();
        let listener = Listener {
            id,
            server,
            runs: Notifier::default(),
            queues: watch::Sender::new(0),
            disconnected: Notify::new(),
        };
        Self {
            listener: Arc::new(listener),
            renewer: OnceCell::new(),
        }
    }

    /// Starts the session on first use. A process that only reads never starts one.
    pub(super) async fn begin(&self) -> Result<&Listener> {
        let begin = async || -> Result<JoinSet<()>> {
            let client = self
                .listener
                .connect()
                .await
                .map_err(|error| self.listener.server.failure(&error))?;
            Ok(JoinSet::from_iter([self.listener.clone().keep_alive(client)]))
        };
        self.renewer.get_or_try_init(begin).await?;
        Ok(&self.listener)
    }
}

impl Listener {
    async fn connect(self: &Arc<Self>) -> std::result::Result<Client, Error> {
        let listener = self.clone();
        let client = self
            .server
            .connect(move |heard| listener.on_notification(heard))
            .await?;
        client.batch_execute(BEGIN).await?;
        self.renew(&client).await?;
        Ok(client)
    }

    fn on_notification(&self, heard: Option<Notification>) {
        match heard.map(|heard| heard.payload().parse()) {
            Some(Ok(run)) => self.runs.notify(&run),
            Some(Err(_)) => self.queues.send_modify(|version| *version += 1),
            None => self.disconnected.notify_one(),
        }
    }

    async fn renew(&self, client: &Client) -> std::result::Result<(), Error> {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let pid = i64::from(std::process::id());
        let lease = self.server.lease.as_secs_f64();
        client
            .execute(RENEW, &[&self.id, &machine, &pid, &lease])
            .await
            .map(drop)
    }

    async fn keep_alive(self: Arc<Self>, mut client: Client) {
        let period: Duration = self.server.lease / RENEWALS_PER_LEASE;
        loop {
            let _ = tokio::time::timeout(period, self.disconnected.notified()).await;
            if self.renew(&client).await.is_ok() {
                continue;
            }
            client = loop {
                match self.connect().await {
                    Ok(client) => break client,
                    Err(error) => {
                        tracing::warn!(error = %self.server.failure(&error), "the leases are not renewed")
                    }
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            };
            // Wake all watchers, since notifications may have been missed while disconnected.
            self.runs.notify_all();
            self.queues.send_modify(|version| *version += 1);
        }
    }
}
