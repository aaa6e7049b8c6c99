//! Leads and their tasks do anything, in any order.

#![no_main]

use gatefold_test_support::team::Team;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| drop(Team::play(choices)));
