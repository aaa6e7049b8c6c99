//! Looking up a visit's phase, grants and cap in the workflow.

use std::collections::BTreeSet;

use crate::{Address, Grant, Phase, Scope, State, Workflow};

#[doc(hidden)]
impl Workflow {
    /// The phase that the visit `at` of a run in `state` belongs to.
    pub fn phase(&self, state: &State, at: &Address) -> Option<&Phase> {
        self.mode(&state.scopes.get(&at.scope())?.mode)?.phase(at.phase())
    }

    /// The grants that hold for the agent of the visit `at`, and the variables that it must not be given.
    pub fn entitlements<'a>(&'a self, state: &'a State, at: &Address) -> (Vec<&'a Grant>, BTreeSet<&'a str>) {
        let phase = self
            .phase(state, at)
            .filter(|phase| matches!(phase.kind, crate::Kind::Agent { .. }));
        let covers = |grant: &&Grant| {
            phase
                .and_then(|phase| phase.rights.as_ref())
                .is_some_and(|rights| rights.covers(grant))
        };
        let held = Vec::from_iter(state.grants().filter(covers));
        if phase.is_none() {
            return (held, BTreeSet::new());
        }
        let withheld = self
            .rights()
            .flat_map(|(_, rights)| &rights.credentials)
            .filter(|name| !held.contains(&&Grant::Secret((*name).clone())))
            .map(String::as_str)
            .collect();
        (held, withheld)
    }
}

impl Phase {
    /// The most verdicts that the phase may give in `scope`, including extensions.
    pub fn cap(&self, scope: &Scope) -> Option<u32> {
        let declared = self.cap.as_ref()?.of(&scope.inputs).unwrap_or(0);
        Some(declared.saturating_add(scope.phases.get(&self.name).map_or(0, |phase| phase.extra_rounds)))
    }
}
