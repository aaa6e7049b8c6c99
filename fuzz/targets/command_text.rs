//! Any text as a command whose scripts are protected, as an address with passwords, and as a secret.

#![no_main]

use std::sync::LazyLock;

use gatefold::internal::{Secrets, passwords_in};
use gatefold_adapters::scripts_of_check;
use tempfile::TempDir;

static PROJECT: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("ci")).unwrap();
    for name in ["check.sh", "ci/run", "Makefile", "package.json"] {
        std::fs::write(folder.path().join(name), "#!/bin/sh\n").unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Without these a command could lead the search through the rest of the machine.
    if !text.contains("..") && !text.replace("ci/", "").contains(['/', '~']) {
        let scripts = scripts_of_check(&format!("sh check.sh\n{text}"), PROJECT.path());
        assert!(scripts.iter().any(|script| script.path.ends_with("check.sh")));
    }
    for password in passwords_in(text) {
        assert!(text[password.in_context].contains(&text[password.value.clone()]));
        assert!(text[password.removable].contains(&text[password.value]));
    }
    let secrets = Secrets::default()
        .with_passwords_of("URL", text)
        .with_value("KEY", text);
    assert!(secrets.found_in(text).is_none() || secrets.mask(text).contains("[secret"));
});
