//! What the command line adds to a call: against a shell that does nothing, and against `git status` on many files.

#![allow(clippy::print_stdout)]

use std::fs;
use std::path::Path;

use gatefold_test_support::measure::{median, scratch, timed};

const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
const REPEATS: usize = 5;
const COMMIT: &str = "git init -q && git add . && git -c user.name=a -c user.email=a@example.invalid -c gc.auto=0 commit -qm first";

fn project(files: usize) -> tempfile::TempDir {
    let folder = scratch();
    for number in 0..files {
        let inner = folder.path().join(format!("{}/{}", number / 1000, number / 25));
        fs::create_dir_all(&inner).unwrap();
        fs::write(inner.join(number.to_string()), number.to_string()).unwrap();
    }
    // Git reads a file again if it is as new as the index.
    timed(folder.path(), "sh", &["-c", &format!("sleep 1; {COMMIT}")], "");
    folder
}

/// The milliseconds that each call adds to a run.
fn per_call(project: &Path, keys: &str, calls: u32) -> f64 {
    let seconds = |calls: u32| {
        let phase = format!(
            "{{ name = 'a', {keys}, max_rounds = {calls}, on = {{ pass = 'a', exhausted = 'end' }} }}"
        );
        fs::write(
            project.join(".git/m.toml"),
            format!("format = 1\nname = 'm'\nphase = [{phase}]"),
        )
        .unwrap();
        timed(
            project,
            GATEFOLD,
            &["run", ".git/m.toml", "g", "--sandbox=off"],
            "",
        )
        .0
    };
    (seconds(calls + 1) - seconds(1)) * 1e3 / f64::from(calls)
}

fn compare(what: &str, project: &Path, (keys, calls): (&str, u32), yardstick: &str) {
    let repeated = format!("for _ in $(seq {calls}); do {yardstick}; done");
    let plain = || timed(project, "sh", &["-c", &repeated], "").0 * 1e3 / f64::from(calls);
    let pairs = Vec::from_iter((0..REPEATS).map(|_| (per_call(project, keys, calls), plain())));
    println!(
        "{what}: {:.1} ms, which is {:.1} times `{yardstick}`",
        median(pairs.iter().map(|(own, _)| *own)),
        median(pairs.iter().map(|(own, plain)| own / plain)),
    );
}

fn main() {
    let (small, large) = (project(200), project(50_000));
    let (nothing, edit) = ("run = 'true'", "run = 'echo >>0/0/0', tools = 'write'");
    compare("a call in 200 files", small.path(), (nothing, 100), "sh -c true");
    compare("one that edits a file", small.path(), (edit, 40), "sh -c true");
    compare("a call in 50,000 files", large.path(), (nothing, 5), "git status");
    compare("one that edits a file", large.path(), (edit, 5), "git status");
}
