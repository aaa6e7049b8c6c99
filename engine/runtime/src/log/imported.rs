//! An imported run is inert: no worker drives it until a person resumes it.
//!
//! Its log must stay as it was exported, so the store's keys say which of the two happened last. They are part of
//! the same commits.

use gatefold_core::{Event, Fact, Hash, Observation, RunId};

use crate::{Engine, Result, Run};

fn key(what: &str, run: &RunId) -> Hash {
    Hash::of(format!("gatefold {what} {run}").as_bytes())
}

/// What to file with an import that ends at event `seq`.
pub(crate) fn mark(run: &RunId, seq: u64) -> (Hash, u64) {
    (key("imported", run), seq)
}

/// What to file with the run's next `events`, if a person resumes it by them.
pub(crate) fn release(run: &Run, events: &[Event]) -> Option<(Hash, u64)> {
    let position = events.iter().position(|event| {
        matches!(
            event.fact,
            Fact::Observed(
                Observation::RunResumed { .. }
                    | Observation::RunMoved { .. }
                    | Observation::HostChanged { to: Some(_), .. }
            )
        )
    })?;
    Some((key("resumed", &run.id), run.head.seq + position as u64 + 1))
}

#[doc(hidden)]
impl Engine {
    /// Whether the run was imported, and nobody has resumed it since.
    pub async fn is_inert(&self, id: &RunId) -> Result<bool> {
        let Some((_, imported)) = self.store().find(key("imported", id)).await? else {
            return Ok(false);
        };
        Ok(self
            .store()
            .find(key("resumed", id))
            .await?
            .is_none_or(|(_, resumed)| resumed <= imported))
    }
}
