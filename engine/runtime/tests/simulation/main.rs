//! The real runtime on the real journal, with a clock, agents, people and a disk that a seed decides.
//!
//! `SIMULATION_CRASHES` sets how long it goes on, and `SIMULATION_SEED` where it begins. A failure names its seed.

mod agents;
mod backlog;
mod export;

mod host;
mod ledger;
mod process;
mod questions;
mod service;
mod team;
mod user;
mod world;

use std::ops::RangeInclusive;

use gatefold_store::simulation::SimulatedDisk;
use process::Process;
use world::{Shared, Syncs, Tally, World};

/// Each seed begins with an empty disk, since every start reads the whole journal.
const CRASHES_PER_SEED: u64 = 25;

/// The kinds of event that came after the first release. A long simulation must meet each.
const LATER_KINDS: [RangeInclusive<u8>; 2] = [35..=63, 109..=148];

fn simulate(seed: u64, syncs: Syncs) -> Result<Tally, String> {
    // The store takes its id from here.
    fastrand::seed(seed);
    let (world, disk) = (Shared::new(World::new(seed, syncs)), SimulatedDisk::new(seed));
    while world.lock().tally.crashes < CRASHES_PER_SEED {
        Process::doomed(&world).live(&disk);
        let mut world = world.lock();
        world.verdict()?;
        if world.chance.bool() {
            disk.cut_power();
            world.cut_power();
        }
        if world.one_in(8) {
            world.replace_worker();
        }
    }
    // Left in peace, every run must come to its end.
    Process::lasting(&world).live(&disk);
    let world = world.lock();
    world.verdict().map(|()| world.tally.clone())
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn crashes_lose_nothing_that_was_acknowledged_and_repeat_no_finished_call() {
    let (first, crashes) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_CRASHES", 1000));
    let mut sum = Tally::default();
    for seed in (first..).take(crashes.div_ceil(CRASHES_PER_SEED) as usize) {
        sum.add(
            &simulate(seed, Syncs::Kept).unwrap_or_else(|why| panic!("with SIMULATION_SEED={seed}, {why}")),
        );
    }
    #[expect(clippy::print_stdout, reason = "a long run's figures are its result")]
    let () = println!("{sum:?}");
    let unmet = Vec::from_iter(
        LATER_KINDS
            .into_iter()
            .flatten()
            .filter(|kind| !sum.kinds.contains(kind)),
    );
    assert!(
        crashes < 100_000 || unmet.is_empty(),
        "no run had an event of these kinds: {unmet:?}"
    );
    assert!(
        crashes < 1000 || sum.has_seen_all(),
        "some kind of fault never occurred: {sum:#?}"
    );
}

#[test]
fn without_its_syncs_the_store_is_caught() {
    for seed in 0..5 {
        let why = simulate(seed, Syncs::Ignored).unwrap_err();
        assert!(why.contains("lost") || why.contains("damaged"), "{why}");
    }
}

#[test]
fn a_seed_decides_everything() {
    let digests = || [1, 2, 3].map(|seed| simulate(seed, Syncs::Kept).unwrap().digest);
    let once = digests();
    assert!(once == digests() && once[0] != once[1]);
}
