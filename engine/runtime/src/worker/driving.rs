//! Driving one run for a worker.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use gatefold_core::{Hash, RunId, Stage, Workflow};
use tokio::sync::OwnedSemaphorePermit;

use super::{Handler, Lender, Shared, TIME_TO_DROP, locked};
use crate::error::panic_message;
use crate::function::{Function, failing};
use crate::log::listing::needs_no_code;
use crate::{BoxError, CancellationToken, Driver, Executor, Result, Run, Workspace};

const FIRST_PROBATION: Duration = Duration::from_secs(1);

/// What a driver has of its worker.
pub(crate) struct Assignment {
    worker: Arc<Shared>,
    lender: Lender,
}

impl Assignment {
    pub(crate) fn drain(&self) -> CancellationToken {
        self.worker.drain.clone()
    }

    pub(crate) fn lender(&self) -> Lender {
        self.lender.clone()
    }

    pub(crate) fn mode(&self, name: &str) -> Option<Arc<Workflow>> {
        locked(&self.worker.modes).get(name).cloned()
    }
}

/// Counts a driver for as long as it lives.
struct Counted(Arc<Shared>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.drivers.send_modify(|count| *count -= 1);
    }
}

impl Shared {
    pub(super) fn spawn(
        self: &Arc<Self>,
        id: RunId,
        slot: OwnedSemaphorePermit,
        driver: impl Future<Output = Result<Driver>> + Send + 'static,
    ) {
        self.drivers.send_modify(|count| *count += 1);
        let (counted, driver) = (Counted(self.clone()), driver.boxed());
        tokio::spawn(async move {
            let shared = &counted.0;
            let driving_guard = shared.engine.local_runs.driving(&id);
            let driving = AssertUnwindSafe(async { shared.drive(driver.await?).await }).catch_unwind();
            let driven = driving
                .await
                .unwrap_or_else(|panic| Err(panic_message(&*panic).into()));
            shared.note(&id, driven);
            drop((driving_guard, slot));
            // The run may have come due again just before its lease was released.
            shared.wake_claims.notify_one();
            shared.changes.notify_waiters();
        });
    }

    /// Returns whether the run made progress.
    async fn drive(self: &Arc<Self>, mut driver: Driver) -> std::result::Result<bool, BoxError> {
        let Run {
            id,
            head: before,
            state,
        } = driver.run();
        let (before, crashes) = (*before, state.suspicious_crashes());
        let is_function = driver.workflow().is_function();
        let is_mode = locked(&self.modes).contains_key(&state.queue);
        let handler: Arc<dyn Handler> = match locked(&self.handlers).get(&state.queue).cloned() {
            _ if needs_no_code(state) => Arc::new(FunctionHandler(failing(String::new()))),
            Some(_) if is_function && is_mode => {
                let why = format!(
                    "`{}` is a mode; await it with `Context::mode`, on a worker that has it too",
                    state.queue
                );
                Arc::new(FunctionHandler(failing(why)))
            }
            Some(handler) => handler,
            None => return Ok(false),
        };
        let turn = Hash::of(format!("{id} {}", before.seq).as_bytes()).0[0];
        let lender = Lender::new(self.slots.clone());
        driver.worker = Some(Assignment {
            worker: self.clone(),
            lender: lender.clone(),
        });
        // A function's steps are stopped first, so that the log tells a shutdown from a crash.
        let abandoned = async {
            self.abandon.cancelled().await;
            if is_function {
                tokio::time::sleep(TIME_TO_DROP).await;
            }
        };
        let driving = self.on_probation(crashes, turn, lender, handler.drive(driver));
        let run = tokio::select! { biased; () = abandoned => return Ok(true), run = driving => run? };
        if let (Stage::Ended(_), unread @ [_, ..]) = (run.state.stage, &run.state.unread_signals()[..]) {
            let names = std::collections::BTreeSet::from_iter(unread.iter().map(|(name, _)| name));
            tracing::warn!(run = %run.id, ?names, "the run has ended without reading some signals");
        }
        let has_moved = run.head != before;
        self.engine.local_runs.leave(run);
        Ok(has_moved)
    }

    /// A crash counts against every step that was under way. So the suspects start one at a time, in a shuffled order,
    /// and only the one that brings the process down reaches its limit.
    async fn on_probation<T>(
        &self,
        crashes: Option<u32>,
        turn: u8,
        lender: Lender,
        driving: impl Future<Output = T>,
    ) -> T {
        let Some(excess) = crashes else {
            return driving.await;
        };
        let loan = lender.lend();
        tokio::time::sleep(Duration::from_millis(turn.into())).await;
        let alone = self.probation.lock().await;
        drop(loan);
        let mut driving = std::pin::pin!(driving);
        match tokio::time::timeout(FIRST_PROBATION * (1 << excess.min(8)), &mut driving).await {
            Ok(driven) => driven,
            Err(_) => {
                drop(alone);
                driving.await
            }
        }
    }
}

pub(super) struct FunctionHandler(pub(super) Function);

#[async_trait]
impl Handler for FunctionHandler {
    async fn drive(&self, mut driver: Driver) -> std::result::Result<Run, BoxError> {
        if driver.run().state.is_stalled() && !driver.retry_stalled(self.0.clone()).await? {
            return Ok(driver.run().clone());
        }
        let abandon = driver
            .worker
            .as_ref()
            .map(|assignment| assignment.worker.abandon.clone());
        Ok(driver
            .drive_function(self.0.clone(), abandon.unwrap_or_default())
            .await?)
    }
}

pub(super) struct ModeHandler<F>(pub(super) Arc<dyn Executor>, pub(super) F);

#[async_trait]
impl<W: Workspace, F: Fn(&RunId) -> W + Send + Sync> Handler for ModeHandler<F> {
    async fn drive(&self, driver: Driver) -> std::result::Result<Run, BoxError> {
        let workspace = self.1(&driver.run().id);
        Ok(driver
            .drive(self.0.clone(), &workspace, CancellationToken::new())
            .await?)
    }
}
