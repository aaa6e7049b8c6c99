//! The state shared between a function's tasks and its driver.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::thread::ThreadId;

use gatefold_core::{Address, EndedTask, RunId, Text, Time, Work};

use super::Returned;
use super::numbering::{Ask, Numbering, Ticket};
use super::steps::Steps;
use super::task::Plan;
use crate::{Engine, Stall, TaskError, locked};

/// The shared state of one execution of a function. Each replay gets a new bridge.
pub(super) struct Bridge {
    pub(super) engine: Engine,
    pub(super) run: RunId,
    pub(super) started: Time,
    /// The `name@version` that is being executed.
    pub(super) function: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) lead: Address,
    pub(super) steps: Arc<Steps>,
    pub(super) state: Mutex<BridgeState>,
}

#[derive(Default)]
pub(super) struct BridgeState {
    pub(super) numbering: Numbering,
    /// A slot is kept until its task has ended and the function has taken the result or dropped the task.
    pub(super) slots: BTreeMap<Address, Slot>,
    pub(super) requests: Vec<Request>,
    pub(super) stall: Option<Stall>,
    /// Set if the execution is to end without the function returning.
    pub(super) cut_short: Option<Returned>,
    /// Set while the function is being polled.
    pub(super) poller: Option<ThreadId>,
    /// How many task results have been delivered to the function.
    pub(super) delivered: u64,
    /// Whether an earlier execution has acted on those.
    pub(super) is_past: bool,
    /// How many slots have a result that the function has not taken.
    results_at_hand: usize,
    /// The recorded picks that this execution has yet to repeat.
    pub(super) picks: VecDeque<(u64, Address)>,
    /// The tasks that were kept from their results, so that a recorded pick wins.
    pub(super) held_back: Vec<Waker>,
    /// The twins of the task whose new result was delivered last.
    pub(super) winners_twins: Option<Ticket>,
    pub(super) recorded_patches: BTreeSet<String>,
    pub(super) patch_answers: HashMap<String, bool>,
    /// Whether the function has heard that its run is cancelled.
    pub(super) knows_of_cancellation: bool,
}

pub(super) struct Slot {
    pub(super) work: Work,
    pub(super) input: Option<Text>,
    pub(super) state: SlotState,
    /// The same for tasks that only the order of polling tells apart.
    pub(super) twins: Option<Ticket>,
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
    Ask {
        at: Address,
        work: Work,
        input: Option<Text>,
        crashes: Option<u32>,
        seen: u64,
    },
    Drop(Address),
    Refuse(Address),
    Pick(Address, u64),
    Patch(String),
}

impl Bridge {
    pub(super) fn state(&self) -> MutexGuard<'_, BridgeState> {
        locked(&self.state)
    }

    pub(super) fn ask(&self, ticket: Ticket, key: &str, plan: Plan, waker: &Waker) {
        let mut state = self.state();
        state.numbering.add(ticket, key, plan, waker);
        if state.numbering.follows_polling {
            self.open_slots(&mut state, |_| None);
        }
    }

    /// Gives the tasks that have been polled their addresses, and requests them.
    pub(super) fn open_slots(
        &self,
        state: &mut BridgeState,
        recorded: impl FnMut(&Address) -> Option<gatefold_core::TaskSignature>,
    ) {
        for (
            at,
            Ask {
                mut plan,
                waker,
                twins,
                ..
            },
        ) in state.numbering.assign(&self.lead, recorded)
        {
            if let Work::Child { run, .. } = &mut plan.work {
                *run = self.child_id(&at);
            }
            if let Some(closure) = plan.closure {
                self.steps.open().insert(at.clone(), closure);
            }
            let Plan {
                work, input, crashes, ..
            } = plan;
            let slot = Slot {
                work: work.clone(),
                input: input.clone(),
                state: SlotState::Awaited(waker),
                twins,
            };
            state.slots.insert(at.clone(), slot);
            state.requests.push(Request::Ask {
                at,
                work,
                input,
                crashes,
                seen: state.delivered,
            });
        }
    }

    pub(super) fn deliver(&self, at: &Address, result: TaskResult) {
        self.steps.open().remove(at);
        let mut state = self.state();
        state.delivered += 1;
        state.winners_twins = None;
        let Some(slot) = state.slots.get_mut(at) else {
            return;
        };
        let twins = slot.twins.filter(|_| result.is_new && result.ended.passed);
        if let SlotState::Awaited(waker) = std::mem::replace(&mut slot.state, SlotState::Ended(result.into()))
        {
            state.results_at_hand += 1;
            state.winners_twins = twins;
            drop(state);
            waker.wake();
        } else {
            state.slots.remove(at);
        }
    }

    /// Takes the task's result if it has ended. Otherwise stores the waker.
    pub(super) fn take(&self, ticket: Ticket, waker: &Waker) -> Option<(Address, TaskResult)> {
        let mut state = self.state();
        let at = state.numbering.address_or_wait(ticket, waker)?;
        if let SlotState::Awaited(known) = &mut state.slots.get_mut(&at)?.state {
            known.clone_from(waker);
            return None;
        }
        if state.results_at_hand > 1 && !state.may_pick(&at) {
            state.held_back.push(waker.clone());
            return None;
        }
        state.numbering.forget(ticket);
        state.results_at_hand -= 1;
        match state.slots.remove(&at)?.state {
            SlotState::Ended(result) => Some((at, *result)),
            _ => None,
        }
    }

    pub(super) fn cancel(&self, ticket: Ticket) {
        let mut guard = self.state();
        let state = &mut *guard;
        // A task that has no address yet was never requested.
        let Some(at) = state.numbering.forget(ticket) else {
            return;
        };
        match state.slots.get_mut(&at) {
            Some(Slot {
                state: awaited @ SlotState::Awaited(_),
                twins,
                ..
            }) => {
                *awaited = SlotState::Dropped;
                if twins.is_some() && *twins == state.winners_twins {
                    let key = at.task().unwrap_or_default().to_owned();
                    state.cut_short = Some(Returned::of_error(TaskError::Ambiguous { key }.into()));
                }
            }
            _ => state.results_at_hand -= usize::from(state.slots.remove(&at).is_some()),
        }
        state.requests.push(Request::Drop(at));
    }
}

impl BridgeState {
    /// A plain `select!` polls its branches in a random order. So the log has each choice between results, and a replay
    /// repeats it.
    fn may_pick(&mut self, at: &Address) -> bool {
        while self
            .picks
            .pop_front_if(|(seen, _)| *seen < self.delivered)
            .is_some()
        {}
        match self.picks.front().filter(|(seen, _)| *seen == self.delivered) {
            Some((_, picked)) if picked != at => return false,
            Some(_) => {
                self.picks.pop_front();
                self.held_back.drain(..).for_each(Waker::wake);
            }
            None if self.is_past => {}
            None => self.requests.push(Request::Pick(at.clone(), self.delivered)),
        }
        true
    }
}
