//! Steering a run that is under way.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::sandbox::*;

#[test]
fn a_detached_run_can_be_watched_and_told() {
    let sandbox = Sandbox::new().hook(
        r#"[ "$GATEFOLD_PHASE $GATEFOLD_ROUND" != "loop/build 1" ] || { echo "editing main.rs" >&2; hold; }"#,
    );
    assert_eq!(sandbox.run(&[&TASK[..], &["--detach"]].concat()).exits(0).stdout, "r\n");
    assert_eq!(sandbox.status()["status"], "running");
    sandbox.held();
    eventually("its doing shows", || sandbox.status()["activity"] == "editing main.rs");
    let mut watcher = sandbox.start(&["watch"]);
    let mut screen = BufReader::new(watcher.child().stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(screen.any(|line| line.ends_with("│ editing main.rs")));

    sandbox.run(&["tell", "r", "keep the old flag too"]).exits(0);
    sandbox.release();
    watcher.finish().exits(0).says("completed");
    let was_told = |prompt| sandbox.note(&format!("prompt-loop-{prompt}")).contains("keep the old flag too");
    assert_eq!(["build-1", "review-1", "build-2"].map(was_told), [false, true, true]);
    sandbox.gatefold("tell r more").exits(1).says("the run is over");
    sandbox.gatefold("verify r").exits(0);
}

#[test]
fn pause_after_waits_each_time_until_resume() {
    let sandbox = Sandbox::new();
    let place = || json!([sandbox.status()["phase"], sandbox.status()["waiting"][0]["kind"]]);
    sandbox
        .run(&[&TASK[..], &["--pause-after=plan", "--pause-after=loop/review"]].concat())
        .exits(3)
        .says("| plan says 1");
    assert_eq!((place(), sandbox.calls().len()), (json!(["plan", "checkpoint"]), 1));
    sandbox.gatefold("resume --detach").exits(0);
    eventually("it waits again", || {
        place() == json!(["loop/review", "checkpoint"]) && sandbox.status()["driver"].is_null()
    });
    sandbox.gatefold("resume --pause-after=").exits(0);
    assert_eq!(sandbox.calls().len(), 7);
}
