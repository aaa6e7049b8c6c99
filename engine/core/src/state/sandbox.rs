//! What a run remembers about its sandbox and its protected files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Address, Decision, Ending, Fact, Inspection, Observation, ProtectedFiles, Response, SandboxDenial, State,
    WaitKind, Work,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxRecord {
    /// How many attempts of agents and commands have ended, and how many of those were confined.
    pub calls: u64,
    pub confined_calls: u64,
    /// Those of the latest call that had any.
    pub denials: Arc<Vec<SandboxDenial>>,
    pub inspection: Arc<Inspection>,
    /// For each command phase that runs or has passed, the protected files that were changed when it last started.
    /// Undoing such a change does not undo the pass.
    relied_on: Arc<BTreeMap<String, ProtectedFiles>>,
    approved: Arc<BTreeSet<(String, String)>>,
}

impl SandboxRecord {
    pub fn unconfined_calls(&self) -> u64 {
        self.calls.saturating_sub(self.confined_calls)
    }

    fn rely_on(&mut self, phase: &str, files: ProtectedFiles) {
        if !files.is_empty() {
            Arc::make_mut(&mut self.relied_on).insert(phase.to_owned(), files);
        } else if self.relied_on.contains_key(phase) {
            Arc::make_mut(&mut self.relied_on).remove(phase);
        }
    }

    /// The protected files that the run has changed in its own workspace, and that nobody has approved.
    pub fn unapproved(&self) -> ProtectedFiles {
        self.unapproved_in(self)
    }

    /// An approval is for one content of a file, so a further change needs another.
    pub(crate) fn unapproved_in(&self, workspace: &Self) -> ProtectedFiles {
        let all = workspace
            .relied_on
            .values()
            .chain([&workspace.inspection.protected]);
        let changed = all.flat_map(ProtectedFiles::clone);
        changed.filter(|file| !self.approved.contains(file)).collect()
    }
}

impl State {
    /// The record of the files that the visit `at` works on.
    #[doc(hidden)]
    pub fn sandbox_at(&self, at: &Address) -> &SandboxRecord {
        self.worktree_of(at)
            .map_or(&self.sandbox, |(_, worktree)| &worktree.sandbox)
    }

    fn update_sandbox_at(&mut self, at: &Address, change: impl FnOnce(&mut SandboxRecord)) {
        match self.worktree_mut(at) {
            Some(worktree) => change(&mut worktree.sandbox),
            None => change(&mut self.sandbox),
        }
    }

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
                if !matches!(ending, Ending::Exited { status: 0, .. }) {
                    self.update_sandbox_at(&attempt.at, |own| {
                        own.rely_on(attempt.at.phase(), ProtectedFiles::new())
                    });
                }
            }
            Fact::Decided(Decision::CallStarted {
                attempt, role: None, ..
            }) => {
                self.update_sandbox_at(&attempt.at, |own| {
                    own.rely_on(attempt.at.phase(), own.inspection.protected.clone())
                });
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
            Fact::Observed(Observation::WorktreeInspected { at, inspection }) => {
                self.update_sandbox_at(at, |own| own.inspection = Arc::new(inspection.clone()));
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
