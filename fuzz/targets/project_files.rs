//! Any text as a check's script, as a test runner's settings, as git's, as a printed `.env` file, and as the end of a
//! call's log of writes.

#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use gatefold_adapters::scripts_of_check;
use gatefold_adapters::testing::{
    credentials_in_settings, files_in_record, files_in_write_log, git_logins, printed_credentials,
    runner_settings,
};
use tempfile::TempDir;

static PROJECT: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("ci")).unwrap();
    fs::write(folder.path().join("ci/rules.py"), "").unwrap();
    folder
});
static SPOOL: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Without these a script could lead the search through the rest of the machine.
    if !text.contains("..") && !text.replace("ci/", "").contains(['/', '~', '\0']) {
        fs::write(
            PROJECT.path().join("check.py"),
            format!("import ci.rules\n{text}"),
        )
        .unwrap();
        let scripts = scripts_of_check("python3 check.py", PROJECT.path());
        assert!(scripts.iter().any(|script| script.path.ends_with("ci/rules.py")));
    }

    if !text.contains('\r') {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(runner_settings(text), runner_settings(&from_windows));
        assert_eq!(printed_credentials(text), printed_credentials(&from_windows));
        assert_eq!(
            credentials_in_settings(text),
            credentials_in_settings(&from_windows)
        );
        assert_eq!(
            files_in_record(text),
            files_in_record(&text.replace('\n', "\r\n"))
        );
        assert_eq!(git_logins(text), git_logins(&text.replace('\n', "\r\n")));
    }

    // A value in wrapped base64 is found, whatever comes before and after it.
    let secrets = gatefold::internal::Secrets::default().with_value("TOKEN", "hunter2-secret");
    let lines = format!("{text}\n{0}aHVudGVy\nMi1zZWNyZXQ=\n{text}", "A".repeat(64));
    assert!(secrets.found_in(&lines).is_some() && secrets.mask(&lines).contains("[secret TOKEN]"));

    let token = "ghp_madeup1Bc2De3Fg4Hi5Jk6Lm7No8Pq9Rs0Tu";
    let around = format!("{text} {token} {text}");
    assert!(
        !secrets
            .with_any_token()
            .mask(&around)
            .contains(&format!(" {token} "))
    );

    // An empty login would mask nothing, or everything.
    let settings =
        format!("{text}\n[remote \"origin\"]\n\turl = https://me:hunter2-secret@example.com/a.git\n");
    let logins = git_logins(&settings);
    assert!(logins.contains(&"hunter2-secret") && !logins.contains(&""));

    let log = format!("{{\"Writing\":{{\"Unix\":[97]}}}}\n{text}");
    let files = files_in_write_log(SPOOL.path(), log.as_bytes()).unwrap().unwrap();
    assert!(text.contains("Folder") || files.contains(&PathBuf::from("a")));
});
