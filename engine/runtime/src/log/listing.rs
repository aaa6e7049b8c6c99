//! What a commit tells the store about its run: which workers may claim it and when, and how it is listed.

use gatefold_core::{Due, RunEnd, Stage, State, Time};
use gatefold_store::{Listing, QueueEntry, RunState};

/// The queue of the work that needs no code: ending a cancelled function, and telling a parent of an end.
pub(crate) const ANY_WORKER: &str = "any worker";
/// A time in milliseconds fits in this many bits until the year 2527.
const TIME_BITS: u32 = 44;

/// The queue that holds the stalled runs of `queue`.
pub(crate) fn stalled_in(queue: &str) -> String {
    format!("stalled {queue}")
}

/// The queue that holds the runs of `queue` which the named queue has yet to admit.
pub(crate) fn waiting_in(named: &str, queue: &str) -> String {
    format!("waiting {queue} in {named}")
}

pub(crate) fn needs_no_code(state: &State) -> bool {
    match state.stage {
        Stage::Ended(_) => true,
        Stage::Cancelling => state.function.is_one,
        _ => false,
    }
}

/// A hosted run has none, since its host advances it.
pub(super) fn queue_entry(state: &State, due: Due, now: Time) -> Option<QueueEntry> {
    let own = || {
        if needs_no_code(state) {
            ANY_WORKER.to_owned()
        } else {
            state.queue.clone()
        }
    };
    let (queue, due) = match due {
        _ if state.queue.is_empty() || state.is_hosted() => return None,
        // These are claimed in order of their due time, whatever the time is. So the priority is its highest bits.
        _ if let Some(admission) = state.admission.as_ref().filter(|_| state.awaits_admission()) => {
            let rank = u64::from(admission.priority.abs_diff(i16::MAX));
            (
                waiting_in(&admission.queue, &state.queue),
                Time(rank << TIME_BITS | state.started.0),
            )
        }
        _ if state.is_stalled() => (stalled_in(&state.queue), Time(0)),
        Due::Now => (own(), now),
        Due::At(due) => (own(), due),
        Due::Never => return None,
    };
    Some(QueueEntry { queue, due })
}

pub(crate) fn listing_of(state: &State, due: Due) -> Listing {
    Listing {
        workflow: state.registered_as.as_ref().unwrap_or(&state.mode).clone(),
        state: match state.stage {
            Stage::Ended(RunEnd::Completed) => RunState::Completed,
            Stage::Ended(RunEnd::Cancelled) => RunState::Cancelled,
            Stage::Ended(_) => RunState::Failed,
            _ if state.awaits_admission() => RunState::Queued,
            _ if state.is_stalled() => RunState::Stalled,
            _ if due == Due::Now => RunState::Running,
            _ => RunState::Waiting,
        },
        outcome: state.outcome.clone(),
        started: state.started,
        ended: matches!(state.stage, Stage::Ended(_)).then_some(state.updated),
        labels: state.labels.clone(),
        is_child: state.is_child,
        admitted: state
            .admission
            .as_ref()
            .and_then(|admission| Some((admission.queue.clone(), admission.counts_until?))),
    }
}
