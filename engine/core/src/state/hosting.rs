//! The state of a hosted run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, Cause, Conversation, Decision, Ending, Event, Fact, Failure, Hash, Observation, Time, Tree,
};

/// The conversation that a run is bound to, and the tool calls that it has seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hosting {
    /// None unless the run is hosted.
    pub conversation: Option<Conversation>,
    /// The parent's call for a phase, while it is under way.
    pub delegation: Option<Delegation>,
    /// The git tree that the latest outcome is about.
    pub(crate) tree: Option<String>,
    /// The run became ready in a host, whose agents may have gone on writing.
    pub was_ready_in_host: bool,
    /// The git tree of the latest observation that had one. It may be of a call that was refused.
    pub seen_tree: Option<String>,
    /// The status of each tool call, keyed by a hash prefix of its id to keep a long run's state small.
    calls: BTreeMap<u64, CallStatus>,
}

/// An attempt that is a tool call of the parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delegation {
    pub call: String,
    pub attempt: AttemptId,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum CallStatus {
    Refused,
    Open,
    /// The call was interrupted, but its result may still arrive.
    Lost,
    Ended,
}

fn key(call: &str) -> u64 {
    u64::from_le_bytes(std::array::from_fn({
        let hash = Hash::of(call.as_bytes());
        move |index| hash.0[index]
    }))
}

impl Hosting {
    /// The git tree that the last phase saw, if the files are no longer that.
    pub fn outdated_by(&self, now: Option<&str>) -> Option<&str> {
        self.tree
            .as_deref()
            .filter(|then| now.is_some_and(|now| now != *then))
    }

    /// Whether the parent has ever asked for this call.
    pub fn has_seen(&self, call: &str) -> bool {
        self.calls.contains_key(&key(call))
    }

    /// Whether the call was allowed and has no result yet.
    pub fn is_open(&self, call: &str) -> bool {
        self.calls.get(&key(call)) == Some(&CallStatus::Open)
    }

    pub(crate) fn may_have_result(&self, call: &str) -> bool {
        matches!(
            self.calls.get(&key(call)),
            Some(CallStatus::Open | CallStatus::Lost)
        )
    }

    /// Whether the call was allowed.
    pub(crate) fn has_allowed(&self, call: &str) -> bool {
        self.calls
            .get(&key(call))
            .is_some_and(|status| *status != CallStatus::Refused)
    }

    pub(super) fn evolve(&mut self, event: &Event) {
        use Decision as D;
        use Observation as O;
        if let Fact::Observed(observation) = &event.fact
            && let Some(tree) = observation
                .tree()
                .filter(|tree| Some(*tree) != self.seen_tree.as_deref())
        {
            self.seen_tree = Some(tree.to_owned());
        }
        match &event.fact {
            Fact::Observed(O::HostChanged { to, .. }) => self.conversation.clone_from(to),
            Fact::Observed(O::RunResumed { .. } | O::RunMoved { .. } | O::RunForked { .. }) => {
                self.conversation = None
            }
            Fact::Observed(O::ToolRequested { request, .. }) => self.mark(&request.call, CallStatus::Open),
            Fact::Observed(O::AsideEnded { call, .. }) => self.mark(call, CallStatus::Ended),
            Fact::Observed(O::ArtifactSubmitted { call, .. }) => self.mark(call, CallStatus::Open),
            Fact::Observed(O::CallEnded { attempt, ending, .. }) => {
                if let Some(ended) = self.delegation.take_if(|open| open.attempt == *attempt) {
                    let is_lost = matches!(
                        ending,
                        Ending::Failed {
                            failure: Failure::Interrupted,
                            ..
                        }
                    );
                    self.mark(
                        &ended.call,
                        if is_lost {
                            CallStatus::Lost
                        } else {
                            CallStatus::Ended
                        },
                    );
                }
            }
            // A nested mode only passes on an outcome from inside it.
            Fact::Decided(D::OutcomeReached { outcome, .. }) if outcome.cause != Cause::NestedMode => {
                self.tree = match &outcome.tree {
                    Some(Tree::Git(tree)) => Some(tree.clone()),
                    _ => self.seen_tree.clone(),
                };
            }
            Fact::Decided(D::ToolRefused { call, .. }) => self.mark(call, CallStatus::Refused),
            Fact::Decided(D::CallDelegated { attempt, call }) => {
                self.delegation = Some(Delegation {
                    call: call.clone(),
                    attempt: attempt.clone(),
                    since: event.time,
                });
            }
            Fact::Decided(D::RunReady { .. }) => self.was_ready_in_host = self.conversation.is_some(),
            Fact::Decided(D::RunEnded { .. }) => *self = Self::default(),
            _ => {}
        }
    }

    fn mark(&mut self, call: &str, status: CallStatus) {
        let known = self.calls.entry(key(call)).or_insert(status);
        if *known != CallStatus::Ended {
            *known = status;
        }
    }
}
