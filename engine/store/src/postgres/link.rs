//! One connection that reconnects automatically. Every statement sent over it must be idempotent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use super::server::Server;
use crate::Result;

/// How long a request retries while the server is unavailable, for example during a restart.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Link {
    pub(super) server: Arc<Server>,
    connection: Mutex<Option<Connection>>,
}

struct Connection {
    client: Arc<Client>,
    prepared: HashMap<&'static str, Statement>,
}

impl Link {
    /// Connects lazily, on first use.
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            connection: Mutex::default(),
        }
    }

    /// Connects immediately, so that a wrong address is reported at once.
    pub(super) async fn open(server: Arc<Server>) -> Result<Self> {
        let link = Self::new(server);
        link.reconnect(&mut *link.connection.lock().await)
            .await
            .map_err(|error| link.server.failure(&error))?;
        Ok(link)
    }

    async fn reconnect<'c>(
        &self,
        slot: &'c mut Option<Connection>,
    ) -> std::result::Result<&'c mut Connection, Error> {
        let connection = match slot.take().filter(|connection| !connection.client.is_closed()) {
            Some(connection) => connection,
            None => Connection {
                client: Arc::new(self.server.connect(drop).await?),
                prepared: HashMap::new(),
            },
        };
        Ok(slot.insert(connection))
    }

    async fn prepare(&self, sql: &'static str) -> std::result::Result<(Arc<Client>, Statement), Error> {
        let mut slot = self.connection.lock().await;
        let Connection { client, prepared } = self.reconnect(&mut slot).await?;
        if !prepared.contains_key(sql) {
            prepared.insert(sql, client.prepare(sql).await?);
        }
        Ok((client.clone(), prepared[sql].clone()))
    }

    pub(super) async fn query(&self, sql: &'static str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let mut first_failure = None;
        loop {
            let tried = async {
                let (client, statement) = self.prepare(sql).await?;
                client.query(&statement, values).await
            };
            match tried.await {
                Err(error)
                    if is_transient(&error)
                        && first_failure.get_or_insert_with(Instant::now).elapsed() < RETRY_TIMEOUT =>
                {
                    tracing::warn!(error = %self.server.failure(&error), "trying again");
                    // After a failover, the address may lead to the new primary.
                    if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) {
                        self.connection.lock().await.take();
                    }
                    sleep(RETRY_PAUSE).await;
                }
                answer => return answer.map_err(|error| self.server.failure(&error)),
            }
        }
    }

    /// Executes `sql` once, with no retry.
    pub(super) async fn execute(&self, sql: &str) -> Result<()> {
        let tried = async {
            self.reconnect(&mut *self.connection.lock().await)
                .await?
                .client
                .batch_execute(sql)
                .await
        };
        tried.await.map_err(|error| self.server.failure(&error))
    }
}

/// Whether the error is worth retrying: a lost connection, a deadlock, a cancelled statement, or a server that is
/// stopping, starting, full or a standby.
fn is_transient(error: &Error) -> bool {
    error.code().is_none_or(|code| {
        ["08", "40", "57P"]
            .iter()
            .any(|class| code.code().starts_with(class))
            || [
                SqlState::TOO_MANY_CONNECTIONS,
                SqlState::READ_ONLY_SQL_TRANSACTION,
                SqlState::QUERY_CANCELED,
                SqlState::LOCK_NOT_AVAILABLE,
            ]
            .contains(code)
    })
}
