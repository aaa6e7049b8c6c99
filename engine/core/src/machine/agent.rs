//! An `agent` phase: from a reading to a verdict, or to a request for one.

use super::flow::Finding;
use super::{Here, Judged, Machine, Refusal};

use crate::{Cause, Decision, Gate, Hash, Kind, Progress, Reading, Tree, Unreadable, outcome};

pub(super) fn check_fit(gate: &Option<Gate>, reading: &Reading) -> Judged {
    match (gate, reading) {
        (None, Reading::Ungated | Reading::Unreadable(Unreadable::UnknownArtifact))
        | (Some(_), Reading::Unreadable(_)) => Ok(()),
        (Some(gate), Reading::Ungated) if gate.is_report() => Ok(()),
        (Some(gate), Reading::Vetoed) if !gate.others.is_empty() => Ok(()),
        (Some(gate), Reading::Verdict { value, .. }) if gate.values().any(|known| known == value) => Ok(()),
        _ => Err(Refusal::Misfit("the reading did not come from the phase's gate")),
    }
}

/// How many rounds running a writing agent may change nothing before the run pauses.
pub(crate) const IDLE_ROUNDS: u32 = 2;

impl<'a> Machine<'a> {
    pub(super) fn makes_no_progress(&self, here: &Here) -> bool {
        let is_idle = |progress: &Progress| progress.sent_back && progress.idle_rounds >= IDLE_ROUNDS;
        // A host's parent may leave the builder out altogether, so there only the cap can tell.
        here.phase.must_progress()
            && self.state.progress(&here.at).is_some_and(is_idle)
            && !self.state.is_hosted()
    }

    /// Whether the reply that is to be repaired speaks of files that have changed since.
    pub(super) fn repair_is_stale(&self, here: &Here, tree: &Tree) -> bool {
        let reviewed = self.visit(here).repair.as_ref().map(|repair| &repair.tree);
        let may_be_redone = !here.phase.writes() && !here.phase.once && !self.shares_tree(&here.at);
        may_be_redone && reviewed.is_some_and(|reviewed| reviewed != tree)
    }

    pub(super) fn replied(&mut self, here: &Here<'a>, output: Hash, reading: &Reading, tree: Tree) {
        let Kind::Agent { gate, repairs, .. } = &here.phase.kind else { return };
        let visit = self.visit(here);
        // A repaired verdict speaks of the files that were reviewed, even if they have changed since.
        let reviewed = visit.repair.as_ref().filter(|_| !here.phase.writes());
        let tree = reviewed.map_or(tree, |repair| repair.tree.clone());
        let finding = match *reading {
            Reading::Ungated => Finding::new(outcome::DONE, Cause::Reply),
            Reading::Verdict { ref value, line } => Finding::new(value, Cause::Marker { line }),
            Reading::Vetoed => {
                Finding::new(gate.as_ref().map_or(outcome::VETOED, |gate| &gate.others[0]), Cause::Veto)
            }
            Reading::Unreadable(problem) if visit.repairs < *repairs && !self.state.is_hosted() => {
                return self.emit(Decision::RepairRequested {
                    at: here.at.clone(),
                    earlier: output,
                    problem,
                    tree,
                });
            }
            Reading::Unreadable(problem) => {
                let counts_as = gate.as_ref().and_then(|gate| gate.unreadable.as_deref());
                Finding::new(counts_as.unwrap_or(outcome::ERROR), Cause::Unreadable(problem))
            }
        };
        self.conclude(here, finding.text(Some(output)).on(tree));
    }
}
