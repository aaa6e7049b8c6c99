//! Where the server is, and how to connect to it.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use super::tls;
use crate::{Result, StoreError};

const DEFAULT_LEASE: Duration = Duration::from_secs(15);
const SHORTEST_LEASE: Duration = Duration::from_secs(1);
/// How long to wait for an unresponsive server.
const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    /// The server's URL without the password and the parameters.
    pub(super) address: String,
    pub(super) lease: Duration,
}

/// With an `@` after a `?`, either side of it may be part of a password.
fn is_ambiguous(url: &str) -> bool {
    url.split_once('?').is_some_and(|(_, query)| query.contains('@')) || url.matches('@').count() > 1
}

/// `url` without its password and its parameters, one of which may be a password too.
pub(super) fn address(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    if is_ambiguous(url) {
        return format!("{scheme}://…");
    }
    let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let user = user
        .split(':')
        .next()
        .filter(|user| !user.is_empty())
        .map(|user| format!("{user}@"));
    format!(
        "{scheme}://{}{}",
        user.unwrap_or_default(),
        place.split('?').next().unwrap_or_default()
    )
}

impl Server {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let address = address(url);
        let unusable = |cause: String| StoreError::Database {
            address: address.clone(),
            cause,
        };
        if is_ambiguous(url) {
            return Err(unusable(
                "in a name or a password, write `@` as %40 and `?` as %3F".into(),
            ));
        }
        let mut parameters = Parameters::of(url);
        let lease = match parameters.take("lease") {
            None => DEFAULT_LEASE,
            Some(time) => {
                let time = humantime::parse_duration(&time)
                    .ok()
                    .filter(|time| *time >= SHORTEST_LEASE);
                time.ok_or_else(|| unusable("give `lease` a time from 1s up, such as 15s".into()))?
            }
        };
        let mode = parameters.take("sslmode");
        let verifies = matches!(mode.as_deref(), Some("verify-ca" | "verify-full"));
        let mut roots = parameters.take("sslrootcert").map(PathBuf::from);
        let mode = match mode.as_deref() {
            Some("disable") => SslMode::Disable,
            None | Some("allow" | "prefer") if roots.is_none() => SslMode::Prefer,
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(other) => return Err(unusable(format!("{other:?} is not a value of `sslmode`"))),
        };
        if mode == SslMode::Require {
            roots = roots.or(parameters.take_file("sslrootcert", ".postgresql/root.crt"));
        }
        let certificate = parameters.take_file("sslcert", ".postgresql/postgresql.crt");
        let key = parameters.take_file("sslkey", ".postgresql/postgresql.key");
        let mut config = parameters
            .into_config()
            .map_err(|error| unusable(describe_error(&error)))?;
        // Of several servers, only the primary can be the store.
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.ssl_mode(mode);
        let name = config.get_application_name().unwrap_or("gatefold").to_owned();
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(NETWORK_TIMEOUT);
        config.application_name(name).connect_timeout(connect_timeout);
        config
            .keepalives_idle(NETWORK_TIMEOUT)
            .keepalives_interval(NETWORK_TIMEOUT / 4)
            .tcp_user_timeout(3 * NETWORK_TIMEOUT);
        let tls = tls::connector(verifies, roots.as_deref(), certificate.as_deref(), key.as_deref())
            .map_err(unusable)?;
        Ok(Self {
            config,
            tls,
            address,
            lease,
        })
    }

    /// `heard` gets each notification, and None when the connection has ended.
    pub(super) async fn connect(
        &self,
        heard: impl Fn(Option<Notification>) + Send + 'static,
    ) -> std::result::Result<Client, tokio_postgres::Error> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
        let mut messages = futures_util::stream::poll_fn(move |context| connection.poll_message(context));
        tokio::spawn(async move {
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    heard(Some(notification));
                }
            }
            heard(None);
        });
        // Commits must be synchronous so that acknowledged means durable. The statements rely on read
        // committed isolation to see each other's commits.
        let settings = "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
            SET default_transaction_isolation = 'read committed'; SET jit = off;
            SET statement_timeout = 0; SET lock_timeout = 0";
        client.batch_execute(settings).await?;
        Ok(client)
    }

    pub(super) fn failure(&self, error: &tokio_postgres::Error) -> StoreError {
        StoreError::Database {
            address: self.address.clone(),
            cause: describe_error(error),
        }
    }
}

fn describe_error(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (_, Some(cause)) => format!("{error}: {cause}"),
        _ => error.to_string(),
    }
}
