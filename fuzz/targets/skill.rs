//! Any text as a role's `SKILL.md`.

#![no_main]

use gatefold_core::{Limits, Workflow};

const MODE: &str = "format = 1\nname = 'm'\nphase = [{ name = 'lead', delegate = 'boss' }]
role = [{ name = 'boss', spawns = ['helper'] }, { name = 'helper', skill = 'SKILL.md' }]";

libfuzzer_sys::fuzz_target!(|text: &str| {
    match gatefold_modes::load_texts(&[("m.toml", MODE), ("SKILL.md", text)], &Limits::default()) {
        Ok(workflow) => drop(Workflow::from_pinned(workflow.pinned().clone()).unwrap()),
        Err(error) => assert!(!error.help.is_empty()),
    }
});
