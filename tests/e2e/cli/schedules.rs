//! `gatefold schedule`.

use crate::test_project::*;

#[test]
fn workers_start_one_run_for_each_time_until_the_schedule_is_removed() {
    let project = TestProject::new();
    let mode = project.mode("{ name = 'a', agent = 'x', prompt = '{{ goal }}', tools = 'read' }");
    project
        .run(&[
            "schedule",
            "add",
            "often",
            "* * * * * *",
            "--zone=Europe/Oslo",
            "--",
            &mode,
            "look around",
            AGENT,
        ])
        .exits(0)
        .says("next at");
    project
        .gatefold("schedule list")
        .says("often")
        .says("look around");
    let workers = [project.start(&["worker"]), project.start(&["worker"])];
    eventually("three runs have been made", || project.calls().len() >= 3);
    project.gatefold("schedule remove often").exits(0);
    drop(workers);
    let mut calls = project.calls();
    assert!(calls.iter().all(|call| call.starts_with("often-20")));
    let count = calls.len();
    calls.sort();
    calls.dedup();
    assert_eq!(calls.len(), count);
    assert_eq!(
        project.gatefold("schedule list --json").json(),
        serde_json::json!([])
    );
}

#[test]
fn a_schedule_that_could_start_no_run_is_refused() {
    let project = TestProject::new();
    for (name, cron, rest, words) in [
        ("n", "at two", &["task", "g", AGENT][..], "is not a schedule"),
        (
            "../n",
            "0 2 * * *",
            &["task", "g", AGENT],
            "cannot be a schedule's name",
        ),
        ("n", "0 2 * * *", &["tusk", "g", AGENT], "tusk"),
        ("n", "0 2 * * *", &["task", "g", AGENT, "--id=r"], "--id"),
        ("n", "0 2 * * *", &["task", "g", "--agnet=x"], "--agnet"),
    ] {
        project
            .run(&[&["schedule", "add", name, cron, "--"], rest].concat())
            .exits(2)
            .says(words);
    }
    assert_eq!(
        project.gatefold("schedule list --json").json(),
        serde_json::json!([])
    );
}
