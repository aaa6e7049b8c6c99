//! Phases that run or install an agent's revision.
//!
//! An `install` phase is compiled only if it requires the evidence for the same folder. That evidence is bound to a tree,
//! and the revision is read from that tree, so the evidence is for its digest.

use super::flow::Finding;
use crate::machine::{Judged, Machine, Refusal, VisitRef};
use crate::mode::RevisionSource;
use crate::{Activity, AttemptId, Cause, Decision, Hash, RegistryChange, Revision, Stage, Tree, outcome};

impl<'a> Machine<'a> {
    pub(in crate::machine) fn revision_read(
        &mut self,
        attempt: &AttemptId,
        found: Option<&Revision>,
    ) -> Judged {
        if self.state.stage != Stage::Active || self.activity(attempt) != Some(Activity::Preparing) {
            return Ok(());
        }
        let here = self.locate(&attempt.at)?;
        let is_installed = match (&here.phase.revision, found) {
            (Some(RevisionSource::Folder(_)), _) | (Some(RevisionSource::Installed(_)), None) => false,
            (Some(RevisionSource::Installed(name)), Some(found))
                if found.agent == *name && self.state.revision_to_use(found) == found =>
            {
                true
            }
            _ => return Err(Refusal::Invalid("the phase is not about that revision")),
        };
        self.accept();
        if is_installed {
            self.emit(Decision::RevisionPinned { at: here.at });
        }
        Ok(())
    }

    pub(in crate::machine) fn install(&mut self, here: &VisitRef<'a>, text: Option<Hash>, tree: Tree) {
        if let Some(revision) = self.visit(here).revision().cloned() {
            let approved_by = self
                .state
                .registry
                .approvals
                .get(&revision.id())
                .map(|approval| approval.by.clone())
                .unwrap_or_default();
            let change = RegistryChange::Installed {
                revision: revision.into(),
                approved_by,
            };
            self.emit(Decision::RegistryChangeDue {
                at: here.at.clone(),
                change,
            });
        }
        self.conclude(
            here,
            Finding::new(outcome::DONE, Cause::Written).text(text).on(tree),
        );
    }

    pub(in crate::machine) fn registry_updated(&mut self, event: u64) -> Judged {
        if self
            .state
            .registry
            .outbox
            .front()
            .is_some_and(|due| due.event == event)
        {
            self.accept();
        }
        Ok(())
    }
}
