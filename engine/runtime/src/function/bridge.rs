//! The state shared between a function's tasks and its driver.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::ThreadId;

use gatefold_core::{Address, EndedTask, Hash, Limits, RunId, Text, Time, Work};

use super::steps::Steps;
use crate::Stall;

/// How many characters of the parent's id a child's id keeps.
const PARENT_CHARS: usize = 40;

/// The shared state of one execution of a function. Each replay gets a new bridge.
pub(super) struct Bridge {
    pub(super) run: RunId,
    pub(super) started: Time,
    pub(super) lead: Address,
    pub(super) limits: Limits,
    pub(super) steps: Arc<Steps>,
    pub(super) state: Mutex<BridgeState>,
}

#[derive(Default)]
pub(super) struct BridgeState {
    /// How many tasks have been asked for, by kind and key.
    counts: HashMap<(&'static str, String), u32>,
    /// A slot is kept until its task has ended and the function has taken the result or dropped the task.
    pub(super) slots: BTreeMap<Address, Slot>,
    pub(super) requests: Vec<Request>,
    pub(super) stall: Option<Stall>,
    /// Set while the function is being polled.
    pub(super) poller: Option<ThreadId>,
}

pub(super) struct Slot {
    pub(super) work: Work,
    pub(super) input: Option<Text>,
    pub(super) state: SlotState,
}

pub(super) enum SlotState {
    Awaited(Waker),
    Ended(Box<TaskResult>),
    Dropped,
}

pub(super) struct TaskResult {
    pub(super) ended: EndedTask,
    pub(super) text: Option<Text>,
    /// True if no earlier execution has acted on this result.
    pub(super) is_new: bool,
}

pub(super) enum Request {
    Ask(Address, Work, Option<Text>),
    Drop(Address),
    Refuse(Address),
}

impl Bridge {
    pub(super) fn state(&self) -> MutexGuard<'_, BridgeState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ask(&self, key: &str, mut work: Work, input: Option<Text>, waker: &Waker) -> Address {
        let mut state = self.state();
        let count = state.counts.entry((work.kind(), key.to_owned())).or_default();
        *count += 1;
        let at = self.lead.with_task(work.kind(), key, *count);
        if let Work::Child { run, .. } = &mut work {
            *run = self.child_id(&at);
        }
        state
            .requests
            .push(Request::Ask(at.clone(), work.clone(), input.clone()));
        state.slots.insert(
            at.clone(),
            Slot {
                work,
                input,
                state: SlotState::Awaited(waker.clone()),
            },
        );
        at
    }

    /// The id includes the parent's start time, to distinguish it from a deleted parent with the same id.
    fn child_id(&self, at: &Address) -> RunId {
        let own = Hash::of(format!("{} {} {at}", self.run, self.started.0).as_bytes());
        let family = self.run.as_str().split('.').next().unwrap_or_default();
        format!("{family:.PARENT_CHARS$}.{own:.20}")
            .parse()
            .expect("both parts are names, and short enough")
    }

    /// Takes the task's result if it has ended. Otherwise stores the waker.
    pub(super) fn take(&self, at: &Address, waker: &Waker) -> Option<TaskResult> {
        let mut state = self.state();
        if let SlotState::Awaited(known) = &mut state.slots.get_mut(at)?.state {
            known.clone_from(waker);
            return None;
        }
        if let SlotState::Ended(result) = state.slots.remove(at)?.state {
            Some(*result)
        } else {
            None
        }
    }

    pub(super) fn cancel(&self, at: Address) {
        let mut state = self.state();
        match state.slots.get_mut(&at) {
            Some(Slot {
                state: state @ SlotState::Awaited(_),
                ..
            }) => *state = SlotState::Dropped,
            _ => {
                state.slots.remove(&at);
            }
        }
        state.requests.push(Request::Drop(at));
    }
}
