//! The store's files under attack from the disk.

use std::fs;

use crate::test_project::*;

/// Each reply is new and large, so the journal is what fills the disk.
const HUNGRY: &str =
    "{ name = 'a', agent = 'x', prompt = 'p', max_rounds = 12, on = { done = 'a', exhausted = 'end' } }";
const LARGE_REPLIES: &str = r#"yes "$GATEFOLD_ROUND" | head -c 100000"#;

#[test]
fn deleting_or_garbling_the_index_loses_nothing_and_reading_appends_nothing() {
    let project = TestProject::new();
    project.run(&TASK).exits(0);
    let view = || {
        (
            project.status(),
            project.gatefold("log r").stdout,
            project.gatefold("verify r").exits(0).stderr,
        )
    };
    let journal = || fs::read(project.store().join("journal")).unwrap();
    let (before, written) = (view(), journal());
    fs::remove_dir_all(project.store().join("index")).unwrap();
    assert_eq!(view(), before);
    for file in files_under(&project.store().join("index")) {
        fs::write(file, "garbage ".repeat(9000)).unwrap();
    }
    assert_eq!(view(), before);
    project.gatefold("resume r").exits(0);
    assert!(journal() == written);
}

#[test]
fn a_torn_tail_is_dropped_and_the_run_goes_on() {
    let project = TestProject::new();
    project.run(&TASK).exits(0);
    let artifacts = project.artifacts();
    let journal = fs::File::options()
        .write(true)
        .open(project.store().join("journal"))
        .unwrap();
    journal.set_len(journal.metadata().unwrap().len() - 5).unwrap();
    assert_eq!(project.status()["status"], "interrupted");
    project.gatefold("resume").exits(0);
    project.gatefold("verify r").exits(0);
    assert_eq!(project.artifacts(), artifacts);
}

#[test]
fn damage_in_the_middle_is_reported_and_other_runs_go_on() {
    let project = TestProject::new();
    project.run(&TASK).exits(0);
    project
        .run(&[
            "run",
            "task",
            "add a flag",
            "--id=later",
            "--input=rounds=1",
            AGENT,
        ])
        .exits(3);
    let path = project.store().join("journal");
    let mut journal = fs::read(&path).unwrap();
    let reply = journal
        .windows(17)
        .position(|window| window == b"loop/build says 2")
        .unwrap();
    journal[reply] ^= 1;
    fs::write(&path, &journal).unwrap();
    for _with_and_without_the_index in 0..2 {
        project
            .gatefold("verify r")
            .exits(1)
            .says("journal is damaged at byte");
        project
            .gatefold("resume r")
            .exits(1)
            .says("journal is damaged at byte");
        project.gatefold("log r").exits(1).says("loop-review-1.md");
        project
            .gatefold("runs")
            .exits(0)
            .says("unreadable")
            .says("waiting");
        fs::remove_dir_all(project.store().join("index")).unwrap();
    }
    project
        .gatefold("extend later --rounds 1")
        .exits(0)
        .says("warning");
    project.gatefold("resume").exits(0);
    project.gatefold("verify later").exits(0);
    project.gatefold("gc").exits(1).says("gatefold delete r");
    assert!(fs::read(&path).unwrap().starts_with(&journal));
    project.gatefold("delete r").exits(0);
    project.gatefold("gc").exits(0);
    assert_eq!(project.gatefold("verify later").exits(0).stderr, "");
}

#[test]
fn a_failed_write_is_a_clear_error_and_loses_nothing() {
    let project = TestProject::new().hook(LARGE_REPLIES);
    let limited = format!(
        "trap '' XFSZ; ulimit -f 1000; {GATEFOLD} run {} g --id=r '{AGENT}'",
        project.mode(HUNGRY)
    );
    let ran = Finished::from(project.program("sh").args(["-c", &limited]).output().unwrap());
    let ran = ran
        .exits(1)
        .says("could not write to")
        .says("journal")
        .says("gatefold resume r");
    assert_eq!(
        project.status()["rounds"]["a"],
        ran.stderr.matches("→ done").count()
    );
    project.gatefold("resume").exits(0).says("adopted");
    assert_eq!(project.calls().len(), 12);
}

#[test]
#[ignore = "mounts a small file system, in a mount namespace of its own"]
fn on_a_really_full_disk_runs_can_be_read_and_go_on_once_there_is_room() {
    // The disk fills up during the third call, and the second size leaves sled in use until then.
    for size in ["3m", "40m"] {
        let fill = r#"[ $GATEFOLD_ROUND != 3 ] || [ -e "$NOTES/filled" ] || { touch "$NOTES/filled"; cat /dev/zero >"$NOTES/disk/filler"; }"#;
        let project = TestProject::new().hook(&format!("{fill}\n{LARGE_REPLIES}"));
        let script = format!(
            r#"mkdir "$NOTES/disk" && mount -t tmpfs -o size={size} none "$NOTES/disk" || exit
               export GATEFOLD_STORE="$NOTES/disk/store"
               {GATEFOLD} run {} g --id=r '{AGENT}'; echo "run: $?"
               {GATEFOLD} status r && {GATEFOLD} log r >/dev/null && {GATEFOLD} verify r || exit
               {GATEFOLD} resume; echo "resume: $?"
               rm "$NOTES/disk/filler"
               {GATEFOLD} resume && {GATEFOLD} verify r"#,
            project.mode(HUNGRY)
        );
        let ran = Finished::from(
            project
                .program("unshare")
                .args(["-rm", "sh", "-c", &script])
                .output()
                .unwrap(),
        )
        .exits(0);
        let ran = ran
            .says("No space left on device")
            .says("run: 1")
            .says("resume: 1")
            .says("interrupted in a, round 3")
            .says("a 12");
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        assert_eq!(project.calls().len(), 12);
    }
}

#[test]
#[ignore = "needs strace"]
fn a_step_costs_one_sync() {
    let syncs = |steps: u32| {
        let project = TestProject::new();
        let mode = project.mode(&HUNGRY.replace("12", &steps.to_string()));
        project.shell(&format!(
            r#"strace -f -o "$NOTES/trace" -e trace=fsync,fdatasync {GATEFOLD} run {mode} g '{AGENT}'"#
        ));
        project.note("trace").matches("sync(").count()
    };
    assert_eq!(syncs(25) - syncs(5), 20);
}
