//! Several processes on one store.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;

use crate::test_project::*;

#[test]
fn other_processes_read_and_decide_while_a_run_is_driven() {
    for folder in ["project".to_owned(), "deep-folder/".repeat(17)] {
        let project = TestProject::without_git(&folder)
            .committed()
            .holding("loop/build 2");
        project
            .run(&[
                "run",
                &project.mode("{ name = 'ok', approve = '?' }"),
                "g",
                "--id=gated",
            ])
            .exits(3);
        let mut engine = project.start(&TASK);
        project.held();
        assert_eq!(project.status()["driver"]["pid"], engine.child().id());
        project.gatefold("approve gated").exits(0);
        project.gatefold("resume gated").exits(0);

        let mut follower = project.start(&["log", "r", "--follow"]);
        let mut lines = BufReader::new(follower.child().stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        assert!(lines.any(|line| line.contains("builder is asked, round 2")));
        // The follower takes the store over, and the next driver is its guest.
        engine.kill();
        project.release();
        project.gatefold("resume").exits(0);
        assert!(lines.last().unwrap().ends_with("completed"));
        follower.finish().exits(0);
    }
}

#[test]
fn of_ten_resumes_at_once_one_drives_and_the_others_name_it() {
    let project = TestProject::new().holding("plan 1");
    let engine = project.start(&TASK);
    project.held();
    engine.kill();
    let mut rivals: Vec<_> = (0..10).map(|_| project.start(&["resume", "r"])).collect();
    eventually("nine have left", || {
        rivals
            .iter_mut()
            .filter_map(|rival| rival.child().try_wait().unwrap())
            .count()
            == 9
    });
    let driver = project.status()["driver"]["pid"].clone();
    project.release();
    for mut rival in rivals {
        match driver == rival.child().id() {
            true => rival.finish().exits(0),
            false => rival
                .finish()
                .exits(1)
                .says(&format!("driven by process {driver}")),
        };
    }
    assert_eq!(
        (project.events("run_resumed").len(), project.calls().len()),
        (1, 7)
    );
}

#[test]
fn many_processes_create_one_store_and_hand_it_on() {
    let project = TestProject::new();
    let mode =
        project.mode("{ name = 'a', run = 'true', max_rounds = 4, on = { pass = 'a', exhausted = 'end' } }");
    let runs: Vec<_> = (0..12)
        .map(|_| project.start(&["run", &mode, "g", "--json"]))
        .collect();
    for run in runs {
        let status = run.finish().exits(0).json();
        assert_eq!(status["rounds"]["a"], 4);
        project.run(&["verify", status["run"].as_str().unwrap()]).exits(0);
    }
    assert_eq!(
        project.gatefold("runs --json").json().as_array().unwrap().len(),
        12
    );
}

#[test]
fn a_suspended_owner_is_named() {
    let project = TestProject::new().holding("plan 1");
    let mut engine = project.start(&TASK);
    project.held();
    engine.signal(Signal::STOP);
    project
        .gatefold("status r")
        .exits(1)
        .says(&format!("kill -CONT {}", engine.child().id()));
    engine.signal(Signal::CONT);
    project.release();
    engine.finish().exits(0);
}

#[test]
fn a_second_writing_run_is_refused_even_if_only_the_first_ones_agent_lives() {
    let project = TestProject::new().holding("loop/build 1");
    let engine = project.start(&TASK);
    project.held();
    let second = || project.run(&["run", "loop", "g", "--id=second", AGENT]);
    second().exits(1).says("run r is writing in this checkout");
    engine.kill();
    second().exits(1).says("gatefold cancel r");
    project.gatefold("cancel r").exits(0);
    project.release();
    second().exits(0);
}
