//! All that outlives a crash, besides the disk.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use gatefold::Clock;
use gatefold_core::{Hash, RunId, Time};
use gatefold_store::Commit;
use tokio::time::Instant;

use crate::agents::Agents;
use crate::backlog::Repository;
use crate::export::Export;
use crate::ledger::Promise;
use crate::service::Steps;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syncs {
    Kept,
    Ignored,
}

/// A run, and the name of a part's worktree. That is empty for the run's own files.
pub(crate) type Place = (RunId, String);

pub(crate) struct World {
    pub(crate) chance: fastrand::Rng,
    pub(crate) syncs: Syncs,
    pub(crate) clock: VirtualClock,
    /// Its runs are of functions, under a worker. Otherwise they are of modes.
    pub(crate) is_service: bool,
    pub(crate) agents: Agents,
    pub(crate) steps: Steps,
    pub(crate) promises: BTreeMap<RunId, Promise>,
    /// The latest commit, until it is answered.
    pub(crate) unanswered: Option<Commit>,
    /// How often the files have changed.
    edits: BTreeMap<Place, u32>,
    pub(crate) repositories: BTreeMap<RunId, Repository>,
    pub(crate) artifacts: BTreeMap<(RunId, String), Hash>,
    /// The runs that are being exported, deleted and imported again.
    pub(crate) exports: BTreeMap<RunId, Export>,
    /// The key under which a run's commit was last held for these phases.
    pub(crate) questions: BTreeMap<(RunId, Vec<String>), gatefold_core::QuestionKey>,
    /// For each line of runs, how many are over.
    finished: [u32; 3],
    pub(crate) tally: Tally,
    violation: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) crashes: u64,
    pub(crate) power_cuts: u64,
    pub(crate) failed_writes: u64,
    pub(crate) failed_syncs: u64,
    pub(crate) commits: u64,
    pub(crate) calls: u64,
    pub(crate) adopted_results: u64,
    pub(crate) repeated_observations: u64,
    pub(crate) compactions: u64,
    pub(crate) edits_during_calls: u64,
    pub(crate) replaced_workers: u64,
    pub(crate) imports: u64,
    pub(crate) host_steps: u64,
    pub(crate) landings: u64,
    pub(crate) conflicts: u64,
    pub(crate) dropped_items: u64,
    pub(crate) held_commits: u64,
    pub(crate) stale_passes: u64,
    pub(crate) runs: u64,
    /// The kinds of event that the finished runs have had.
    pub(crate) kinds: BTreeSet<u8>,
    /// Of the run, the length and the time of every commit that was acknowledged.
    pub(crate) digest: Hash,
}

impl Tally {
    fn counts(&mut self) -> [&mut u64; 19] {
        let Self {
            crashes,
            power_cuts,
            failed_writes,
            failed_syncs,
            commits,
            calls,
            adopted_results,
            repeated_observations,
            compactions,
            edits_during_calls,
            replaced_workers,
            imports,
            host_steps,
            landings,
            conflicts,
            dropped_items,
            held_commits,
            stale_passes,
            runs,
            kinds: _,
            digest: _,
        } = self;
        [
            crashes,
            power_cuts,
            failed_writes,
            failed_syncs,
            commits,
            calls,
            adopted_results,
            repeated_observations,
            compactions,
            edits_during_calls,
            replaced_workers,
            imports,
            host_steps,
            landings,
            conflicts,
            dropped_items,
            held_commits,
            stale_passes,
            runs,
        ]
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.counts()
            .into_iter()
            .zip(other.clone().counts())
            .for_each(|(sum, more)| *sum += *more);
        self.kinds.extend(&other.kinds);
        self.absorb(other.digest);
    }

    pub(crate) fn absorb(&mut self, hash: Hash) {
        self.digest = Hash::of(&[self.digest.0, hash.0].concat());
    }

    pub(crate) fn has_seen_all(&self) -> bool {
        self.clone().counts().iter().all(|count| **count > 0)
    }
}

impl World {
    pub(crate) fn new(seed: u64, syncs: Syncs) -> Self {
        Self {
            chance: fastrand::Rng::with_seed(seed),
            syncs,
            clock: VirtualClock::default(),
            is_service: seed % 4 == 3,
            steps: Steps::default(),
            agents: Agents::default(),
            promises: BTreeMap::new(),
            unanswered: None,
            edits: BTreeMap::new(),
            repositories: BTreeMap::new(),
            artifacts: BTreeMap::new(),
            exports: BTreeMap::new(),
            questions: BTreeMap::new(),
            finished: [0; 3],
            tally: Tally::default(),
            violation: None,
        }
    }

    pub(crate) fn one_in(&mut self, count: u32) -> bool {
        self.chance.u32(..count) == 0
    }

    pub(crate) fn tree(&self, place: &Place) -> String {
        format!("{}{}", place.1, self.edits.get(place).unwrap_or(&0))
    }

    pub(crate) fn edit(&mut self, place: &Place) {
        *self.edits.entry(place.clone()).or_default() += 1;
    }

    /// The run that the line is at.
    pub(crate) fn next_run(&self, line: usize) -> RunId {
        format!("r{line}-{}", self.finished[line]).parse().unwrap()
    }

    /// The line's run has ended, with this log.
    pub(crate) fn finish(&mut self, line: usize, Export { audit, events, .. }: &Export) {
        if audit.flaw().is_some() {
            self.violate(format!("{} does not verify: {audit:?}", self.next_run(line)));
        }
        self.tally
            .kinds
            .extend(events.iter().map(|event| event.encode()[0]));
        self.tally.runs += 1;
        self.finished[line] += 1;
    }

    pub(crate) fn violate(&mut self, why: String) {
        self.violation.get_or_insert(why);
    }

    pub(crate) fn verdict(&self) -> Result<(), String> {
        self.violation.clone().map_or(Ok(()), Err)
    }

    /// Another machine takes over, with the same store and the same files.
    pub(crate) fn replace_worker(&mut self) {
        self.tally.replaced_workers += 1;
        self.agents.leave_machine(|_| true);
    }

    pub(crate) fn cut_power(&mut self) {
        self.tally.power_cuts += 1;
        self.artifacts.clear();
        self.agents.cut_power(self.clock.now(), &mut self.chance);
    }
}

#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub(crate) fn new(world: World) -> Self {
        Self(Arc::new(Mutex::new(world)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }
}

/// Tokio's paused clock, which jumps to the next timer whenever nothing else can happen.
#[derive(Clone, Copy, Default)]
pub(crate) struct VirtualClock {
    stopped_at: Time,
    /// None between two lives.
    started: Option<Instant>,
}

impl VirtualClock {
    pub(crate) fn start(&mut self) {
        self.started = Some(Instant::now());
    }

    pub(crate) fn stop(&mut self) {
        (self.stopped_at, self.started) = (self.now(), None);
    }
}

#[async_trait]
impl Clock for VirtualClock {
    fn now(&self) -> Time {
        self.stopped_at
            .after(self.started.map(|started| started.elapsed()).unwrap_or_default())
    }

    async fn sleep_until(&self, due: Time) {
        tokio::time::sleep(due.since(self.now())).await;
    }
}
