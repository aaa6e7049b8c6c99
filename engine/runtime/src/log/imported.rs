//! An imported run is inert: no worker drives it until a person resumes it.
//!
//! The log must stay exactly as exported, so store keys record whether the import or the resume came last.
//! Each key is written in the same commit as its events.

use gatefold_core::{Event, Fact, Hash, Observation, RunId};

use crate::{Engine, Result, Run};

fn key(what: &str, run: &RunId) -> Hash {
    Hash::of(format!("gatefold {what} {run}").as_bytes())
}

/// The store key that marks an import ending at event `seq`.
pub(crate) fn mark(run: &RunId, seq: u64) -> (Hash, u64) {
    (key("imported", run), seq)
}

/// The store key that marks the run as resumed, if one of `events` resumes it.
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
