//! Which of a run's protected files have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use gatefold_core::{Baseline, Hash, Inspection};

use super::RunWorkspace;
use crate::error::Result;

const MISSING: &str = "deleted";

/// A change, and what was found in it.
type Inspected = (Baseline, String, Inspection);

/// The files whose change a person must approve.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    patterns: Vec<String>,
    /// Those that are in no snapshot because git ignores them, each with its [`fingerprint`] at the run's start.
    ignored: BTreeMap<PathBuf, String>,
    latest: Arc<Mutex<Option<Inspected>>>,
}

impl Protection {
    /// The same files, for another workspace.
    pub(super) fn anew(&self) -> Self {
        Self::new(self.patterns.clone(), self.ignored.clone())
    }

    pub fn new(patterns: Vec<String>, ignored: BTreeMap<PathBuf, String>) -> Self {
        Self {
            patterns,
            ignored,
            latest: Arc::default(),
        }
    }
}

pub fn fingerprint(path: &Path) -> String {
    // Reading a named pipe would block.
    match path.is_file().then(|| std::fs::read(path)) {
        Some(Ok(content)) => format!("{:.40}", Hash::of(&content)),
        _ if path.exists() => "present".into(),
        _ => MISSING.into(),
    }
}

impl RunWorkspace {
    pub(super) fn inspect_change(
        &self,
        baseline: &Baseline,
        tree: &str,
        earlier: &Inspection,
    ) -> Result<Inspection> {
        let Protection {
            patterns,
            ignored,
            latest,
        } = &self.protection;
        let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
        let mut inspection = match &*latest {
            _ if baseline.tree == tree => Inspection::default(),
            Some((from, to, found)) if from == baseline && to == tree => found.clone(),
            _ => self
                .snapshots()?
                .inspect(&self.baseline(baseline), tree, patterns, earlier)?,
        };
        *latest = Some((baseline.clone(), tree.to_owned(), inspection.clone()));
        for (path, at_start) in ignored {
            let now = fingerprint(&self.checkout.root().join(path));
            // A worktree has an ignored file only if its set-up has put it there.
            if now != *at_start && !(now == MISSING && self.checkout.is_runs_worktree()) {
                inspection
                    .protected
                    .insert(path.to_string_lossy().into_owned(), now);
            }
        }
        Ok(inspection)
    }
}
