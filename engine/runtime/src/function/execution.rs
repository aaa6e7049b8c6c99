//! One execution of a function: polls it until it blocks, and delivers the results of its tasks.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use gatefold_core::{Address, Lead, State, TaskSignature};
use tokio::sync::Notify;

use super::bridge::{Bridge, Request, SlotState, TaskResult};
use super::{Context, Function, Returned};
use crate::Stall;
use crate::error::panic_message;

pub(super) struct Execution {
    pub(super) bridge: Arc<Bridge>,
    future: Option<BoxFuture<'static, Returned>>,
    pub(super) wake_signal: Arc<WakeSignal>,
    /// How many task results have been delivered to the function.
    pub(super) delivered: usize,
    /// What the log had at each address when that was first needed.
    signatures: Option<BTreeMap<Address, TaskSignature>>,
    /// The function's requests that are not in the log yet.
    pub(super) unrecorded: Vec<Request>,
    pub(super) returned: Option<Returned>,
}

/// The function's waker.
#[derive(Default)]
pub(super) struct WakeSignal {
    is_woken: AtomicBool,
    notify: Notify,
}

impl WakeSignal {
    pub(super) async fn woken(&self) {
        while !self.is_woken.load(Ordering::Acquire) {
            self.notify.notified().await;
        }
    }
}

impl Wake for WakeSignal {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.notify.notify_one();
    }
}

impl Execution {
    pub(super) fn begin(function: &Function, bridge: Bridge, input: &str) -> Result<Self, Stall> {
        let bridge = Arc::new(bridge);
        // Disable tokio's cooperative budget, which could make a function that is able to continue return
        // `Pending`.
        let future = tokio::task::unconstrained(function(
            Context {
                bridge: bridge.clone(),
            },
            input,
        )?)
        .boxed();
        let wake_signal = Arc::new(WakeSignal {
            is_woken: true.into(),
            ..WakeSignal::default()
        });
        Ok(Self {
            bridge,
            future: Some(future),
            wake_signal,
            delivered: 0,
            signatures: None,
            unrecorded: Vec::new(),
            returned: None,
        })
    }

    /// Polls the function for as long as it wakes itself.
    pub(super) fn run(&mut self, state: &State, lead: &Lead) -> Result<(), Stall> {
        let mut shared = self.bridge.state();
        shared.poller = Some(std::thread::current().id());
        shared.is_past = lead.is_past(shared.delivered);
        drop(shared);
        while self.poll_while_woken()? {}
        let cut_short = self.bridge.state().cut_short.take();
        if cut_short.is_some() {
            self.future = None;
            self.returned = cut_short;
        }

        let (bridge, signatures) = (&self.bridge, &mut self.signatures);
        let mut shared = bridge.state();
        shared.poller = None;
        // Dropping the function has dropped its tasks too, which is no race.
        shared.cut_short = None;
        bridge.open_slots(&mut shared, |at| {
            let is_recorded = at.visit() <= lead.asked(at);
            let all = is_recorded
                .then(|| signatures.get_or_insert_with(|| signatures_in(state, &bridge.lead, lead)));
            all?.get(at).cloned()
        });
        let is_recorded =
            |request: &Request| matches!(request, Request::Ask { at, .. } if at.visit() <= lead.asked(at));
        self.unrecorded
            .extend(shared.requests.drain(..).filter(|request| !is_recorded(request)));
        shared.stall.take().map_or(Ok(()), Err)
    }

    /// Returns true if the function must be polled again, because the code no longer makes a recorded pick.
    fn poll_while_woken(&mut self) -> Result<bool, Stall> {
        let waker = Waker::from(self.wake_signal.clone());
        while self.wake_signal.is_woken.swap(false, Ordering::Acquire)
            && let Some(future) = &mut self.future
        {
            let polled = catch_unwind(AssertUnwindSafe(|| {
                future.poll_unpin(&mut std::task::Context::from_waker(&waker))
            }));
            if let Poll::Ready(returned) = polled.map_err(|panic| Stall::Panic(panic_message(&*panic)))? {
                self.future = None;
                self.returned = Some(returned);
            }
        }
        let mut shared = self.bridge.state();
        if shared.held_back.is_empty() {
            return Ok(false);
        }
        shared.picks.pop_front();
        shared.held_back.drain(..).for_each(Waker::wake);
        Ok(true)
    }

    /// Delivers one task's result. Results arrive one at a time in log order, so that a race has the same
    /// winner in every replay.
    pub(super) fn deliver(&mut self, at: &Address, result: TaskResult) {
        self.delivered += 1;
        self.bridge.deliver(at, result);
    }

    /// Whether the function is blocked only on a future that is not a task. This is tolerated while it awaits
    /// no task.
    pub(super) fn awaits_non_task(&self) -> bool {
        self.future.is_some()
            && !self
                .bridge
                .state()
                .slots
                .values()
                .any(|slot| matches!(slot.state, SlotState::Awaited(_)))
    }
}

fn signatures_in(state: &State, at: &Address, lead: &Lead) -> BTreeMap<Address, TaskSignature> {
    let ended = lead.ended.iter().map(|ended| {
        (
            at.with_task(&ended.kind, &ended.key, ended.visit),
            ended.signature.clone(),
        )
    });
    let open = state
        .tasks(at)
        .map(|(at, task)| (at.clone(), task.work.signature()));
    ended.chain(open).collect()
}
