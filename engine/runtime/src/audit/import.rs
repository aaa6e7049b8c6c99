//! Copying a run from one store into another.

use std::collections::HashSet;

use gatefold_core::{Event, Fact, RunId};
use gatefold_store::{Commit, Head, Record};

use crate::{Engine, Error, Result};

/// A long run is copied in commits of about this size. Each ends with an observation's last decision.
const COMMIT_BYTES: usize = 1 << 20;

#[doc(hidden)]
impl Engine {
    /// Adds what this store lacks of the run that `source` has, and returns how many events that was.
    ///
    /// The run must verify. If this store has it already, one history must be the beginning of the other.
    pub async fn import(&self, source: &Engine, id: &RunId) -> Result<u64> {
        let audit = source.verify(id).await?;
        if let Some(flaw) = audit.flaw() {
            return Err(Error::Flawed(id.clone(), flaw.clone()));
        }
        let duty = crate::log::duty(&source.load(id).await?.state, self.now());
        let lease = self.store().lease(id).await?;
        let ours = self.store().head(id).await?;
        self.check_same_beginning(source, id, ours.seq.min(audit.head.seq)).await?;

        let (mut after, mut read, mut seen) = (ours, ours.seq, HashSet::new());
        let (mut events, mut blobs, mut size) = (Vec::new(), Vec::new(), 0);
        let commit = async |after: Head, events: Vec<_>, blobs: Vec<_>, duty| {
            self.store()
                .append(
                    Commit::new(id.clone(), after, events)
                        .with_blobs(blobs)
                        .with_duty(duty)
                        .under(Some(lease.token())),
                )
                .await
        };
        while let page = source.store().read(id, read).await?
            && !page.is_empty()
        {
            for Record { head, bytes } in page {
                let fact = Event::decode(&bytes)
                    .map_err(|error| Error::Undecodable(id.clone(), head.seq, error))?
                    .fact;
                if size > COMMIT_BYTES && matches!(fact, Fact::Observed(_)) {
                    after =
                        commit(after, std::mem::take(&mut events), std::mem::take(&mut blobs), None).await?;
                    size = 0;
                }
                for hash in fact.texts().into_iter().filter(|hash| seen.insert(*hash)) {
                    blobs.push(source.text(id, hash).await?.as_str().as_bytes().to_vec());
                    size += blobs.last().map_or(0, Vec::len);
                }
                (size, read) = (size + bytes.len(), head.seq);
                events.push(bytes);
            }
        }
        Ok(commit(after, events, blobs, duty).await?.seq - ours.seq)
    }

    async fn check_same_beginning(&self, source: &Engine, id: &RunId, length: u64) -> Result<()> {
        let mut agreed = 0;
        while agreed < length {
            let (ours, theirs) =
                (self.store().read(id, agreed).await?, source.store().read(id, agreed).await?);
            let same = ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours.head == theirs.head).count();
            if same == 0 {
                return Err(Error::Diverged(id.clone(), agreed + 1));
            }
            agreed += same as u64;
        }
        Ok(())
    }
}
