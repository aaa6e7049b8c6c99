//! How many of a run's calls were confined.

use gatefold_core::SandboxRecord;
use serde::Serialize;

use crate::text::{counted, truncate};

#[derive(Serialize)]
pub struct ConfinementView {
    /// Attempts of agents and commands.
    calls: u64,
    unconfined_calls: u64,
    /// Those of the latest call that had any.
    pub(crate) denials: Vec<String>,
}

impl ConfinementView {
    pub fn of(record: &SandboxRecord) -> Self {
        Self {
            calls: record.calls,
            unconfined_calls: record.unconfined_calls(),
            denials: record
                .denials
                .iter()
                .map(|denial| truncate(&denial.to_string(), 400))
                .collect(),
        }
    }

    /// None if the run has made no call.
    pub fn summary(&self) -> Option<String> {
        let calls = counted(self.calls, "call");
        match self.unconfined_calls {
            _ if self.calls == 0 => None,
            0 => Some(format!("{calls}, all confined")),
            unconfined => Some(format!(
                "{unconfined} of {calls} NOT confined, and so able to change what judged them"
            )),
        }
    }

    pub(crate) fn has_unconfined_calls(&self) -> bool {
        self.unconfined_calls > 0
    }
}
