//! What could keep an unattended run waiting in silence.

use rustix::process::Signal;

use crate::test_project::*;

const ONE_CALL: &str = "{ name = 'a', agent = 'x', prompt = 'p' }";

#[test]
fn a_notice_that_a_crash_has_cut_off_is_sent_by_a_worker() {
    let project = TestProject::new();
    project.settings(r#"notify = 'if [ -e "$NOTES/held" ]; then echo $GATEFOLD_STATUS >"$NOTES/told"; else echo $$ >"$NOTES/held"; exec sleep 20; fi'"#);
    let engine = project.start_mode(ONE_CALL);
    let notifier = project.held();
    engine.kill();
    send(notifier, Signal::KILL);
    let _worker = project.start(&["worker"]);
    eventually("the user is told", || project.note("told") == "completed\n");
}

#[test]
fn a_builder_that_goes_back_and_forth_makes_no_progress() {
    let project = TestProject::new().hook(r#"CLEAN_ROUND=99; [ $GATEFOLD_ROLE != builder ] || { echo $((GATEFOLD_ROUND % 2)) >flag; echo Done.; exit; }"#);
    project
        .run(&["run", "build-review", "g", "--id=r", "--input=rounds=20", AGENT])
        .exits(3);
    let status = project.status();
    assert_eq!(status["waiting"][0]["kind"], "no_progress");
    assert_eq!(status["rounds"]["build"], 4);
}

#[test]
fn a_suspended_page_or_worker_stalls_no_run() {
    for command in ["ui", "worker"] {
        let project = TestProject::new().holding("a 1");
        project
            .run(&["run", &project.mode("{ name = 'w', write = '' }"), "g"])
            .exits(0);
        let mut other = project.start(&[command]);
        eventually("the store is served", || project.store().join("socket").exists());
        let engine = project.start_mode(ONE_CALL);
        project.held();
        other.signal(Signal::STOP);
        project.release();
        engine.finish().exits(0);
    }
}

#[test]
fn a_suspended_worker_goes_on_with_its_own_runs() {
    let project = TestProject::new().holding("a 1");
    project
        .run(&["run", &project.mode(ONE_CALL), "g", "--id=r", "--enqueue", AGENT])
        .exits(0);
    let mut worker = project.start(&["worker"]);
    project.held();
    worker.signal(Signal::STOP);
    project.release();
    eventually("the run completes", || project.status()["status"] == "completed");
}

#[test]
fn a_suspended_supervisor_is_woken() {
    let project = TestProject::new().hook(r#"kill -STOP "$(cat "$GATEFOLD_SPOOL/lock")" && touch stopped"#);
    project.run_mode(ONE_CALL).exits(0);
    assert!(project.root.join("stopped").exists());
}

#[test]
fn a_run_that_waits_for_the_checkout_holds_no_slot() {
    let project = TestProject::new().hook(r#"[ $GATEFOLD_RUN != first ] || hold"#);
    let enqueue = |id: &str, flags: &[&str]| {
        project
            .run(
                &[
                    &[
                        "run",
                        &project.mode(ONE_CALL),
                        "g",
                        "--enqueue",
                        AGENT,
                        "--id",
                        id,
                    ],
                    flags,
                ]
                .concat(),
            )
            .exits(0);
    };
    enqueue("first", &[]);
    let _worker = project.start(&["worker", "--jobs=2"]);
    project.held();
    enqueue("next", &[]);
    enqueue("r", &["--worktree"]);
    eventually("the run in a worktree completes", || {
        project.status()["status"] == "completed"
    });
    project.release();
    eventually("the next has had its turn", || {
        project.gatefold("status next --json").json()["status"] == "completed"
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_worker_outlives_its_program_and_the_machines_name() {
    let mut project = TestProject::new();
    project.shell(r#"cp "$GATEFOLD" "$NOTES/gatefold""#);
    let enqueue = |project: &TestProject, id| {
        project
            .run(&[
                "run",
                &project.mode(ONE_CALL),
                "g",
                "--enqueue",
                AGENT,
                "--id",
                id,
            ])
            .exits(0);
    };
    let completes = |project: &TestProject, id: &str| {
        eventually(id, || {
            project.gatefold(&format!("status {id} --json")).json()["status"] == "completed"
        });
    };
    project.environment.insert("GATEFOLD_MACHINE", "at-home".into());
    enqueue(&project, "before");
    project.environment.remove("GATEFOLD_MACHINE");
    let _worker = Running::start(
        project
            .program(project.notes.join("gatefold").to_str().unwrap())
            .arg("worker"),
    );
    completes(&project, "before");
    project.shell(r#"rm "$NOTES/gatefold"; ln -s "$GATEFOLD" "$NOTES/gatefold""#);
    enqueue(&project, "after");
    completes(&project, "after");
}

#[test]
fn names_that_differ_only_by_case_are_refused() {
    let project = TestProject::new();
    project.run_mode(ONE_CALL).exits(0);
    project
        .run(&["run", &project.mode(ONE_CALL), "g", "--id=R", AGENT])
        .exits(1)
        .says("case");
    let twins =
        "{ name = 'a', write = 'x', artifact = 'API.md' }, { name = 'b', write = 'y', artifact = 'api.md' }";
    project
        .run(&["run", &project.mode(twins), "g"])
        .exits(3)
        .says("case");
}
