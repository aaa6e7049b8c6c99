//! An `agent` phase: turning a gate's reading into a verdict, or into a repair request.

use super::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::{Cause, Decision, Gate, Hash, Kind, Progress, Reading, Tree, Unreadable, outcome};

pub(in crate::machine) fn check_fit(gate: &Option<Gate>, reading: &Reading) -> Judged {
    match (gate, reading) {
        (None, Reading::Ungated | Reading::Unreadable(Unreadable::UnknownArtifact))
        | (Some(_), Reading::Unreadable(_)) => Ok(()),
        (Some(gate), Reading::Ungated) if gate.is_report() => Ok(()),
        (Some(gate), Reading::Vetoed) if !gate.others.is_empty() => Ok(()),
        (Some(gate), Reading::Verdict { value, .. }) if gate.values().any(|known| known == value) => Ok(()),
        _ => Err(Refusal::Invalid("the reading did not come from the phase's gate")),
    }
}

/// The run pauses after a writing agent changes nothing for this many rounds in a row.
pub(crate) const IDLE_ROUNDS: u32 = 2;

impl<'a> Machine<'a> {
    pub(in crate::machine) fn makes_no_progress(&self, here: &VisitRef) -> bool {
        let is_idle = |progress: &Progress| progress.sent_back && progress.idle_rounds >= IDLE_ROUNDS;
        // A host's parent agent may skip the builder, so a hosted run is bounded only by the cap.
        here.phase.must_progress()
            && self.state.progress(&here.at).is_some_and(is_idle)
            && !self.state.is_hosted()
    }

    pub(in crate::machine) fn may_repair(&self, here: &VisitRef) -> bool {
        let Kind::Agent { repairs, .. } = &here.phase.kind else {
            return false;
        };
        self.visit(here).repairs < *repairs && !self.state.is_hosted()
    }

    /// Whether this pass is worth repeating in order to bind it to the current files.
    fn is_worth_repeating(&self, here: &VisitRef, name: &str) -> bool {
        let may_repeat = !here.phase.once && !self.state.leads.contains_key(&here.at);
        may_repeat && here.vouches(self.workflow, self.state, name)
    }

    /// Handles an agent's reply. `tree` is the tree after the call. `changed_from` is the tree before it, and
    /// is set only if the files changed during a call without write tools.
    pub(in crate::machine) fn replied(
        &mut self,
        here: &VisitRef<'a>,
        output: Hash,
        reading: &Reading,
        tree: Tree,
        changed_from: Option<Tree>,
    ) {
        // A repaired verdict applies to the files that were reviewed, even if they have changed since.
        let repair = if here.is_read_only() && !self.shares_tree(&here.at) {
            self.visit(here).repair.as_ref()
        } else {
            None
        };
        let saw_change = changed_from.is_some() || repair.is_some_and(|repair| repair.saw_change);
        let reviewed = repair
            .map(|repair| repair.tree.clone())
            .or(changed_from)
            .unwrap_or(tree.clone());
        if let Reading::Unreadable(problem) = *reading
            && self.may_repair(here)
        {
            let at = here.at.clone();
            return self.emit(Decision::RepairRequested {
                at,
                earlier: output,
                problem,
                tree: reviewed,
            });
        }
        let (name, cause) = match outcome_of(here, reading) {
            // Stored runs of version 1 of the rules have a report as a verdict on the files.
            (name, cause) if self.state.rules == 1 || !here.phase.gate().is_some_and(Gate::is_report) => {
                (name, cause)
            }
            (name, Cause::Marker { .. }) => (name, Cause::Report(None)),
            (name, Cause::Unreadable(problem)) => (name, Cause::Report(Some(problem))),
            other => other,
        };
        let finding = Finding::new(name, cause).text(Some(output));
        if saw_change && here.is_objection(name) {
            self.conclude(here, finding);
        } else if (saw_change && self.visit(here).was_edited) || self.saw_undone_edit(here, name) {
            if self.is_worth_repeating(here, name) {
                self.repeat_or_pause(here)
            } else {
                self.conclude(here, finding)
            }
        } else if saw_change {
            self.conclude(here, Finding::new(outcome::ERROR, Cause::ForbiddenWrite).on(tree));
        } else if reviewed != tree && here.passes(name) && !here.phase.once {
            self.emit(Decision::CallReopened {
                at: here.at.clone(),
                afresh: true,
            });
        } else {
            self.conclude(here, finding.on(reviewed));
        }
    }
}

/// The outcome of a reading once no repair is left.
pub(in crate::machine) fn outcome_of<'r>(here: &VisitRef<'r>, reading: &'r Reading) -> (&'r str, Cause) {
    let gate = here.phase.gate();
    match reading {
        Reading::Ungated => (outcome::DONE, Cause::Reply),
        Reading::Verdict { value, line } => (value, Cause::Marker { line: *line }),
        Reading::Vetoed => (gate.map_or(outcome::VETOED, |gate| &gate.others[0]), Cause::Veto),
        Reading::Unreadable(problem) => {
            let counts_as = gate.and_then(|gate| gate.unreadable.as_deref());
            (counts_as.unwrap_or(outcome::ERROR), Cause::Unreadable(*problem))
        }
    }
}
