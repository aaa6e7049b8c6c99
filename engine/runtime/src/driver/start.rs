//! Becoming the driver of a run.

use std::sync::Arc;

use gatefold_core::RunId;
use gatefold_store::Lease;

use crate::log::writer::Writer;
use crate::{Driver, Engine, NewRun, Result};

#[doc(hidden)]
impl Engine {
    /// Records a new run, and returns its driver.
    pub async fn start(&self, new: NewRun) -> Result<Driver> {
        let workflow = new.workflow.clone();
        let mut writer = self.stage_start(new)?;
        let lease = writer.commit_first().await?;
        Ok(Driver::new(writer, workflow, lease))
    }

    /// Becomes the driver of a run that has none. Records nothing.
    pub async fn take_over(&self, id: &RunId) -> Result<Driver> {
        self.driver_with(id, self.store().lease(id).await?).await
    }

    pub(crate) async fn driver_with(&self, id: &RunId, lease: Lease) -> Result<Driver> {
        let run = self.load(id).await?;
        let workflow = Arc::new(self.workflow(&run).await?);
        Ok(Driver::new(Writer::new(self.clone(), run), workflow, lease))
    }
}
