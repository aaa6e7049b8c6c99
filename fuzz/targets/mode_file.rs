//! Any text as a mode file. One that loads must also be pinned, searched and prepared without a panic.

#![no_main]

use gatefold_core::{Limits, Workflow};
use gatefold_modes::{Bounds, check, load_texts};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match load_texts(&[("m.toml", text)], &Limits::default()) {
        Ok(workflow) => {
            Workflow::from_pinned(workflow.pinned().clone()).unwrap();
            let mut bounds = Bounds::default();
            bounds.states = 30;
            let _ = check(&workflow, &bounds);
        }
        Err(error) => assert!(!error.to_string().is_empty() && !error.help.is_empty()),
    }
});
