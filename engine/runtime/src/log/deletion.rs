//! The library's rule for deleting a run.

use gatefold_core::{Observation, RunId, Time};
use gatefold_store::Lease;

use super::requests::DeletePolicy;
use super::writer::Writer;
use crate::{Engine, Error, Result, Run};

impl Engine {
    /// Makes sure that a run which was over before this time stays so. Keep the lease until the run is deleted.
    pub(crate) async fn begin_deletion(&self, id: &RunId, over_before: Time) -> Result<Lease> {
        // The driver of a run that is not over could keep it for a long time.
        self.check_deletable(&self.load(id).await?, over_before)?;
        self.local_runs.until_not_driven(id).await;
        let lease = self.store().lease(id).await?;
        let mut writer = Writer::new(self.clone(), self.load(id).await?);
        let workflow = self.workflow(&writer.run).await?;
        // A retry needs no lease. Of it and this event, only the first to be committed is accepted.
        loop {
            self.check_deletable(&writer.run, over_before)?;
            writer.stage(&workflow, &Observation::DeletionBegan {})?;
            if writer.commit(Some(lease.token())).await?.is_some() {
                return Ok(lease);
            }
        }
    }

    pub(crate) fn check_deletable(&self, run: &Run, over_before: Time) -> Result<()> {
        if run.obstacle_to_deleting(DeletePolicy::OnlyEnded).is_some() || run.state.updated >= over_before {
            return Err(Error::Unfinished(run.id.clone()));
        }
        match run
            .state
            .admission
            .as_ref()
            .and_then(|admission| admission.counts_until)
        {
            Some(until) if until > self.now() => Err(Error::StillCounted(run.id.clone(), until)),
            _ => Ok(()),
        }
    }
}
