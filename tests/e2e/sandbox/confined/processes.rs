//! Killing, adopting, cancelling and timeouts of confined calls.

use std::fs::{self, File};

use super::*;
use crate::test_project::eventually;

on_each_machine! {
    a_call_outlives_its_engine_and_is_adopted
    cancelling_and_timeouts_stop_every_process
    what_a_dead_supervisor_leaves_is_stopped
    a_status_a_signal_and_usage_come_through
}

/// Holds a lock on the file `alive` from a process that has left its session, until the file `release` is there.
const HELD: &str = r#"echo started >>calls; echo "$TMPDIR" >temporary
    setsid flock alive sh -c 'touch held; until [ -e release ]; do sleep 0.05; done' </dev/null >/dev/null 2>&1 &
    until [ -e release ]; do sleep 0.05; done; echo done"#;
const ONE_CALL: &str = "{ name = 'a', agent = 'x', prompt = 'p' }";

impl TestProject {
    fn wait_until_held(&self) {
        eventually("the call is held", || self.worktree().join("held").exists());
        assert!(!self.has_stopped());
    }

    fn has_stopped(&self) -> bool {
        File::open(self.worktree().join("alive"))
            .unwrap()
            .try_lock()
            .is_ok()
    }

    fn in_worktree(&self, name: &str) -> String {
        fs::read_to_string(self.worktree().join(name)).unwrap()
    }
}

fn a_call_outlives_its_engine_and_is_adopted(machine: Machine) {
    let project = machine.project();
    let engine = project.start_confined(ONE_CALL, HELD);
    project.wait_until_held();
    engine.kill();
    fs::write(project.worktree().join("release"), "").unwrap();
    project.gatefold("resume r").exits(0).says("adopted");
    assert_eq!(project.in_worktree("calls"), "started\n");
    assert!(!Path::new(project.in_worktree("temporary").trim()).exists());
    project.gatefold("verify r").exits(0).says("all confined");
}

fn cancelling_and_timeouts_stop_every_process(machine: Machine) {
    let project = machine.project();
    let engine = project.start_confined(ONE_CALL, HELD);
    project.wait_until_held();
    project.gatefold("cancel r").exits(0);
    engine.finish();
    assert!(project.has_stopped());

    let project = machine.project();
    let phase = "{ name = 'a', agent = 'x', prompt = 'p', timeout = '2s', attempts = 1 }";
    project
        .start_confined(phase, HELD)
        .finish()
        .exits(3)
        .says("timed out");
    assert!(project.has_stopped());
}

fn what_a_dead_supervisor_leaves_is_stopped(machine: Machine) {
    let project = machine.project();
    let engine = project.start_confined("{ name = 'a', agent = 'x', prompt = 'p', attempts = 1 }", HELD);
    project.wait_until_held();
    let supervisor = project.shell("cat .git/gatefold/calls/r/*/lock");
    crate::test_project::send(supervisor.trim().parse().unwrap(), rustix::process::Signal::KILL);
    engine.finish().exits(3).says("its supervisor died");
    assert!(project.has_stopped());
    assert!(!Path::new(project.in_worktree("temporary").trim()).exists());
    project.gatefold("verify r").exits(0).says("all confined");
}

fn a_status_a_signal_and_usage_come_through(machine: Machine) {
    let project = machine.project();
    let phases = r#"{ name = 'a', agent = 'x', prompt = 'p' },
        { name = 'b', run = 'trap "" TERM; kill 0; exit 7', exit.7 = 'seven', on.seven = 'c' },
        { name = 'c', run = 'kill -SEGV $$', exit.139 = 'crashed', on.crashed = 'd' },
        { name = 'd', run = 'kill -KILL $$', attempts = 1 }"#;
    let agent = r#"echo '{"input_tokens": 5}' >"$GATEFOLD_REPORT"; echo ok"#;
    project
        .start_confined(phases, agent)
        .finish()
        .exits(3)
        .says("killed by signal 9");
    assert_eq!(project.tokens(), [5, 0, 0]);
}

#[test]
#[ignore = "needs namespaces"]
fn a_server_that_keeps_replacing_its_socket_stops_no_call() {
    let project = Machine::Namespaces.project();
    // A call has a `/tmp` of its own, where there is nothing to hide.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let socket = folder.path().join("socket");
    let items = format!(
        "{{ name = 'a', for_each = '{:?}', run = 'true' }}",
        Vec::from_iter(0..20)
    );
    let running = project.start_mode(&items);
    std::thread::scope(|scope| {
        let run = scope.spawn(|| running.finish());
        while !run.is_finished() {
            let _server = std::os::unix::net::UnixListener::bind(&socket).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(1));
            std::fs::remove_file(&socket).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(!run.join().unwrap().exits(0).stderr.contains("failed"));
    });
}
