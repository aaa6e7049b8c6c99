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
        let may_change = here.phase.writes() || here.phase.commit.is_some();
        let has_published = here.phase.once && here.passes(name) && *before != after && !may_change;
        // Stored runs of version 1 of the rules have that as a verdict on the files.
        let cause = if has_published && self.state.rules > 1 {
            Cause::Published
        } else {
            Cause::Exit { status }
        };
        let finding = Finding::new(name, cause).text(Some(output));
        if self.saw_undone_edit(here, name) && here.phase.once {
            self.conclude(here, finding);
        } else if self.saw_undone_edit(here, name) {
            self.repeat_or_pause(here);
        } else if self.was_edited_from_outside(here)
            && here.phase.commit.is_none()
            && here.vouches(self.workflow, self.state, name)
        {
            // It is meant to change files, so it runs again only if a later phase needs its pass.
            self.conclude(here, finding);
        } else if *before == after {
            self.conclude(here, finding.on(after));
        } else if self.has_concurrent_parts(&here.at)
            || (here.is_read_only()
                && (here.is_objection(name) || !here.is_relied_on(self.workflow, self.state, name)))
        {
            // The files that the command saw are unknown, so the outcome has no tree.
            self.conclude(here, finding);
        } else if here.phase.writes() || !here.is_relied_on(self.workflow, self.state, name) {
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

    pub(in crate::machine) fn changed_only_its_outputs(&self, here: &VisitRef) -> bool {
        let Some(changes) = &self.visit(here).changes else {
            return false;
        };
        let is_same_command = |other: &&crate::Phase| matches!((&other.kind, &here.phase.kind), (Kind::Run { command: other, .. }, Kind::Run { command: own, .. }) if other == own);
        let phases = here
            .mode
            .all_phases()
            .filter(is_same_command)
            .filter_map(|phase| self.scope(here).phases.get(&phase.name));
        let known = phases
            .map(|phase| &phase.outputs)
            .chain([&self.visit(here).earlier_changes])
            .chain(self.state.progress(&here.at).map(|phase| &phase.earlier_changes));
        Outputs::cover(&Vec::from_iter(known), changes)
    }

    pub(in crate::machine) fn untracked_files_changed(&mut self, attempt: &AttemptId) -> Judged {
        let visit = self
            .state
            .current(attempt)
            .filter(|visit| visit.changes.is_none());
        if visit.is_some_and(|visit| matches!(visit.activity, Activity::Calling { .. })) {
            self.accept();
        }
        Ok(())
    }
}
