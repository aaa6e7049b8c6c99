//! What the sandbox adds to a call: whole runs of commands, with it and without.

use std::fs;

use gatefold_test_support::measure::{median, scratch, timed};

const GATEFOLD: &str = env!("CARGO_BIN_EXE_gatefold");
const CALLS: usize = 100;
const REPEATS: usize = 9;

#[expect(clippy::print_stdout)]
fn main() {
    let folder = scratch();
    let project = folder.path();
    let commit =
        "git init -q && git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m first";
    timed(project, "sh", &["-c", commit], "");
    let writing =
        "run = 'mkdir many; for i in $(seq 2000); do echo x >many/$i; done; rm -r many', tools = 'write'";
    for (what, keys, calls, in_worktree) in [
        ("a command", "run = 'true'", CALLS, true),
        ("an agent", "agent = 'a', prompt = 'p'", CALLS, true),
        ("a command with `hosts`", "run = 'true', hosts = []", CALLS, true),
        ("a command in the checkout", "run = 'true'", CALLS, false),
        ("one that writes and removes 2,000 files there", writing, 1, false),
    ] {
        let phases = Vec::from_iter((0..calls).map(|number| format!("{{ name = 'p{number}', {keys} }}")));
        let mode = format!("format = 1\nname = 'm'\nphase = [{}]", phases.join(","));
        fs::write(project.join("m.toml"), mode).unwrap();
        let milliseconds = |sandbox| {
            let mut arguments = vec!["run", "m.toml", "g", "--agent-cmd=echo ok", "--sandbox", sandbox];
            arguments.extend(in_worktree.then_some("--worktree"));
            timed(project, GATEFOLD, &arguments, "").0 * 1000.0 / calls as f64
        };
        let pairs = Vec::from_iter((0..REPEATS).map(|_| (milliseconds("off"), milliseconds("on"))));
        println!(
            "{what}: {:.1} ms unconfined; the sandbox adds {:.1} ms, which makes it {:.2} times as long",
            median(pairs.iter().map(|(off, _)| *off)),
            median(pairs.iter().map(|(off, on)| on - off)),
            median(pairs.iter().map(|(off, on)| on / off)),
        );
    }
}
