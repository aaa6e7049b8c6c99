//! A copy of a run outside the store, which no crash can reach.

use std::sync::Arc;

use gatefold::{Audit, Engine, Result};
use gatefold_core::{Event, RunId};
use gatefold_store::{Commit, Head, MemoryStore};

use crate::process::Process;

#[derive(Clone)]
pub(crate) struct Export {
    copy: Engine,
    pub(crate) audit: Audit,
    pub(crate) events: Vec<Event>,
    /// The store has acknowledged that the run is gone.
    is_deleted: bool,
}

impl Export {
    pub(crate) async fn of(engine: &Engine, id: &RunId) -> Result<Self> {
        let (store, mut records, mut events, mut blobs) =
            (engine.store(), Vec::new(), Vec::new(), Vec::new());
        while let page = store.read(id, records.len() as u64).await?
            && !page.is_empty()
        {
            for record in page {
                let event = Event::decode(&record.bytes).unwrap();
                for hash in event.fact.texts() {
                    blobs.extend(store.blob(id, hash).await?);
                }
                events.push(event);
                records.push(record.bytes);
            }
        }
        let copy = Engine::new(Arc::new(MemoryStore::new()));
        let verify = async {
            copy.store()
                .append(Commit::new(id.clone(), Head::default(), records).with_blobs(blobs))
                .await?;
            copy.verify(id).await
        };
        // Verifying reads on a second thread, whose timing no seed decides. So all else stands still meanwhile.
        let verify = || {
            tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(verify)
        };
        let audit = std::thread::scope(|scope| scope.spawn(verify).join().unwrap())?;
        Ok(Self {
            copy,
            audit,
            events,
            is_deleted: false,
        })
    }

    /// Replaces the run with this copy, as if it had come to another store. After a crash it is called again.
    pub(crate) async fn import(self, engine: &Engine, process: &Process, id: &RunId) -> Result<()> {
        let violate = |why: &str| process.world.lock().violate(format!("the import of {id} {why}"));
        if !self.is_deleted {
            engine.store().delete(id).await?;
            let mut world = process.world.lock();
            world.promises.remove(id);
            world.agents.leave_machine(|run| run == id);
            world.exports.insert(
                id.clone(),
                Self {
                    is_deleted: true,
                    ..self.clone()
                },
            );
        }
        let head = engine.store().head(id).await?;
        if head != Head::default() && head != self.audit.head {
            violate("has left a part of it");
        }
        engine.import_verified(&self.copy, id, &self.audit).await?;
        if !engine.is_inert(id).await? {
            violate("is not inert");
        }
        let mut world = process.world.lock();
        world.exports.remove(id);
        world.tally.imports += 1;
        Ok(())
    }
}
