//! The project's check: proposing it, setting it, and trying it before any agent is paid.

use crate::test_project::*;

#[test]
fn a_check_that_cannot_run_stops_the_run_before_any_agent() {
    let project = TestProject::new();
    project
        .task(&["--input=check=./check-it", "--branch=feature"])
        .exits(3)
        .says("cannot_run");
    assert!(project.calls().is_empty());

    project.put_note(
        "hook.sh",
        "[ $GATEFOLD_ROLE != builder ] || { echo true >check-it; chmod +x check-it; }",
    );
    project
        .gatefold("settle r --outcome fail --reason later")
        .exits(0);
    project.gatefold("resume r").exits(0);
    assert_eq!(project.files_on("feature"), "built.txt\ncheck-it\n");
}

#[test]
fn a_check_that_fails_already_is_told_to_the_builder_once() {
    let project = TestProject::new();
    project
        .task(&["--input=check=test -e built.txt || { echo broken from the start; false; }"])
        .exits(0);
    project.was_shown(
        "loop-build-1",
        &["already failed", "<earlier-check-output>\nbroken from the start"],
        &[],
    );
    project.was_shown("loop-build-2", &[], &["already failed"]);
}

#[test]
fn init_proposes_the_check_and_runs_take_their_inputs_from_the_settings() {
    let project = TestProject::new();
    project.write(
        "package.json",
        r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#,
    );
    project.write("Cargo.toml", "");
    project.gatefold("init").exits(0).says("`cargo test`");
    assert!(
        project
            .read("gatefold.toml")
            .contains("\ninputs.check = \"cargo test\"\n")
    );

    project.write(
        "gatefold.toml",
        "[inputs]\ncheck = 'echo from the settings'\nrounds = 1\nresearch = true",
    );
    project.run(&TASK).exits(3).says("has used its 1 round");
    project.was_shown("loop-review-1", &["from the settings"], &[]);
    project
        .run(&["run", "task", "g", "--input=rounds=2", AGENT])
        .exits(0);
    project.write("gatefold.toml", "inputs.chekc = 'true'");
    project
        .run(&["run", "task", "g", AGENT])
        .exits(2)
        .says("gatefold.toml:1")
        .says("`check`");
}
