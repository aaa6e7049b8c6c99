//! Any text as a role's `SKILL.md` or agent file, and as the manifest of an agent to install.

#![no_main]

use gatefold_core::{CollectedFile, Limits, Texts, Workflow};

const MODE: &str = "format = 1\nname = 'm'\nphase = [{ name = 'lead', delegate = 'boss' }]
role = [{ name = 'boss', spawns = ['helper'] }, { name = 'helper', KEY = 'SKILL.md' }]";

libfuzzer_sys::fuzz_target!(|text: &str| {
    let limits = Limits::default();
    for key in ["skill", "agent_file"] {
        let mode = MODE.replace("KEY", key);
        match gatefold_modes::load_texts(&[("m.toml", &mode), ("SKILL.md", text)], &limits) {
            Ok(workflow) => drop(Workflow::from_pinned(workflow.pinned().clone()).unwrap()),
            Err(error) => assert!(!error.help.is_empty()),
        }
    }
    let mut texts = Texts::default();
    let files = [("SKILL.md", text), ("main.sh", "#!/bin/sh\n")].map(|(name, text)| CollectedFile {
        name: name.to_owned(),
        text: texts.add(text),
        binary: false,
    });
    if let Ok(revision) = gatefold_modes::read_revision(&files, &limits, &mut texts) {
        assert_eq!(revision.faults_of_message(&revision.example), None);
        assert!(revision.in_words().contains(&revision.id()));
    }
});
