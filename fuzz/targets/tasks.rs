//! Any text as a backlog's list of tasks.

#![no_main]

use std::sync::LazyLock;

use gatefold_core::{Limits, TaskSpec, Texts, Workflow};

static BACKLOG: LazyLock<Workflow> =
    LazyLock::new(|| gatefold_modes::load("backlog", &Limits::default()).unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    let given = [("check", "true"), ("tasks", text)].map(|(name, value)| (name.to_owned(), value.to_owned()));
    if let Err(error) = BACKLOG.resolve_inputs(&given.into(), &mut Texts::default()) {
        assert!(!error.to_string().is_empty());
    }
    TaskSpec::from_text(text, |word| word.len() < 3);
});
