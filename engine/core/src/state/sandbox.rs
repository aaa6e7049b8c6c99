//! What a run remembers about its sandbox and its protected files.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Decision, Fact, Inspection, Observation, ProtectedFiles, Response, SandboxDenial, State, WaitKind, Work,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxRecord {
    /// How many attempts of agents and commands have ended, and how many of those were confined.
    pub calls: u64,
    pub confined_calls: u64,
    /// Those of the latest call that had any.
    pub denials: Arc<Vec<SandboxDenial>>,
    pub inspection: Arc<Inspection>,
    approved: Arc<BTreeSet<(String, String)>>,
}

impl SandboxRecord {
    pub fn unconfined_calls(&self) -> u64 {
        self.calls.saturating_sub(self.confined_calls)
    }

    /// An approval is for one content of a file, so a further change needs another.
    pub fn unapproved(&self) -> ProtectedFiles {
        let changed = self.inspection.protected.clone().into_iter();
        changed.filter(|file| !self.approved.contains(file)).collect()
    }
}

impl State {
    /// Must come before the wait of a response is closed.
    pub(super) fn evolve_sandbox(&mut self, fact: &Fact) {
        match fact {
            Fact::Observed(Observation::CallEnded {
                attempt,
                ending,
                reused: None,
                ..
            }) => {
                let is_step = attempt.at.task().is_some() && attempt.at.phase() == Work::STEP;
                self.sandbox.calls += u64::from(ending.has_run() && !is_step);
            }
            Fact::Observed(Observation::CallConfined { confinement, .. }) => {
                self.sandbox.confined_calls += 1;
                if !confinement.denials.is_empty() {
                    self.sandbox.denials = Arc::new(confinement.denials.clone());
                }
            }
            Fact::Observed(Observation::ChangeInspected { inspection }) => {
                self.sandbox.inspection = Arc::new(inspection.clone());
            }
            Fact::Observed(Observation::PersonResponded {
                wait,
                response: Response::Decide { .. },
                ..
            }) => {
                let wait = self
                    .waits
                    .get(wait)
                    .filter(|wait| wait.kind == WaitKind::Protected);
                if let Some((_, files)) = wait.and_then(|wait| self.visits.get(&wait.at)?.held.clone()) {
                    Arc::make_mut(&mut self.sandbox.approved).extend(files);
                }
            }
            Fact::Decided(Decision::HeldForApproval { at, step, files }) => {
                self.visit(at, |visit| visit.held = Some((step.clone(), files.clone())));
            }
            _ => {}
        }
    }
}
