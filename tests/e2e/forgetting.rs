//! Secrets, `delete` and `gc`: what must not be on the disk.

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;

use crate::sandbox::*;

const SECRET: &str = "s3cr3t\"v@lue-0123";

/// The files of the store and the artifacts that hold `needle`.
fn holders(sandbox: &Sandbox, needle: &str) -> Vec<std::path::PathBuf> {
    let files = [sandbox.store(), sandbox.project.join(".gatefold")]
        .into_iter()
        .flat_map(|folder| files_under(&folder));
    files
        .filter(|file| fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(needle)))
        .collect()
}

#[test]
fn a_named_secret_is_nowhere_in_the_store_or_the_artifacts() {
    // It is printed in two pieces, in JSON, on stderr of a failed attempt, into a file, and as part of a key.
    let hook = r#"printf %s "${TOKEN%-*}"; sleep 0.05; echo "-${TOKEN##*-}"; printf '%s\n' '"s3cr3t\"v@lue-0123"'; echo "$KEY" | sed 's/^/  /'
                  [ "$GATEFOLD_PHASE $GATEFOLD_ATTEMPT" != "plan 1" ] || { echo "bad $TOKEN" >&2; exit 1; }
                  [ $GATEFOLD_ROLE != builder ] || echo "$TOKEN" >>leak.txt
                  [ "$GATEFOLD_PHASE $GATEFOLD_ROUND" != "loop/review 2" ] || hold"#;
    let mut sandbox = Sandbox::new().hook(hook);
    sandbox
        .environment
        .extend([("TOKEN", SECRET.to_owned()), ("KEY", "first-line-of-key\nsecond-line-of-key".to_owned())]);
    sandbox.settings("secrets = ['KEY', 'NOT_SET']\nnotify = 'echo $TOKEN'");
    let engine = sandbox.start(&[
        "run",
        "task",
        &format!("use {SECRET}"),
        "--id=r",
        "--secret=TOKEN",
        AGENT,
        "--input=check=echo $TOKEN",
    ]);
    sandbox.held();
    sandbox.run(&["tell", "r", &format!("mind {SECRET}")]).exits(0);
    let assert_clean = || {
        ["s3cr3t", "v@lue", "line-of-key"]
            .iter()
            .for_each(|part| assert_eq!(holders(&sandbox, part), [""; 0].map(std::path::PathBuf::from)))
    };
    assert_clean();
    sandbox.release();
    assert!(!engine.finish().exits(0).says("NOT_SET (not set, so not masked)").stderr.contains("s3cr3t"));
    assert_clean();
    assert!(
        sandbox.artifacts()["plan.md"]
            .starts_with("[secret TOKEN]\n\"[secret TOKEN]\"\n  [secret KEY]\n  [secret KEY]\n")
    );
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_secret_that_could_not_be_masked_is_refused() {
    let mut sandbox = Sandbox::new();
    let mode =
        sandbox.mode("{ name = 'ok', approve = '?' }, { name = 'a', run = 'true', secrets = ['TOKEN'] }");
    sandbox.run(&["run", &mode, "g"]).exits(2).says("export TOKEN");
    sandbox.environment.insert("TOKEN", SECRET.into());
    sandbox
        .run(&["run", &mode, "g", &format!("--agent-cmd=echo {SECRET}")])
        .exits(2)
        .says("read $TOKEN instead");
    assert!(!sandbox.store().exists());
    sandbox.run(&["run", &mode, "g", "--id=r"]).exits(3);
    sandbox.environment.remove("TOKEN");
    sandbox.gatefold("resume").exits(2).says("export TOKEN");
    sandbox.run(&["tell", "r", SECRET]).exits(2).says("export TOKEN");
}

#[test]
fn after_delete_and_gc_a_runs_text_is_gone() {
    let sandbox = Sandbox::new().hook(r#"echo "words of $GATEFOLD_RUN""#);
    sandbox.run(&["run", "task", "goal of doomed", "--id=doomed", "--worktree", AGENT]).exits(0);
    sandbox.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    let kept = sandbox.status();
    sandbox.gatefold("delete doomed").exits(0);
    assert!(!holders(&sandbox, "words of doomed").is_empty());
    sandbox.gatefold("gc").exits(0).says("KiB");
    assert_eq!((holders(&sandbox, "doomed"), sandbox.status()), (Vec::new(), kept));
    sandbox.gatefold("status doomed").exits(1);
    sandbox.gatefold("extend r --rounds 1").exits(0);
    sandbox.gatefold("resume").exits(0);
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn gc_works_while_another_run_is_driven() {
    let sandbox = Sandbox::new().holding("loop/build 2");
    sandbox.run(&["run", &sandbox.mode("{ name = 'a', write = 'doomed' }"), "g", "--id=doomed"]).exits(0);
    let engine = sandbox.start(&TASK);
    sandbox.held();
    sandbox.gatefold("delete r").exits(1).says("is being driven");
    sandbox.gatefold("delete doomed").exits(0);
    sandbox.gatefold("gc").exits(0);
    sandbox.release();
    engine.finish().exits(0);
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn a_kill_during_gc_loses_no_other_run() {
    let sandbox = Sandbox::new().hook(r#"yes "$GATEFOLD_RUN $GATEFOLD_ROUND" | head -c 200000"#);
    let mode = sandbox.mode(
        "{ name = 'a', agent = 'x', prompt = 'p', max_rounds = 10, on = { done = 'a', exhausted = 'end' } }",
    );
    for id in ["doomed", "r"] {
        sandbox.run(&["run", &mode, "g", "--id", id, AGENT]).exits(0);
    }
    sandbox.gatefold("delete doomed").exits(0);
    let (journal, verified) =
        (fs::read(sandbox.store().join("journal")).unwrap(), sandbox.gatefold("verify r").exits(0).stdout);
    let (mut random, mut seen) = (fastrand::Rng::with_seed(3), [0; 3]);
    // Kills before the draft, during it, and after it has taken the journal's place.
    while seen.iter().any(|kills| *kills < 5) {
        fs::write(sandbox.store().join("journal"), &journal).unwrap();
        let mut gc = Running::start(sandbox.program(GATEFOLD).args(["gc", "--trace=debug"]));
        let mut trace = BufReader::new(gc.child().stderr.take().unwrap()).lines().map(Result::unwrap);
        let mark = *random
            .choice(&[
                "the store is open",
                "writing the new journal",
                "new journal is written",
                "was compacted",
            ])
            .unwrap();
        assert!(trace.any(|line| line.contains(mark)));
        std::thread::sleep(Duration::from_micros(random.u64(..8000)));
        gc.signal(Signal::KILL);
        if gc.finish().code.is_none() {
            let replaced =
                fs::metadata(sandbox.store().join("journal")).unwrap().len() < journal.len() as u64;
            seen[if replaced { 2 } else { usize::from(sandbox.store().join("journal.new").exists()) }] += 1;
        }
        assert_eq!(sandbox.gatefold("verify r").exits(0).stdout, verified);
        assert_eq!(sandbox.gatefold("runs --json").json().as_array().unwrap().len(), 1);
    }
}
