//! Artifacts as files: writes them from the log to the workspace, and collects a call's files into the log.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use gatefold_core::{AttemptId, CollectedFile, Decision, Event, Fact, Observation, Workflow};

use super::writer::Writer;
use crate::{Engine, Error, Result, Run, Workspace};

#[doc(hidden)]
impl Engine {
    /// The bytes of one of the run's artifacts, or None if it has none of this name.
    pub async fn artifact(&self, run: &Run, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(hash) = run.state.artifacts.get(name) else {
            return Ok(None);
        };
        let text = self.text(&run.id, *hash).await?;
        if !run.state.binary_artifacts.contains(name) {
            return Ok(Some(text.as_str().into()));
        }
        BASE64
            .decode(text.as_str())
            .map(Some)
            .map_err(|_| Error::MissingText(run.id.clone(), *hash))
    }
}

impl Writer {
    /// Writes the artifacts recorded by these events to the workspace.
    pub(crate) async fn write_artifacts(&self, events: &[Event], workspace: &dyn Workspace) -> Result<()> {
        let mut collected = None;
        for event in events {
            match &event.fact {
                // Collected artifacts came from files, so they need not be written back.
                Fact::Observed(observation) => {
                    collected = Some(matches!(observation, Observation::FilesCollected { .. }))
                }
                Fact::Decided(Decision::ArtifactWritten { name, .. }) if collected != Some(true) => {
                    self.put_artifact(name, workspace).await?
                }
                Fact::Decided(Decision::ArtifactSetAside { to, .. }) => {
                    self.put_artifact(to, workspace).await?
                }
                Fact::Decided(_) => {}
            }
        }
        Ok(())
    }

    /// Rewrites the artifact files from the log, since a crash may have come between a commit and writing
    /// them.
    pub(crate) async fn restore_artifacts(&self, workspace: &dyn Workspace) -> Result<()> {
        self.restore_some_artifacts(workspace, |_| true).await
    }

    pub(crate) async fn restore_some_artifacts(
        &self,
        workspace: &dyn Workspace,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let state = &self.run.state;
        // Skip the `collect` folders of started calls, which may hold changes that are not collected yet.
        let begun = state
            .busy()
            .filter_map(|at| state.visits.get(at))
            .filter(|visit| visit.first_tree.is_some());
        let in_use: Vec<_> = begun
            .filter_map(|visit| Some(format!("{}/", visit.collect.as_ref()?)))
            .collect();
        for name in state.artifacts.keys() {
            if is_wanted(name) && !in_use.iter().any(|folder| name.starts_with(folder)) {
                self.put_artifact(name, workspace).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn put_artifact(&self, name: &str, workspace: &dyn Workspace) -> Result<()> {
        let state = &self.run.state;
        let cached = if state.binary_artifacts.contains(name) {
            None
        } else {
            state.artifacts.get(name).and_then(|hash| self.texts.get(*hash))
        };
        let bytes = match cached {
            Some(text) => Some(text.as_str().into()),
            None => self.engine.artifact(&self.run, name).await?,
        };
        let Some(bytes) = bytes else { return Ok(()) };
        workspace
            .put_artifact(name, &bytes)
            .await
            .map_err(Error::Workspace)
    }

    /// Stages the files of the attempt's `collect` folder, if it has one. The error says why they cannot be
    /// recorded.
    pub(crate) async fn collect(
        &mut self,
        workflow: &Workflow,
        attempt: &AttemptId,
        workspace: &dyn Workspace,
    ) -> std::result::Result<(), String> {
        let Some(folder) = self
            .run
            .state
            .current(attempt)
            .and_then(|visit| visit.collect.clone())
        else {
            return Ok(());
        };
        let unfit = |why: String| format!("the files in {folder} cannot be recorded: {why}");
        let found = workspace
            .collect(&folder, self.engine.limits())
            .await
            .map_err(|error| unfit(error.to_string()))?;
        let masked = |(name, bytes): (String, Vec<u8>)| match self.secrets.mask_file(bytes) {
            Some(bytes) => Ok((name, bytes)),
            None => Err(unfit(format!("{name} holds a secret, and is not text"))),
        };
        let found = found
            .into_iter()
            .map(masked)
            .collect::<std::result::Result<Vec<_>, _>>()?;
        let files = found
            .into_iter()
            .map(|(name, bytes)| match String::from_utf8(bytes) {
                Ok(text) => CollectedFile {
                    name,
                    text: self.texts.add(text),
                    binary: false,
                },
                Err(error) => CollectedFile {
                    name,
                    text: self.texts.add(BASE64.encode(error.as_bytes())),
                    binary: true,
                },
            });
        let collected = Observation::FilesCollected {
            attempt: attempt.clone(),
            files: files.collect(),
        };
        self.stage(workflow, &collected)
            .map_err(|error| unfit(error.to_string()))
    }
}
