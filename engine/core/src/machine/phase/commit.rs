//! Delivering the run's changes: as a git commit after a pass, or applied to a person's own files.

use crate::machine::{Judged, Machine, VisitRef};
use crate::mode::Target;
use crate::{Activity, AttemptId, Committed, Decision, HeldStep, Stage, Tree, WaitKind, outcome};

impl<'a> Machine<'a> {
    /// Requests a git commit if the visit needs one, and returns whether it needs one.
    pub(in crate::machine) fn request_commit(&mut self, here: &VisitRef) -> bool {
        if self.is_ending(here) {
            return self.request_last_commit(here);
        }
        let passed = self
            .verdict(here)
            .filter(|outcome| outcome.passed && !outcome.overridden);
        let (Some(message), Some(passed)) = (self.visit(here).commit_message, passed) else {
            return false;
        };
        let tree = passed.tree.clone();
        if tree
            .as_ref()
            .is_some_and(|tree| self.state.is_rejected_around(&here.at, tree))
        {
            let rule = "no verdict objects to the files that a phase commits".into();
            self.emit(Decision::RuleBroken { rule });
            return false;
        }
        if !self.hold_for_approval(here, HeldStep::Commit) && !self.return_to_merge(here) {
            let at = here.at.clone();
            self.emit(Decision::CommitRequested { at, message, tree });
        }
        true
    }

    pub(in crate::machine) fn files_left_out(&mut self, attempt: &AttemptId) -> Judged {
        if matches!(self.activity(attempt), Some(Activity::Committing { .. })) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn apply_began(&mut self, of: &str, before: &str, after: &str) -> Judged {
        let open = self.state.last_apply().filter(|last| !last.has_ended);
        if open.is_none_or(|open| [&open.of, &open.before, &open.after] != [of, before, after]) {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn apply_ended(&mut self, after: &str) -> Judged {
        if self
            .state
            .last_apply()
            .is_some_and(|last| !last.has_ended && last.after == after)
        {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn commit_ended(&mut self, attempt: &AttemptId, result: &Committed) -> Judged {
        if self.state.stage != Stage::Active
            || !matches!(self.activity(attempt), Some(Activity::Committing { .. }))
        {
            return Ok(());
        }
        if let (
            Committed::As(_),
            Some(Activity::Committing {
                tree: Some(Tree::Git(tree)),
                ..
            }),
        ) = (result, self.activity(attempt))
        {
            self.check_may_commit(&tree)?;
        }
        let here = self.locate(&attempt.at)?;
        self.accept();
        match result {
            Committed::As(_) if self.is_ending(&here) => {
                self.follow(&here, "", &Target::End(outcome::DONE.into()))
            }
            Committed::As(_) => self.advance(&here),
            Committed::TreeChanged => self.pause(&here, WaitKind::Stale, None),
            Committed::Failed(error) => self.pause(&here, WaitKind::Commit, Some(*error)),
        }
        Ok(())
    }
}
