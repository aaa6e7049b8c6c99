//! The entry point.

use std::path::Path;
use std::sync::Arc;

use gatefold_core::{Limits, RunId, Time};
use gatefold_store::{LocalStore, Location, Store, StoreError};

use crate::local_runs::LocalRuns;
use crate::{Clock, Result, SystemClock};

/// Runs workflows on a store. Clones share the store.
#[derive(Clone)]
pub struct Engine {
    store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) limits: Limits,
    pub(crate) local_runs: Arc<LocalRuns>,
}

impl Engine {
    /// An engine with the wall clock and the default limits.
    #[doc(hidden)]
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            clock: Arc::new(SystemClock),
            limits: Limits::default(),
            local_runs: Arc::default(),
        }
    }

    /// Opens an engine on the store in a folder, which is created if missing, or at a `postgres://` URL. A
    /// URL needs the feature `postgres`.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self> {
        let unsupported = |scheme| {
            let help = "give a folder, or a postgres:// URL with the feature `postgres` turned on";
            StoreError::Unsupported(format!("there is no store for {scheme}://; {help}"))
        };
        let store: Arc<dyn Store> = match Location::of(location.as_ref()) {
            Location::Folder(folder) => Arc::new(LocalStore::open(folder).await?),
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => Arc::new(gatefold_store::PostgresStore::open(url).await?),
            #[cfg(not(feature = "postgres"))]
            Location::Postgres(_) => return Err(unsupported("postgres").into()),
            Location::Unknown { scheme } => return Err(unsupported(scheme).into()),
        };
        Ok(Self::new(store))
    }

    /// Uses another clock.
    #[must_use]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Uses other limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The engine's store.
    #[doc(hidden)]
    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// The engine's limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The current time on the engine's clock.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Erases [deleted](crate::RunHandle::delete) runs from a local store, and returns the number of bytes
    /// freed. Other store operations block meanwhile. PostgreSQL needs no compaction.
    pub async fn compact(&self) -> Result<u64> {
        Ok(self.store.compact().await?)
    }

    /// The ids of all runs, with the most recently updated last.
    pub async fn runs(&self) -> Result<Vec<RunId>> {
        Ok(self.store.list().await?)
    }
}
