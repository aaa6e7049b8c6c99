//! A workspace may hold a commit with a question. Only a person's `retry` of that very commit answers it.

use serde::{Deserialize, Serialize};

use crate::{Committed, Fact, Hash, Observation, Response, State, WaitKind};

/// When a question is asked. No crash changes it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuestionKey {
    /// It grows when the commit is made, set aside, or moved to other files or another branch.
    commit: u64,
    retry: u64,
}

impl QuestionKey {
    /// For a command on a run that has ended. The same command answers if it comes again with a `confirmation`, which is random.
    pub fn of_command(command: &str, confirmation: Option<u64>) -> Self {
        let Hash([a, b, c, d, e, f, g, h, ..]) = Hash::of(command.as_bytes());
        Self {
            commit: u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            retry: confirmation.unwrap_or_default(),
        }
    }

    /// Whether a person has answered the last question that was asked under the key `earlier`.
    pub fn answers(self, earlier: Self) -> bool {
        self.commit == earlier.commit && ![0, earlier.retry].contains(&self.retry)
    }

    /// None if the fact leaves it as it is.
    pub(super) fn after(mut self, fact: &Fact, state: &State) -> Option<Self> {
        let Fact::Observed(observation) = fact else {
            return None;
        };
        match observation {
            Observation::PersonResponded { wait, response, .. } => {
                match (state.waits.get(wait)?.kind, response) {
                    (WaitKind::Commit, Response::Retry) => self.retry += 1,
                    (WaitKind::Commit, _) => self.commit += 1,
                    _ => return None,
                }
            }
            // Other parts go on landing while one of them waits.
            Observation::CommitEnded {
                attempt,
                result: Committed::As(_) | Committed::TreeChanged,
            } if state.worktree_of(&attempt.at).is_none() => self.commit += 1,
            Observation::BranchChosen { .. } => self.commit += 1,
            _ => return None,
        }
        Some(self)
    }
}
