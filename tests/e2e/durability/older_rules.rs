//! Runs that version 1 of the rules decided. Release 0.1.0 wrote the exports in `tests/older-rules`.

use std::path::Path;

use serde_json::json;

use crate::test_project::*;

fn imported(run: &str) -> TestProject {
    let (project, folder) = (
        TestProject::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/older-rules"),
    );
    project
        .run(&[
            "import",
            &folder.join(format!("{run}.jsonl")).display().to_string(),
        ])
        .exits(0);
    project
}

fn upgrades(project: &TestProject, run: &str) -> usize {
    project
        .run(&["log", run, "--json"])
        .exits(0)
        .stdout
        .matches("\"rules_upgraded\"")
        .count()
}

#[test]
fn a_capped_run_goes_on_or_is_cancelled_after_one_logged_event() {
    for (commands, end) in [
        (&["extend capped --rounds 1", "resume capped"][..], "completed"),
        (&["cancel capped"], "cancelled"),
    ] {
        let project = imported("capped");
        assert_eq!(upgrades(&project, "capped"), 0);
        commands
            .iter()
            .for_each(|command| _ = project.gatefold(command).exits(0));
        assert_eq!(project.gatefold("status capped --json").json()["status"], end);
        assert_eq!(upgrades(&project, "capped"), 1);
        project.gatefold("verify capped").exits(0).says("is consistent");
    }
}

#[test]
fn a_pinned_mode_stays_valid_although_a_new_one_like_it_is_refused() {
    let project = imported("braces");
    project.gatefold("approve braces").exits(0);
    project.gatefold("resume braces").exits(0);
    assert_eq!(project.read("VERSION"), "{{ inputs.version }}\n");
}

#[test]
fn verify_says_that_an_old_pass_would_not_pass_today() {
    let project = imported("quoted-pass");
    let told = project
        .gatefold("verify quoted-pass")
        .exits(1)
        .says("today's rules decide otherwise");
    told.says("recorded under version 1 of the rules")
        .says("not `clean`");
    let audit = project.gatefold("verify quoted-pass --json").exits(1).json();
    assert_eq!(
        [&audit["consistent"], &audit["wrong_decision"]],
        [&json!(null); 2]
    );
    assert_eq!(audit["rule_differences"].as_array().unwrap().len(), 1);
    project.gatefold("log quoted-pass").exits(0).says("completed");
}
