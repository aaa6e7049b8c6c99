//! A `run` phase. The exit status is the verdict, which is evidence only if the files did not change
//! meanwhile.

use super::flow::Finding;
use crate::machine::{Judged, Machine, VisitRef};
use crate::state::Outputs;
use crate::{Activity, AttemptId, Cause, Decision, Hash, Kind, NOT_YET, Tree, outcome};

pub(in crate::machine) fn outcome_of<'a>(here: &VisitRef<'a>, status: i32) -> &'a str {
    let usual = if status == 0 { outcome::PASS } else { outcome::FAIL };
    let Kind::Run { exits, .. } = &here.phase.kind else {
        return usual;
    };
    exits.get(&status).map_or(usual, String::as_str)
}

impl<'a> Machine<'a> {
    /// Handles a command's exit. `before` and `after` are the trees at its start and end.
    pub(in crate::machine) fn exited(
        &mut self,
        here: &VisitRef<'a>,
        status: i32,
        output: Hash,
        before: &Tree,
        after: Tree,
    ) {
        if let Some(interval) = here.phase.poll.filter(|_| status == NOT_YET) {
            return self.poll_again(here, interval);
        }
        let name = outcome_of(here, status);
        let finding = Finding::new(name, Cause::Exit { status }).text(Some(output));
        if *before == after {
            self.conclude(here, finding.on(after));
        } else if self.has_concurrent_parts(&here.at)
            || (here.is_read_only() && (here.is_objection(name) || !self.is_relied_on(here, name)))
        {
            // The files that the command saw are unknown, so the outcome has no tree.
            self.conclude(here, finding);
        } else if here.phase.writes() || !self.is_relied_on(here, name) {
            self.conclude(here, finding.on(after));
        } else if self.changed_only_its_outputs(here) {
            self.emit(Decision::EvidenceCarried {
                at: here.at.clone(),
                from: before.clone(),
                to: after.clone(),
            });
            self.conclude(here, finding.on(after));
        } else if here.phase.once {
            self.conclude(here, finding);
        } else {
            self.repeat_or_pause(here);
        }
    }

    /// Whether a `requires`, a rule, a commit or a lead uses this outcome as evidence about the files. Any
    /// other command may be meant to change files, so a change must not make it run twice.
    pub(in crate::machine) fn is_relied_on(&self, here: &VisitRef, name: &str) -> bool {
        let passes = here.passes(name);
        if passes && (here.at.task().is_some() || here.mode.relies_on(here.phase)) {
            return true;
        }
        let whole = here.mode.whole_of(here.phase);
        let of_whole = if passes && here.at.whole().is_some() {
            &whole.passing[0]
        } else {
            name
        };
        here.mode.may_end_on(whole, of_whole)
            && self
                .locate(&here.at.scope())
                .is_ok_and(|outer| self.is_relied_on(&outer, outcome::DONE))
    }

    fn changed_only_its_outputs(&self, here: &VisitRef) -> bool {
        let visit = self.visit(here);
        let is_same_command = |other: &&crate::Phase| matches!((&other.kind, &here.phase.kind), (Kind::Run { command: other, .. }, Kind::Run { command: own, .. }) if other == own);
        let phases = here
            .mode
            .all_phases()
            .filter(is_same_command)
            .filter_map(|phase| self.scope(here).phases.get(&phase.name));
        let known = Vec::from_iter(phases.map(|phase| &phase.outputs).chain([&visit.earlier_changes]));
        visit
            .changes
            .as_ref()
            .is_some_and(|changes| Outputs::cover(&known, changes))
    }

    pub(in crate::machine) fn untracked_files_changed(&mut self, attempt: &AttemptId) -> Judged {
        let visit = self
            .state
            .current(attempt)
            .filter(|visit| visit.changes.is_none());
        if visit.is_some_and(|visit| matches!(visit.activity, Activity::Calling { agent: false, .. })) {
            self.accept();
        }
        Ok(())
    }
}
