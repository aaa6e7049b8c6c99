//! Reading and appending to the registry. The store keeps it as it keeps a run's log, with each event as JSON.

use gatefold_core::{
    Author, Hash, Observation, Registry, RegistryChange, RegistryEntry, RunId, Texts, Workflow,
};
use gatefold_store::{Commit, Head, StoreError};

use super::writer::Writer;
use crate::{Engine, Error, Result};

#[doc(hidden)]
impl Engine {
    pub async fn registry(&self) -> Result<Registry> {
        let mut read = Default::default();
        self.read_registry(&mut read).await?;
        Ok(read.1)
    }

    /// Every event, with its number and hash.
    pub async fn registry_history(&self) -> Result<Vec<(Head, RegistryEntry)>> {
        self.registry_after(Head::default()).await
    }

    async fn registry_after(&self, mut head: Head) -> Result<Vec<(Head, RegistryEntry)>> {
        let mut entries = Vec::new();
        while let records = self.store().read(&RunId::of_registry(), head.seq).await?
            && !records.is_empty()
        {
            for record in records {
                head = record.head;
                let unreadable = |error| {
                    Error::Registry(format!(
                        "event {} of the registry cannot be read: {error}; use the latest Gatefold",
                        head.seq
                    ))
                };
                entries.push((head, serde_json::from_slice(&record.bytes).map_err(unreadable)?));
            }
        }
        Ok(entries)
    }

    async fn read_registry(&self, (last, registry): &mut (Head, Registry)) -> Result<()> {
        for (head, entry) in self.registry_after(*last).await? {
            registry.evolve(entry);
            *last = head;
        }
        Ok(())
    }

    /// Adds texts that the registry's revisions name.
    pub async fn fetch_from_registry(
        &self,
        hashes: impl IntoIterator<Item = Hash>,
        into: &mut Texts,
    ) -> Result<()> {
        self.fetch(&RunId::of_registry(), hashes, into).await
    }

    /// Returns false if the registry had the change already. `texts` must hold those that it names.
    pub async fn change_registry(&self, by: Author, change: RegistryChange, texts: &Texts) -> Result<bool> {
        let blobs = change
            .texts()
            .into_iter()
            .filter_map(|hash| Some(texts.get(hash)?.as_str().as_bytes().to_vec()));
        let blobs = Vec::from_iter(blobs);
        let entry = RegistryEntry {
            time: self.now(),
            by,
            change,
        };
        let mut read = self.local_runs.registry.lock().await;
        loop {
            self.read_registry(&mut read).await?;
            let (head, registry) = (read.0, &read.1);
            if !registry.admits(&entry).map_err(Error::Registry)? {
                return Ok(false);
            }
            let commit = Commit::new(RunId::of_registry(), head, [serde_json::to_vec(&entry)?]);
            match self.store().append(commit.with_blobs(blobs.clone())).await {
                Err(StoreError::Conflict { .. }) => {}
                appended => return Ok(appended.map(|_| true)?),
            }
        }
    }
}

impl Writer {
    /// Gives the registry the run's oldest due change, and stages that. The request must be durable already.
    pub(crate) async fn update_registry(&mut self, workflow: &Workflow) -> Result<()> {
        let Some((by @ Author::Run { event, .. }, change)) = self.run.state.due_registry_change(&self.run.id)
        else {
            return Ok(());
        };
        self.engine
            .fetch(&self.run.id, change.texts(), &mut self.texts)
            .await?;
        self.engine
            .change_registry(by, change.clone(), &self.texts)
            .await?;
        self.stage(workflow, &Observation::RegistryUpdated { event })
    }
}
