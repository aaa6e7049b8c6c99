//! Which passes are evidence about the files, and so hold only if the files stood still.

use crate::machine::{Judged, Machine, VisitRef};
use crate::{Address, AttemptId, State, Workflow, outcome};

/// Whether a pass of the visit's call would be void if a file was changed and put back during it.
#[doc(hidden)]
pub fn is_voided_by_undone_edit(workflow: &Workflow, state: &State, at: &Address) -> bool {
    VisitRef::find(workflow, state, at).is_ok_and(|here| {
        let mut passes = here.phase.passing.iter().chain(&here.phase.item_passing);
        !here.phase.changes_files() && passes.any(|name| here.vouches(workflow, state, name))
    })
}

/// Whether the visit is of a `once` command that needs verdicts, itself or through a phase around it.
#[doc(hidden)]
pub fn is_release(workflow: &Workflow, state: &State, at: &Address) -> bool {
    let find = |at: &Address| VisitRef::find(workflow, state, at).ok();
    find(at).is_some_and(|here| here.phase.once && here.phase.role().is_none())
        && at
            .ancestors()
            .chain([at.clone()])
            .filter_map(|visit| find(&visit))
            .any(|visit| visit.mode.is_guarded(visit.phase))
}

impl VisitRef<'_> {
    /// Whether the outcome is a pass of the files as the call saw them. A plan's review is not.
    pub(in crate::machine) fn vouches(&self, workflow: &Workflow, state: &State, name: &str) -> bool {
        let follows_work =
            state.writing_calls > 0 || self.mode.may_end_on(self.mode.whole_of(self.phase), name);
        let is_review = self.phase.gate().is_some() && follows_work;
        self.passes(name) && (is_review || self.is_relied_on(workflow, state, name))
    }

    /// Whether a `requires`, a rule, a commit or a lead uses this outcome as evidence about the files. Any
    /// other command may be meant to change files, so a change must not make it run twice.
    pub(in crate::machine) fn is_relied_on(&self, workflow: &Workflow, state: &State, name: &str) -> bool {
        let passes = self.passes(name);
        if passes && (self.at.task().is_some() || self.mode.relies_on(self.phase)) {
            return true;
        }
        let whole = self.mode.whole_of(self.phase);
        let of_whole = if passes && self.at.whole().is_some() {
            &whole.passing[0]
        } else {
            name
        };
        self.mode.may_end_on(whole, of_whole)
            && VisitRef::find(workflow, state, &self.at.scope())
                .is_ok_and(|outer| outer.is_relied_on(workflow, state, outcome::DONE))
    }
}

impl Machine<'_> {
    pub(in crate::machine) fn files_rewritten(&mut self, attempt: &AttemptId, paths: &[String]) -> Judged {
        let is_news = |visit: &crate::Visit| paths.iter().any(|path| !visit.rewritten.contains(path));
        if self.state.is_calling(attempt)
            && self.state.current(attempt).is_some_and(is_news)
            && is_voided_by_undone_edit(self.workflow, self.state, &attempt.at)
            && !self.shares_tree(&attempt.at)
        {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn was_edited_from_outside(&self, here: &VisitRef) -> bool {
        !self.visit(here).edited_from_outside.is_empty() && !self.shares_tree(&here.at)
    }

    /// Whether this pass may be about a change that somebody made during the call, even if no tree shows it.
    pub(in crate::machine) fn saw_undone_edit(&self, here: &VisitRef, name: &str) -> bool {
        let visit = self.visit(here);
        let is_put_back = match here.phase.role() {
            Some(_) => !visit.rewritten.is_empty(),
            None => !visit.rewritten.is_subset(&self.state.rewritten_by_commands),
        };
        // A concurrent call may have temporary files of its own.
        let has_unknown_files = visit.changes.is_some()
            && !self.has_concurrent_parts(&here.at)
            && !self.changed_only_its_outputs(here);
        let is_edited = !here.phase.changes_files() && self.was_edited_from_outside(here);
        (is_put_back || has_unknown_files || is_edited) && here.vouches(self.workflow, self.state, name)
    }
}
