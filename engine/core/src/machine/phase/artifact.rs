//! Writing artifacts: a phase's text, or the files that a call left in its `collect` folder.

use std::collections::BTreeMap;

use crate::machine::{Judged, Machine, Refusal};
use crate::mode::artifact;
use crate::{Activity, Address, AttemptId, CollectedFile, Decision, Hash};

/// Where an artifact is kept once another phase or item has taken its name.
const SET_ASIDE_FOLDER: &str = "replaced-artifacts";

impl Machine<'_> {
    pub(in crate::machine) fn write_artifact(&mut self, at: &Address, name: String, text: Hash) {
        if let Some(set_aside) = self.set_aside(at, &name, Some(text)) {
            self.emit(set_aside);
        }
        self.emit(Decision::ArtifactWritten {
            at: at.clone(),
            name,
            text,
        });
    }

    /// The decision that preserves the artifact `name` before the visit `at` replaces it with `new` or
    /// removes it. None unless another phase, another item or an earlier entry into the mode wrote it.
    fn set_aside(&self, at: &Address, name: &str, new: Option<Hash>) -> Option<Decision> {
        let text = *self
            .state
            .artifacts
            .get(name)
            .filter(|text| Some(**text) != new)?;
        let writer = match self.state.artifact_writers.get(name)? {
            writer if writer.label() != at.label() => writer.label(),
            // Rounds count from 1 again, so the same name is now another artifact's.
            writer if writer.scope() != at.scope() => writer.to_string(),
            _ => return None,
        };
        Some(Decision::ArtifactSetAside {
            at: at.clone(),
            name: name.to_owned(),
            to: format!("{SET_ASIDE_FOLDER}/{}/{name}", artifact::escape(&writer)),
            text,
            binary: self.state.binary_artifacts.contains(name),
        })
    }

    pub(in crate::machine) fn artifact_edited(&mut self, name: &str, text: Hash) -> Judged {
        self.check_active()?;
        let known = match self.state.artifacts.get(name) {
            Some(known) if !self.state.binary_artifacts.contains(name) => *known,
            _ => return Err(Refusal::Invalid("the run has no such text among its artifacts")),
        };
        if known != text {
            self.accept();
        }
        Ok(())
    }

    pub(in crate::machine) fn collected(&mut self, attempt: &AttemptId, files: &[CollectedFile]) -> Judged {
        if !matches!(
            self.activity(attempt),
            Some(Activity::Calling { .. } | Activity::Offered { .. })
        ) {
            return Ok(());
        }
        let folder = self.state.visits[&attempt.at]
            .collect
            .as_ref()
            .ok_or(Refusal::Invalid("the phase collects nothing"))?;
        for CollectedFile { name, .. } in files {
            artifact::check_name(name).map_err(Refusal::BadFile)?;
            if !name
                .strip_prefix(folder)
                .is_some_and(|rest| rest.starts_with('/'))
            {
                return Err(Refusal::Invalid("a file is outside the phase's folder"));
            }
        }
        let new_texts = BTreeMap::from_iter(files.iter().map(|file| (&file.name, file.text)));
        let earlier = self.state.collected_before(&attempt.at);
        let replaced = earlier
            .iter()
            .filter_map(|name| self.set_aside(&attempt.at, name, new_texts.get(name).copied()));
        let replaced = Vec::from_iter(replaced);
        self.accept();
        for set_aside in replaced {
            self.emit(set_aside);
        }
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
