//! Secrets, `delete` and `gc`: what must not be on the disk.

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use rustix::process::Signal;

use crate::test_project::*;

const SECRET: &str = "s3cr3t\"v@lue-0123";

/// The files of the store and the artifacts that hold `needle`.
fn holders(project: &TestProject, needle: &str) -> Vec<std::path::PathBuf> {
    let files = [project.store(), project.root.join(".gatefold")]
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
    let mut project = TestProject::new().hook(hook);
    project.environment.extend([
        ("TOKEN", SECRET.to_owned()),
        ("KEY", "first-line-of-key\nsecond-line-of-key".to_owned()),
    ]);
    project.settings("secrets = ['KEY', 'NOT_SET']\nnotify = 'echo $TOKEN'");
    let engine = project.start(&[
        "run",
        "task",
        &format!("use {SECRET}"),
        "--id=r",
        "--secret=TOKEN",
        AGENT,
        "--input=check=echo $TOKEN",
    ]);
    project.held();
    project.run(&["tell", "r", &format!("mind {SECRET}")]).exits(0);
    let assert_clean = || {
        ["s3cr3t", "v@lue", "line-of-key"]
            .iter()
            .for_each(|part| assert_eq!(holders(&project, part), [""; 0].map(std::path::PathBuf::from)))
    };
    assert_clean();
    project.release();
    assert!(
        !engine
            .finish()
            .exits(0)
            .says("NOT_SET (not set, so not masked)")
            .stderr
            .contains("s3cr3t")
    );
    assert_clean();
    assert!(
        project.artifacts()["plan.md"]
            .starts_with("[secret TOKEN]\n\"[secret TOKEN]\"\n  [secret KEY]\n  [secret KEY]\n")
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_secret_that_could_not_be_masked_is_refused() {
    let mut project = TestProject::new();
    let mode =
        project.mode("{ name = 'ok', approve = '?' }, { name = 'a', run = 'true', secrets = ['TOKEN'] }");
    project.run(&["run", &mode, "g"]).exits(2).says("export TOKEN");
    project.environment.insert("TOKEN", SECRET.into());
    project
        .run(&["run", &mode, "g", &format!("--agent-cmd=echo {SECRET}")])
        .exits(2)
        .says("read $TOKEN instead");
    assert!(!project.store().exists());
    project.run(&["run", &mode, "g", "--id=r"]).exits(3);
    project.environment.remove("TOKEN");
    project.gatefold("resume").exits(2).says("export TOKEN");
    project.run(&["tell", "r", SECRET]).exits(2).says("export TOKEN");
}

#[test]
fn after_delete_and_gc_a_runs_text_is_gone() {
    let project = TestProject::new().hook(r#"echo "words of $GATEFOLD_RUN""#);
    project
        .run(&[
            "run",
            "task",
            "goal of doomed",
            "--id=doomed",
            "--worktree",
            AGENT,
        ])
        .exits(0);
    project.run(&[&TASK[..], &["--input=rounds=1"]].concat()).exits(3);
    let kept = project.status();
    project.gatefold("delete doomed").exits(0);
    assert!(!holders(&project, "words of doomed").is_empty());
    project.gatefold("gc").exits(0).says("KiB");
    assert_eq!(
        (holders(&project, "doomed"), project.status()),
        (Vec::new(), kept)
    );
    project.gatefold("status doomed").exits(1);
    project.gatefold("extend r --rounds 1").exits(0);
    project.gatefold("resume").exits(0);
    project.gatefold("verify r").exits(0);
}

#[test]
fn gc_works_while_another_run_is_driven() {
    let project = TestProject::new().holding("loop/build 2");
    project
        .run(&[
            "run",
            &project.mode("{ name = 'a', write = 'doomed' }"),
            "g",
            "--id=doomed",
        ])
        .exits(0);
    let engine = project.start(&TASK);
    project.held();
    project.gatefold("delete r").exits(1).says("is being driven");
    project.gatefold("delete doomed").exits(0);
    project.gatefold("gc").exits(0);
    project.release();
    engine.finish().exits(0);
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_kill_during_gc_loses_no_other_run() {
    let project = TestProject::new().hook(r#"yes "$GATEFOLD_RUN $GATEFOLD_ROUND" | head -c 200000"#);
    let mode = project.mode(
        "{ name = 'a', agent = 'x', prompt = 'p', max_rounds = 10, on = { done = 'a', exhausted = 'end' } }",
    );
    for id in ["doomed", "r"] {
        project.run(&["run", &mode, "g", "--id", id, AGENT]).exits(0);
    }
    project.gatefold("delete doomed").exits(0);
    let (journal, verified) = (
        fs::read(project.store().join("journal")).unwrap(),
        project.gatefold("verify r").exits(0).stdout,
    );
    let (mut random, mut seen) = (fastrand::Rng::with_seed(3), [0; 3]);
    // Kills before the draft, during it, and after it has taken the journal's place.
    while seen.iter().any(|kills| *kills < 5) {
        fs::write(project.store().join("journal"), &journal).unwrap();
        let mut gc = Running::start(project.program(GATEFOLD).args(["gc", "--trace=debug"]));
        let mut trace = BufReader::new(gc.child().stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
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
                fs::metadata(project.store().join("journal")).unwrap().len() < journal.len() as u64;
            seen[if replaced {
                2
            } else {
                usize::from(project.store().join("journal.new").exists())
            }] += 1;
        }
        assert_eq!(project.gatefold("verify r").exits(0).stdout, verified);
        assert_eq!(
            project.gatefold("runs --json").json().as_array().unwrap().len(),
            1
        );
    }
}

#[test]
fn deleting_a_run_ends_its_followers_and_leaves_no_lease() {
    let project = TestProject::new();
    project.run_mode("{ name = 'a', approve = 'Go?' }").exits(3);
    project.shell(r#"("$GATEFOLD" log r --follow >~/followed 2>&1; echo $? >~/status) >&- 2>&- &"#);
    eventually("the log is shown", || !project.note("followed").is_empty());
    project.gatefold("delete r").exits(0);
    eventually("the follower ends", || project.note("status") == "1\n");
    assert!(files_under(&project.store().join("leases")).is_empty());
}
