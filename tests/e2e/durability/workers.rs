//! `gatefold worker` on a local store.

use rustix::process::Signal;

use crate::test_project::{AGENT, TestProject, eventually};

const TWO_CALLS: &str =
    "{ name = 'a', agent = 'x', prompt = 'p' }, { name = 'b', agent = 'x', prompt = 'p' }";

impl TestProject {
    fn enqueue(&self, id: &str, phases: &str) {
        let printed = self
            .run(&["run", &self.mode(phases), "goal", "--id", id, AGENT, "--enqueue"])
            .exits(0)
            .stdout;
        assert_eq!(printed.trim(), id);
    }

    fn until(&self, id: &str, status: &str) {
        eventually(status, || {
            self.gatefold(&format!("status {id} --json")).json()["status"] == status
        });
    }
}

#[test]
fn it_starts_what_is_enqueued_goes_on_after_a_decision_and_fires_deadlines() {
    let project = TestProject::new();
    project.enqueue("r", &format!("{{ name = 'sign', approve = '?' }}, {TWO_CALLS}"));
    let mut worker = project.start(&["worker"]);
    project.until("r", "waiting");
    project.enqueue(
        "late",
        "{ name = 'sign', approve = '?', timeout = '1s', on.timeout = 'fail' }",
    );
    // They all write, so they take turns in the checkout.
    for id in ["s", "t", "u"] {
        project.enqueue(id, TWO_CALLS);
    }
    project.gatefold("approve r").exits(0);
    for id in ["r", "s", "t", "u"] {
        project.until(id, "completed");
    }
    project.until("late", "failed");
    worker.signal(Signal::TERM);
    worker.finish().exits(0).says("Run late (m): failed");
    let runs = Vec::from_iter(project.calls().iter().map(|call| call[..1].to_owned()));
    assert!(
        runs.len() == 8 && runs.chunks(2).all(|pair| pair[0] == pair[1]),
        "{runs:?}"
    );
}

#[test]
fn another_takes_over_from_one_that_dies_and_adopts_its_call() {
    let project = TestProject::new().holding("a 1");
    project.enqueue("r", TWO_CALLS);
    let first = project.start(&["worker"]);
    project.held();
    let _second = project.start(&["worker"]);
    first.kill();
    project.release();
    project.until("r", "completed");
    assert_eq!(project.calls(), ["r/a.1/1", "r/b.1/1"]);
}

#[test]
fn on_sigterm_it_records_the_call_under_way_and_begins_no_other() {
    let project = TestProject::new().holding("a 1");
    project.enqueue("r", TWO_CALLS);
    let log = project.notes.join("log");
    let mut worker = crate::test_project::Running::start(
        project
            .program(crate::test_project::GATEFOLD)
            .arg("worker")
            .stderr(std::fs::File::create(log).unwrap()),
    );
    project.held();
    worker.signal(Signal::TERM);
    eventually("it drains", || {
        project.note("log").contains("Starting no more calls")
    });
    project.release();
    worker.finish().exits(0);
    assert_eq!(
        (project.calls().len(), project.events("call_ended").len()),
        (1, 1)
    );
    project.gatefold("resume r").exits(0);
    assert_eq!(project.calls(), ["r/a.1/1", "r/b.1/1"]);
}

#[test]
fn a_call_that_outlasts_the_grace_goes_on_and_is_adopted() {
    let project = TestProject::new().holding("a 1");
    project.enqueue("r", TWO_CALLS);
    let mut worker = project.start(&["worker", "--grace=10ms"]);
    project.held();
    worker.signal(Signal::TERM);
    worker.finish().exits(0).says("still at work");
    project.release();
    project.gatefold("resume r").exits(0);
    assert_eq!(project.calls(), ["r/a.1/1", "r/b.1/1"]);
}

#[test]
fn only_a_run_that_lost_its_driver_is_called_interrupted() {
    let project = TestProject::new().hook("echo '{\"retry_after_seconds\": 600}' >$GATEFOLD_REPORT; exit 1");
    project
        .run(&[
            "run",
            &project.mode("{ name = 'a', agent = 'x', prompt = 'p' }"),
            "g",
            "--id=r",
            AGENT,
            "--enqueue",
        ])
        .exits(0);
    assert_eq!(project.status()["status"], "queued");
    let _worker = project.start(&["worker"]);
    eventually("it backs off", || {
        let status = project.status();
        assert_ne!(status["status"], "interrupted");
        status["status"] == "waiting" && status["delays"][0]["kind"] == "rate_limit"
    });
}
