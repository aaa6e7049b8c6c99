//! The `commit` key: after a pass, the tree that passed becomes a git commit.

use super::{Here, Judged, Machine};
use crate::{Activity, AttemptId, Committed, Decision, Stage, WaitKind};

impl<'a> Machine<'a> {
    /// Says whether the visit has a commit to make before the run goes on.
    pub(super) fn request_commit(&mut self, here: &Here) -> bool {
        let passed = self.verdict(here).filter(|outcome| outcome.passed && !outcome.overridden);
        let (Some(message), Some(passed)) = (self.visit(here).commit_message, passed) else { return false };
        self.emit(Decision::CommitRequested { at: here.at.clone(), message, tree: passed.tree.clone() });
        true
    }

    pub(super) fn commit_ended(&mut self, attempt: &AttemptId, result: &Committed) -> Judged {
        if self.state.stage != Stage::Active
            || !matches!(self.activity(attempt), Some(Activity::Committing { .. }))
        {
            return Ok(());
        }
        let here = self.locate(&attempt.at)?;
        self.accept();
        match result {
            Committed::As(_) => self.go_on(&here),
            Committed::TreeChanged => self.pause(&here, WaitKind::Stale, None),
            Committed::Failed(error) => self.pause(&here, WaitKind::Commit, Some(*error)),
        }
        Ok(())
    }
}
