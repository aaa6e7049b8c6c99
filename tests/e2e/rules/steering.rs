//! Steering a run that is under way.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::test_project::*;

#[test]
fn a_detached_run_can_be_watched_and_told() {
    let project = TestProject::new().hook(
        r#"[ "$GATEFOLD_PHASE $GATEFOLD_ROUND" != "loop/build 1" ] || { echo "editing main.rs" >&2; hold; }"#,
    );
    assert_eq!(
        project.run(&[&TASK[..], &["--detach"]].concat()).exits(0).stdout,
        "r\n"
    );
    assert_eq!(project.status()["status"], "running");
    project.held();
    eventually("its doing shows", || {
        project.status()["activity"] == "editing main.rs"
    });
    let mut watcher = project.start(&["watch"]);
    let mut screen = BufReader::new(watcher.child().stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(screen.any(|line| line.ends_with("│ editing main.rs")));

    project.run(&["tell", "r", "keep the old flag too"]).exits(0);
    project.release();
    watcher.finish().exits(0).says("completed");
    let was_told = |prompt| {
        project
            .note(&format!("prompt-loop-{prompt}"))
            .contains("keep the old flag too")
    };
    assert_eq!(
        ["build-1", "review-1", "build-2"].map(was_told),
        [false, true, true]
    );
    project.gatefold("tell r more").exits(1).says("the run is over");
    project.gatefold("verify r").exits(0);
}

#[test]
fn pause_after_waits_each_time_until_resume() {
    let project = TestProject::new();
    let place = || json!([project.status()["phase"], project.status()["waiting"][0]["kind"]]);
    project
        .run(&[&TASK[..], &["--pause-after=plan", "--pause-after=loop/review"]].concat())
        .exits(3)
        .says("| plan says 1");
    assert_eq!(
        (place(), project.calls().len()),
        (json!(["plan", "checkpoint"]), 1)
    );
    project.gatefold("resume --detach").exits(0);
    eventually("it waits again", || {
        place() == json!(["loop/review", "checkpoint"]) && project.status()["driver"].is_null()
    });
    project.gatefold("resume --pause-after=").exits(0);
    assert_eq!(project.calls().len(), 7);
}
