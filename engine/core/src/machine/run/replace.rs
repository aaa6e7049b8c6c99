//! Going on under an edited mode. Every result stays, but an edited phase's pass stops being evidence.

use std::collections::BTreeMap;

use crate::machine::phase::nested::check_inputs;
use crate::machine::{Judged, Machine, Refusal};
use crate::{Activity, Address, Decision, Hash, Inputs, Kind, Mode, ModeChanges, PhaseName, Stage, WaitKind};

impl<'a> Machine<'a> {
    /// `self.workflow` is the new one.
    pub(in crate::machine) fn replace_mode(
        &mut self,
        definition: Hash,
        inputs: &Inputs,
        changes: &ModeChanges,
    ) -> Judged {
        self.check_active()?;
        if definition == self.state.definition {
            return Ok(());
        }
        if self.state.stage != Stage::Active {
            return Err(Refusal::Incomplete("all of the run's phases are over"));
        }
        if self.state.calls().next().is_some() || self.state.hosting.delegation.is_some() {
            return Err(Refusal::Incomplete(
                "a call is under way, and its result belongs to the mode that started it",
            ));
        }
        let modes = self.modes_of_scopes(inputs)?;
        self.accept();
        for (at, mode) in &modes {
            let scope = self.state.scopes[at].clone();
            let inputs = if at.is_root() { inputs } else { &scope.inputs }.clone();
            self.emit(Decision::ModeAdopted {
                at: at.clone(),
                mode: mode.key.clone(),
                inputs,
            });
            for PhaseName { phase, .. } in changes.edited.iter().filter(|name| name.mode == mode.key) {
                let passed = scope.phases.get(phase).filter(|progress| {
                    progress
                        .outcome
                        .as_ref()
                        .is_some_and(|latest| latest.passed && latest.judges_files())
                });
                if let Some(at) = passed.and_then(|progress| progress.judged_at.clone()) {
                    self.emit(Decision::EvidenceVoided { at });
                }
            }
        }
        for (at, visit) in self.state.visits.clone() {
            let name = PhaseName {
                mode: modes[&at.scope()].key.clone(),
                phase: at.phase().to_owned(),
            };
            match visit.activity {
                _ if !changes.edited.contains(&name) => {}
                Activity::Waiting(wait)
                    if self
                        .state
                        .waits
                        .get(&wait)
                        .is_some_and(|wait| matches!(wait.kind, WaitKind::Approval | WaitKind::Question)) =>
                {
                    self.emit(Decision::WaitLifted { at: at.clone(), wait });
                    self.emit(Decision::RetryScheduled { at, delay: None });
                }
                // An agent that went on in its conversation would not see the new prompt.
                Activity::Preparing | Activity::Sleeping { .. } if visit.has_run => {
                    self.emit(Decision::CallReopened { at, afresh: true })
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The new mode of each active scope. Refuses unless every active visit can go on.
    fn modes_of_scopes(&self, inputs: &Inputs) -> Result<BTreeMap<Address, &'a Mode>, Refusal> {
        const UNFIT: Refusal = Refusal::Incomplete("the new mode lacks a phase that the run is in");
        let mut modes: BTreeMap<Address, &Mode> = BTreeMap::new();
        for (at, scope) in &self.state.scopes {
            let outer = modes.get(&at.scope()).and_then(|outer| outer.phase(at.phase()));
            let (mode, own) = match outer.map(|phase| &phase.kind) {
                _ if at.is_root() => (self.workflow.root(), inputs),
                Some(Kind::Mode { key, .. }) => (self.inner_mode(key), &scope.inputs),
                _ => return Err(UNFIT),
            };
            let keeps_values = own
                .iter()
                .all(|(name, value)| scope.inputs.get(name).is_none_or(|old| old == value));
            if check_inputs(mode, own).is_err() || !keeps_values {
                return Err(Refusal::Incomplete(
                    "a mode that the run is in has other inputs now",
                ));
            }
            modes.insert(at.clone(), mode);
        }
        for at in self.state.visits.keys() {
            let phase = modes
                .get(&at.scope())
                .and_then(|mode| mode.phase(at.phase()))
                .ok_or(UNFIT)?;
            if self.state.fans.contains_key(at) && phase.fan.is_none() {
                return Err(UNFIT);
            }
        }
        Ok(modes)
    }
}
