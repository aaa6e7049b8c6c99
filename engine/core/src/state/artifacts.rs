//! Folding the events that write artifacts.

use std::sync::Arc;

use crate::{Address, CollectedFile, Hash, State};

impl State {
    pub(super) fn write_artifact(&mut self, at: &Address, name: &str, text: Hash) {
        self.artifacts.insert(name.to_owned(), text);
        if name.chars().any(char::is_uppercase) {
            Arc::make_mut(&mut self.capitalised_artifacts).insert(name.to_lowercase(), name.to_owned());
        }
        Arc::make_mut(&mut self.artifact_writers).insert(name.to_owned(), at.clone());
        let seq = self.seq;
        self.last_artifact = seq;
        self.last_worked = self.updated;
        if !at.is_item()
            && self
                .progress(at)
                .is_some_and(|phase| phase.judged_at.as_ref() == Some(at))
        {
            self.phase(at, |phase| phase.judged_seq = seq);
        }
        if self.fans_around(at).is_empty() {
            self.digest(text);
        }
    }

    /// Replaces an artifact, and the reply that it came from wherever later phases would see that reply.
    pub(super) fn edit_artifact(&mut self, name: &str, text: Hash) {
        let old = self.artifacts.insert(name.to_owned(), text);
        self.last_artifact = self.seq;
        self.digest(text);
        let Some(writer) = self.artifact_writers.get(name).cloned() else {
            return;
        };
        let replace = |hash: &mut Option<Hash>| *hash = if *hash == old { Some(text) } else { *hash };
        let seq = self.seq;
        // A nested mode's last text is also the text of the enclosing phase.
        for at in [writer.clone()].into_iter().chain(writer.ancestors()) {
            self.visit(&at, |visit| {
                if let Some(outcome) = &mut visit.outcome {
                    replace(&mut outcome.text);
                }
            });
            self.scope(&at, |scope| replace(&mut scope.output));
            if self
                .progress(&at)
                .is_some_and(|phase| phase.judged_at.as_ref() == Some(&at))
            {
                self.phase(&at, |phase| {
                    let of_parts = phase.parts.iter_mut().flat_map(|part| &mut part.outcome);
                    for outcome in phase.outcome.iter_mut().chain(of_parts) {
                        replace(&mut outcome.text);
                    }
                    phase.judged_seq = seq;
                });
            }
        }
        for visit in self.visits.values_mut() {
            if visit.feedback == old {
                Arc::make_mut(visit).feedback = Some(text);
            }
        }
    }

    pub(super) fn set_artifact_aside(&mut self, name: &str, to: &str, text: Hash, binary: bool) {
        // A `collect` has already removed the old artifact and set the binary flag for the new one.
        if self.artifacts.remove(name).is_some() {
            self.binary_artifacts.remove(name);
        }
        self.artifacts.insert(to.to_owned(), text);
        if binary {
            self.binary_artifacts.insert(to.to_owned());
        } else {
            self.binary_artifacts.remove(to);
        }
    }

    pub(super) fn digest(&mut self, text: Hash) {
        self.artifacts_digest = Hash::of(&[self.artifacts_digest.0, text.0].concat());
    }

    /// The artifacts in the `collect` folder of the visit `at`.
    pub(crate) fn collected_before(&self, at: &Address) -> Vec<String> {
        let Some(folder) = self.visits.get(at).and_then(|visit| visit.collect.as_ref()) else {
            return Vec::new();
        };
        let folder = format!("{folder}/");
        let names = self.artifacts.range(folder.clone()..).map(|(name, _)| name);
        names
            .take_while(|name| name.starts_with(&folder))
            .cloned()
            .collect()
    }

    /// Replaces the artifacts in the visit's `collect` folder.
    pub(super) fn collect(&mut self, at: &Address, files: &[CollectedFile]) {
        for name in self.collected_before(at) {
            self.artifacts.remove(&name);
            self.binary_artifacts.remove(&name);
        }
        self.binary_artifacts.extend(
            files
                .iter()
                .filter(|file| file.binary)
                .map(|file| file.name.clone()),
        );
        self.phase(at, |phase| {
            if !at.is_item() {
                phase.files.clear();
            }
            phase.files.extend(files.iter().map(|file| file.name.clone()));
        });
    }
}
