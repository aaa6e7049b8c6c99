//! What the agent of a run is doing right now. None of it is in the log.

use gatefold::internal::Run;
use gatefold_core::AttemptId;

use crate::context::Project;

/// Follows what the run's current call is doing.
#[derive(Default)]
pub struct ActivityTail {
    attempt: Option<AttemptId>,
    offset: u64,
    pub latest: Option<String>,
}

impl ActivityTail {
    /// The activity lines added since the last call.
    pub fn look(&mut self, project: &Project, run: &Run) -> Vec<String> {
        let attempt = run.state.calls().next();
        if attempt != self.attempt {
            *self = Self {
                attempt,
                ..Self::default()
            };
        }
        let spool = project.workspace(project.checkout.clone(), &run.id);
        let doings = self
            .attempt
            .as_ref()
            .map(|attempt| spool.activity(attempt, &mut self.offset))
            .unwrap_or_default();
        self.latest = doings.last().cloned().or(self.latest.take());
        doings
    }
}
