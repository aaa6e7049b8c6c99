//! Leads and their tasks do anything, in any order.

#![no_main]

#[path = "../../engine/core/tests/machine/team.rs"]
#[allow(dead_code, reason = "it serves the tests too")]
mod team;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| drop(team::Team::play(choices)));
