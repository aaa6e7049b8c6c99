//! `gatefold doctor`.

use serde_json::{Value, json};

use super::presets::install;
use crate::test_project::*;

fn verdicts(project: &TestProject, flags: &[&str], code: i32) -> Value {
    let findings = project
        .run(&[&["doctor", "--json"], flags].concat())
        .exits(code)
        .json();
    let named = |finding: &Value| {
        let subject = finding["subject"].as_str().unwrap().split(' ').next().unwrap();
        (subject.to_owned(), finding["verdict"].clone())
    };
    findings.as_array().unwrap().iter().map(named).collect()
}

#[test]
fn it_tries_each_part_and_leaves_nothing_behind() {
    let project = TestProject::new().hook("echo ready; exit");
    project.settings(r#"notify = 'touch "$NOTES/told"'"#);
    let found = verdicts(
        &project,
        &[AGENT, "--input=check=test -e README", "--worktree"],
        0,
    );
    assert_eq!(
        json!([found["agent"], found["check"], found["notify"], found["sandbox"]]),
        json!(["ok", "ok", "ok", "warning"])
    );
    assert!(project.notes.join("told").exists());
    assert_eq!(project.gatefold("runs --json").json(), json!([]));
    assert_eq!(
        project
            .shell("git status --short; git worktree list | wc -l")
            .trim(),
        "1"
    );
}

#[test]
fn it_names_what_would_fail() {
    let project = TestProject::new();
    let capture = format!(
        "{}/../tests/captured/claude/result-no-key.json",
        env!("CARGO_MANIFEST_DIR")
    );
    install(
        &project,
        "claude",
        &format!("[ \"$1\" != --version ] || exec echo 9.8.7; cat '{capture}'; exit 1"),
    );
    project.write("gatefold.toml", "notify = 'false'");
    let found = verdicts(&project, &["--input=check=no-such-program"], 1);
    assert_eq!(
        json!([found["agent"], found["check"], found["notify"]]),
        json!(["failed", "failed", "failed"])
    );
    project
        .gatefold("doctor")
        .exits(1)
        .says("9.8.7")
        .says("not logged in");
}

#[test]
fn it_masks_the_modes_secrets_and_tells_of_a_check_that_changes_files() {
    let mut project = TestProject::new();
    project.environment.insert("CUSTOMER", "acme-4711".into());
    let mode =
        project.mode(r#"{ name = 'a', run = 'eval "$GATEFOLD_INPUT_CHECK"', secrets = ['CUSTOMER'] }"#);
    project.put_note(
        "m.toml",
        &format!("{}\ninputs.check = ''", project.note("m.toml")),
    );
    let check = "--input=check=echo $CUSTOMER | tee made";
    project
        .run(&["doctor", &mode, check])
        .exits(0)
        .says("[secret CUSTOMER]")
        .says("has changed files");
}

#[test]
fn it_names_a_missing_file_that_an_agent_is_to_be_given() {
    let project = TestProject::new().hook("echo ready; exit");
    for (file, verdict) in [("README", "ok"), ("absent.md", "warning")] {
        let mode = project.mode(&format!(
            "{{ name = 'a', agent = 'x', prompt = 'p', files = ['{file}'] }}"
        ));
        assert_eq!(verdicts(&project, &[&mode, AGENT], 0)["file"], verdict);
    }
}

#[test]
fn a_worktree_that_cannot_be_set_up_is_not_blamed_on_the_agent() {
    let project = TestProject::new().hook("echo ready; exit");
    project.settings("worktree_setup = 'false'");
    let found = verdicts(&project, &[AGENT, "--worktree"], 1);
    assert_eq!(
        json!([found["worktree"], found["agent"]]),
        json!(["failed", "ok"])
    );
}
