//! The right to drive a run.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gatefold_core::RunId;

use crate::{Commit, Holder, Result, StoreError};

/// Identifies a lease among all those that this process takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseToken(u64);

/// The exclusive right to drive a run. Dropping the lease releases it.
pub struct Lease {
    token: LeaseToken,
    release: Option<Box<dyn FnOnce() + Send + Sync>>,
}

impl Lease {
    /// For implementations of [`Store`](crate::Store): `release` runs when the lease is dropped.
    pub fn new(release: impl FnOnce() + Send + Sync + 'static) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            token: LeaseToken(NEXT.fetch_add(1, Ordering::Relaxed)),
            release: Some(Box::new(release)),
        }
    }

    pub fn token(&self) -> LeaseToken {
        self.token
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(release) = self.release.take() {
            release();
        }
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.token.fmt(f)
    }
}

/// The leases that one store handle has given out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leases(Arc<Mutex<HashMap<RunId, LeaseToken>>>);

impl Leases {
    fn held(&self) -> MutexGuard<'_, HashMap<RunId, LeaseToken>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `guard` is kept for as long as the lease.
    pub(crate) fn grant(&self, run: &RunId, guard: impl Send + Sync + 'static) -> Result<Lease> {
        let mut held = self.held();
        if held.contains_key(run) {
            return Err(StoreError::Leased {
                run: run.clone(),
                holder: Holder::local(Some(std::process::id())),
            });
        }
        let leases = self.clone();
        let leased = run.clone();
        let lease = Lease::new(move || {
            leases.held().remove(&leased);
            drop(guard);
        });
        held.insert(run.clone(), lease.token);
        Ok(lease)
    }

    pub(crate) fn runs(&self) -> Vec<RunId> {
        self.held().keys().cloned().collect()
    }

    pub(crate) fn holder(&self, run: &RunId) -> Option<Holder> {
        self.held()
            .contains_key(run)
            .then(|| Holder::local(Some(std::process::id())))
    }

    pub(crate) fn check(&self, commit: &Commit) -> Result<()> {
        match commit.lease {
            Some(token) if self.held().get(&commit.run) != Some(&token) => Err(StoreError::LeaseLost {
                run: commit.run.clone(),
            }),
            _ => Ok(()),
        }
    }
}
