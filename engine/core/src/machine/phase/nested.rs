//! A `mode` phase: entering a mode, and returning from it.

use super::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{Address, Cause, Decision, Hash, Inputs, Mode, Origin};

pub(in crate::machine) fn check_inputs(mode: &Mode, inputs: &Inputs) -> Judged {
    if inputs.keys().eq(mode.inputs.keys()) {
        Ok(())
    } else {
        Err(Refusal::Invalid("the mode has other inputs"))
    }
}

impl<'a> Machine<'a> {
    pub(in crate::machine) fn inner_mode(&self, key: &str) -> &'a Mode {
        self.workflow
            .mode(key)
            .expect("a workflow holds every mode that it nests")
    }

    pub(in crate::machine) fn nest(
        &mut self,
        here: &VisitRef,
        key: &str,
        goal: Option<Hash>,
        inputs: &Inputs,
    ) {
        let goal = goal.unwrap_or(self.scope(here).goal);
        self.enter_mode(&here.at, self.inner_mode(key), goal, inputs);
    }

    pub(in crate::machine) fn enter_mode(&mut self, at: &Address, mode: &Mode, goal: Hash, inputs: &Inputs) {
        self.emit(Decision::ModeEntered {
            at: at.clone(),
            mode: mode.key.clone(),
            goal,
            inputs: inputs.clone(),
        });
        self.enter(at, &mode.phases[mode.first].name, Origin::Order, None);
    }

    /// Ends a mode. The enclosing phase takes the mode's last text, and the tree that the mode last judged.
    pub(in crate::machine) fn end_mode(&mut self, at: &Address, returned: &str) {
        let scope = &self.state.scopes[at];
        let mut finding = Finding::new(returned, Cause::NestedMode)
            .text(scope.output)
            .on(scope.tree.clone());
        finding.overridden = scope
            .phases
            .values()
            .any(|phase| phase.outcome.as_ref().is_some_and(|o| o.overridden));
        finding.has_objection = scope.is_rejected;
        self.emit(Decision::ModeEnded {
            at: at.clone(),
            outcome: returned.to_owned(),
        });
        if at.is_root() {
            self.finish(returned);
        } else {
            let outer = self
                .locate(at)
                .expect("the visits around a located one are there");
            self.conclude(&outer, finding);
        }
    }
}
