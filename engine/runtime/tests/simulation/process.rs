//! One life of the engine's process, from opening the store to a crash between any two of its actions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gatefold::{CancellationToken, Engine, Error};
use gatefold_store::StoreError;
use gatefold_store::simulation::{Action, Fate, SimulatedDisk};

use crate::ledger::Ledger;
use crate::user::User;
use crate::world::{Shared, Syncs};

/// By the simulated clock. No run needs anything like it.
const PATIENCE: Duration = Duration::from_secs(2 * 24 * 3600);

#[derive(Clone)]
pub(crate) struct Process {
    pub(crate) world: Shared,
    /// The actions that are left to it.
    fuse: Arc<AtomicU64>,
    dead: CancellationToken,
    /// One in so many of its writes and syncs fails.
    failure_odds: u32,
    /// It starts new runs for as long as it lives.
    pub(crate) is_doomed: bool,
}

impl Process {
    pub(crate) fn doomed(world: &Shared) -> Self {
        let chance = &mut world.lock().chance;
        // Some die while they are still recovering.
        let longest = [6, 40, 300][chance.usize(..3)];
        let (fuse, failure_odds) = (
            Arc::new(chance.u64(1..=longest).into()),
            [4, 30, u32::MAX][chance.usize(..3)],
        );
        Self {
            fuse,
            failure_odds,
            is_doomed: true,
            ..Self::lasting(world)
        }
    }

    pub(crate) fn lasting(world: &Shared) -> Self {
        let (world, fuse) = (world.clone(), Arc::new(u64::MAX.into()));
        Self {
            world,
            fuse,
            dead: CancellationToken::new(),
            failure_odds: u32::MAX,
            is_doomed: false,
        }
    }

    /// Counts an action, and says whether the process lives to take it.
    fn survives(&self) -> bool {
        if !self.dead.is_cancelled() && self.fuse.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.dead.cancel();
            self.world.lock().tally.crashes += 1;
        }
        !self.dead.is_cancelled()
    }

    /// A moment at which the process may die, or others may get ahead.
    pub(crate) async fn step(&self) {
        let delay = self.world.lock().chance.u64(..20).saturating_sub(16);
        if delay > 0 {
            tokio::time::sleep(Duration::from_millis(delay * 10)).await;
        }
        if !self.survives() {
            std::future::pending().await
        }
    }

    fn fate(&self, action: Action) -> Fate {
        let (was_alive, is_alive) = (!self.dead.is_cancelled(), self.survives());
        let mut world = self.world.lock();
        match action {
            // Killed in the middle of it.
            Action::Write if was_alive && !is_alive && world.chance.bool() => Fate::Fails,
            _ if !is_alive => Fate::Refused,
            Action::Sync if world.syncs == Syncs::Ignored => Fate::Ignored,
            _ if world.one_in(self.failure_odds) => {
                *(if action == Action::Sync {
                    &mut world.tally.failed_syncs
                } else {
                    &mut world.tally.failed_writes
                }) += 1;
                Fate::Fails
            }
            _ => Fate::Works,
        }
    }

    /// Each life has a runtime of its own, so that no task outlives it.
    pub(crate) fn live(self, disk: &SimulatedDisk) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let ended = runtime.block_on(async {
            self.world.lock().clock.start();
            let work = tokio::time::timeout(PATIENCE, Box::pin(self.work(disk)));
            let ended = self.dead.run_until_cancelled(work).await;
            self.dead.cancel();
            self.world.lock().clock.stop();
            ended
        });
        let why = match ended {
            None | Some(Ok(Ok(()))) => return,
            // It gives up, as the command does.
            Some(Ok(Err(Error::Store(StoreError::WriteFailed { .. })))) if self.is_doomed => return,
            Some(Ok(Err(error))) => error.to_string(),
            Some(Err(_)) => "a run hangs".to_owned(),
        };
        self.world.lock().violate(why);
    }

    async fn work(&self, disk: &SimulatedDisk) -> gatefold::Result<()> {
        let process = self.clone();
        let ledger = Ledger {
            store: disk.open(move |action| process.fate(action))?,
            process: self.clone(),
        };
        if let Some(why) = ledger.broken_promise().await? {
            self.world.lock().violate(why);
            return Ok(());
        }
        ledger.repeat_unanswered().await?;
        let clock = self.world.lock().clock;
        let engine = Engine::new(Arc::new(ledger)).with_clock(Arc::new(clock));
        if self.world.lock().is_service {
            return crate::service::serve(&engine, self).await;
        }
        let user = |line| {
            User {
                engine: &engine,
                process: self,
                line,
            }
            .work()
        };
        tokio::try_join!(biased; user(0), user(1), user(2)).map(drop)
    }
}
