//! Reading the revision that a phase is about, before the phase is prepared.

use gatefold_core::{AttemptId, Observation, Revision, RevisionToRead, WorkspaceView, revision_to_read};

use super::Driver;
use crate::{Result, Workspace};

impl Driver {
    pub(super) async fn stage_revision(
        &mut self,
        attempt: &AttemptId,
        view: &WorkspaceView,
        files: &dyn Workspace,
    ) -> Result<()> {
        self.writer.fetch_for(&self.workflow, &attempt.at).await?;
        let found = match revision_to_read(
            &self.workflow,
            &self.writer.run.state,
            &attempt.at,
            &self.writer.texts,
        ) {
            None => return Ok(()),
            Some(RevisionToRead::Installed(agent)) => self.installed(&agent).await?,
            Some(RevisionToRead::Folder(folder)) => {
                let (tree, limits) = (
                    view.tree.as_deref().unwrap_or_default(),
                    *self.writer.engine.limits(),
                );
                let read = files.revision(tree, &folder, &limits, &mut self.writer.texts);
                read.map_err(|why| format!("the folder {folder:?} cannot be an agent: {why}"))
            }
        };
        let found = found.map(Box::new).map_err(|why| self.writer.add_masked(&why));
        let installed = match &found {
            Ok(found) => self
                .writer
                .engine
                .registry()
                .await?
                .installed(&found.agent)
                .map(Revision::id),
            Err(_) => None,
        };
        self.writer.stage(
            &self.workflow,
            &Observation::RevisionRead {
                attempt: attempt.clone(),
                found,
                installed,
            },
        )
    }

    async fn installed(&mut self, agent: &str) -> Result<std::result::Result<Revision, String>> {
        let writer = &mut self.writer;
        let registry = writer.engine.registry().await?;
        let Some(installed) = registry.installed(agent) else {
            return Ok(Err(format!("the agent {agent} is not installed")));
        };
        let revision = writer.run.state.revision_to_use(installed).clone();
        writer
            .engine
            .fetch_from_registry(revision.texts(), &mut writer.texts)
            .await?;
        Ok(Ok(revision))
    }
}
