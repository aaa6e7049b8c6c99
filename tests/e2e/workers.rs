//! `gatefold worker` on a local store.

use rustix::process::Signal;

use crate::sandbox::{AGENT, Sandbox, eventually};

const TWO_CALLS: &str =
    "{ name = 'a', agent = 'x', prompt = 'p' }, { name = 'b', agent = 'x', prompt = 'p' }";

impl Sandbox {
    fn enqueue(&self, id: &str, phases: &str) {
        let printed =
            self.run(&["run", &self.mode(phases), "goal", "--id", id, AGENT, "--enqueue"]).exits(0).stdout;
        assert_eq!(printed.trim(), id);
    }

    fn until(&self, id: &str, status: &str) {
        eventually(status, || self.gatefold(&format!("status {id} --json")).json()["status"] == status);
    }
}

#[test]
fn it_starts_what_is_enqueued_goes_on_after_a_decision_and_fires_deadlines() {
    let sandbox = Sandbox::new();
    sandbox.enqueue("r", &format!("{{ name = 'sign', approve = '?' }}, {TWO_CALLS}"));
    let mut worker = sandbox.start(&["worker"]);
    sandbox.until("r", "waiting");
    sandbox.enqueue("late", "{ name = 'sign', approve = '?', timeout = '1s', on.timeout = 'fail' }");
    // They all write, so they take turns in the checkout.
    for id in ["s", "t", "u"] {
        sandbox.enqueue(id, TWO_CALLS);
    }
    sandbox.gatefold("approve r").exits(0);
    for id in ["r", "s", "t", "u"] {
        sandbox.until(id, "completed");
    }
    sandbox.until("late", "failed");
    worker.signal(Signal::TERM);
    worker.finish().exits(0).says("Run late (m): failed");
    let runs = Vec::from_iter(sandbox.calls().iter().map(|call| call[..1].to_owned()));
    assert!(runs.len() == 8 && runs.chunks(2).all(|pair| pair[0] == pair[1]), "{runs:?}");
}

#[test]
fn another_takes_over_from_one_that_dies_and_adopts_its_call() {
    let sandbox = Sandbox::new().holding("a 1");
    sandbox.enqueue("r", TWO_CALLS);
    let first = sandbox.start(&["worker"]);
    sandbox.held();
    let _second = sandbox.start(&["worker"]);
    first.kill();
    sandbox.release();
    sandbox.until("r", "completed");
    assert_eq!(sandbox.calls(), ["r/a.1/1", "r/b.1/1"]);
}

#[test]
fn on_sigterm_it_records_the_call_under_way_and_begins_no_other() {
    let sandbox = Sandbox::new().holding("a 1");
    sandbox.enqueue("r", TWO_CALLS);
    let log = sandbox.notes.join("log");
    let mut worker = crate::sandbox::Running::start(
        sandbox.program(crate::sandbox::GATEFOLD).arg("worker").stderr(std::fs::File::create(log).unwrap()),
    );
    sandbox.held();
    worker.signal(Signal::TERM);
    eventually("it drains", || sandbox.note("log").contains("Starting no more calls"));
    sandbox.release();
    worker.finish().exits(0);
    assert_eq!((sandbox.calls().len(), sandbox.events("call_ended").len()), (1, 1));
    sandbox.gatefold("resume r").exits(0);
    assert_eq!(sandbox.calls(), ["r/a.1/1", "r/b.1/1"]);
}

#[test]
fn a_call_that_outlasts_the_grace_goes_on_and_is_adopted() {
    let sandbox = Sandbox::new().holding("a 1");
    sandbox.enqueue("r", TWO_CALLS);
    let mut worker = sandbox.start(&["worker", "--grace=10ms"]);
    sandbox.held();
    worker.signal(Signal::TERM);
    worker.finish().exits(0).says("still at work");
    sandbox.release();
    sandbox.gatefold("resume r").exits(0);
    assert_eq!(sandbox.calls(), ["r/a.1/1", "r/b.1/1"]);
}

#[test]
fn only_a_run_that_lost_its_driver_is_called_interrupted() {
    let sandbox = Sandbox::new().hook("echo '{\"retry_after_seconds\": 600}' >$GATEFOLD_REPORT; exit 1");
    sandbox
        .run(&[
            "run",
            &sandbox.mode("{ name = 'a', agent = 'x', prompt = 'p' }"),
            "g",
            "--id=r",
            AGENT,
            "--enqueue",
        ])
        .exits(0);
    assert_eq!(sandbox.status()["status"], "queued");
    let _worker = sandbox.start(&["worker"]);
    eventually("it backs off", || {
        let status = sandbox.status();
        assert_ne!(status["status"], "interrupted");
        status["status"] == "waiting" && status["delays"][0]["kind"] == "rate_limit"
    });
}
