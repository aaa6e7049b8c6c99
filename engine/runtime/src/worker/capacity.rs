//! A run that only waits gives its share of a worker's capacity to another run.

use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use super::locked;

tokio::task_local! {
    static OF_CALL: Option<Lender>;
}

/// Lends out the slot of one driver. Clones share that slot.
#[derive(Clone)]
pub(crate) struct Lender {
    slots: Arc<Semaphore>,
    loans: Arc<Mutex<usize>>,
}

/// The slot is taken back when the last of these is dropped.
pub(crate) struct Loan(Lender);

impl Lender {
    pub(super) fn new(slots: Arc<Semaphore>) -> Self {
        Self {
            slots,
            loans: Arc::default(),
        }
    }

    pub(crate) fn scope<F: Future>(lender: Option<Self>, call: F) -> impl Future<Output = F::Output> {
        OF_CALL.scope(lender, call)
    }

    /// None outside a step or an executor's call.
    pub(crate) fn of_current_call() -> Option<Self> {
        OF_CALL.try_with(Clone::clone).ok()?
    }

    pub(crate) fn lend(self) -> Loan {
        let mut loans = locked(&self.loans);
        *loans += 1;
        if *loans == 1 {
            self.slots.add_permits(1);
        }
        drop(loans);
        Loan(self)
    }
}

impl Drop for Loan {
    /// The run goes on at once, and the worker is over its capacity until some run leaves.
    fn drop(&mut self) {
        let mut loans = locked(&self.0.loans);
        *loans -= 1;
        if *loans == 0
            && self.0.slots.forget_permits(1) == 0
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let slots = self.0.slots.clone();
            runtime.spawn(async move { slots.acquire().await.map(|slot| slot.forget()) });
        }
    }
}
