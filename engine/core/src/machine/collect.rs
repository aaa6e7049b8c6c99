//! The `collect` key: the files that a call left in a folder become artifacts.

use super::{Judged, Machine, Refusal};
use crate::step::artifact;
use crate::{Activity, AttemptId, CollectedFile, Decision};

impl Machine<'_> {
    pub(super) fn collected(&mut self, attempt: &AttemptId, files: &[CollectedFile]) -> Judged {
        if !matches!(self.activity(attempt), Some(Activity::Calling { .. } | Activity::Offered { .. })) {
            return Ok(());
        }
        let folder = self.state.visits[&attempt.at]
            .collect
            .as_ref()
            .ok_or(Refusal::Misfit("the phase collects nothing"))?;
        for CollectedFile { name, .. } in files {
            artifact::check_name(name).map_err(Refusal::BadFile)?;
            if !name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')) {
                return Err(Refusal::Misfit("a file is outside the phase's folder"));
            }
        }
        self.accept();
        for file in files {
            self.emit(Decision::ArtifactWritten {
                at: attempt.at.clone(),
                name: file.name.clone(),
                text: file.text,
            });
        }
        Ok(())
    }
}
