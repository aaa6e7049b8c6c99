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
    /// The folder or the URL, if the store was opened by it.
    location: Option<Arc<Path>>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) limits: Limits,
    pub(crate) local_runs: Arc<LocalRuns>,
    pub(crate) propagator: Option<Arc<dyn TracePropagator>>,
}

/// The label that has a run's trace context.
pub(crate) const TRACE_LABEL: &str = "traceparent";

/// Carries a trace from the code that starts a run to the workers that drive it, in any process.
pub trait TracePropagator: Send + Sync {
    /// The context of the current span, such as a W3C `traceparent`.
    fn current(&self) -> Option<String>;

    /// Links `span`, which has not been entered yet, to the span that had this context.
    fn link(&self, span: &tracing::Span, context: &str);
}

impl Engine {
    /// An engine with the wall clock and the default limits.
    #[doc(hidden)]
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            location: None,
            clock: Arc::new(SystemClock),
            limits: Limits::default(),
            local_runs: Arc::default(),
            propagator: None,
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
        Ok(Self {
            location: Some(location.as_ref().into()),
            ..Self::new(store)
        })
    }

    /// What the engine was opened with, including any password.
    #[doc(hidden)]
    pub fn location(&self) -> Option<&Path> {
        self.location.as_deref()
    }

    /// Uses another clock.
    #[must_use]
    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Records the caller's trace context with each run, and links each `drive` span to it.
    #[must_use]
    pub fn with_trace_propagator(self, propagator: impl TracePropagator + 'static) -> Self {
        Self {
            propagator: Some(Arc::new(propagator)),
            ..self
        }
    }

    pub(crate) fn link_trace(&self, span: &tracing::Span, state: &gatefold_core::State) {
        if let Some((propagator, context)) = self.propagator.as_ref().zip(state.labels.get(TRACE_LABEL)) {
            propagator.link(span, context);
        }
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
        let mut runs = self.store.list().await?;
        runs.retain(|id| !id.is_registry());
        Ok(runs)
    }

    /// The run that was updated last.
    #[doc(hidden)]
    pub async fn latest(&self) -> Result<Option<RunId>> {
        match self.store.latest().await? {
            Some(id) if id.is_registry() => Ok(self.runs().await?.pop()),
            latest => Ok(latest),
        }
    }
}
