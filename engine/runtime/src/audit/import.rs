//! Copying a run from one store into another.

use std::collections::HashSet;

use gatefold_core::{Event, RunId};
use gatefold_store::{Commit, Record, StoreError};

use crate::log::imported;
use crate::{Audit, Engine, Error, Result};

/// The size limit of an import. An import is one commit, for atomicity, and PostgreSQL limits a statement to
/// 1 GiB.
const MOST_BYTES: usize = 1_000_000_000;

#[doc(hidden)]
impl Engine {
    /// Copies the run's missing events from `source` into this store, and returns how many were added.
    ///
    /// The run must not be corrupt. If this store already has the run, one history must be a prefix of the
    /// other. Afterwards the run [is inert](Self::is_inert).
    pub async fn import(&self, source: &Engine, id: &RunId) -> Result<u64> {
        self.import_verified(source, id, &source.verify(id).await?).await
    }

    /// Like [`import`](Self::import), given the result of verifying the run in `source`.
    pub async fn import_verified(&self, source: &Engine, id: &RunId, audit: &Audit) -> Result<u64> {
        if let Some(flaw) = audit.corruption() {
            return Err(Error::Flawed(id.clone(), flaw.clone()));
        }
        let lease = self.store().lease(id).await?;
        let ours = self.store().head(id).await?;
        self.check_same_beginning(source, id, ours.seq.min(audit.head.seq))
            .await?;

        let mut events = Vec::new();
        let mut blobs = Vec::new();
        let mut seen = HashSet::new();
        let mut size = 0;
        while let page = source.store().read(id, ours.seq + events.len() as u64).await?
            && !page.is_empty()
        {
            for Record { head, bytes } in page {
                let event =
                    Event::decode(&bytes).map_err(|error| Error::Undecodable(id.clone(), head.seq, error))?;
                for hash in event.fact.texts().into_iter().filter(|hash| seen.insert(*hash)) {
                    blobs.push(source.text(id, hash).await?.as_str().as_bytes().to_vec());
                    size += blobs.last().map_or(0, Vec::len);
                }
                size += bytes.len();
                events.push(bytes);
                if size > MOST_BYTES {
                    let why = "one import can add 1 GB; the reading commands take the file as it is";
                    return Err(StoreError::Unsupported(why.into()).into());
                }
            }
        }
        let added = events.len() as u64;
        let state = source.load(id).await?.state;
        // It takes no place in a queue here, since no worker drives it.
        let listing = gatefold_store::Listing {
            admitted: None,
            ..crate::log::listing::listing_of(&state, state.due())
        };
        let commit = Commit::new(id.clone(), ours, events)
            .with_listing(Some(listing))
            .with_blobs(blobs)
            .with_keys(vec![imported::mark(id, ours.seq + added)])
            .under(Some(lease.token()));
        self.store().append(commit).await?;
        Ok(added)
    }

    async fn check_same_beginning(&self, source: &Engine, id: &RunId, length: u64) -> Result<()> {
        let mut agreed = 0;
        while agreed < length {
            let ours = self.store().read(id, agreed).await?;
            let theirs = source.store().read(id, agreed).await?;
            let same = ours
                .iter()
                .zip(&theirs)
                .take_while(|(ours, theirs)| ours.head == theirs.head)
                .count();
            if same == 0 {
                return Err(Error::Diverged(id.clone(), agreed + 1));
            }
            agreed += same as u64;
        }
        Ok(())
    }
}
